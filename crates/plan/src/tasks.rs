//! Finds and reads the tasks that a sweep file names.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use futures::StreamExt;
use glob::{MatchOptions, Pattern};
use loopyard_core::{Build, InputError, Plan, RewardRule, Source, StageScripts, Task, text};
use loopyard_formats::Loader;
use toml::Spanned;

use crate::{bounds, file::SweepFile};

/// Each task that is being read holds its list of files in memory.
const READ_AT_ONCE: usize = 2;

/// The folder of each task, by its id.
pub(crate) fn find(
    source: &Source,
    patterns: Option<&Spanned<Vec<Spanned<String>>>>,
) -> Result<BTreeMap<String, PathBuf>, InputError> {
    let missing = || {
        source
            .refuse_line(1, "the key `tasks` is missing")
            .help("Add `tasks = [\"tasks/*\"]`, above the first heading.")
    };
    let patterns = patterns.ok_or_else(missing)?;

    let mut found = BTreeMap::<String, PathBuf>::new();
    for pattern in patterns.get_ref() {
        for folder in matches(source, pattern)? {
            let resolved = folder.canonicalize().unwrap_or_default();
            let id = folder
                .file_name()
                .or(resolved.file_name())
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();

            if let Some(other) =
                found.get(&id).filter(|other| other.canonicalize().unwrap_or_default() != resolved)
            {
                let message =
                    format!("two tasks have the id `{id}`: {} and {}", other.display(), folder.display());
                return Err(source
                    .refuse(pattern.span(), message)
                    .help("A task's id is its folder's name. Rename one."));
            }
            found.insert(id, folder);
        }
    }

    if found.is_empty() {
        return Err(source
            .refuse(patterns.span(), "the sweep has no task")
            .help("Write `tasks = [\"tasks/*\"]`."));
    }
    Ok(found)
}

fn matches(source: &Source, pattern: &Spanned<String>) -> Result<Vec<PathBuf>, InputError> {
    let whole = Path::new(&Pattern::escape(&source.folder().to_string_lossy())).join(pattern.get_ref());
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let refuse = |message: String| {
        source
            .refuse(pattern.span(), message)
            .help("Write a glob of tasks' folders, relative to this file, such as \"tasks/*\".")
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
async fn load(folder: &Path, source: &Source, file: &SweepFile, loader: &Loader) -> Result<Task, InputError> {
    let mut task = match source.bounds() {
        // A server's own variables are no repository's business.
        Some(_) => loopyard_formats::load_with(folder, loader, |_| None).await?,
        None => loopyard_formats::load(folder, loader).await?,
    };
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

/// Reads them all, and refuses all that it must at once, since a suite may have many.
pub(crate) async fn load_all(
    folders: &[PathBuf],
    source: &Source,
    file: &SweepFile,
    loader: &Loader,
) -> Result<Vec<Task>, InputError> {
    let (mut tasks, mut refusals) = (Vec::new(), Vec::new());
    let mut loads = futures::stream::iter(folders)
        .map(|folder| load(folder, source, file, loader))
        .buffered(READ_AT_ONCE);
    while let Some(loaded) = loads.next().await {
        match loaded {
            Ok(task) => tasks.push(task),
            Err(refusal) => refusals.push(refusal),
        }
    }
    refusals.dedup();

    let Some((first, others)) = refusals.split_first() else { return Ok(tasks) };
    let lines = others
        .iter()
        .map(|it| format!("\n  also: {}: {}", it.place.as_deref().unwrap_or("a task"), it.message));
    let help = first.help.clone().unwrap_or_default() + &lines.collect::<String>();
    Err(InputError { help: Some(help).filter(|help| !help.is_empty()), ..first.clone() })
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
    let folders = find(&source, file.tasks.as_ref())?;
    let span = file.tasks.as_ref().map(Spanned::span).unwrap_or_default();

    let mut tasks = Vec::new();
    for Task { id, .. } in &plan.tasks {
        let gone = || source.refuse(span.clone(), format!("the task `{id}` is gone")).help("Put it back.");
        tasks.push(load(folders.get(id).ok_or_else(gone)?, &source, &file, loader).await?);
    }
    Ok(tasks)
}
