//! A sweep file and its flags, read into a plan.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use loopyard_core::{Catalog, Controls, InputError, Plan, Source, StageScripts, Task};
use loopyard_formats::Loader;
use loopyard_sandbox::TaskSecrets;

use crate::{
    adaptive, additions, bounds, catalog,
    draft::Draft,
    file::SweepFile,
    overrides::Overrides,
    predictions,
    reader::Reader,
    tasks::{self, TaskOptions},
    unsupported,
};

/// Who decides on providers and prices.
pub enum Operator {
    /// The user, who may add to this catalog in the sweep file.
    User(Catalog),
    /// A server with this catalog, to which a sweep file may add only aliases and parameters.
    Server(Catalog),
}

/// A sweep that is ready to submit.
pub struct Sweep {
    /// What it runs.
    pub plan: Plan,
    /// How it is run.
    pub controls: Controls,
    /// The providers and prices that it was read with.
    pub catalog: Catalog,
    /// The folders of its tasks.
    pub folders: Vec<PathBuf>,
    /// What its user should know.
    pub notes: Vec<String>,
}

/// Reads and checks a sweep file with all its tasks, whose trees go into the loader's store.
pub async fn read(
    path: &Path,
    overrides: &Overrides,
    operator: Operator,
    loader: &Loader,
) -> Result<Sweep, InputError> {
    read_source(Source::read(path)?, overrides, operator, loader).await
}

/// Reads a sweep file for a server, from a checkout that it may not lead out of. Paths are told from the checkout's top.
pub async fn read_within(
    top: &Path,
    file: &str,
    overrides: &Overrides,
    catalog: Catalog,
    loader: &Loader,
) -> Result<Sweep, InputError> {
    let top = top.canonicalize().map_err(|error| InputError::of(top, error))?;
    let (path, prefix) = (top.join(file), format!("{}/", top.display()));
    if bounds::escapes(&path, &top) {
        return Err(InputError::new(format!("{file} leads out of the repository or archive")));
    }

    let read = async {
        let source = Source::read(&path)?.within(top.clone());
        read_source(source, overrides, Operator::Server(catalog), loader).await
    };
    let mut sweep = read.await.map_err(|refusal| InputError {
        message: refusal.message.replace(&prefix, ""),
        place: refusal.place.map(|place| place.replace(&prefix, "")),
        ..refusal
    })?;
    sweep.plan.file = file.into();
    Ok(sweep)
}

