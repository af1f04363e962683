//! Refuses, by name, what a Harbor task asks for and Loopyard lacks.

use std::{collections::BTreeMap, ops::Range, path::Path};

use loopyard_core::{InputError, Source};
use serde::{Deserialize, de::IgnoredAny};
use toml::Spanned;

use super::file::{EnvironmentTable, NetworkMode, TaskFile};

const COMPOSE_FILE: &str = "docker-compose.yaml";

/// The Compose service that the agent works in.
const MAIN_SERVICE: &str = "main";

const HELP: &str = "Leave the task out. `run` and `plan` take --task '!NAME' for that.";

fn message(feature: &str) -> String {
    format!("this Harbor task needs {feature}, which Loopyard lacks")
}

pub(super) fn feature(source: &Source, span: Range<usize>, feature: &str) -> InputError {
    source.refuse(span, message(feature)).help(HELP)
}

pub(super) fn in_file(source: &Source, file: &TaskFile) -> Result<(), InputError> {
    if let Some(version) = &file.schema_version
        && !version.get_ref().to_string().trim_matches('"').starts_with(['0', '1'])
    {
        return Err(feature(source, version.span(), &format!("the schema {}", version.get_ref())));
    }

    let first =
        file.steps.first().map(|step| Path::new("steps").join(step.name.get_ref())).unwrap_or_default();
    let trajectory = source.folder().join(first).join("trajectory.json");
    if trajectory.exists() {
        return Err(InputError::of(&trajectory, message("an agent that starts from a recorded trajectory"))
            .help(HELP));
    }
    Ok(())
}

pub(super) fn in_environment(source: &Source, table: &EnvironmentTable) -> Result<(), InputError> {
    let lacking = [
        (table.gpus.as_ref().filter(|gpus| *gpus.get_ref() > 0).map(Spanned::span), "GPUs"),
        (table.tpu.as_ref().map(Spanned::span), "a TPU"),
        (
            table.os.as_ref().filter(|os| !os.get_ref().eq_ignore_ascii_case("linux")).map(Spanned::span),
            "a system other than Linux",
        ),
        (table.mcp_servers.as_ref().filter(|it| !it.get_ref().is_empty()).map(Spanned::span), "MCP servers"),
        (table.skills_dir.as_ref().map(Spanned::span), "skills for its agent"),
    ];
    lacking.into_iter().find_map(|(span, name)| Some(feature(source, span?, name))).map_or(Ok(()), Err)
}

/// Whether a mode gives a network. A list of no hosts is none.
pub(super) fn network(
    source: &Source,
    mode: Option<&Spanned<NetworkMode>>,
    hosts: &[String],
) -> Result<Option<bool>, InputError> {
    match mode.map(|mode| (*mode.get_ref(), mode.span())) {
        Some((NetworkMode::Allowlist, span)) if !hosts.is_empty() => {
            Err(feature(source, span, "a network allowlist"))
        }
        other => Ok(other.map(|(mode, _)| mode == NetworkMode::Public)),
    }
}

pub(super) fn service(source: &Source, span: Range<usize>, service: Option<&str>) -> Result<(), InputError> {
    match service.filter(|name| name.trim() != MAIN_SERVICE) {
        Some(name) => Err(feature(source, span, &format!("several Compose services (it names `{name}`)"))),
        None => Ok(()),
    }
}

#[derive(Deserialize)]
struct Compose {
    #[serde(default)]
    services: BTreeMap<String, Option<BTreeMap<String, IgnoredAny>>>,
}

/// Refuses a Compose file, unless it adds nothing.
pub(super) fn in_compose(folder: &Path) -> Result<(), InputError> {
    let path = folder.join(COMPOSE_FILE);
    if !path.exists() {
        return Ok(());
    }
    let list = |names: Vec<&str>| names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let feature = match serde_saphyr::from_str::<Compose>(Source::read(&path)?.text()) {
        Ok(Compose { services }) if services.keys().any(|name| name != MAIN_SERVICE) => {
            format!("several Compose services ({})", list(services.keys().map(String::as_str).collect()))
        }
        Ok(Compose { services }) => {
            match services.values().flatten().flat_map(BTreeMap::keys).map(String::as_str).collect::<Vec<_>>()
            {
                keys if keys.is_empty() => return Ok(()),
                keys => format!("Compose settings ({})", list(keys)),
            }
        }
        Err(_) => "Compose".into(),
    };
    Err(InputError::of(&path, message(&feature)).help(HELP))
}
