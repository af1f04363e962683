//! Reads from a pod's status why it is not running.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

/// Why a pod is not running, where that is more than its being new.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PodProblem {
    /// No node has room for it, or suits it. That may pass.
    Unscheduled(String),
    /// The kubelet waits to pull this image again.
    Backoff(String),
    /// An image cannot be pulled.
    Image {
        /// The image's name.
        name: String,
        /// The kubelet's words.
        reason: String,
    },
    /// A container cannot be made, or keeps failing.
    Container(String),
}

impl PodProblem {
    /// The trouble that a pod is in, if any.
    pub fn of(pod: &Pod) -> Option<Self> {
        let status = pod.status.as_ref()?;
        let mut conditions = status.conditions.iter().flatten();
        if let Some(unmet) = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False") {
            // The rest is the scheduler's account of why it evicts nothing.
            let message = unmet.message.as_deref().unwrap_or("no node suits it");
            return Some(Self::Unscheduled(message.split(". ").next().unwrap_or(message).to_owned()));
        }

        let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        containers.into_iter().find_map(Self::of_container)
    }

    fn of_container(container: &ContainerStatus) -> Option<Self> {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let kind = waiting.reason.as_deref()?;
        let reason = waiting.message.clone().unwrap_or_else(|| kind.to_owned());

        let name = container.image.clone();
        match kind {
            "ContainerCreating" | "PodInitializing" => None,
            // Older kubelets give the cause only with each new try.
            "ImagePullBackOff" if !reason.contains("ErrImagePull") => Some(Self::Backoff(name)),
            "ErrImagePull" | "ImagePullBackOff" | "RegistryUnavailable" | "ErrImageNeverPull" => {
                Some(Self::Image { name, reason })
            }
            "InvalidImageName" => Some(Self::Image { name, reason: format!("{kind}: {reason}") }),
            _ => Some(Self::Container(reason)),
        }
    }
}

impl std::fmt::Display for PodProblem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unscheduled(reason) | Self::Container(reason) => formatter.write_str(reason),
            Self::Backoff(name) => write!(formatter, "the pull of the image {name} is to be tried again"),
            Self::Image { name, reason } => {
                write!(formatter, "the image {name} cannot be pulled: {reason}")
            }
        }
    }
}
