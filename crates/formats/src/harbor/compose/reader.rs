//! Turns a Compose file's services into environments.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

use loopyard_core::{Build, Container, Environment, InputError, Network, Placeholder, Service, TreePath};
use serde_json::Value;

use super::{
    context::{ComposeReader, LOGS_SOURCE},
    file::{ComposeFile, ServiceEntry, list, reaches_host, table, text, variables_in},
};
use crate::{
    harbor::{folders, lacking, reader::Reader},
    variables::Lookup,
};

pub(in crate::harbor) const COMPOSE_FILE: &str = "docker-compose.yaml";

/// What Harbor has the agent's container run, which only keeps it there.
const IDLE_COMMANDS: [&[&str]; 3] =
    [&["sh", "-c", "sleep infinity"], &["sleep", "infinity"], &["tail", "-f", "/dev/null"]];

/// Lays the Compose file in a folder over the agent's environment. `usual` has what a service starts from.
///
/// An environment that has no image yet gets the one that the file gives `main`, if it gives one.
pub(in crate::harbor) async fn add_to(
    main: &mut Environment,
    usual: &Environment,
    build_timeout: Duration,
    folder: &Path,
    reader: &Reader<'_>,
) -> Result<(), InputError> {
    let (path, lookup) = (folder.join(COMPOSE_FILE), lookup(main, folder, reader)?);
    let file = ComposeFile::read(&path, &lookup)?;
    let compose = ComposeReader { reader, file: &file, path: &path, folder, lookup: &lookup };

    for (name, entry) in &file.services {
        let entry = entry.clone().unwrap_or_default();
        if name == Container::MAIN {
            compose.read_main(&entry, main, build_timeout).await?;
            continue;
        }
        let mut environment = usual.clone();
        compose.read_service(name, &entry, &mut environment).await?;
        compose.read_image(&entry, &mut environment, build_timeout).await?;
        if environment.image.is_none() {
            return Err(InputError::of(
                &path,
                format!("the service `{name}` has neither `image` nor `build`"),
            ));
        }
        main.services.push(Service { name: name.clone(), environment });
    }
    compose.add_link_names(main);
    compose.read_networks(main)?;
    compose.check_order(main)
}

/// The variables that Harbor sets for Compose, over the task's own.
fn lookup(main: &Environment, folder: &Path, reader: &Reader<'_>) -> Result<Lookup, InputError> {
    let mut own =
        if folder.join(".env").is_file() { variables_in(&folder.join(".env"))? } else { BTreeMap::new() };
    own.extend(main.env.clone());
    let harbors = [
        ("CONTEXT_DIR", ".".to_owned()),
        ("MAIN_IMAGE_NAME", Container::MAIN.into()),
        ("PREBUILT_IMAGE_NAME", main.image.clone().unwrap_or_default()),
        ("CPUS", main.cpus.map(|cpus| cpus.to_string()).unwrap_or_default()),
        ("MEMORY", format!("{}M", main.memory >> 20)),
        ("TEST_DIR", "/tests".into()),
    ];
    own.extend(harbors.map(|(name, value)| (name.to_owned(), value)));
    for (name, place) in [("VERIFIER_LOGS", "verifier"), ("AGENT_LOGS", "agent"), ("ARTIFACTS", "artifacts")]
    {
        own.insert(format!("HOST_{name}_PATH"), LOGS_SOURCE.into());
        own.insert(format!("ENV_{name}_PATH"), format!("/logs/{place}"));
    }
    Ok(Lookup { own, ..Lookup::new(reader.variable) })
}

