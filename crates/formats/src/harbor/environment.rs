//! A Harbor task's environments, and the variables that it takes from its user's.

use std::{collections::BTreeMap, path::Path};

use loopyard_core::{Build, Environment, InputError, Network, Placeholder, TreeId};
use toml::{Spanned, Value};

use super::{
    compose,
    file::{EnvironmentTable, NetworkMode, Seconds, Variables},
    folders, lacking,
};
use crate::{harbor::reader::Reader, variables::Lookup};

/// Harbor sets no limit where a task sets none. These are what a worker can still plan with, in bytes and in threads.
const USUAL_MEMORY: u64 = 4 << 30;
const PROCESSES: u32 = 8192;

/// Harbor's own, in seconds.
const BUILD_TIMEOUT: u64 = 600;

/// The variables in which the providers' own clients look for a key, and for an address, with the path that each expects.
const PROVIDER_KEYS: [&str; 2] = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"];
const PROVIDER_ADDRESSES: [(&str, &str); 4] = [
    ("OPENAI_BASE_URL", "/v1"),
    ("OPENAI_API_BASE", "/v1"),
    ("ANTHROPIC_BASE_URL", ""),
    ("ANTHROPIC_API_BASE", ""),
];

impl Reader<'_> {
    /// The environment of a table, whose image is the one named, or else that of a folder's Dockerfile.
    pub(super) async fn environment(
        &self,
        table: &EnvironmentTable,
        image: Option<&String>,
        folder: &Path,
    ) -> Result<Environment, InputError> {
        lacking::in_environment(self.source, table)?;
        if let Some(cpus) = table.cpus.as_ref().filter(|cpus| !Environment::is_fit_cpus(*cpus.get_ref())) {
            return Err(self
                .source
                .refuse(cpus.span(), "`cpus` is out of range")
                .help("Write a number of cores from 0.01 up."));
        }
        if let Some(workdir) = table.workdir.as_ref().filter(|it| !it.get_ref().starts_with('/')) {
            return Err(self
                .source
                .refuse(workdir.span(), "`workdir` is not an absolute path")
                .help("Write one, such as \"/app\"."));
        }

        // The agent has the whole container, and only its workspace is stored.
        let usual = Environment {
            from_image: true,
            workdir: String::new(),
            memory: USUAL_MEMORY,
            processes: PROCESSES,
            restart: true,
            ..Environment::default()
        };
        let mut environment = Environment {
            image: image.cloned(),
            entry_point: folders::entry_point(&folder.join(folders::DOCKERFILE)),
            env: self.variables(&table.env)?,
            workdir: table.workdir.clone().map(Spanned::into_inner).unwrap_or_default(),
            cpus: table.cpus.clone().map(Spanned::into_inner),
            memory: self.size(table.memory_mb.as_ref(), table.memory.as_ref())?.unwrap_or(USUAL_MEMORY),
            disk: self.size(table.storage_mb.as_ref(), table.storage.as_ref())?,
            gpus: table.gpus.unwrap_or_default(),
            ..usual.clone()
        };
        let network = self.network(table.network_mode.as_ref(), &table.allowed_hosts)?;
        environment
            .set_network(network.unwrap_or(Network::public_if(table.allow_internet != Some(false))), false);

        let timeout = Seconds::or(table.build_timeout_sec, BUILD_TIMEOUT);
        if folder.join(compose::COMPOSE_FILE).exists() {
            Box::pin(compose::add_to(&mut environment, &usual, timeout, folder, self)).await?;
        }
        if environment.image.is_none() {
            let build = Build::new(self.context(folder).await?, timeout);
            (environment.image, environment.build) = (Some(build.image(None)), Some(build));
        }
        Ok(environment)
    }

    async fn context(&self, folder: &Path) -> Result<TreeId, InputError> {
        if !folder.join(folders::DOCKERFILE).is_file() {
            let refusal = InputError::of(&folder.join(folders::DOCKERFILE), "this Harbor task has no image");
            return Err(refusal.help("Add this file, or `docker_image` under [environment]."));
        }
        self.loader.listed(folder, folders::context(folder, folders::DOCKERFILE)?).await
    }

    /// The network that a table sets, if it sets one.
    pub(super) fn network(
        &self,
        mode: Option<&Spanned<NetworkMode>>,
        hosts: &[Spanned<String>],
    ) -> Result<Option<Network>, InputError> {
        let Some(mode) = mode else { return Ok(None) };
        if *mode.get_ref() != NetworkMode::Allowlist {
            return Ok(Some(Network::public_if(*mode.get_ref() == NetworkMode::Public)));
        }
        crate::native::file::allowlist(self.source, hosts).map(Some)
    }

    /// A size in bytes, from mebibytes, or from the older form, such as "2G".
    fn size(
        &self,
        mebibytes: Option<&Spanned<u32>>,
        older: Option<&Spanned<String>>,
    ) -> Result<Option<u64>, InputError> {
        let read = |text: &str| {
            let text = text.trim().to_uppercase();
            let (number, shift) = [('K', 10), ('M', 20), ('G', 30)]
                .into_iter()
                .find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
            Some((number.trim().parse::<f64>().ok()? * f64::from(1 << shift)) as u64)
        };
        let size = match (mebibytes, older) {
            (Some(size), _) => (Some(u64::from(*size.get_ref()) << 20), size.span()),
            (None, Some(size)) => (read(size.get_ref()), size.span()),
            (None, None) => return Ok(None),
        };
        match size {
            (Some(bytes @ 1..=0x7fff_ffff_ffff_ffff), _) => Ok(Some(bytes)),
            (_, span) => Err(self
                .source
                .refuse(span, "this is not a size")
                .help("Write one above zero, such as `memory_mb = 2048`.")),
        }
    }

    /// Fills in each value that is `${NAME}` or `${NAME:-default}`.
    pub(super) fn variables(&self, table: &Variables) -> Result<BTreeMap<String, String>, InputError> {
        self.fill(table, &Lookup::new(self.variable))
    }

    /// The same for a verifier. If it asks for a provider's key, it gets the gateway's key and address.
    pub(super) fn verifier_variables(
        &self,
        table: &Variables,
    ) -> Result<BTreeMap<String, String>, InputError> {
        let (key, address) = (Placeholder::JudgeKey.mark(), Placeholder::JudgeAddress.mark());
        let keys = PROVIDER_KEYS.map(|name| (name.to_owned(), key.clone()));
        let addresses = PROVIDER_ADDRESSES.map(|(name, path)| (name.to_owned(), format!("{address}{path}")));

        let asks_for_key = |value: &Spanned<Value>| {
            value.get_ref().as_str().and_then(template).is_some_and(|(name, _)| PROVIDER_KEYS.contains(&name))
        };
        if !table.values().any(asks_for_key) {
            return self.variables(table);
        }
        let own = keys.into_iter().chain(addresses.clone()).collect();
        let mut variables = self.fill(table, &Lookup { own, ..Lookup::new(self.variable) })?;
        variables.extend(addresses);
        Ok(variables)
    }

    fn fill(&self, table: &Variables, lookup: &Lookup) -> Result<BTreeMap<String, String>, InputError> {
        let fill = |(name, value): (&String, &Spanned<Value>)| {
            let text = value.get_ref().as_str().filter(|text| Environment::is_fit_variable(name, text));
            let text = text.ok_or_else(|| {
                self.source
                    .refuse(value.span(), format!("`{name}` cannot be an environment variable"))
                    .help("Write its value in quotes.")
            })?;
            let Some((wanted, default)) = template(text) else { return Ok((name.clone(), text.to_owned())) };

            let filled = lookup.value(wanted, default.map(String::from)).ok_or_else(|| {
                let refusal = self.source.refuse(value.span(), format!("the variable `{wanted}` is not set"));
                refusal.help(
                    "Set it where the sweep file is read, or give it a default, as in ${NAME:-default}.",
                )
            })?;
            Ok((name.clone(), filled))
        };
        table.iter().map(fill).collect()
    }
}

/// The name and the default in a value that is `${NAME}` or `${NAME:-default}`.
fn template(text: &str) -> Option<(&str, Option<&str>)> {
    let inside = text.strip_prefix("${")?.strip_suffix('}').filter(|inside| !inside.contains('}'))?;
    Some(inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default))))
}
