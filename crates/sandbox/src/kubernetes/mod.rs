//! The `kubernetes` backend: a pod a sandbox.
//!
//! An init container receives the supervisor and `/env` from the worker, as an archive on its standard
//! input. So a pod needs no network, and runs the very supervisor that its worker carries.

mod cluster;
mod manifest;
mod pod;
mod settings;
mod stream;

use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Resource, ResourceExt, api::ListParams};
use loopyard_cluster::{ClusterError, delete_pod};
use loopyard_core::{Environment, SandboxKind};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::pod::SandboxPod;
use crate::{
    SandboxError,
    archive::Archive,
    backend::{Backend, INSTALLATION_LABEL, OWNER_LABEL, Spec, Started, image_of},
    kubernetes::cluster::PodRegistry,
    scratch::{Scratch, random_name},
    supervisors,
};

pub(crate) use self::cluster::Kubernetes;
pub use self::settings::PodSettings;

/// How many pods are made for one sandbox, if the stream that brings their files keeps breaking.
const MAX_PODS: usize = 5;

impl Kubernetes {
    /// Connects, and makes sure that the namespace's pods can be seen.
    pub(crate) async fn connect(settings: PodSettings) -> Result<Self, SandboxError> {
        let connect = async {
            let client = loopyard_cluster::connect(settings.kubeconfig.as_deref()).await?;
            let namespace = settings.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
            let pods = Api::namespaced(client.clone(), &namespace);
            ClusterError::within(pods.list_metadata(&ListParams::default().limit(1))).await?;
            Ok((pods, Api::namespaced(client, &namespace)))
        };
        let (pods, accounts) =
            connect.await.map_err(|error: ClusterError| SandboxError::Unavailable(error.to_string()))?;
        let register = Arc::new(PodRegistry { pods: Mutex::default(), progress: Instant::now().into() });
        let supervisor = supervisors::for_architecture(settings.architecture())?;
        Ok(Self { pods, settings, supervisor, accounts, owner: Default::default(), register })
    }

    /// The account that pods run as, which lasts as long as their namespace. A worker may lack the right to read it.
    async fn owner(&self) -> Option<&OwnerReference> {
        let find = async || {
            let account = ClusterError::within(self.accounts.get("default")).await.map_err(drop)?;
            account.owner_ref(&()).ok_or(())
        };
        self.owner.get_or_try_init(find).await.ok()
    }
}

#[async_trait]
impl Backend for Kubernetes {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Kubernetes
    }

    fn caveats(&self) -> Vec<String> {
        Vec::new()
    }

    fn wait_reasons(&self) -> Vec<String> {
        self.register.lock().values().flatten().cloned().collect()
    }

    /// Each node pulls for itself, so the name is all that they are known to share.
    async fn fingerprint(&self, environment: &Environment) -> Result<String, SandboxError> {
        image_of(environment).map(String::from)
    }

    async fn start(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError> {
        let mut pods = 0;
        loop {
            pods += 1;
            // EKS gives the same rules to all pods whose names differ only after the last hyphen.
            let spec = Spec {
                name: format!("loopyard-{}-{}", manifest::network_of(spec), random_name()),
                ..spec.clone()
            };
            let files = Archive::pack(manifest::files(&spec, self.supervisor), scratch).await?;
            let manifest = manifest::of(&spec, &self.settings, scratch, files.bytes, self.owner().await)?;

            match SandboxPod::new(self, &spec.name, manifest::container_names(&spec))
                .start(&manifest, files, &spec.abandoned)
                .await
            {
                Err(SandboxError::Lost { phase: pod::RECEIVING, reason }) if pods < MAX_PODS => {
                    tracing::info!("a pod did not receive its files, so another is made: {reason}")
                }
                started => return started,
            }
        }
    }

    async fn reap(&self, scratch: &Scratch) -> Result<usize, SandboxError> {
        let failed = |error: ClusterError| SandboxError::lost("being reaped", error);
        let ours = ListParams::default().labels(&format!("{INSTALLATION_LABEL}={}", scratch.installation));

        let mut reaped = 0;
        for pod in ClusterError::within(self.pods.list_metadata(&ours)).await.map_err(failed)? {
            let is_orphan = match pod.labels().get(OWNER_LABEL) {
                // The API server was away when it should have been removed.
                Some(owner) if *owner == scratch.owner => !self.register.lock().contains_key(&pod.name_any()),
                owner => owner.is_some_and(|owner| scratch.is_gone(owner)),
            };
            if is_orphan {
                delete_pod(&self.pods, &pod.name_any()).await.map_err(failed)?;
                reaped += 1;
            }
        }
        Ok(reaped)
    }
}
