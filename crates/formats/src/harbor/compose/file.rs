//! The part of the Compose format that a task may use. Any other setting is refused by its name.

use std::{collections::BTreeMap, path::Path};

use loopyard_core::{InputError, Source};
use serde::Deserialize;
use serde_json::Value;

use crate::{harbor::lacking, variables::Lookup};

/// Settings that would give a container a part of its host, or of what the supervisor needs to hold it.
const HOST_SETTINGS: [&str; 15] = [
    "cap_add",
    "cgroup",
    "cgroup_parent",
    "device_cgroup_rules",
    "devices",
    "external_links",
    "ipc",
    "isolation",
    "pid",
    "privileged",
    "runtime",
    "security_opt",
    "use_api_socket",
    "userns_mode",
    "uts",
];

/// Settings that change nothing of what a task's programs can do. No port is ever opened on the host.
const IDLE_SETTINGS: [&str; 16] = [
    "attach",
    "cap_drop",
    "cpu_shares",
    "expose",
    "init",
    "labels",
    "logging",
    "mem_reservation",
    "platform",
    "ports",
    "pull_policy",
    "stdin_open",
    "stop_grace_period",
    "stop_signal",
    "tty",
    "ulimits",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ComposeFile {
    pub(super) services: BTreeMap<String, Option<ServiceEntry>>,
    pub(super) networks: BTreeMap<String, Value>,
    pub(super) volumes: BTreeMap<String, Value>,
    include: Value,
}

/// A setting that has several forms is kept as it is written.
#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub(super) struct ServiceEntry {
    pub(super) image: Option<String>,
    pub(super) build: Value,
    pub(super) entrypoint: Value,
    pub(super) command: Value,
    pub(super) environment: Value,
    pub(super) env_file: Value,
    pub(super) working_dir: Option<String>,
    pub(super) user: Value,
    pub(super) restart: Value,
    pub(super) healthcheck: Value,
    pub(super) depends_on: Value,
    pub(super) profiles: Vec<String>,
    pub(super) container_name: Option<String>,
    pub(super) hostname: Option<String>,
    pub(super) links: Vec<String>,
    pub(super) networks: Value,
    pub(super) network_mode: Option<String>,
    pub(super) extra_hosts: Value,
    pub(super) dns: Value,
    pub(super) volumes: Vec<Value>,
    pub(super) tmpfs: Value,
    pub(super) shm_size: Value,
    pub(super) deploy: Value,
    pub(super) mem_limit: Value,
    pub(super) cpus: Value,
    pub(super) gpus: Value,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

pub(super) fn reaches_host(path: &Path, setting: &str) -> InputError {
    InputError::of(path, format!("this Harbor task would reach its host, through Compose's {setting}"))
        .help(lacking::HELP)
}

impl ComposeFile {
    pub(super) fn read(path: &Path, lookup: &Lookup) -> Result<Self, InputError> {
        let invalid =
            |reason: String| InputError::of(path, format!("this is not a valid Compose file: {reason}"));
        let mut whole: Value =
            serde_saphyr::from_str(Source::read(path)?.text()).map_err(|error| invalid(error.to_string()))?;
        interpolate(&mut whole, lookup).map_err(invalid)?;
        let mut file = serde_json::from_value::<Option<Self>>(whole)
            .map_err(|error| invalid(error.to_string()))?
            .unwrap_or_default();

        // Such a service starts only if its profile is asked for, and Harbor asks for none.
        file.services.retain(|_, entry| entry.as_ref().is_none_or(|entry| entry.profiles.is_empty()));
        file.check(path).map(|()| file)
    }

    fn check(&self, path: &Path) -> Result<(), InputError> {
        let settings = self.services.values().flatten().flat_map(|entry| &entry.others);
        let is_set = |value: &Value| {
            !value.is_null() && *value != false && value.as_array().is_none_or(|it| !it.is_empty())
        };
        for (key, _) in settings.filter(|(key, value)| is_set(value) && !key.starts_with("x-")) {
            if HOST_SETTINGS.contains(&key.as_str()) {
                return Err(reaches_host(path, &format!("`{key}`")));
            }
            if !IDLE_SETTINGS.contains(&key.as_str()) {
                return Err(lacking::in_other_file(path, &format!("Compose's `{key}`")));
            }
        }

        for shared in self.networks.values().chain(self.volumes.values()) {
            let has_driver =
                shared["driver"].as_str().is_some_and(|driver| !["bridge", "local"].contains(&driver));
            let key = ["external", "driver_opts"]
                .into_iter()
                .find(|key| is_set(&shared[key]))
                .or(has_driver.then_some("driver"));
            if let Some(key) = key {
                return Err(reaches_host(path, &format!("`{key}`")));
            }
        }
        if is_set(&self.include) { Err(lacking::in_other_file(path, "Compose's `include`")) } else { Ok(()) }
    }
}

fn interpolate(value: &mut Value, lookup: &Lookup) -> Result<(), String> {
    match value {
        Value::String(text) => lookup.interpolate(text).map(|filled| *text = filled),
        Value::Array(items) => items.iter_mut().try_for_each(|item| interpolate(item, lookup)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| interpolate(field, lookup)),
        _ => Ok(()),
    }
}

/// A word, a number or a switch, as text.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// One word, or a list of them.
pub(super) fn list(value: &Value) -> Vec<String> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(text).collect()
}

/// A table, or a list of names that may each be followed by one of some separators and a value.
pub(super) fn table(value: &Value, separators: &[char]) -> BTreeMap<String, Value> {
    let entry = |item: String| match item.split_once(separators) {
        Some((name, value)) => (name.to_owned(), value.into()),
        None => (item, Value::Null),
    };
    match value {
        Value::Object(fields) => fields.clone().into_iter().collect(),
        other => list(other).into_iter().map(entry).collect(),
    }
}

/// The variables in a file of `NAME=VALUE` lines.
pub(super) fn variables_in(path: &Path) -> Result<BTreeMap<String, String>, InputError> {
    let source = Source::read(path)?;
    let lines = source.text().lines().map(|line| line.trim().trim_start_matches("export "));
    let pairs = lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    Ok(pairs
        .map(|(name, value)| (name.trim().into(), value.trim().trim_matches(['"', '\'']).into()))
        .collect())
}
