//! One Compose service's settings, as those of a container.

use std::time::Duration;

use loopyard_core::{CommandLine, Container, Environment, Restart, Script};
use loopyard_sandbox::ImageSettings;
use serde_json::Value;

use super::file::{ServiceEntry, list, table, text};

impl ServiceEntry {
    /// All but what it mounts, or what is wrong with it.
    pub(super) fn container(&self) -> Result<Container, String> {
        let readiness = |(name, how): (String, Value)| {
            let condition = how["condition"].as_str().unwrap_or("service_started").parse();
            Ok((name, condition.map_err(|error| format!("`depends_on`: {error}"))?))
        };
        let linked =
            self.links.iter().map(|link| (link.split(':').next().unwrap_or(link).to_owned(), Value::Null));
        let networks = table(&self.networks, &[]);
        let aliases = networks.values().flat_map(|network| list(&network["aliases"]));
        let address = |(name, address): (String, Value)| {
            (name, text(&address).unwrap_or_default().replace(['[', ']'], ""))
        };

        let mut memory_folders: Vec<_> = table(&self.tmpfs, &[':'])
            .into_iter()
            .map(|(path, it)| (path, text(&it).unwrap_or_default()))
            .collect();
        memory_folders
            .extend(size(&self.shm_size)?.map(|bytes| ("/dev/shm".into(), format!("size={}k", bytes >> 10))));
        Ok(Container {
            entry_point: command_line(&self.entrypoint)?,
            command: command_line(&self.command)?,
            restart: match text(&self.restart).as_deref() {
                Some("always" | "unless-stopped") => Some(Restart::Always),
                Some(policy) if policy.starts_with("on-failure") => Some(Restart::OnFailure),
                _ => None,
            },
            health_check: self.health_check()?,
            depends_on: linked
                .chain(table(&self.depends_on, &[]))
                .map(readiness)
                .collect::<Result<_, String>>()?,
            hostname: self.hostname.clone(),
            aliases: aliases
                .chain(self.container_name.clone())
                .filter(|name| loopyard_core::Network::is_host_name(name))
                .collect(),
            shares_network: self.network_mode.as_deref() == Some("service:main"),
            extra_hosts: table(&self.extra_hosts, &[':', '=']).into_iter().map(address).collect(),
            name_servers: list(&self.dns),
            memory_folders: memory_folders.into_iter().collect(),
            ..Container::default()
        })
    }

    fn health_check(&self) -> Result<Option<Script>, String> {
        let check = &self.healthcheck;
        let test = match &check["test"] {
            _ if check["disable"] == true => vec!["NONE".into()],
            Value::String(command) => vec!["CMD-SHELL".into(), command.clone()],
            Value::Null => return Ok(None),
            words => list(words),
        };
        let times = [time(&check["timeout"])?, time(&check["interval"])?, time(&check["start_period"])?];
        let retries = text(&check["retries"]).and_then(|count| count.parse().ok());
        // A check that always passes keeps the image's own from being run.
        Ok(ImageSettings::health_check(&test, times, retries)
            .or(Some(Script::new("true", Duration::from_secs(30)))))
    }

    /// Gives an environment the limits that it sets.
    pub(super) fn limit(&self, environment: &mut Environment) -> Result<(), String> {
        let resources = &self.deploy["resources"];
        let cpus = text(&resources["limits"]["cpus"]).or(text(&self.cpus)).and_then(|cpus| cpus.parse().ok());
        environment.cpus = cpus.filter(|cpus| Environment::is_fit_cpus(*cpus)).or(environment.cpus);
        environment.memory =
            size(&resources["limits"]["memory"])?.or(size(&self.mem_limit)?).unwrap_or(environment.memory);

        let mut devices = [&resources["reservations"]["devices"], &self.gpus]
            .into_iter()
            .filter(|devices| !devices.is_null());
        if let Some(devices) = devices.next() {
            environment.gpus = environment.gpus.max(devices[0]["count"].as_u64().unwrap_or(1) as u32);
        }
        Ok(())
    }
}

fn command_line(value: &Value) -> Result<Option<CommandLine>, String> {
    let words = match value {
        Value::Null => return Ok(None),
        Value::String(line) => {
            shlex::split(line).ok_or_else(|| format!("a quote in `{line}` is never closed"))?
        }
        other => list(other),
    };
    Ok(Some(CommandLine { words }))
}

fn time(value: &Value) -> Result<Option<Duration>, String> {
    let read = |text: String| {
        humantime::parse_duration(&text).map_err(|_| format!("`{text}` is not a time, such as 30s"))
    };
    text(value).map(read).transpose()
}

/// In bytes. Compose's units are powers of two.
fn size(value: &Value) -> Result<Option<u64>, String> {
    let read = |text: String| {
        let lower = text.to_lowercase();
        let bare = lower.trim_end_matches(['b', 'i']);
        let units = [('k', 10), ('m', 20), ('g', 30)].into_iter();
        let (number, shift) = units
            .filter_map(|(unit, shift)| Some((bare.strip_suffix(unit)?, shift)))
            .next()
            .unwrap_or((bare, 0));
        let bytes = number.trim().parse::<f64>().ok().map(|number| (number * f64::from(1 << shift)) as u64);
        bytes.filter(|bytes| *bytes > 0).ok_or(format!("`{text}` is not a size, such as 2G"))
    };
    text(value).filter(|text| !text.is_empty()).map(read).transpose()
}
