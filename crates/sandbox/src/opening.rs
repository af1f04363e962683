//! Opens a sandbox with its services: what each container is asked to be, and how it is driven.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use loopyard_core::{Container, Environment, SandboxKind};
use tokio_util::sync::CancellationToken;

use crate::{
    AGENT_PATH, ENV_PATH, Purpose, Sandbox, SandboxError, Sandboxes, Workdir,
    backend::{Spec, Started},
    mirrors::Mirrors,
    network::gate::Gate,
    sandbox::{NetworkAccess, Observer, RunningService, Wiring},
    scratch,
};

/// By number, since an image need not name it.
const ROOT: &str = "0";

/// What all the containers of one sandbox share.
struct Group {
    sandboxes: Sandboxes,
    /// The variables that the host gives them.
    env: BTreeMap<String, String>,
    gate: Arc<Gate>,
    is_proxied: bool,
    /// Whether each supervisor stays root, and acts for each user in turn.
    has_users: bool,
}

impl Sandboxes {
    /// Opens a sandbox. Its working directory is empty, unless the environment is from its image.
    ///
    /// Its services' containers are there, and nothing has been started in them.
    pub async fn open(&self, environment: &Environment, purpose: Purpose) -> Result<Sandbox, SandboxError> {
        self.open_on(environment, purpose, Workdir::Empty).await
    }

    /// The same, with a working directory that starts as this.
    #[tracing::instrument(name = "open sandbox", skip_all)]
    pub async fn open_on(
        &self,
        environment: &Environment,
        purpose: Purpose,
        workdir: Workdir,
    ) -> Result<Sandbox, SandboxError> {
        let filled = match purpose {
            Purpose::Setup => Some(ENV_PATH),
            Purpose::Install => Some(AGENT_PATH),
            Purpose::Work(_) | Purpose::Tests(_) | Purpose::Program(..) | Purpose::Describe => None,
        };
        let network = filled.is_some() || environment.network;
        let is_proxied = !network && environment.proxy.is_some();
        self.check_fit(environment, network)?;

        let Mirrors { env, mounts, hosts, .. } = match filled {
            Some(_) => self.host.setup(),
            None if network => self.host.network(),
            None if is_proxied => self.host.proxied(),
            None => Mirrors::default(),
        };
        let has_users = environment.from_image && !matches!(purpose, Purpose::Describe);
        let mut spec = Spec {
            name: format!("loopyard-{}", scratch::random_name()),
            environment: as_started(environment, has_users),
            network,
            private_hosts: if self.shares_host_network || !network {
                None
            } else {
                Some(addresses_of(&hosts).await)
            },
            runs_tests: matches!(purpose, Purpose::Tests(_)),
            workdir,
            filled,
            shared: shared_folders(purpose),
            settings: mounts,
            hidden: self.hidden.to_vec(),
            abandoned: CancellationToken::new(),
            service: Container::MAIN.into(),
            services: Vec::new(),
        };
        spec.services = service_specs(&spec);
        let _waiting = spec.abandoned.clone().drop_guard();

        let (traffic, judge) = (Arc::clone(&self.traffic), self.judge.clone());
        let gate = Gate::new(environment.usual_network(), hosts, self.shares_host_network, traffic, judge);
        let group = Group { sandboxes: self.clone(), env, gate: Arc::new(gate), is_proxied, has_users };
        // On a task of its own, a start that its caller gave up on still ends in a sandbox, which is dropped.
        let start = self.tasks.spawn(Box::pin(group.start(spec, environment.user.clone())));
        let mut sandbox = start.await.map_err(|error| SandboxError::lost("starting", error))??;

        if let Some(check) = &self.network_check {
            check.check(&mut sandbox, network).await?;
        }
        sandbox.act_as(None).await?.map_err(|refused| SandboxError::Unavailable(refused.0))?;
        Ok(sandbox)
    }

    fn check_fit(&self, environment: &Environment, network: bool) -> Result<(), SandboxError> {
        let flaw = match self.kind() {
            SandboxKind::Local if environment.from_image => {
                "this task needs a container image: use --sandbox docker"
            }
            SandboxKind::Local if network && !self.shares_host_network => {
                "the task needs a network, and the local sandbox has only the worker's own, loopback included. \
                 Use the docker or kubernetes sandbox, or start the worker with --share-host-network"
            }
            _ => return Ok(()),
        };
        Err(SandboxError::Unavailable(flaw.into()))
    }

    fn observer(&self) -> Observer {
        let Self { docker, peaks, .. } = self.clone();
        Box::new(move |usage| {
            peaks.memory.fetch_max(usage.peak_memory, Ordering::Relaxed);
            peaks.processes.fetch_max(usage.peak_processes, Ordering::Relaxed);
            docker.iter().for_each(|docker| docker.observe(usage));
        })
    }
}

