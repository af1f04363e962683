//! Reads from a pod's status why it is not running.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

/// Words of the kubelet or a registry that mean that a pull will work later.
const THROTTLING: [&str; 6] = [
    "QPS exceeded",
    "toomanyrequests",
    "Too Many Requests",
    "Bad Gateway",
    "Service Unavailable",
    "Gateway Time",
];

/// Why a pod is not running, where that is more than its being new.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trouble {
    /// No node has room for it, or suits it. That may pass.
    Unscheduled(String),
    /// The pull of this image is being held back. That may pass too.
    Throttled(String),
    /// An image cannot be pulled.
    Image {
        /// The image's name.
        name: String,
        /// The kubelet's words.
        reason: String,
        /// Whether another try would fail in the same way.
        lasting: bool,
    },
    /// A container cannot be made, or keeps failing.
    Container(String),
}

impl Trouble {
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
            "ImagePullBackOff" if !reason.contains("ErrImagePull") => Some(Self::Throttled(name)),
            _ if THROTTLING.iter().any(|words| reason.contains(words)) => Some(Self::Throttled(name)),
            "ErrImagePull" | "ImagePullBackOff" => Some(Self::Image { name, reason, lasting: false }),
            "ErrImageNeverPull" | "InvalidImageName" => Some(Self::Image { name, reason, lasting: true }),
            _ => Some(Self::Container(reason)),
        }
    }
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unscheduled(reason) | Self::Container(reason) => formatter.write_str(reason),
            Self::Throttled(name) => write!(formatter, "the pull of the image {name} is to be tried again"),
            Self::Image { name, reason, .. } => {
                write!(formatter, "the image {name} cannot be pulled: {reason}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_that_is_only_held_back_is_told_from_one_that_fails() {
        let is_throttled = |reason: &str, message: &str| {
            let state = serde_json::json!({"waiting": {"reason": reason, "message": message}});
            let container =
                ContainerStatus { state: serde_json::from_value(state).ok(), ..Default::default() };
            matches!(Trouble::of_container(&container), Some(Trouble::Throttled(_)))
        };

        assert!(is_throttled("ErrImagePull", "pull QPS exceeded"));
        assert!(is_throttled(
            "ImagePullBackOff",
            "Back-off pulling image: ErrImagePull: 429 Too Many Requests"
        ));
        assert!(!is_throttled("ImagePullBackOff", "Back-off pulling image: ErrImagePull: not found"));
        assert!(!is_throttled("ErrImagePull", "401 Unauthorized"));
    }
}
