//! Tasks, in real sandboxes with real pytest and real git.

#![allow(clippy::unwrap_used)]

mod attempts;
mod builds;
mod checking;
mod forgeries;
mod grading;
mod loading;
mod mining;
mod repositories;
mod required;
mod setups;
mod templates;

use loopyard_core::{InputError, SandboxKind, Task};
use loopyard_formats::Loader;
use loopyard_sandbox::{Options, Sandboxes};
use loopyard_store::{Blobs, ObjectBlobs};
use loopyard_tasks::TaskRuntime;
use loopyard_testkit::Folder;

const TASK_FILE: &str = "[tests]\ncommand = 'python3 -m pytest --junitxml=\"$LOOPYARD_JUNIT\"'\n";
const FIX: &str = "sed -i 's/+/*/' calc.py";
const BROKEN: &str = "def double(n):\n    return n + 2\n";
const FIXED: &str = "def double(n):\n    return n * 2\n";
const TESTS: &str = "from calc import double\n\ndef test_two():\n    assert double(2) == 4\n\ndef test_three():\n    assert double(3) == 6\n";

/// A sound task in `task/`, to be changed by each test, and a runtime.
struct Rig {
    folder: Folder,
    runtime: TaskRuntime,
}

impl Rig {
    async fn new(changes: &[(&str, &str)]) -> Self {
        Self::with_options(changes, |_| {}).await
    }

    async fn with_options(changes: &[(&str, &str)], adjust: impl FnOnce(&mut Options)) -> Self {
        let folder = Folder::with(&[
            ("task/task.toml", TASK_FILE),
            ("task/instruction.md", "Mend double."),
            ("task/workspace/calc.py", BROKEN),
            ("task/solution/calc.py", FIXED),
            ("task/grading/tests/test_calc.py", TESTS),
        ]);
        for (path, text) in changes {
            folder.write(&format!("task/{path}"), text);
        }

        let home = folder.join("home");
        let mut options = Options::new(SandboxKind::Local, &home);
        adjust(&mut options);
        let sandboxes = Sandboxes::connect(&options).await.unwrap();
        Self {
            runtime: TaskRuntime::new(
                sandboxes,
                Blobs::new(ObjectBlobs::memory()),
                &home,
                loopyard_formats::verifier_for,
            ),
            folder,
        }
    }

    fn remove(&self, paths: &[&str]) {
        paths.iter().for_each(|path| std::fs::remove_dir_all(self.folder.join("task").join(path)).unwrap());
    }

    async fn load(&self) -> Result<Task, InputError> {
        loopyard_formats::load(&self.folder.join("task"), &Loader::of(&self.runtime)).await
    }
}
