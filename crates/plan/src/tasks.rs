//! Finds and reads the tasks that a sweep file names.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::StreamExt;
use glob::{MatchOptions, Pattern};
use loopyard_core::{Build, InputError, Model, Plan, RewardRule, Source, StageScripts, Task, text};
use loopyard_datasets::{Dataset, DatasetName, DatasetTask, Datasets};
use loopyard_formats::Loader;
use toml::Spanned;

use crate::{bounds, file::SweepFile};

/// Each task that is being read holds its list of files in memory.
const READ_AT_ONCE: usize = 2;

/// Where a task is.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) folder: PathBuf,
    /// The published set that it is from, and that set's entry for it.
    published: Option<(Arc<Dataset>, usize)>,
}

/// How a sweep has each task run.
pub(crate) struct TaskOptions<'a> {
    pub(crate) source: &'a Source,
    pub(crate) file: &'a SweepFile,
    pub(crate) loader: &'a Loader,
    pub(crate) sealed: bool,
    pub(crate) judge: Option<&'a Model>,
}

/// Each task, by its id. A published set is fetched, unless the home has it.
pub(crate) async fn find(
    source: &Source,
    patterns: Option<&Spanned<Vec<Spanned<String>>>>,
    loader: &Loader,
) -> Result<BTreeMap<String, Found>, InputError> {
    let missing = || {
        source
            .refuse_line(1, "the key `tasks` is missing")
            .help("Add `tasks = [\"tasks/*\"]`, above the first heading.")
    };
    let patterns = patterns.ok_or_else(missing)?;

    let mut found = BTreeMap::<String, Found>::new();
    for pattern in patterns.get_ref() {
        for task in named_by(source, pattern, loader).await? {
            let folder = &task.folder;
            let resolved = folder.canonicalize().unwrap_or_default();
            let id = folder
                .file_name()
                .or(resolved.file_name())
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();

            if let Some(other) = found
                .get(&id)
                .map(|other| &other.folder)
                .filter(|other| other.canonicalize().unwrap_or_default() != resolved)
            {
                let message =
                    format!("two tasks have the id `{id}`: {} and {}", other.display(), folder.display());
                return Err(source
                    .refuse(pattern.span(), message)
                    .help("A task's id is its folder's name. Rename one."));
            }
            found.insert(id, task);
        }
    }

    if found.is_empty() {
        return Err(source
            .refuse(patterns.span(), "the sweep has no task")
            .help("Write `tasks = [\"tasks/*\"]`."));
    }
    Ok(found)
}

async fn named_by(
    source: &Source,
    pattern: &Spanned<String>,
    loader: &Loader,
) -> Result<Vec<Found>, InputError> {
    let folders = matches(source, pattern);
    let Some(name) = DatasetName::parse(pattern.get_ref()).filter(|_| folders.is_err()) else {
        return Ok(folders?.into_iter().map(|folder| Found { folder, published: None }).collect());
    };
    let Some(home) = loader.home().filter(|_| source.bounds().is_none()) else {
        let refusal = source.refuse(pattern.span(), "a server fetches no published set");
        return Err(refusal
            .help("Use `loopyard run --server` or `loopyard schedule add`, which fetch it themselves."));
    };

    let dataset = Arc::new(Box::pin(Datasets::new(home).open(&name)).await?);
    let found = |(index, task): (usize, &DatasetTask)| Found {
        folder: task.folder.clone(),
        published: Some((dataset.clone(), index)),
    };
    Ok(dataset.tasks.iter().enumerate().map(found).collect())
}

fn matches(source: &Source, pattern: &Spanned<String>) -> Result<Vec<PathBuf>, InputError> {
    let whole = Path::new(&Pattern::escape(&source.folder().to_string_lossy())).join(pattern.get_ref());
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let refuse = |message: String| {
        source
            .refuse(pattern.span(), message)
            .help("Write a glob of tasks' folders, relative to this file, such as \"tasks/*\", or a published set as NAME@VERSION.")
    };

    bounds::admit(source, pattern.span(), &source.folder().join(pattern.get_ref()))?;
    let paths = glob::glob_with(&whole.to_string_lossy(), options)
        .map_err(|error| refuse(format!("not a valid glob: {}", error.msg)))?;
    let paths = paths.collect::<Result<Vec<_>, _>>().map_err(|error| refuse(error.to_string()))?;
    let folders: Vec<_> = paths.into_iter().filter(|path| path.is_dir()).collect();

    folders.iter().try_for_each(|folder| bounds::admit_task(source, pattern.span(), folder))?;
    if let Some(stray) = folders.iter().find(|folder| !folder.join("task.toml").exists()) {
        return Err(refuse(format!("{} is not a task: it has no task.toml", stray.display())));
    }
    if folders.is_empty() {
        Err(refuse(format!("no folder matches `{}`", pattern.get_ref())))
    } else {
        Ok(folders)
    }
}

