//! The `kubernetes` backend: a pod a sandbox.
//!
//! An init container receives the supervisor and `/env` from the worker, as an archive on its standard
//! input. So a pod needs no network, and runs the very supervisor that its worker carries.

mod furniture;
mod manifest;
mod pod;
mod settings;
mod stream;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use loopyard_cluster::{ClusterError, delete_pod};
use loopyard_core::{Environment, SandboxKind};
use tokio::time::{Instant, sleep_until};

use self::pod::SandboxPod;
pub use self::settings::PodSettings;
use crate::{
    SandboxError,
    backend::{Backend, INSTALLATION_LABEL, OWNER_LABEL, Spec, Started, image_of},
    scratch::Scratch,
};

pub(crate) struct Kubernetes {
    pods: Api<Pod>,
    settings: PodSettings,
    register: Arc<Register>,
}

/// What this worker knows of its pods.
struct Register {
    /// Each with what it is waiting for, if anything.
    pods: Mutex<BTreeMap<String, Option<String>>>,
    /// When one last started.
    progress: Mutex<Instant>,
}

impl Register {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Option<String>>> {
        self.pods.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn progress(&self) -> MutexGuard<'_, Instant> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until a pod has been starting for too long. One that waits its turn is given up only when no
    /// other starts either, so a cluster that is small for its sweep makes it slow and costs no attempts.
    async fn overdue(&self, name: &str, patience: Duration) {
        let mut deadline = Instant::now() + patience;
        while deadline > Instant::now() {
            sleep_until(deadline).await;
            if self.lock().get(name).is_some_and(Option::is_some) {
                deadline = *self.progress() + patience;
            }
        }
    }
}

impl Kubernetes {
    /// Connects, and makes sure that the namespace's pods can be seen.
    pub(crate) async fn connect(settings: PodSettings) -> Result<Self, SandboxError> {
        let connect = async {
            let client = loopyard_cluster::connect(settings.kubeconfig.as_deref()).await?;
            let namespace = settings.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
            let pods = Api::namespaced(client, &namespace);
            ClusterError::within(pods.list_metadata(&ListParams::default().limit(1))).await?;
            Ok(pods)
        };
        let pods =
            connect.await.map_err(|error: ClusterError| SandboxError::Unavailable(error.to_string()))?;
        let register = Arc::new(Register { pods: Mutex::default(), progress: Instant::now().into() });
        Ok(Self { pods, settings, register })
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

    fn holdups(&self) -> Vec<String> {
        self.register.lock().values().flatten().cloned().collect()
    }

    /// Each node pulls for itself, so the name is all that they are known to share.
    async fn fingerprint(&self, environment: &Environment) -> Result<String, SandboxError> {
        image_of(environment).map(String::from)
    }

    async fn start(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError> {
        let furniture = furniture::pack(spec, scratch).await?;
        let manifest = manifest::of(spec, &self.settings, scratch, furniture.bytes)?;
        SandboxPod::new(self, &spec.name).start(&manifest, furniture, &spec.abandoned).await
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
