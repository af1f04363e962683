//! This worker's connection to the cluster, and what it knows of its pods.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{Pod, ServiceAccount},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::Api;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep_until};

use crate::kubernetes::settings::PodSettings;

pub(crate) struct Kubernetes {
    pub(super) pods: Api<Pod>,
    pub(super) settings: PodSettings,
    pub(super) supervisor: &'static [u8],
    pub(super) accounts: Api<ServiceAccount>,
    /// EKS enforces no network policy on a pod that nothing owns.
    pub(super) owner: tokio::sync::OnceCell<OwnerReference>,
    pub(super) register: Arc<PodRegistry>,
}

/// What this worker knows of its pods.
pub(super) struct PodRegistry {
    /// Each with what it is waiting for, if anything.
    pub(super) pods: Mutex<BTreeMap<String, Option<String>>>,
    /// When one last started.
    pub(super) progress: Mutex<Instant>,
}

impl PodRegistry {
    pub(super) fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Option<String>>> {
        self.pods.lock()
    }

    pub(super) fn progress(&self) -> MutexGuard<'_, Instant> {
        self.progress.lock()
    }

    /// Waits until a pod has been starting for too long. One that waits its turn is given up only when no
    /// other starts either, so a cluster that is small for its sweep makes it slow and costs no attempts.
    pub(super) async fn overdue(&self, name: &str, patience: Duration) {
        let mut deadline = Instant::now() + patience;
        while deadline > Instant::now() {
            sleep_until(deadline).await;
            if self.lock().get(name).is_some_and(Option::is_some) {
                deadline = *self.progress() + patience;
            }
        }
    }
}
