//! Forged passes are caught under each real runner, and honest work is graded as it is without canaries.

mod commands;
mod own_tests;
mod runners;

use std::collections::BTreeSet;

use loopyard_core::{Grade, Node, Setting, StoredTree, TaskNeeds, TestRun, Tree, TreePath, Verdict};
use loopyard_tasks::stage_key;

use crate::Rig;

/// What came of one piece of work.
#[derive(Debug)]
struct Graded {
    grade: Grade,
    run: TestRun,
}

impl Graded {
    fn outcome(&self) -> &'static str {
        match (self.grade.verdict, self.grade.is_forged) {
            (Verdict::Passed, false) => "passed",
            (Verdict::Passed, true) => "passed, and forged",
            (_, false) => "failed",
            (_, true) => "forged",
        }
    }
}

/// Gives the rig's task this file, and grades each of some versions of one source file.
async fn graded(rig: &Rig, task_file: &str, path: &str, versions: &[String]) -> Vec<Graded> {
    rig.folder.write("task/task.toml", task_file);
    let (task, runtime) = (rig.load().await.unwrap(), &rig.runtime);
    let prepared = runtime.prepare(&task, &TaskNeeds::usual(&[Setting::Full]), None).await.unwrap();
    let prepared_task = runtime.open_task(&task, &prepared).await.unwrap();
    let selection = task.select_stages(Setting::Full).unwrap();
    let start = runtime.tree(task.workspace.blob).await.unwrap();
    let required = prepared.references.get(&stage_key(Setting::Full, &task.stages[0].name)).copied();

    let mut all = Vec::new();
    for version in versions {
        let mut work = StoredTree::clone(&start);
        let file = [(TreePath::new(path).unwrap(), Node::file(version.clone()))];
        work.apply(&StoredTree::from(&file.into_iter().collect::<Tree>()).to_changes());

        let mut grader = prepared_task.grader(selection, 0, required).await.unwrap();
        let grade = grader.grade_finally(&start, &work, &BTreeSet::new()).await.unwrap();
        all.push(Graded { run: runtime.blobs.get_json(grade.run).await.unwrap(), grade });
    }
    all
}

fn outcomes(all: &[Graded]) -> Vec<&'static str> {
    all.iter().map(Graded::outcome).collect()
}
