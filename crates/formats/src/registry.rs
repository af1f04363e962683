//! The list of formats and their verifiers.

use std::path::Path;

use loopyard_core::{Grading, InputError, Source, Task};
use loopyard_tasks::verifier::Verifier;

use crate::{
    Loader,
    format::{TaskFormat, Variables},
    harbor::{Harbor, RewardVerifier},
    native::Native,
    swe_bench::{LogVerifier, SweBench},
};

/// A task is read by the first of these that recognises it.
const FORMATS: &[&dyn TaskFormat] = &[&Harbor, &SweBench, &Native];

/// The verifier of a stage that brings its own tests.
pub fn verifier_for(grading: Grading) -> Box<dyn Verifier> {
    match grading {
        Grading::Reward => Box::new(RewardVerifier),
        Grading::Log(expectation) => Box::new(LogVerifier { expectation }),
    }
}

/// Reads and checks the task in a folder, and stores its trees.
pub async fn load(folder: &Path, loader: &Loader) -> Result<Task, InputError> {
    load_with(folder, loader, |name| std::env::var(name).ok()).await
}

/// The same, with a say in which environment variables a task is given.
pub async fn load_with(folder: &Path, loader: &Loader, variables: Variables) -> Result<Task, InputError> {
    let path = folder.join("task.toml");
    if !path.exists() {
        let flaw = match folder.metadata() {
            Ok(found) if found.is_dir() => "this is not a task: it has no task.toml",
            Ok(_) => "this is a file, and a task is a folder",
            Err(_) => "there is no such folder",
        };
        let help = "Name the folder that has a task.toml. `loopyard init` writes an example.";
        return Err(InputError::of(folder, flaw).help(help));
    }
    let source = Source::read(&path)?;
    let format = FORMATS.iter().find(|format| format.recognises(&source));
    format.expect("the last format recognises every task").read(&source, loader, variables).await
}
