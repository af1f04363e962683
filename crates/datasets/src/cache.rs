//! The sets in a home. Each is fetched once, and stays at that commit until it is updated.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use loopyard_core::{Digest, InputError};
use serde::Serialize;

use crate::{
    dataset::Dataset,
    hub::Hub,
    name::{DatasetName, HUB_SETS, Location},
    registry::Registry,
    repository,
};

/// The file in a set's folder that lists its tasks.
const MANIFEST: &str = "dataset.json";

/// The published sets, and the copies of them in a home.
pub struct Datasets {
    folder: PathBuf,
    registry: Registry,
    hub: Hub,
}

/// A set that can be named.
#[derive(Debug, Serialize)]
pub struct Listed {
    /// The name to give.
    pub name: String,
    /// How many tasks it has, if that is known without fetching it.
    pub tasks: Option<usize>,
    /// The label of the home's copy, if there is one.
    pub cached: Option<String>,
    /// What it is.
    pub description: String,
}

impl Datasets {
    /// The sets of a home, from the sources that the environment names.
    pub fn new(home: &Path) -> Self {
        Self {
            folder: home.join("datasets"),
            registry: Registry::from_environment(),
            hub: Hub::from_environment(),
        }
    }

    /// Whether the home has a set, so that opening it needs no network.
    pub fn has(&self, name: &DatasetName) -> bool {
        self.folder_of(name).join(MANIFEST).exists()
    }

    /// A set, which is fetched unless the home has it.
    pub async fn open(&self, name: &DatasetName) -> Result<Dataset, InputError> {
        if !self.has(name) {
            self.fetch(name, false).await?;
        }
        self.read(name)
    }

    /// Fetches a set again. The old copy stays if that fails.
    pub async fn update(&self, name: &DatasetName) -> Result<Dataset, InputError> {
        self.fetch(name, true).await?;
        self.read(name)
    }

    /// The sets that can be named, and why the registry's are missing, if they are.
    pub async fn list(&self) -> (Vec<Listed>, Option<InputError>) {
        let (entries, error) = match self.registry.entries().await {
            Ok(entries) => (entries, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let of_registry = entries.into_iter().map(|entry| Listed {
            name: format!("{}@{}", entry.name, entry.version),
            tasks: Some(entry.tasks.len()),
            cached: None,
            description: entry.description,
        });
        let of_hub = HUB_SETS.iter().map(|set| Listed {
            name: set.name.into(),
            tasks: None,
            cached: None,
            description: format!("The split `{}` of {}, on Hugging Face", set.split, set.repository),
        });
        let mut listed: Vec<_> = of_registry.chain(of_hub).collect();

        for folder in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let Ok(Dataset { name, label, tasks }) = read_manifest(&folder.path()) else { continue };
            let description = listed
                .extract_if(.., |it| it.name == name && it.cached.is_none())
                .last()
                .map(|it| it.description);
            listed.push(Listed {
                name,
                tasks: Some(tasks.len()),
                cached: Some(label),
                description: description.unwrap_or_default(),
            });
        }
        listed.sort_by(|one, other| one.name.cmp(&other.name));
        (listed, error)
    }

    /// One name may mean different sets in different registries.
    fn folder_of(&self, name: &DatasetName) -> PathBuf {
        let source = match name.location {
            Location::Registry { .. } => self.registry.0.as_str(),
            Location::Hub { .. } => &self.hub.endpoint,
            Location::Git { .. } => "",
        };
        let key =
            Digest::of(loopyard_core::text::without_credentials(&format!("{source} {name}"))).to_string();
        self.folder.join(format!("{}-{}", name.short(), &key[..12]))
    }

    fn read(&self, name: &DatasetName) -> Result<Dataset, InputError> {
        let folder = self.folder_of(name);
        read_manifest(&folder).map_err(|error| {
            InputError::of(&folder.join(MANIFEST), format!("cannot read it: {error}"))
                .help(format!("`loopyard datasets {name} --update` fetches the set again."))
        })
    }

    /// The set is put together aside, so that half of one is never found.
    async fn fetch(&self, name: &DatasetName, replaces: bool) -> Result<(), InputError> {
        let unwritten =
            |error: io::Error| InputError::of(&self.folder, format!("cannot write here: {error}"));
        fs::create_dir_all(&self.folder).map_err(unwritten)?;
        let scratch = tempfile::tempdir_in(&self.folder).map_err(unwritten)?;
        let draft = scratch.path().canonicalize().map_err(unwritten)?.join("new");
        fs::create_dir(&draft).map_err(unwritten)?;

        let dataset = match &name.location {
            Location::Registry { name: set } => self.registry.fetch(&draft, name, set).await?,
            Location::Git { address, folder } => {
                repository::fetch_all(&draft, name, address, folder.as_deref()).await?
            }
            Location::Hub { repository, split } => self.hub.fetch(&draft, name, repository, split).await?,
        };
        let manifest = serde_json::to_vec(&dataset).map_err(io::Error::other);
        manifest.and_then(|manifest| fs::write(draft.join(MANIFEST), manifest)).map_err(unwritten)?;

        let folder = self.folder_of(name);
        if folder.exists() && (replaces || !self.has(name)) {
            fs::rename(&folder, scratch.path().join("old")).map_err(unwritten)?;
        }
        // Another process may have fetched it meanwhile, and may be reading its copy.
        fs::rename(&draft, &folder)
            .or_else(|error| if self.has(name) { Ok(()) } else { Err(unwritten(error)) })
    }
}

fn read_manifest(folder: &Path) -> io::Result<Dataset> {
    let mut dataset: Dataset = serde_json::from_slice(&fs::read(folder.join(MANIFEST))?)?;
    for task in &mut dataset.tasks {
        task.folder = folder.join(&task.folder);
    }
    Ok(dataset)
}