async fn read_source(
    source: Source,
    overrides: &Overrides,
    operator: Operator,
    loader: &Loader,
) -> Result<Sweep, InputError> {
    let (path, file, blobs) = (source.path(), source.parse::<SweepFile>()?, &loader.blobs);

    let is_embedded = matches!(operator, Operator::User(_));
    let mut catalog = match operator {
        Operator::User(catalog) => catalog,
        Operator::Server(catalog) => catalog::refuse_operators_keys(&source).map(|()| catalog)?,
    };
    catalog::amend(&mut catalog, &source)?;

    let reader = Reader { source: &source, file: &file, overrides, catalog: &catalog };
    let (name, settings, sandbox, controls) =
        (reader.name()?, reader.settings()?, reader.sandbox()?, reader.controls());
    let mut drafts = reader.arms()?;
    for Draft { arm, patches, .. } in &mut drafts {
        if let Some(patches) = patches {
            arm.patches = Some(blobs.put_tree(patches).await.map_err(|error| InputError::of(path, error))?);
        }
    }
    for draft in &mut drafts {
        additions::store_skills(draft, loader).await?;
        if let Some(program) = &mut draft.arm.program {
            for file in &draft.files {
                program.files.push(file.store(loader).await?);
            }
        }
    }
    let mut notes = reader.check_prices(&drafts, &controls)?;

    notes.extend(twins(&drafts));

    let (found, entries) = reader.subjects(&settings, loader).await?;
    let mut questions = Vec::new();
    for entry in &entries {
        questions.push(entry.store(blobs).await.map_err(|error| InputError::of(path, error))?);
    }
    notes.extend(reader.check_controllers(&drafts, &settings)?);

    let judge = reader.judge()?;
    let options = TaskOptions {
        source: &source,
        file: &file,
        loader,
        sealed: file.sealed || overrides.sealed,
        judge: judge.as_ref(),
    };
    let (loaded, mut refusals) = tasks::load_all(&found, &options).await;
    let (mut tasks, mut folders): (Vec<_>, Vec<_>) = loaded.into_iter().unzip();
    // A server finds a worker that has containers.
    let sandbox = if is_embedded { sandbox.for_tasks(&tasks) } else { sandbox };

    let (secrets, mut lacks) = (is_embedded.then(TaskSecrets::from_environment), BTreeMap::new());
    for (task, folder) in tasks.iter().zip(&folders) {
        let fit = reader.check_image(task, folder, &drafts, sandbox);
        let fit = fit.and_then(|()| reader.check_task(task, folder, &drafts, &settings, sandbox));
        let fit = fit.and(reader.check_case(task, folder, &drafts, &settings, blobs).await);
        refusals.extend(fit.err().map(|refusal| (task.id.clone(), refusal)));
        lacks.extend(
            Reader::check_needs(task, folder, secrets.as_ref()).err().map(|lack| (task.id.clone(), lack)),
        );
    }
    if overrides.is_only_planned {
        notes.extend(unsupported::lacks(&lacks));
    } else {
        refusals.append(&mut lacks);
    }
    let may_skip = (file.skip_unsupported || overrides.skip_unsupported) && refusals.len() < found.len();
    if let Some(refusal) = unsupported::refusal(&refusals, found.len()).filter(|_| !may_skip) {
        return Err(refusal);
    }
    notes.extend(unsupported::note(&refusals));
    (tasks, folders) =
        tasks.into_iter().zip(folders).filter(|(task, _)| !refusals.contains_key(&task.id)).unzip();

    for draft in &drafts {
        notes.extend(predictions::check(draft, &tasks)?);
    }
    if (file.reward.is_some() || file.pass_at.is_some())
        && !tasks.iter().flat_map(Task::stage_scripts).any(StageScripts::is_rewarded)
    {
        notes.push("No task gives rewards, so `reward` and `pass_at` decide nothing.".into());
    }
    notes.extend(reader.check_slices(&tasks, &settings)?);

    let mut plan = Plan {
        reuse: reader.reuse(&name)?,
        judge: judge.filter(|_| tasks.iter().any(Task::needs_judge)),
        skipped: refusals.into_iter().map(|(task, refusal)| (task, refusal.message)).collect(),
        name,
        file: std::path::absolute(path).unwrap_or_default().display().to_string(),
        seed: file.seed,
        keep_unsound: file.keep_unsound || overrides.keep_unsound,
        repeats: overrides.repeats.or(file.repeats).map_or(1, NonZeroU32::get),
        settings,
        sandbox,
        tasks,
        arms: drafts.into_iter().map(|draft| draft.arm).collect(),
        questions,
        ..Plan::default()
    };
    if let Some(table) = &file.adaptive {
        notes.extend(adaptive::add_to(&mut plan, table, !overrides.settings.is_empty(), &source)?);
    }
    plan.validate().map_err(|error| InputError::of(path, error).help("Run fewer repeats, arms or tasks."))?;
    Ok(Sweep { plan, controls, catalog, folders, notes })
}

/// Running one arm twice can be meant, to see the noise, but is more often a flag that repeats the file.
fn twins(drafts: &[Draft]) -> impl Iterator<Item = String> {
    let mut seen = BTreeMap::new();
    drafts.iter().filter_map(move |Draft { arm, .. }| {
        let twin = seen.insert(arm.key(), &arm.name)?;
        Some(format!("The arms `{twin}` and `{}` differ only in name, and both will be run.", arm.name))
    })
}
