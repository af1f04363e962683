//! Reading sweep files.

#![allow(clippy::unwrap_used)]

mod arms;
mod keys;
mod prices;
mod refusals;

use loopyard_core::InputError;
use loopyard_formats::Loader;
use loopyard_plan::{Operator, Overrides, Sweep, builtin_catalog};
use loopyard_store::{Blobs, ObjectBlobs};
use loopyard_testkit::Folder;

const TASKS: &str = "tasks = ['tasks/*']\n";
const IDLE: &str = "[[arms]]\nloop = 'idle'\n";
const LAB: &str = "[providers.lab]\nbase_url = 'http://127.0.0.1:1/v1'\n";

/// A folder with two tasks and two prompts, whose name a glob could mistake.
fn project() -> Folder {
    let folder = Folder::with(&[("é [1]/terse.md", "Be terse."), ("é [1]/thorough.md", "Be thorough.")]);
    for task in ["one", "two"] {
        for (file, text) in
            [("task.toml", "[tests]\ncommand = 'true'"), ("instruction.md", "Do."), ("workspace/a", "")]
        {
            folder.write(&format!("é [1]/tasks/{task}/{file}"), text);
        }
    }
    folder
}

async fn read_in(
    folder: &Folder,
    text: &str,
    overrides: &Overrides,
    operator: Operator,
) -> Result<Sweep, InputError> {
    loopyard_plan::read(
        &folder.write("é [1]/sweep.toml", text),
        overrides,
        operator,
        &Loader::new(Blobs::new(ObjectBlobs::memory()), None),
    )
    .await
}

async fn read_with(text: &str, overrides: &Overrides) -> Result<Sweep, InputError> {
    read_in(&project(), &format!("{TASKS}{text}"), overrides, Operator::User(builtin_catalog())).await
}

async fn read(text: &str) -> Sweep {
    read_with(text, &Overrides::default()).await.unwrap()
}

fn names(sweep: &Sweep) -> Vec<&str> {
    sweep.plan.arms.iter().map(|arm| arm.name.as_str()).collect()
}
