//! One sandbox's pod, from its making to its removal.

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ContainerState, Pod};
use kube::{
    Api,
    api::{PostParams, WatchEvent, WatchParams},
};
use loopyard_cluster::{ClusterError, PodProblem, delete_pod, pull_patience};
use loopyard_time::Backoff;
use tokio::{
    io,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    manifest::{CONTAINER, INIT_CONTAINER},
    stream,
};
use crate::{
    SUPERVISOR_PATH, SandboxError,
    archive::Archive,
    backend::{
        BridgeRoute, Dialer, Link, PartOfAnother, SandboxHandle, Started, StderrBuffer, Stream,
        SupervisorExit,
    },
    kubernetes::cluster::{Kubernetes, PodRegistry},
};

/// The phase in which a failure is worth another pod.
pub(super) const RECEIVING: &str = "receiving its files";

/// The waits before the API server is asked again, for room in a quota or after a failure.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A watch is begun afresh this often, since one whose connection has died says nothing.
const WATCH_TIME: Duration = Duration::from_secs(30);

/// How long the kubelet gets to tell how a container ended.
const EXIT_TIMEOUT: Duration = Duration::from_secs(15);

/// Refusals that say nothing of the pod, and that come while a release is being installed or removed.
const UNREADY: [&str; 4] = [
    "status unknown for quota",
    "error looking up service account",
    "cannot create resource",
    "is being terminated",
];

pub(super) struct SandboxPod {
    pods: Api<Pod>,
    name: String,
    register: Arc<PodRegistry>,
    patience: Duration,
    node: Option<String>,
    /// The agent's first.
    containers: Vec<String>,
    /// When its image first could not be pulled.
    failing_since: OnceLock<Instant>,
}

impl Drop for SandboxPod {
    fn drop(&mut self) {
        self.register.lock().remove(&self.name);
    }
}

impl SandboxPod {
    pub(super) fn new(backend: &Kubernetes, name: &str, containers: Vec<String>) -> Self {
        backend.register.lock().insert(name.to_owned(), None);
        Self {
            pods: backend.pods.clone(),
            name: name.to_owned(),
            register: Arc::clone(&backend.register),
            patience: Duration::from_secs(backend.settings.wait_seconds.into()),
            node: None,
            containers,
            failing_since: OnceLock::new(),
        }
    }

    pub(super) async fn start(
        mut self,
        manifest: &Pod,
        init_archive: Archive,
        abandoned: &CancellationToken,
    ) -> Result<Started, SandboxError> {
        let (register, name, patience) = (Arc::clone(&self.register), self.name.clone(), self.patience);
        let launched = tokio::select! {
            launched = self.launch(manifest, init_archive, abandoned) => Some(launched),
            () = register.overdue(&name, patience) => None,
        };
        let wait_reason = register.lock().insert(name, None).flatten();

        match launched.unwrap_or_else(|| Err(late(patience, wait_reason))) {
            Ok(()) => {
                *register.progress() = Instant::now();
                let services = self.containers[1..].iter().map(|name| self.started(name)).collect();
                let main = self.started(CONTAINER);
                Ok(Started { enclosure: Box::new(self), services, ..main })
            }
            Err(error) => {
                if let Err(left) = Box::new(self).remove().await {
                    tracing::warn!("{left}; the next reaper will try again");
                }
                Err(error)
            }
        }
    }

    fn started(&self, container: &str) -> Started {
        let relay = |job| Relay {
            pods: self.pods.clone(),
            name: self.name.clone(),
            container: container.into(),
            job,
        };
        let bridge = BridgeRoute::Process(Arc::new(relay("bridge")));
        Started::new(Link::Dialer(Box::new(relay("relay"))), Box::new(PartOfAnother), bridge)
    }

    async fn launch(
        &mut self,
        manifest: &Pod,
        init_archive: Archive,
        abandoned: &CancellationToken,
    ) -> Result<(), SandboxError> {
        let unwanted = || SandboxError::lost("starting", "it is no longer wanted");

        let mut backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT);
        // A request to create is seen to its end, or the pod could appear after it was removed.
        while let Some(wait_reason) = self.create(manifest).await? {
            self.wait_for(Some(wait_reason));
            abandoned.run_until_cancelled(backoff.wait()).await.ok_or_else(unwanted)?;
        }

