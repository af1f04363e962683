//! What a task's sandboxes are like.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Invalid, TreeId, TreePath};

/// Folders that a sandbox needs for itself.
const RESERVED: [&str; 9] = ["bin", "dev", "env", "etc", "lib", "proc", "sys", "tmp", ".loopyard"];

/// What a task's sandboxes are like.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// The container image. The `local` sandbox shows the host's programs instead.
    pub image: Option<String>,
    /// Whether the host's programs stand in for that image only if a sweep asks for `local` by name.
    pub needs_image: bool,
    /// A command that installs what the task needs, once for all trials.
    pub setup: Option<String>,
    /// Variables that every command sees.
    pub env: BTreeMap<String, String>,
    /// Where the workspace is. In one that is from its image, an empty path stands for the image's own.
    pub workdir: String,
    /// The image's user that commands run as.
    pub user: Option<String>,
    /// Processor time, in cores.
    pub cpus: Option<f64>,
    /// Memory, in bytes.
    pub memory: u64,
    /// Processes and threads at once.
    pub processes: u32,
    /// Whether the agent and the tests may use the network.
    pub network: bool,
    /// Whether a trial whose sandbox is lost starts again, since it keeps state outside the workspace.
    pub restart: bool,
    /// Whether the workspace is what the image has at `workdir`. Such a task needs a container, and has the run of it.
    pub from_image: bool,
    /// How to build the image, where the engine lacks it.
    pub build: Option<Build>,
    /// What its Dockerfile gives as `ENTRYPOINT`, for a backend that cannot ask the image.
    pub entry_point: Vec<String>,
    /// Disk space, in bytes. Only a pod is held to it.
    pub disk: Option<u64>,
}

impl Environment {
    /// Whether `auto` must give it a container.
    pub fn needs_container(&self) -> bool {
        self.from_image || self.needs_image
    }

    /// Whether a folder can hold a workspace.
    pub fn is_fit_workdir(path: &str) -> bool {
        let Some(Ok(path)) = path.strip_prefix('/').map(TreePath::new) else { return false };
        path.as_bytes() != b"usr" && !RESERVED.iter().any(|name| path.parts().next() == Some(name.as_bytes()))
    }

    /// Whether so many cores can be a limit.
    pub fn is_fit_cpus(cpus: f64) -> bool {
        (0.01..=4096.0).contains(&cpus)
    }

    /// Whether a process can be given this variable.
    pub fn is_fit_variable(name: &str, value: &str) -> bool {
        !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
    }

    pub(super) fn flaw(&self) -> Option<&'static str> {
        let Self { workdir, cpus, memory, processes, env, from_image, .. } = self;
        let is_the_images = *from_image && (workdir.is_empty() || workdir.starts_with('/'));
        let rules = [
            (is_the_images || Self::is_fit_workdir(workdir), "has a `workdir` that cannot hold a workspace"),
            (cpus.is_none_or(Self::is_fit_cpus), "has `cpus` out of range"),
            (
                (1..=i64::MAX as u64).contains(memory) && *processes > 0,
                "must limit its `memory` and `processes`",
            ),
            (
                env.iter().all(|(name, value)| Self::is_fit_variable(name, value)),
                "has an unfit variable in `env`",
            ),
            // One task could otherwise have its own image stand in for another's.
            (
                self.build.is_none_or(|build| self.image == Some(build.image(None))),
                "would build an image under another's name",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, flaw)| flaw)
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            image: None,
            needs_image: false,
            setup: None,
            env: BTreeMap::new(),
            workdir: "/repo".into(),
            user: None,
            cpus: None,
            memory: 2 << 30,
            processes: 1024,
            network: false,
            restart: false,
            from_image: false,
            build: None,
            entry_point: Vec::new(),
            disk: None,
        }
    }
}

/// How an image is built.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Build {
    /// The tree with the Dockerfile and all that it may copy.
    pub context: TreeId,
    /// How long that may take.
    pub timeout: Duration,
}

impl Build {
    /// The name of every image that is built, before its tag.
    pub const REPOSITORY: &str = "loopyard-task";

    /// Checks that images can be named under a registry's host and path.
    pub fn check_registry(registry: &str) -> Result<String, Invalid> {
        let is_fit =
            |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "._-:/".contains(letter);
        if registry.starts_with(|it: char| it.is_ascii_alphanumeric())
            && registry.chars().all(is_fit)
            && !registry.contains("//")
        {
            return Ok(registry.into());
        }
        Err(Invalid(format!(
            "`{registry}` is not HOST/PATH in lower case, such as registry.example.com/evals"
        )))
    }

    /// The image's name, which follows from its content, and so is the same on every machine.
    pub fn image(&self, registry: Option<&str>) -> String {
        let registry = registry.map(|it| format!("{}/", it.trim_end_matches('/'))).unwrap_or_default();
        format!("{registry}{}:{:.32}", Self::REPOSITORY, self.context.hash.to_string())
    }
}
