//! Loads the tasks that a command is given.

use std::path::PathBuf;

use loopyard_core::InputError;
use loopyard_datasets::{DatasetName, Datasets};
use loopyard_formats::Loader;

/// Reads tasks from their own folders, from folders of them, or from published sets.
pub(super) async fn load_all(
    folders: &[PathBuf],
    loader: &Loader,
) -> Result<Vec<loopyard_core::Task>, InputError> {
    let mut tasks = Vec::new();
    for named in folders {
        let set = named.to_str().and_then(DatasetName::parse).filter(|_| !named.exists());
        let found = match set.zip(loader.home()) {
            Some((name, home)) => {
                let tasks = Datasets::new(home).open(&name).await?.tasks;
                tasks.into_iter().filter(|task| task.flaw().is_none()).map(|task| task.folder).collect()
            }
            None => tasks_in(named),
        };
        for folder in found {
            tasks.push(loopyard_formats::load(&folder, loader).await?);
        }
    }
    Ok(tasks)
}

/// A task's own folder, or else the tasks that a folder holds.
fn tasks_in(folder: &PathBuf) -> Vec<PathBuf> {
    let is_task = |folder: &PathBuf| folder.join("task.toml").exists();
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut inside: Vec<_> = entries.map(|entry| entry.path()).filter(is_task).collect();
    inside.sort();
    if is_task(folder) || inside.is_empty() { vec![folder.clone()] } else { inside }
}