impl ComposeReader<'_> {
    async fn read_main(
        &self,
        entry: &ServiceEntry,
        main: &mut Environment,
        build_timeout: Duration,
    ) -> Result<(), InputError> {
        let (variables, workdir) = (main.env.clone(), main.workdir.clone());
        self.read_service(Container::MAIN, entry, main).await?;
        main.env.extend(variables);
        if !workdir.is_empty() {
            main.workdir = workdir;
        }

        // Beside a Dockerfile, `image` only names what is built.
        if main.image.is_none()
            && (!entry.build.is_null() || !self.folder.join(folders::DOCKERFILE).is_file())
        {
            self.read_image(entry, main, build_timeout).await?;
        }
        if let Some(container) = &mut main.container {
            container.command.take_if(|command| IDLE_COMMANDS.iter().any(|idle| command.words == *idle));
            container.restart = None;
        }
        main.container.take_if(|container| **container == Container::default());
        Ok(())
    }

    async fn read_service(
        &self,
        name: &str,
        entry: &ServiceEntry,
        environment: &mut Environment,
    ) -> Result<(), InputError> {
        let invalid =
            |reason: String| InputError::of(self.path, format!("in the service `{name}`, {reason}"));
        let mut container = entry.container().map_err(invalid)?;
        entry.limit(environment).map_err(invalid)?;
        self.mount(entry, &mut container).await?;
        if container.extra_hosts.values().any(|address| address == "host-gateway") {
            return Err(reaches_host(self.path, "`extra_hosts`"));
        }
        if !container.is_fit() || !Network::is_host_name(name) {
            return Err(invalid("a name, an address or a path is not valid".into()));
        }
        let lines = container.entry_point.iter().chain(&container.command).flat_map(|line| &line.words);
        if let Some(secret) = lines.flat_map(|word| Placeholder::all_in(word)).find_map(Placeholder::secret) {
            return Err(lacking::in_other_file(self.path, &format!("a secret in a command (`{secret}`)")));
        }

        let files = entry.env_file.as_array().map_or(std::slice::from_ref(&entry.env_file), Vec::as_slice);
        for file in files {
            let Some(written) = text(file).or(text(&file["path"])) else { continue };
            let path = self.own_path(&written).ok_or_else(|| reaches_host(self.path, "`env_file`"))?;
            if path.exists() || file["required"] != false {
                environment.env.extend(variables_in(&path)?);
            }
        }
        environment.env.extend(self.variables(&entry.environment));
        environment.workdir = entry.working_dir.clone().unwrap_or_default();
        environment.user = text(&entry.user);
        environment.container = Some(Box::new(container));
        Ok(())
    }

    /// A name with no value takes the user's.
    fn variables(&self, written: &Value) -> impl Iterator<Item = (String, String)> {
        let filled = |(name, value): (String, Value)| {
            text(&value).or_else(|| self.lookup.value(&name, None)).map(|it| (name, it))
        };
        table(written, &['=']).into_iter().filter_map(filled)
    }

    async fn read_image(
        &self,
        entry: &ServiceEntry,
        environment: &mut Environment,
        timeout: Duration,
    ) -> Result<(), InputError> {
        if entry.build.is_null() {
            environment.image =
                entry.image.clone().filter(|image| !image.is_empty() && image != Container::MAIN);
            return Ok(());
        }
        let known = [
            "context",
            "dockerfile",
            "args",
            "target",
            "cache_from",
            "labels",
            "no_cache",
            "platforms",
            "pull",
            "tags",
        ];
        if let Some(key) = entry
            .build
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys())
            .find(|it| !known.contains(&it.as_str()))
        {
            return Err(lacking::in_other_file(self.path, &format!("Compose's `build.{key}`")));
        }

        let written = text(&entry.build).or(text(&entry.build["context"])).unwrap_or(".".into());
        let folder = self.own_path(&written).ok_or_else(|| reaches_host(self.path, "`build.context`"))?;
        let dockerfile = text(&entry.build["dockerfile"]).unwrap_or(folders::DOCKERFILE.into());
        let dockerfile = dockerfile.trim_start_matches("./");
        if TreePath::new(dockerfile).is_err() || !folder.join(dockerfile).is_file() {
            return Err(InputError::of(
                self.path,
                format!("the folder `{written}` has no `{dockerfile}` to build"),
            ));
        }
        let arguments: BTreeMap<_, _> = self.variables(&entry.build["args"]).collect();
        if let Some(secret) =
            arguments.values().flat_map(|it| Placeholder::all_in(it)).find_map(Placeholder::secret)
        {
            return Err(lacking::in_other_file(self.path, &format!("a secret in its image (`{secret}`)")));
        }

        let build = Build {
            dockerfile: Some(dockerfile.to_owned()).filter(|name| name != folders::DOCKERFILE),
            arguments,
            target: text(&entry.build["target"]),
            ..Build::new(
                self.reader.loader.listed(&folder, folders::context(&folder, dockerfile)?).await?,
                timeout,
            )
        };
        environment.entry_point = folders::entry_point(&folder.join(dockerfile));
        (environment.image, environment.build) = (Some(build.image(None)), Some(build));
        Ok(())
    }

    /// A link may give the service that it leads to a further name.
    fn add_link_names(&self, main: &mut Environment) {
        let links = self.file.services.values().flatten().flat_map(|entry| &entry.links);
        for (name, alias) in links.filter_map(|link| link.split_once(':')) {
            let linked = main.services.iter_mut().filter(|service| service.name == name);
            linked
                .flat_map(|service| &mut service.environment.container)
                .for_each(|it| it.aliases.push(alias.into()));
        }
    }

    /// A sandbox's containers are all on one network, which has a way out or has none.
    fn read_networks(&self, main: &mut Environment) -> Result<(), InputError> {
        let mut entries: BTreeMap<_, _> = self
            .file
            .services
            .iter()
            .map(|(name, it)| (name.as_str(), it.clone().unwrap_or_default()))
            .collect();
        entries.entry(Container::MAIN).or_default();
        let mut joined = Vec::new();
        for (name, entry) in entries {
            let networks = table(&entry.networks, &[]);
            if networks.values().any(|network| !list(&network["ipv4_address"]).is_empty()) {
                return Err(lacking::in_other_file(self.path, "Compose's `ipv4_address`"));
            }
            joined.push(match entry.network_mode.as_deref() {
                Some("service:main") if name != Container::MAIN => continue,
                Some("none") => BTreeSet::new(),
                None | Some("" | "bridge" | "default") if networks.is_empty() => {
                    ["default".to_owned()].into()
                }
                None | Some("" | "bridge" | "default") => networks.into_keys().collect(),
                Some(mode) if mode.starts_with("service:") => {
                    return Err(lacking::in_other_file(self.path, "Compose's `network_mode`"));
                }
                Some(_) => return Err(reaches_host(self.path, "`network_mode`")),
            });
        }

        let is_open = |network: &String| {
            self.file.networks.get(network).is_none_or(|network| network["internal"] != true)
        };
        let have_way_out: BTreeSet<_> = joined.iter().map(|networks| networks.iter().any(is_open)).collect();
        let are_apart = joined.len() > 1 && joined.iter().any(|a| joined.iter().any(|b| a.is_disjoint(b)));
        if are_apart || have_way_out.len() > 1 {
            return Err(lacking::in_other_file(self.path, "services on separate networks"));
        }
        if have_way_out.contains(&false) {
            main.set_network(Network::Off, false);
        }
        Ok(())
    }

    fn check_order(&self, main: &Environment) -> Result<(), InputError> {
        let services = main.services.iter().map(|service| (service.name.as_str(), &service.environment));
        let mut waiting: BTreeMap<_, _> = services.chain([(Container::MAIN, main)]).collect();
        let mut started = BTreeSet::new();
        while let Some((name, _)) = waiting.iter().find(|(_, it)| {
            it.container.iter().flat_map(|it| it.depends_on.keys()).all(|it| started.contains(it.as_str()))
        }) {
            let name = *name;
            waiting.remove(name);
            started.insert(name);
        }
        match waiting.keys().next() {
            Some(name) => Err(InputError::of(
                self.path,
                format!("the service `{name}` depends on itself, or on one that does not exist"),
            )),
            None if main.services.len() > Environment::MAX_SERVICES => Err(lacking::in_other_file(
                self.path,
                &format!("more than {} services", Environment::MAX_SERVICES),
            )),
            None => Ok(()),
        }
    }
}
