//! Keeps a container that has a network away from its machine's credentials, and perhaps from all private addresses.

use std::net::Ipv4Addr;

use bollard::{
    models::{ContainerCreateBody, HostConfig},
    query_parameters::AttachContainerOptionsBuilder,
};
use futures::TryStreamExt;

use super::{Docker, container, failed, labels};
use crate::{
    SUPERVISOR_PATH, SandboxError,
    addresses::{METADATA_RANGES, PRIVATE_RANGES},
    archive::{Archive, Item},
    backend::Spec,
    scratch::Scratch,
};

const PHASE: &str = "restricting its network";

impl Docker {
    /// Sets routing rules from a second container in the same network, since the sandbox has no right to change them.
    pub(super) async fn restrict_network(
        &self,
        spec: &Spec,
        neighbours: Vec<Ipv4Addr>,
        image: String,
        scratch: &Scratch,
    ) -> Result<(), SandboxError> {
        let helper = ContainerCreateBody {
            image: Some(image),
            entrypoint: Some(vec![SUPERVISOR_PATH.into(), "restrict".into()]),
            cmd: Some(rules(spec, &neighbours)),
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

/// A container has no IPv6 unless its engine is set up for that.
fn rules(spec: &Spec, neighbours: &[Ipv4Addr]) -> Vec<String> {
    let deny = |ranges: [&str; 6]| {
        ranges.into_iter().filter(|it| !it.contains(':')).map(|it| format!("deny={it}")).collect()
    };
    let mut rules: Vec<_> = deny(METADATA_RANGES);
    if let Some(hosts) = &spec.private_hosts {
        rules.extend(hosts.iter().chain(neighbours).map(|address| format!("allow={address}/32")));
        rules.append(&mut deny(PRIVATE_RANGES));
    }
    rules
}
