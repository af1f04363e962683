//! SWE-bench's records on Hugging Face, in Parquet files.

use std::{fs, path::Path};

use futures::TryStreamExt;
use loopyard_core::{Hasher, InputError, text};
use loopyard_mining::import;
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use url::Url;

use crate::{
    dataset::{self, Dataset, DatasetTask},
    http,
    name::{DatasetName, HARNESSES},
    repository::checkout,
};

const PUBLIC_HUB: &str = "https://huggingface.co";

/// Hugging Face, or a mirror of it. The variables are those of its own client.
pub(crate) struct Hub {
    pub(crate) endpoint: String,
    token: Option<String>,
}

/// One commit of a set.
#[derive(Deserialize)]
struct Revision {
    sha: String,
    siblings: Vec<HubFile>,
    /// The head of its README, which may say which files each split has.
    #[serde(default, rename = "cardData")]
    card: Value,
}

#[derive(Deserialize)]
struct HubFile {
    #[serde(rename = "rfilename")]
    path: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    sha256: String,
}

impl Hub {
    pub(crate) fn from_environment() -> Self {
        let endpoint = http::variable("HF_ENDPOINT").unwrap_or(PUBLIC_HUB.into());
        Self { endpoint: endpoint.trim_end_matches('/').into(), token: http::variable("HF_TOKEN") }
    }

    pub(crate) async fn fetch(
        &self,
        root: &Path,
        name: &DatasetName,
        repository: &str,
        split: &str,
    ) -> Result<Dataset, InputError> {
        let version = name.version.as_deref().unwrap_or("main");
        let path = ["api", "datasets"].into_iter().chain(repository.split('/')).chain(["revision", version]);
        let response = self.get(path, Some("blobs=true"), name).await?;
        let body = response.bytes().await.map_err(|error| self.away(error))?;
        let revision: Revision = serde_json::from_slice(&body).map_err(|error| {
            InputError::new(format!("{} does not answer as Hugging Face does: {error}", self.shown()))
        })?;

        let files = revision.files_of(split);
        if files.is_empty() {
            let known: Vec<_> = revision.parquet_files().map(|file| file.path.as_str()).collect();
            return Err(InputError::new(format!("{repository} has no Parquet file of the split `{split}`"))
                .help(format!(
                    "Put `#SPLIT` after its name. Its Parquet files are: {}.",
                    text::shorten(&known.join(", "), 400)
                )));
        }

        let harness = HARNESSES.iter().find(|harness| harness.of == repository);
        let (scripts, mut commits) = (harness.map(|_| root.join("harness")), vec![revision.sha.clone()]);
        if let Some((harness, folder)) = harness.zip(scripts.as_deref()) {
            commits.push(checkout(folder, harness.address, None, harness.folders).await?);
        }

        let (download, mut tasks) = (root.join("records.parquet"), Vec::new());
        for file in files {
            let path =
                ["datasets"].into_iter().chain(repository.split('/')).chain(["resolve", &revision.sha]);
            self.save(self.get(path.chain(file.path.split('/')), None, name).await?, file, &download).await?;

            let imported =
                import::swe_bench_with(&download, scripts.as_deref(), &root.join("tasks")).map_err(
                    |refusal| InputError { place: Some(format!("{repository}/{}", file.path)), ..refusal },
                )?;
            for task in imported {
                let folder = Path::new("tasks").join(&task.task);
                tasks.push(match task.folder {
                    Some(_) => DatasetTask::fetched(root, folder),
                    None => DatasetTask { folder, files: Err(task.notes.join(", and ")) },
                });
            }
        }
        fs::remove_file(&download).map_err(|error| InputError::of(&download, error))?;
        if let Some(folder) = &scripts {
            fs::remove_dir_all(folder).map_err(|error| InputError::of(folder, error))?;
        }
        Ok(Dataset { name: name.to_string(), label: dataset::label(&name.to_string(), &commits), tasks })
    }

