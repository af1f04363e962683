//! What a task's sandboxes are like.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Container, Digest, Invalid, Network, TreeId, TreePath};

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
    /// Graphics cards.
    pub gpus: u32,
    /// In place of `network`: what it reaches through its worker, where a stage does not say otherwise.
    pub proxy: Option<Network>,
    /// Whether its agent reaches at most the package mirrors, and the repositories in its image lose their history.
    pub sealed: bool,
    /// How its container is set up and started, if not in the usual way.
    pub container: Option<Box<Container>>,
    /// The containers that run beside it. They have the network that it has.
    pub services: Vec<Service>,
}

/// A container that runs beside the agent's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// The name by which the others reach it.
    pub name: String,
    /// Its image, limits and settings.
    pub environment: Environment,
}

impl Environment {
    /// The most services of one sandbox. Its network has so many addresses to spare.
    pub const MAX_SERVICES: usize = 24;

    /// What it reaches where a stage does not say otherwise.
    pub fn usual_network(&self) -> Network {
        self.proxy.clone().unwrap_or(Network::public_if(self.network))
    }

    /// Gives it a network. That goes through its worker if it is limited, or if stages change it.
    pub fn set_network(&mut self, network: Network, is_changed_by_stages: bool) {
        let is_direct = !is_changed_by_stages && matches!(network, Network::Off | Network::Public);
        self.network = is_direct && network == Network::Public;
        self.proxy = (!is_direct).then_some(network);
    }

    /// Itself, and then its services'.
    pub fn with_services(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.services.iter().map(|service| &service.environment))
    }

    /// Its image and limits alone, to look into that image.
    #[must_use]
    pub fn bare(&self) -> Self {
        Self { network: false, proxy: None, gpus: 0, container: None, services: Vec::new(), ..self.clone() }
    }

    /// Has the images that it would build pulled from a registry, and its services' too.
    pub(super) fn pull_from(&mut self, registry: &str) {
        if let Some(build) = self.build.take() {
            self.image = Some(build.image(Some(registry)));
        }
        for Service { environment, .. } in &mut self.services {
            environment.build = None;
            environment.image =
                environment.image.as_ref().map(|image| Service::pushed_image(image, registry));
        }
    }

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
                self.build.as_ref().is_none_or(|build| self.image == Some(build.image(None))),
                "would build an image under another's name",
            ),
            (!self.network || self.proxy.is_none(), "has a network beside its proxy"),
            (
                *from_image || (self.container.is_none() && self.services.is_empty()),
                "needs its image, to have services",
            ),
            (
                self.services.len() <= Self::MAX_SERVICES && self.services.iter().all(Service::is_fit),
                "has too many services, or an unfit one",
            ),
            (
                self.container.as_ref().is_none_or(|container| container.is_fit()),
                "has an unfit name or path in a container",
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
            gpus: 0,
            proxy: None,
            sealed: false,
            container: None,
            services: Vec::new(),
        }
    }
}

impl Service {
    /// The name of the copy of a service's image that `task build` pushes, which tells a pod how the image starts.
    pub fn pushed_image(image: &str, registry: &str) -> String {
        format!(
            "{}/{}:service-{:.32}",
            registry.trim_end_matches('/'),
            Build::REPOSITORY,
            Digest::of(image).to_string()
        )
    }

    fn is_fit(&self) -> bool {
        let Environment { from_image, services, .. } = &self.environment;
        Network::is_host_name(&self.name)
            && self.name != Container::MAIN
            && *from_image
            && services.is_empty()
    }
}

/// How an image is built.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Build {
    /// The tree with the Dockerfile and all that it may copy.
    pub context: TreeId,
    /// How long that may take.
    pub timeout: Duration,
    /// The Dockerfile's path in that tree, if it is not the usual one.
    pub dockerfile: Option<String>,
    /// The values of its `ARG`s.
    pub arguments: BTreeMap<String, String>,
    /// The stage to build, if that is not the last.
    pub target: Option<String>,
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

    /// The usual build of a context.
    pub fn new(context: TreeId, timeout: Duration) -> Self {
        Self { context, timeout, dockerfile: None, arguments: BTreeMap::new(), target: None }
    }

    /// A hash of all that the image is made from.
    pub fn key(&self) -> Digest {
        if *self == Self::new(self.context, self.timeout) {
            return self.context.hash;
        }
        Digest::of_json(serde_json::json!([self.context.hash, self.dockerfile, self.arguments, self.target]))
    }

    /// The image's name, which follows from its content, and so is the same on every machine.
    pub fn image(&self, registry: Option<&str>) -> String {
        let registry = registry.map(|it| format!("{}/", it.trim_end_matches('/'))).unwrap_or_default();
        format!("{registry}{}:{:.32}", Self::REPOSITORY, self.key().to_string())
    }
}
