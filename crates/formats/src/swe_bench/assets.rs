//! The files of a task that go into its sandboxes: by way of its image, for the tests, or for the agent.

use std::{path::Path, time::Duration};

use loopyard_core::{Build, Environment, InputError, Script, Source, Tree, TreePath};

use super::EVAL_SCRIPT;
use crate::{Loader, files::disk};

/// A task's script that runs before the agent starts, while the repository still has its history.
pub const PREPARE_SCRIPT: &str = "prepare.sh";
/// The folder of a task whose files lie beside `eval.sh` when that runs. The agent never sees them.
pub const TEST_FILES: &str = "eval";
/// The folder of a task with the pictures and files that its problem statement links to.
pub const PROBLEM_ASSETS: &str = "problem_assets";
/// Where the agent finds those. It is outside the repository, so they are no part of the work.
pub const PROBLEM_ASSETS_FOLDER: &str = "/problem_assets";

/// The folder of a task whose `Dockerfile` makes its image.
pub const BUILD_CONTEXT: &str = "environment";

/// Enough to pull an image of many gigabytes.
const BUILD_TIMEOUT: Duration = Duration::from_secs(1800);
/// Far longer than packing the largest repository's files takes.
const OPENING_TIMEOUT: Duration = Duration::from_secs(600);

/// Gives an environment that names no image the one that the task's `Dockerfile` makes, if it has one.
pub(super) async fn image(
    environment: &mut Environment,
    folder: &Path,
    loader: &Loader,
) -> Result<(), InputError> {
    let folder = folder.join(BUILD_CONTEXT);
    if environment.image.is_none() && folder.join("Dockerfile").is_file() {
        let context = loader.tree(&folder, &disk::read_tree(&folder)?).await?;
        let build = Build::new(context, BUILD_TIMEOUT);
        environment.image = Some(build.image(None));
        environment.build = Some(build);
    }
    Ok(())
}

pub(super) fn for_tests(folder: &Path) -> Result<Tree, InputError> {
    let name = TreePath::new(EVAL_SCRIPT).map_err(|error| InputError::of(folder, error))?;
    let mut files = disk::read_into(&folder.join(EVAL_SCRIPT), &name)?;
    if folder.join(TEST_FILES).is_dir() {
        files.apply(&disk::read_tree(&folder.join(TEST_FILES))?.to_changes());
    }
    Ok(files)
}

/// What readies the agent's sandbox.
pub(super) async fn opening(folder: &Path, loader: &Loader) -> Result<Vec<Script>, InputError> {
    let mut scripts = Vec::new();
    if folder.join(PREPARE_SCRIPT).is_file() {
        scripts.push(Script::new(Source::read(&folder.join(PREPARE_SCRIPT))?.text(), OPENING_TIMEOUT));
    }
    scripts.push(Script::new(include_str!("forget_history.sh"), OPENING_TIMEOUT));

    let assets = folder.join(PROBLEM_ASSETS);
    if assets.is_dir() {
        scripts.push(Script {
            files: Some(loader.tree(&assets, &disk::read_tree(&assets)?).await?),
            folder: Some(PROBLEM_ASSETS_FOLDER.into()),
            ..Script::new("true", OPENING_TIMEOUT)
        });
    }
    Ok(scripts)
}
