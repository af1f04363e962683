//! Reads and checks one SCBench problem.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use loopyard_core::{Category, InputError, Source, Tree, TreePath};
use loopyard_formats::files::disk;
use regex::Regex;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{is_plain_name, requirements::Requirements};

pub(super) const CONFIG: &str = "config.yaml";

/// The comment that marks a text as a benchmark's, which would tell a model that it is being tested.
static CANARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\A\s*<!--[^>]*?canary GUID.*?-->").expect("it is valid"));

#[derive(Deserialize)]
struct Config {
    entry_file: Spanned<String>,
    timeout: Option<NonZeroU32>,
    checkpoints: Spanned<BTreeMap<String, Spanned<CheckpointConfig>>>,
    test_dependencies: Option<Vec<Spanned<String>>>,
    static_assets: Option<BTreeMap<String, AssetConfig>>,
    markers: Option<BTreeMap<String, MarkerConfig>>,
}

#[derive(Deserialize)]
struct CheckpointConfig {
    order: Spanned<u32>,
    include_prior_tests: Option<bool>,
    timeout: Option<NonZeroU32>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct AssetConfig {
    path: Spanned<String>,
    save_path: Option<Spanned<String>>,
}

#[derive(Deserialize)]
struct MarkerConfig {
    group: Spanned<String>,
}

pub(super) struct Problem {
    /// Its folder's name.
    pub(super) id: String,
    /// The program that the tests run, such as `cfgpipe.py`.
    pub(super) entry_file: String,
    pub(super) checkpoints: Vec<Checkpoint>,
    /// All that is in `tests/`.
    pub(super) tests: Tree,
    pub(super) assets: Vec<Asset>,
    /// The category of each of its own pytest markers.
    pub(super) markers: BTreeMap<String, Category>,
    pub(super) test_requirements: Requirements,
    /// What its solutions need.
    pub(super) requirements: Requirements,
}

pub(super) struct Checkpoint {
    pub(super) name: String,
    pub(super) instruction: String,
    pub(super) has_prior_tests: bool,
    /// How long each test may take, in seconds.
    pub(super) timeout: Option<NonZeroU32>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) solution: Option<Tree>,
}

/// Data that is in the workspace from the start.
pub(super) struct Asset {
    pub(super) name: String,
    pub(super) path: TreePath,
    /// Its files, at their places in the workspace.
    pub(super) files: Tree,
}

impl Problem {
    pub(super) fn read(folder: &Path) -> Result<Self, InputError> {
        let reader = Reader { folder, source: Source::read_data(&folder.join(CONFIG))? };
        let config: Config = serde_saphyr::from_str(reader.source.text()).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line() as usize);
            let refusal = reader.source.refuse_line(line, error.without_snippet());
            refusal.help("A problem needs `entry_file`, and `checkpoints` that each have an `order`.")
        })?;

        let entry_file = format!("{}.py", reader.path(&config.entry_file)?);
        let checkpoints = reader.checkpoints(&config, &entry_file)?;

        let mut test_requirements = Requirements::default();
        for stated in config.test_dependencies.iter().flatten() {
            test_requirements.add(&stated.value).map_err(|flaw| reader.refuse(stated, flaw))?;
        }
        let mut requirements = Requirements::default();
        for checkpoint in &checkpoints {
            requirements.add_file(&reader.solution_folder(&checkpoint.name).join("requirements.txt"))?;
        }

        let resolved = folder.canonicalize().unwrap_or_default();
        Ok(Self {
            id: folder
                .file_name()
                .or(resolved.file_name())
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            entry_file,
            checkpoints,
            tests: disk::read_tree(&folder.join("tests"))?,
            assets: config
                .static_assets
                .iter()
                .flatten()
                .map(|it| reader.asset(it))
                .collect::<Result<_, _>>()?,
            markers: config.markers.iter().flatten().map(|it| reader.marker(it)).collect::<Result<_, _>>()?,
            test_requirements,
            requirements,
        })
    }
}

/// A text as an agent is shown it.
pub(super) fn instruction(source: &Source, entry_file: &str) -> Result<String, InputError> {
    let text = CANARY
        .replace(source.text(), "")
        .replace("%%%ENTRYPOINT:entry_file%%%", entry_file)
        .replace("%%%ENTRYPOINT:entry_command%%%", &format!("python {entry_file}"));
    if text.trim().is_empty() {
        return Err(source.refuse_line(1, "the instruction is empty").help("Write what is to be built."));
    }
    Ok(text.trim().to_owned())
}

