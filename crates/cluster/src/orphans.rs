//! Removes the sandbox pods of worker pods that are gone.
//!
//! Sandboxes have a namespace of their own, and Kubernetes' owner references cannot cross one.

use std::collections::BTreeSet;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{Api, ResourceExt, api::ListParams};

use crate::{ClusterError, delete_pod};

/// The label of a sandbox pod that names its worker's pod.
pub const WORKER_LABEL: &str = "loopyard.worker";

/// `fleet` selects both one fleet's workers and their sandboxes.
pub(crate) async fn reap(sandboxes: &Api<Pod>, workers: &Api<Pod>, fleet: &str) -> Result<(), ClusterError> {
    // In this order, a sandbox that is listed has a worker that is listed too, unless it is gone.
    let ours = ListParams::default().labels(fleet);
    let found = ClusterError::within(sandboxes.list_metadata(&ours)).await?;
    let workers = ClusterError::within(workers.list(&ours)).await?;
    let living: BTreeSet<_> = workers.iter().filter(|pod| is_living(pod)).map(Pod::name_any).collect();

    for sandbox in found {
        if let Some(worker) = sandbox.labels().get(WORKER_LABEL).filter(|worker| !living.contains(*worker)) {
            tracing::info!(
                sandbox = sandbox.name_any(),
                worker,
                "removing the sandbox of a worker that is gone"
            );
            delete_pod(sandboxes, &sandbox.name_any()).await?;
        }
    }
    Ok(())
}

/// A worker that is draining still needs its sandboxes. One on a vanished node outstays its grace.
fn is_living(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Failed" | "Succeeded"))
        && pod.metadata.deletion_timestamp.as_ref().is_none_or(|end| end.0 > Timestamp::now())
}
