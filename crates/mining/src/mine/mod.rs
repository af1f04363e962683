//! Makes tasks from real history: here from a Python package's releases, a stage a release.

mod gap;
mod git;
mod index;
mod instruction;
mod recipe;
mod release;
mod symbols;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use loopyard_core::{Fault, InputError, StoredTree};
use loopyard_formats::{Loader, files::disk};
use loopyard_tasks::TaskRuntime;
use serde::Serialize;

use self::{gap::Gap, release::Release};

pub use self::recipe::Range;
pub use self::{
    git::{Event, Funnel, Hurdle, MinedTask, Search, Span, Testing, from_git},
    index::Index,
    recipe::Recipe,
    release::Pin,
};

/// A package that cannot be mined.
#[derive(Debug, thiserror::Error)]
pub enum MineError {
    /// What was asked for does not exist, or makes no task.
    #[error(transparent)]
    Refused(#[from] InputError),
    /// The index, a sandbox or the disk failed.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// A task that was written.
#[derive(Debug, Clone, Serialize)]
pub struct Mined {
    /// Its folder.
    pub folder: PathBuf,
    /// What became of each release after the first. It is empty if the task was already there.
    pub releases: Vec<Finding>,
}

/// What became of one release.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// Its version.
    pub version: String,
    /// How many of its tests pass on it.
    pub required: usize,
    /// How many of those do not pass on the stage before. With none, it is merged into the next.
    pub newly_passing: usize,
}

/// Mines the final releases in a range into `out/PACKAGE`, with a recipe that makes the same task again.
pub async fn from_range(
    runtime: &TaskRuntime,
    index: &Index,
    range: &Range,
    out: &Path,
) -> Result<Mined, MineError> {
    let folder = out.join(index::normalise(&range.package)?);
    refuse_to_replace(&folder)?;

    let releases = index.download(index.between(range).await?).await?;
    build(runtime, Recipe::draft(range, &releases)?, &releases, folder, false).await
}

/// Makes the task that a recipe pins, in `out/PACKAGE`, unless it is already there.
pub async fn from_recipe(
    runtime: &TaskRuntime,
    index: &Index,
    recipe: Recipe,
    out: &Path,
) -> Result<Mined, MineError> {
    let folder = out.join(index::normalise(&recipe.package)?);
    if Recipe::read(&folder.join(recipe::FILE)).is_ok_and(|there| there == recipe) {
        return Ok(Mined { folder, releases: Vec::new() });
    }
    refuse_to_replace(&folder)?;

    let releases = index.download(index.pinned(&recipe).await?).await?;
    build(runtime, recipe, &releases, folder, true).await
}

fn refuse_to_replace(folder: &Path) -> Result<(), InputError> {
    if folder.exists() {
        return Err(
            InputError::of(folder, "this folder already exists").help("Remove it, or choose another --out.")
        );
    }
    Ok(())
}

/// A release that became a stage.
struct Step<'a> {
    release: &'a Release,
    instruction: String,
}

async fn build(
    runtime: &TaskRuntime,
    mut recipe: Recipe,
    releases: &[Release],
    folder: PathBuf,
    is_pinned: bool,
) -> Result<Mined, MineError> {
    let [first, later @ ..] = releases else {
        return Err(InputError::new("there is no release to start from").into());
    };
    let task = recipe.task(Loader::of(runtime).tree(&folder, &first.tree).await?);
    let prepared_task = runtime.open_task(&task, &runtime.setup(&task).await?).await?;

    let (mut steps, mut findings, mut flaw) = (Vec::<Step<'_>>::new(), Vec::new(), None);
    let stored = |release: &Release| Arc::new(StoredTree::from(&release.tree));
    for release in later {
        let before = steps.last().map_or(first, |step| step.release);
        let gap = Gap::between(&prepared_task, &stored(before), &stored(release)).await?;
        findings.push(Finding {
            version: release.pin.version.clone(),
            required: gap.required,
            newly_passing: gap.tests.len(),
        });

        flaw = gap.flaw.as_ref().map(|flaw| format!(" Release {} {flaw}", release.pin.version));
        if !gap.tests.is_empty() {
            steps.push(Step {
                release,
                instruction: instruction::write(&recipe.package, before, release, &gap),
            });
        } else if is_pinned {
            let what = format!(
                "{} {} fixes no test here, though the recipe has it as a stage.",
                recipe.package, release.pin.version
            );
            return Err(InputError::new(what + &flaw.unwrap_or_default())
                .help("Mine the package again on this machine.")
                .into());
        }
    }
    if steps.is_empty() {
        let refusal =
            InputError::new(format!("no release in the range fixes a test.{}", flaw.unwrap_or_default()));
        return Err(refusal
            .help("Widen the range, add what the tests need with --with, or name them with --tests.")
            .into());
    }

    recipe.releases =
        [first].into_iter().chain(steps.iter().map(|step| step.release)).map(|it| it.pin.clone()).collect();
    disk::write_whole(&folder, |draft| write(draft, &recipe, first, &steps))
        .map_err(|error| Fault::permanent(format!("cannot write {}: {error}", folder.display())))?;
    Ok(Mined { folder, releases: findings })
}

fn write(draft: &Path, recipe: &Recipe, first: &Release, steps: &[Step<'_>]) -> std::io::Result<()> {
    disk::write_tree(&draft.join("workspace"), &first.tree)?;
    for Step { release, instruction } in steps {
        let stage = draft.join("stages").join(&release.pin.version);
        disk::write_tree(&stage.join("solution"), &release.tree)?;
        disk::write_tree(&stage.join("grading"), &release.only(&recipe.tests))?;
        fs::write(stage.join("instruction.md"), instruction)?;
    }
    fs::write(draft.join("task.toml"), recipe.task_file())?;
    fs::write(draft.join(recipe::FILE), toml::to_string(recipe).map_err(std::io::Error::other)?)
}