struct Reader<'a> {
    folder: &'a Path,
    source: Source,
}

impl Reader<'_> {
    fn refuse<T>(&self, value: &Spanned<T>, message: impl std::fmt::Display) -> InputError {
        self.source.refuse_line(value.referenced.line() as usize, message)
    }

    fn path(&self, stated: &Spanned<String>) -> Result<TreePath, InputError> {
        TreePath::new(stated.value.trim_start_matches("./").trim_end_matches('/'))
            .map_err(|error| self.refuse(stated, error).help("Write a relative path, with no `..` in it."))
    }

    fn solution_folder(&self, checkpoint: &str) -> PathBuf {
        self.folder.join("solutions").join(checkpoint)
    }

    fn checkpoints(&self, config: &Config, entry_file: &str) -> Result<Vec<Checkpoint>, InputError> {
        let mut stated: Vec<_> = config.checkpoints.value.iter().collect();
        stated.sort_by_key(|(_, it)| (it.value.order.value, it.referenced.line()));
        if stated.is_empty() {
            return Err(self.refuse(&config.checkpoints, "the problem has no checkpoint").help("Add one."));
        }

        for ((before, earlier), (name, later)) in stated.iter().zip(&stated[1..]) {
            let flaw = if earlier.value.order.value == later.value.order.value {
                format!("`{name}` has the same `order` as `{before}`")
            } else if natord::compare(before, name).is_ge() {
                format!("`{name}` comes after `{before}`, and stages run in the order of their names")
            } else {
                continue;
            };
            return Err(self.refuse(&later.value.order, flaw).help("Number them in order."));
        }
        stated.into_iter().map(|(name, it)| self.checkpoint(name, it, config, entry_file)).collect()
    }

    fn checkpoint(
        &self,
        name: &str,
        stated: &Spanned<CheckpointConfig>,
        config: &Config,
        entry_file: &str,
    ) -> Result<Checkpoint, InputError> {
        if !is_plain_name(name) {
            let refusal = self.refuse(stated, format!("`{name}` cannot be a checkpoint's name"));
            return Err(refusal.help("Write one such as checkpoint_1."));
        }
        let (text, tests) = (format!("{name}.md"), format!("tests/test_{name}.py"));
        if let Some(missing) = [&text, &tests].into_iter().find(|file| !self.folder.join(file).is_file()) {
            let refusal = self.refuse(stated, format!("the checkpoint `{name}` has no {missing}"));
            return Err(refusal.help("Add the file, or remove the checkpoint."));
        }

        let solution = self.solution_folder(name);
        Ok(Checkpoint {
            name: name.to_owned(),
            instruction: instruction(&Source::read_data(&self.folder.join(text))?, entry_file)?,
            has_prior_tests: stated.value.include_prior_tests.unwrap_or(true),
            timeout: stated.value.timeout.or(config.timeout),
            env: stated.value.env.clone(),
            solution: solution.is_dir().then(|| disk::read_tree(&solution)).transpose()?,
        })
    }

    fn asset(&self, (name, stated): (&String, &AssetConfig)) -> Result<Asset, InputError> {
        let from = self.folder.join(self.path(&stated.path)?.to_string());
        let path = self.path(stated.save_path.as_ref().unwrap_or(&stated.path))?;

        // A link could lead out of the problem, to the user's own files.
        let resolve = |path: &Path| path.canonicalize().ok();
        let is_inside =
            resolve(&from).zip(resolve(self.folder)).is_some_and(|(from, all)| from.starts_with(all));
        if !is_plain_name(name) || !is_inside {
            let refusal =
                self.refuse(&stated.path, format!("the problem has no asset `{name}` at this path"));
            return Err(
                refusal.help("Give it a plain name, and the path of a file or folder in the problem.")
            );
        }
        Ok(Asset { name: name.clone(), files: disk::read_into(&from, &path)?, path })
    }

    fn marker(&self, (name, stated): (&String, &MarkerConfig)) -> Result<(String, Category), InputError> {
        let category = stated.group.value.to_lowercase().parse();
        Ok((name.clone(), category.map_err(|error| self.refuse(&stated.group, error))?))
    }
}
