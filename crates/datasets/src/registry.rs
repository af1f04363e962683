//! Sets that a registry in Harbor's format lists: one JSON file, which names each task's repository and commit.

use std::{collections::BTreeMap, io, path::Path};

use loopyard_core::{InputError, Source, text};
use serde::Deserialize;

use crate::{
    dataset::{self, Dataset, DatasetTask},
    http,
    name::{DatasetName, HUB_SETS},
    repository,
};

const VARIABLE: &str = "LOOPYARD_DATASET_REGISTRY";
const HARBORS: &str = "https://raw.githubusercontent.com/laude-institute/harbor/main/registry.json";

/// One version of a set.
#[derive(Deserialize)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) version: String,
    #[serde(default)]
    pub(crate) description: String,
    pub(crate) tasks: Vec<TaskEntry>,
}

#[derive(Deserialize)]
pub(crate) struct TaskEntry {
    git_url: Option<String>,
    git_commit_id: Option<String>,
    path: String,
}

/// A registry's URL, or the path of its file.
pub(crate) struct Registry(pub(crate) String);

impl Registry {
    pub(crate) fn from_environment() -> Self {
        Self(http::variable(VARIABLE).unwrap_or(HARBORS.into()))
    }

    fn is_remote(&self) -> bool {
        self.0.contains("://")
    }

    pub(crate) async fn entries(&self) -> Result<Vec<Entry>, InputError> {
        let shown = text::without_credentials(&self.0);
        let source = if self.is_remote() {
            let download = async { http::get(&self.0, None).await?.error_for_status()?.bytes().await };
            let bytes = download.await.map_err(|error| {
                InputError::new(format!("the registry at {shown} cannot be reached: {}", http::reason(error)))
                    .help(format!("Try again later, or set {VARIABLE} to a copy of it. Sets that were fetched before still run."))
            })?;
            Source::new(Path::new(&shown), io::Result::Ok(bytes.into()))?
        } else {
            Source::read_data(Path::new(&self.0))?
        };
        source.parse_json().map_err(|refusal| {
            refusal.help("A registry is a JSON list of sets, as Harbor's registry.json is.")
        })
    }

    pub(crate) async fn fetch(
        &self,
        root: &Path,
        name: &DatasetName,
        set: &str,
    ) -> Result<Dataset, InputError> {
        let entries = self.entries().await?;
        let entry = choose(&entries, set, name.version.as_deref())?;
        let versioned = format!("{set}@{}", entry.version);

        let mut by_commit = BTreeMap::<_, Vec<&str>>::new();
        for task in &entry.tasks {
            // Another's registry must not name this machine's repositories.
            let is_allowed = |url: &&str| {
                !self.is_remote()
                    || (url.contains(':') && !url.starts_with(['/', '.']) && !url.starts_with("file:"))
            };
            let address = task.git_url.as_deref().filter(is_allowed).ok_or_else(|| {
                InputError::new(format!("{versioned} lists `{}`, which is in no published repository", task.path))
                    .help("Give each task a `git_url`. For tasks on this machine, name their folders in a sweep file.")
            })?;
            let path = task.path.trim_start_matches("./").trim_end_matches('/');
            by_commit.entry((address, task.git_commit_id.as_deref())).or_default().push(path);
        }

        let (mut commits, mut tasks) = (Vec::new(), Vec::new());
        for (number, ((address, commit), paths)) in by_commit.into_iter().enumerate() {
            let top = Path::new("repository").join(number.to_string()).join(name.short());
            let is_whole = paths.iter().any(|path| matches!(*path, "" | "."));
            commits.push(
                repository::checkout(&root.join(&top), address, commit, if is_whole { &[] } else { &paths })
                    .await?,
            );
            tasks.extend(
                paths.iter().map(|path| DatasetTask::fetched(root, top.join(path).components().collect())),
            );
        }
        if tasks.is_empty() {
            return Err(InputError::new(format!("the registry lists no task for {versioned}")));
        }
        Ok(Dataset { name: name.to_string(), label: dataset::label(&versioned, &commits), tasks })
    }
}

/// With no version it chooses as Harbor does: `head`, or else the highest number, or else the last in the alphabet.
fn choose<'a>(entries: &'a [Entry], name: &str, version: Option<&str>) -> Result<&'a Entry, InputError> {
    let versions: Vec<_> = entries.iter().filter(|entry| entry.name == name).collect();
    let rank = |entry: &&'a Entry| {
        (entry.version == "head", entry.version.parse::<pep440_rs::Version>().ok(), &entry.version)
    };
    let Some(latest) = versions.iter().copied().max_by_key(rank) else {
        let known =
            entries.iter().map(|entry| entry.name.as_str()).chain(HUB_SETS.iter().map(|set| set.name));
        let hint = text::suggestion(name, known).map(|hint| hint + " ").unwrap_or_default();
        return Err(InputError::new(format!("the registry has no set `{name}`"))
            .help(format!("{hint}`loopyard datasets` lists them.")));
    };
    let Some(version) = version else { return Ok(latest) };

    versions.iter().copied().rfind(|entry| entry.version == version).ok_or_else(|| {
        let known: Vec<_> = versions.iter().map(|entry| entry.version.as_str()).collect();
        InputError::new(format!("`{name}` has no version `{version}`"))
            .help(format!("Its versions are {}.", known.join(", ")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_version_is_harbors() {
        for (versions, latest) in
            [(&["1.9", "1.10", "zeta"][..], "1.10"), (&["2.0", "head"], "head"), (&["b", "a"], "b")]
        {
            let entry = |version: &&str| Entry {
                name: "set".into(),
                version: (*version).into(),
                description: String::new(),
                tasks: Vec::new(),
            };
            let entries: Vec<_> = versions.iter().map(entry).collect();
            assert_eq!(choose(&entries, "set", None).expect("there is one").version, latest);
        }
    }
}