impl Group {
    async fn start(self, spec: Spec, user: Option<String>) -> Result<Sandbox, SandboxError> {
        let mut started = self.sandboxes.backend.start(&spec, &self.sandboxes.scratch).await?;
        let services = std::mem::take(&mut started.services);
        let mut names = BTreeMap::new();
        if !services.is_empty() {
            for (spec, started) in spec.with_services().zip(std::iter::once(&started).chain(&services)) {
                names.extend(spec.names().map(|name| (name, started.address)));
            }
        }
        let names = Arc::new(names);

        // In a pod, any container can connect to a supervisor that has no worker yet. So none runs a command until all have one.
        let mut sandbox = self.attach(&spec, started, user, &names).await?;
        for (spec, started) in spec.services.iter().zip(services) {
            let service = self.attach(spec, started, None, &names).await?;
            sandbox.services.insert(spec.service.clone(), RunningService::new(service));
        }
        if self.sandboxes.kind() == SandboxKind::Kubernetes {
            add_odd_names(&mut sandbox, &names).await?;
        }
        Ok(sandbox)
    }

    async fn attach(
        &self,
        spec: &Spec,
        started: Started,
        user: Option<String>,
        names: &Arc<BTreeMap<String, Ipv4Addr>>,
    ) -> Result<Sandbox, SandboxError> {
        let Self { sandboxes, gate, is_proxied, has_users, .. } = self;
        let mut env = self.env.clone();
        for (_, hosts) in env.iter_mut().filter(|(name, _)| name.eq_ignore_ascii_case("NO_PROXY")) {
            hosts.extend(names.keys().flat_map(|name| [",", name]));
        }
        env.extend(spec.environment.env.clone());

        let network = NetworkAccess {
            gate: Arc::clone(gate),
            route: started.bridge,
            is_proxied: *is_proxied,
            names: Arc::clone(names),
            bridge: None,
            token: None,
        };
        let wiring = Wiring {
            workdir: spec.environment.workdir.clone(),
            env,
            usual_user: has_users.then(|| user.unwrap_or(ROOT.into())),
            patience: sandboxes.patience,
            removals: sandboxes.tasks.clone(),
            observer: sandboxes.observer(),
            network,
            secrets: sandboxes.secrets.clone(),
        };
        let mut sandbox = Sandbox::attach(started.link, started.enclosure, wiring).await?;
        if *is_proxied {
            sandbox.open_bridge().await?;
        }
        Ok(sandbox)
    }
}

/// Compose allows an underscore in a service's name, and a pod's own list of hosts does not.
async fn add_odd_names(
    sandbox: &mut Sandbox,
    names: &BTreeMap<String, Ipv4Addr>,
) -> Result<(), SandboxError> {
    const HOSTS: &str = "/etc/hosts";
    let odd = names.iter().filter(|(name, _)| name.contains('_'));
    let lines: String = odd.map(|(name, address)| format!("{address} {name}\n")).collect();
    if lines.is_empty() {
        return Ok(());
    }

    let refused = |refused| SandboxError::lost("naming its services", refused);
    let hosts = sandbox.read(HOSTS, 1 << 20).await?.map_err(refused)?;
    sandbox.write(HOSTS, [hosts, lines.into()].concat()).await?.map_err(refused)
}

fn as_started(environment: &Environment, has_users: bool) -> Environment {
    let user = if has_users { Some(ROOT.into()) } else { environment.user.clone() };
    Environment { user, ..environment.clone() }
}

fn service_specs(main: &Spec) -> Vec<Spec> {
    let spec = |(index, service): (usize, &loopyard_core::Service)| Spec {
        name: format!("{}-{index}", main.name),
        environment: as_started(&service.environment, true),
        shared: Vec::new(),
        service: service.name.clone(),
        ..main.clone()
    };
    main.environment.services.iter().enumerate().map(spec).collect()
}

fn shared_folders(purpose: Purpose) -> Vec<(PathBuf, PathBuf)> {
    let (env, agent) = match purpose {
        Purpose::Work(env) | Purpose::Tests(env) => (env, None),
        Purpose::Program(env, agent) => (env, Some(agent)),
        Purpose::Setup | Purpose::Install | Purpose::Describe => (None, None),
    };
    let folders = [(env, ENV_PATH), (agent, AGENT_PATH)];
    folders.into_iter().filter_map(|(folder, place)| Some((folder?, place.into()))).collect()
}

async fn addresses_of(hosts: &BTreeSet<String>) -> Vec<Ipv4Addr> {
    let mut addresses = Vec::new();
    for host in hosts {
        for found in tokio::net::lookup_host((host.as_str(), 0)).await.into_iter().flatten() {
            if let IpAddr::V4(address) = found.ip() {
                addresses.push(address);
            }
        }
    }
    addresses
}
