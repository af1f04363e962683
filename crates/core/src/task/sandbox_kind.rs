//! The ways to isolate a task.

use crate::Task;

words! {
    /// A way to isolate commands.
    SandboxKind {
        /// Whichever kind the worker has.
        Auto = "auto",
        /// Bubblewrap, with the host's programs.
        Local = "local",
        /// A Docker container.
        Docker = "docker",
        /// A pod.
        Kubernetes = "kubernetes",
    }
}

impl SandboxKind {
    /// Whether its commands run the host's programs, as the host's user. It then cannot run an image, or honour a task's `user`.
    pub fn uses_host_programs(self) -> bool {
        self == Self::Local
    }

    /// Whether it can run only a task that names an image.
    pub fn needs_an_image(self) -> bool {
        matches!(self, Self::Docker | Self::Kubernetes)
    }

    /// Whether it can build a task's image from a Dockerfile. `Auto` can, since it then picks Docker.
    pub fn builds_images(self) -> bool {
        matches!(self, Self::Auto | Self::Docker)
    }

    /// The kind that one machine turns to for some tasks: for `Auto`, Docker if one of them needs its image.
    #[must_use]
    pub fn for_tasks(self, tasks: &[Task]) -> Self {
        if self == Self::Auto && tasks.iter().any(|task| task.environment.needs_container()) {
            Self::Docker
        } else {
            self
        }
    }
}
