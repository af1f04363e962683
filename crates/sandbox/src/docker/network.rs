//! Keeps a container that has a network away from its machine's credentials, and perhaps from all private addresses.

use bollard::{
    models::{ContainerCreateBody, HostConfig},
    query_parameters::AttachContainerOptionsBuilder,
};
use futures::TryStreamExt;

use super::{Docker, container, failed, labels};
use crate::{
    SUPERVISOR_PATH, SandboxError,
    archive::{Archive, Item},
    backend::Spec,
    scratch::Scratch,
};

const PHASE: &str = "restricting its network";

/// Where clouds hand out a machine's credentials: the link-local range, and Azure's and Alibaba's own addresses.
const METADATA_RANGES: [&str; 3] = ["169.254.0.0/16", "168.63.129.16/32", "100.100.100.200/32"];

const PRIVATE_RANGES: [&str; 4] = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"];

impl Docker {
    /// Sets routing rules from a second container in the same network, since the sandbox has no right to change them.
    pub(super) async fn restrict_network(
        &self,
        spec: &Spec,
        image: String,
        scratch: &Scratch,
    ) -> Result<(), SandboxError> {
        let helper = ContainerCreateBody {
            image: Some(image),
            entrypoint: Some(vec![SUPERVISOR_PATH.into(), "restrict".into()]),
            cmd: Some(rules(spec)),
            user: Some("0".into()),
            labels: Some(labels(scratch)),
            host_config: Some(HostConfig {
                network_mode: Some(format!("container:{}", spec.name)),
                cap_drop: Some(vec!["ALL".into()]),
                cap_add: Some(vec!["NET_ADMIN".into()]),
                init: Some(false),
                ..Default::default()
            }),
            ..Default::default()
        };
        let name = format!("{}-network", spec.name);

        let run = async {
            let files =
                Archive::pack(vec![(SUPERVISOR_PATH.into(), Item::Program(self.supervisor))], scratch)
                    .await?;
            self.create(&name, helper, files, "/").await?;
            self.run_to_end(&name).await
        };
        let ran = run.await;
        container::remove(&self.engine, &name).await.and(ran)
    }

    async fn run_to_end(&self, name: &str) -> Result<(), SandboxError> {
        let attach = AttachContainerOptionsBuilder::new().stream(true).stderr(true).build();
        let streams = self.engine.attach_container(name, Some(attach)).await.map_err(failed(PHASE))?;
        self.engine.start_container(name, None).await.map_err(failed(PHASE))?;

        let said: String =
            streams.output.map_ok(|piece| piece.to_string()).try_collect().await.map_err(failed(PHASE))?;
        let ended = self.engine.wait_container(name, None).try_collect::<Vec<_>>().await;
        ended.map(drop).map_err(|error| SandboxError::lost(PHASE, format!("{error} {said}").trim()))
    }
}

fn rules(spec: &Spec) -> Vec<String> {
    let mut rules = Vec::from(METADATA_RANGES.map(|range| format!("deny={range}")));
    if let Some(hosts) = &spec.private_hosts {
        rules.extend(hosts.iter().map(|address| format!("allow={address}/32")));
        rules.extend(PRIVATE_RANGES.map(|range| format!("deny={range}")));
    }
    rules
}