/// Reads a task as a sweep file has it run.
async fn load(found: &Found, options: &TaskOptions<'_>) -> Result<Task, InputError> {
    let Found { folder, published } = found;
    let &TaskOptions { source, file, loader, sealed, judge } = options;
    if let Some((dataset, index)) = published {
        dataset.tasks[*index].check(&dataset.name)?;
    }
    let mut task = match source.bounds() {
        // A server's own variables are no repository's business.
        Some(_) => loopyard_formats::load_with(folder, loader, |_| None).await?,
        None => loopyard_formats::load(folder, loader).await?,
    };
    task.dataset = published.as_ref().map(|(dataset, _)| dataset.label.clone());
    task.environment.sealed = sealed;
    if task.needs_judge() {
        task.tests.judge = judge.map(Model::key);
    }
    if let Some(registry) = &file.registry {
        let checked = Build::check_registry(registry.get_ref());
        task.pull_from(&checked.map_err(|error| source.refuse(registry.span(), error))?);
    }
    if let Some(least) = file.pass_at.as_ref().filter(|least| !least.get_ref().is_finite()) {
        return Err(source
            .refuse(least.span(), "`pass_at` is no finite number")
            .help("Write one, such as 0.8."));
    }
    if task.stage_scripts().any(StageScripts::is_rewarded) {
        task.tests.reward_rule = RewardRule {
            reward: file.reward.clone(),
            pass_at: file.pass_at.clone().map(Spanned::into_inner),
        };
    }
    Ok(task)
}

/// Reads them all. It gives those that it can, each with its folder, and the refusal of each other by its id.
pub(crate) async fn load_all(
    found: &BTreeMap<String, Found>,
    options: &TaskOptions<'_>,
) -> (Vec<(Task, PathBuf)>, BTreeMap<String, InputError>) {
    let (mut tasks, mut refusals) = (Vec::new(), BTreeMap::new());
    let loads = futures::stream::iter(found.values()).map(|task| load(task, options)).buffered(READ_AT_ONCE);
    for (loaded, (id, Found { folder, .. })) in loads.collect::<Vec<_>>().await.into_iter().zip(found) {
        match loaded {
            Ok(task) => tasks.push((task, folder.clone())),
            Err(refusal) => drop(refusals.insert(id.clone(), refusal)),
        }
    }
    (tasks, refusals)
}

/// Tells which names a flag's globs keep: those that match one, or all if there is none, less those that match one
/// with `!` before it. A glob that matches nothing is refused.
pub(crate) fn narrow<'a>(
    flag: &str,
    globs: &'a [String],
    names: &[&str],
) -> Result<impl Fn(&str) -> bool + use<'a>, InputError> {
    let matches = |glob: &str, name: &str| {
        glob == name || Pattern::new(glob).is_ok_and(|pattern| pattern.matches(name))
    };
    let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
    for glob in globs {
        match glob.strip_prefix('!').filter(|_| !names.contains(&glob.as_str())) {
            Some(rest) => unwanted.push(rest),
            None => wanted.push(glob.as_str()),
        }
    }

    if let Some(glob) =
        wanted.iter().chain(&unwanted).find(|glob| !names.iter().any(|name| matches(glob, name)))
    {
        return Err(InputError::new(format!("--{flag} `{glob}` matches no {flag} of the sweep"))
            .help(text::choices(glob, names)));
    }
    let keeps = move |name: &str| {
        let is_among = |globs: &[&str]| globs.iter().any(|glob| matches(glob, name));
        (wanted.is_empty() || is_among(&wanted)) && !is_among(&unwanted)
    };
    if !globs.is_empty() && !names.iter().any(|name| keeps(name)) {
        return Err(InputError::new(format!("--{flag} leaves no {flag} of the sweep")));
    }
    Ok(keeps)
}

/// A plan's tasks, as the sweep file at `path` has them now.
pub async fn reread_tasks(path: &Path, plan: &Plan, loader: &Loader) -> Result<Vec<Task>, InputError> {
    if plan.is_imported() {
        return Err(InputError::new("this sweep was imported, and has no work to grade"));
    }
    if plan.tasks.is_empty() {
        return Err(InputError::new("this sweep has only questions, and no test judges those"));
    }
    let source = Source::read(path)?;
    let file: SweepFile = source.parse()?;
    let found = find(&source, file.tasks.as_ref(), loader).await?;
    let span = file.tasks.as_ref().map(Spanned::span).unwrap_or_default();

    let mut tasks = Vec::new();
    for Task { id, environment, .. } in &plan.tasks {
        let gone = || source.refuse(span.clone(), format!("the task `{id}` is gone")).help("Put it back.");
        let options = TaskOptions {
            source: &source,
            file: &file,
            loader,
            sealed: environment.sealed,
            judge: plan.judge.as_ref(),
        };
        tasks.push(load(found.get(id).ok_or_else(gone)?, &options).await?);
    }
    Ok(tasks)
}