        let rest = async {
            self.send_init_archive(init_archive).await?;
            for container in self.containers.clone() {
                self.wait_until_running(&container).await?;
            }
            Ok(())
        };
        abandoned.run_until_cancelled(rest).await.ok_or_else(unwanted)?
    }

    /// Makes the pod, or tells what that must wait for.
    async fn create(&self, manifest: &Pod) -> Result<Option<String>, SandboxError> {
        let status = match ClusterError::within(self.pods.create(&PostParams::default(), manifest)).await {
            Ok(_) => return Ok(None),
            Err(ClusterError::Refused(status)) => status,
            Err(other) => return Ok(Some(other.to_string())),
        };

        if let Some((_, rest)) = status.message.split_once("exceeded quota: ") {
            // The figures in between change from one moment to the next.
            let (name, limit) =
                (rest.split(',').next().unwrap_or(rest), rest.rsplit("limited: ").next().unwrap_or(rest));
            return Ok(Some(format!("the quota `{name}` is full ({limit})")));
        }
        match status.code {
            // An earlier request got through, and its answer did not.
            409 if status.is_already_exists() => Ok(None),
            409 | 429 | 500.. => Ok(Some("the Kubernetes API server is busy".into())),
            _ if status.code == 401 || UNREADY.iter().any(|words| status.message.contains(words)) => {
                Ok(Some(status.message.replace(&self.name, "…")))
            }
            _ => Err(SandboxError::Unavailable(format!(
                "Kubernetes refuses the sandbox's pod: {}",
                status.message
            ))),
        }
    }

    async fn send_init_archive(&mut self, mut init_archive: Archive) -> Result<(), SandboxError> {
        self.wait_until_running(INIT_CONTAINER).await?;
        let said = Arc::<StderrBuffer>::default();
        let send = async {
            let parameters = stream::parameters(INIT_CONTAINER);
            let process = ClusterError::within(self.pods.attach(&self.name, &parameters))
                .await
                .map_err(io::Error::other)?;
            let mut stream = stream::of(process, Arc::clone(&said))?;
            io::copy(&mut init_archive.file, &mut stream.input).await?;
            io::copy(&mut stream.output, &mut io::sink()).await
        };
        send.await
            .map(drop)
            .map_err(|error| SandboxError::lost(RECEIVING, format!("{error} {}", said.text()).trim()))
    }

    async fn wait_until_running(&mut self, container: &str) -> Result<(), SandboxError> {
        self.node = self.until(|pod| self.has_started(pod, container).transpose()).await?.into();
        Ok(())
    }

    /// The pod's node, if the container runs.
    fn has_started(&self, pod: Option<&Pod>, container: &str) -> Result<Option<String>, SandboxError> {
        let pod = still_there(pod).map_err(|reason| SandboxError::lost("starting", reason))?;
        let trouble = PodProblem::of(pod);
        match &trouble {
            Some(image @ PodProblem::Image { name, reason }) => match pull_patience(reason) {
                None => return Err(SandboxError::Unavailable(image.to_string())),
                Some(patience) if self.failing_since.get_or_init(Instant::now).elapsed() > patience => {
                    return Err(SandboxError::lost("pulling its image", format!("{name}: {reason}")));
                }
                Some(_) => self.wait_for(Some(PodProblem::Backoff(name.clone()).to_string())),
            },
            Some(PodProblem::Container(reason)) => return Err(SandboxError::lost("starting", reason)),
            Some(PodProblem::Unscheduled(_) | PodProblem::Backoff(_)) | None => {
                self.wait_for(trouble.as_ref().map(PodProblem::to_string))
            }
        }

        let init_containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
        for name in
            init_containers.map(|it| it.name.as_str()).chain(self.containers.iter().map(String::as_str))
        {
            let ended = state_of(pod, name).and_then(|state| state.terminated.as_ref());
            if let Some(ended) = ended.filter(|ended| ended.exit_code != 0 || name == container) {
                let words = ended.message.as_deref().or(ended.reason.as_deref()).unwrap_or_default();
                let reason =
                    format!("its container `{name}` exited with {}: {}", ended.exit_code, words.trim());
                return Err(SandboxError::lost(
                    if name == INIT_CONTAINER { RECEIVING } else { "starting" },
                    reason,
                ));
            }
        }
        let is_running = state_of(pod, container).is_some_and(|state| state.running.is_some());
        Ok(pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).filter(|_| is_running))
    }

    fn wait_for(&self, wait_reason: Option<String>) {
        self.register.lock().insert(self.name.clone(), wait_reason);
    }

    /// Follows the pod until a look at it gives a value. The caller sets the deadline.
    async fn until<T>(&self, look: impl Fn(Option<&Pod>) -> Option<T>) -> T {
        let mut backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT);
        loop {
            match timeout(WATCH_TIME, self.watch(&look)).await {
                Ok(Ok(Some(value))) => return value,
                Err(_) => continue,
                Ok(Ok(None)) => {}
                Ok(Err(error)) => self.wait_for(Some(error.to_string())),
            }
            backoff.wait().await;
        }
    }

    async fn watch<T>(&self, look: &impl Fn(Option<&Pod>) -> Option<T>) -> Result<Option<T>, ClusterError> {
        let pod = self.pods.get_opt(&self.name).await?;
        if let Some(value) = look(pod.as_ref()) {
            return Ok(Some(value));
        }

        let version = pod.and_then(|pod| pod.metadata.resource_version).unwrap_or_default();
        let only = WatchParams::default().fields(&format!("metadata.name={}", self.name));
        let mut events = pin!(self.pods.watch(&only, &version).await?);
        while let Some(event) = events.next().await {
            let value = match event? {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => look(Some(&pod)),
                WatchEvent::Deleted(_) => look(None),
                WatchEvent::Bookmark(_) => None,
                // The version is older than the API server remembers, as that of a long wait is.
                WatchEvent::Error(_) => break,
            };
            if value.is_some() {
                return Ok(value);
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl SandboxHandle for SandboxPod {
    fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    async fn autopsy(&mut self) -> SupervisorExit {
        let death = self.until(|pod| match still_there(pod) {
            // It has no status of its own, so nothing that ran in it is blamed.
            Err(reason) => Some(SupervisorExit { last_words: reason, ..SupervisorExit::default() }),
            Ok(pod) => state_of(pod, CONTAINER)?.terminated.as_ref().map(|ended| SupervisorExit {
                status: Some(ended.exit_code.into()),
                out_of_memory: ended.reason.as_deref() == Some("OOMKilled"),
                last_words: ended.message.clone().unwrap_or_default(),
            }),
        });
        let death = timeout(EXIT_TIMEOUT, death).await.unwrap_or_default();
        self.wait_for(None);
        death
    }

    async fn remove(self: Box<Self>) -> Result<(), SandboxError> {
        delete_pod(&self.pods, &self.name).await.map_err(|error| SandboxError::lost("being removed", error))
    }
}

/// Starts relays to the supervisor of one of a pod's containers, or bridges beside it.
struct Relay {
    pods: Api<Pod>,
    name: String,
    container: String,
    job: &'static str,
}

#[async_trait]
impl Dialer for Relay {
    async fn dial(&self) -> io::Result<Stream> {
        let parameters = stream::parameters(&self.container);
        let relay = ClusterError::within(self.pods.exec(
            &self.name,
            [SUPERVISOR_PATH, self.job, &self.container],
            &parameters,
        ))
        .await;
        match relay {
            Ok(process) => stream::of(process, Arc::default()),
            Err(error) if error.code() == Some(403) => Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "the worker may not start a process in its pod. Allow it to `create` and `get` pods/exec",
            )),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    async fn has_ended(&self) -> bool {
        let Ok(pod) = ClusterError::within(self.pods.get_opt(&self.name)).await else { return false };
        !still_there(pod.as_ref())
            .is_ok_and(|pod| state_of(pod, &self.container).is_some_and(|state| state.running.is_some()))
    }
}

/// The pod, unless something outside it has ended it, and then what did.
fn still_there(pod: Option<&Pod>) -> Result<&Pod, String> {
    let pod = pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()).ok_or("its pod was deleted")?;
    let Some(status) = &pod.status else { return Ok(pod) };

    let disruption =
        status.conditions.iter().flatten().find(|it| it.type_ == "DisruptionTarget" && it.status == "True");
    let words = match disruption {
        Some(condition) => condition.message.as_ref().or(condition.reason.as_ref()),
        None => status.reason.as_ref().map(|reason| status.message.as_ref().unwrap_or(reason)),
    };
    words.map_or(Ok(pod), |words| Err(format!("Kubernetes ended its pod: {words}")))
}

fn state_of<'a>(pod: &'a Pod, container: &str) -> Option<&'a ContainerState> {
    let status = pod.status.as_ref()?;
    let mut all = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    all.find(|it| it.name == container)?.state.as_ref()
}

fn late(patience: Duration, wait_reason: Option<String>) -> SandboxError {
    let reason = wait_reason.unwrap_or_else(|| "`kubectl get events` in its namespace may tell why".into());
    SandboxError::lost("starting", format!("its pod did not run within {patience:?}: {reason}"))
}