    async fn get<'a>(
        &self,
        path: impl Iterator<Item = &'a str>,
        query: Option<&str>,
        name: &DatasetName,
    ) -> Result<Response, InputError> {
        let no_address = || InputError::new(format!("HF_ENDPOINT is `{}`, which is no URL", self.shown()));
        let mut url = Url::parse(&self.endpoint).map_err(|_| no_address())?;
        url.path_segments_mut().map_err(|()| no_address())?.pop_if_empty().extend(path);
        url.set_query(query);

        let response =
            http::get(url.as_str(), self.token.as_deref()).await.map_err(|error| self.away(error))?;
        let code = response.headers().get("x-error-code").and_then(|code| code.to_str().ok());
        match (code, response.status()) {
            (Some("RevisionNotFound"), _) => {
                Err(InputError::new(format!("Hugging Face has no such revision as {name}"))
                    .help("Name a branch, a tag or a commit of the set, or none for its latest."))
            }
            (Some("GatedRepo"), _) => Err(InputError::new(format!("{name} is gated on Hugging Face"))
                .help("Accept its terms there, and set HF_TOKEN.")),
            (_, StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND) => {
                Err(InputError::new(format!("Hugging Face has no {name}"))
                    .help("Check its name. For a private set, set HF_TOKEN."))
            }
            _ => response.error_for_status().map_err(|error| self.away(error)),
        }
    }

    async fn save(&self, response: Response, file: &HubFile, to: &Path) -> Result<(), InputError> {
        let unwritten = |error| InputError::of(to, format!("cannot write it: {error}"));
        let mut out = tokio::fs::File::create(to).await.map_err(unwritten)?;
        let (mut hasher, mut body) = (Hasher::default(), response.bytes_stream());
        while let Some(piece) = body.try_next().await.map_err(|error| self.away(error))? {
            hasher.update(&piece);
            out.write_all(&piece).await.map_err(unwritten)?;
        }
        out.flush().await.map_err(unwritten)?;

        let (found, listed) =
            (hasher.finish().to_string(), file.lfs.as_ref().map_or("none", |lfs| &lfs.sha256));
        if found == listed {
            return Ok(());
        }
        Err(InputError::new(format!("the download of {} is not the published file: its SHA-256 is {found}, and the set lists {listed}", file.path))
            .help("Nothing was kept. Try again, and if it recurs, check your proxy or mirror."))
    }

    fn away(&self, error: reqwest::Error) -> InputError {
        InputError::new(format!(
            "Hugging Face at {} cannot be reached: {}",
            self.shown(),
            http::reason(error)
        ))
        .help("Try again later, or set HF_ENDPOINT to a mirror. Sets that were fetched before still run.")
    }

    fn shown(&self) -> String {
        text::without_credentials(&self.endpoint)
    }
}

impl Revision {
    fn parquet_files(&self) -> impl Iterator<Item = &HubFile> {
        self.siblings.iter().filter(|file| file.path.ends_with(".parquet"))
    }

    /// Those that its README lists for the split, or else those that have the split as a word of their path.
    fn files_of(&self, split: &str) -> Vec<&HubFile> {
        let configs = self.card["configs"].as_array().map(Vec::as_slice).unwrap_or_default();
        let is_default = |config: &&Value| config["config_name"] == "default" || config["default"] == true;
        let listed = configs
            .iter()
            .find(is_default)
            .or(configs.first())
            .and_then(|config| config["data_files"].as_array());
        let paths =
            listed.into_iter().flatten().filter(|files| files["split"] == split).flat_map(
                |files| match &files["path"] {
                    Value::Array(several) => several.as_slice(),
                    one => std::slice::from_ref(one),
                },
            );
        let patterns: Vec<_> = paths.filter_map(|path| glob::Pattern::new(path.as_str()?).ok()).collect();

        let is_of_split = |file: &&HubFile| match patterns.as_slice() {
            [] => file.path.split(['/', '-', '_', '.']).any(|word| word == split),
            patterns => patterns.iter().any(|pattern| pattern.matches(&file.path)),
        };
        self.parquet_files().filter(is_of_split).collect()
    }
}
