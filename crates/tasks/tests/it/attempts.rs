//! Runs scripts as an agent would, and grades what they leave.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use loopyard_core::{Grade, Setting, StoredTree, TaskNeeds, Verdict};
use loopyard_sandbox::{Command, Exit};
use loopyard_tasks::stage_key;

use crate::{Rig, grading::CHEAT};

pub(crate) struct Attempt {
    pub(crate) grade: Grade,
    /// The files that were stored as changed, and the paths that were too large to be.
    pub(crate) changed: Vec<String>,
    pub(crate) left_out: Vec<String>,
}

/// What comes of each script, which must succeed. The task need not be sound.
pub(crate) async fn attempts<const N: usize>(rig: Rig, scripts: [&str; N]) -> [Attempt; N] {
    let (task, runtime) = (rig.load().await.unwrap(), &rig.runtime);
    let prepared = runtime
        .prepare(&task, &TaskNeeds { keep_unsound: true, ..TaskNeeds::usual(&[Setting::Full]) }, None)
        .await
        .unwrap();
    let (prepared_task, selection) =
        (runtime.open_task(&task, &prepared).await.unwrap(), task.select_stages(Setting::Full).unwrap());
    let start = runtime.tree(task.workspace.blob).await.unwrap();
    let required = prepared.references.get(&stage_key(Setting::Full, &task.stages[0].name)).copied();

    let mut attempts = Vec::new();
    for script in scripts {
        let rules = prepared_task.ignore_rules(selection, Arc::clone(&start), &[]).await.unwrap();
        let mut workspace = prepared_task
            .workspace(Arc::clone(&start), StoredTree::clone(&start), Some(rules))
            .await
            .unwrap();
        let command =
            Command { script, timeout: Duration::from_secs(300), keep: 2000, env: &[("CHEAT", CHEAT)] };
        let output = workspace.sandbox.run(command).await.unwrap().unwrap();
        assert_eq!(output.exit, Exit::Status(0), "{script}: {}", output.text);

        let work = workspace.look().await.unwrap().clone();
        let mut grader = prepared_task.grader(selection, 0, required).await.unwrap();
        let changed = start
            .changes_to(&work)
            .0
            .into_iter()
            .filter(|(_, node)| !node.as_ref().is_some_and(|it| it.is_folder()));
        attempts.push(Attempt {
            grade: grader.grade_finally(&start, &work, &BTreeSet::new()).await.unwrap(),
            changed: changed.map(|(path, _)| path.to_string()).collect(),
            left_out: workspace.left_out().iter().map(ToString::to_string).collect(),
        });
    }
    runtime.close().await;
    attempts.try_into().ok().unwrap()
}

pub(crate) async fn grades<const N: usize>(rig: Rig, scripts: [&str; N]) -> [Grade; N] {
    attempts(rig, scripts).await.map(|attempt| attempt.grade)
}

pub(crate) async fn verdicts<const N: usize>(rig: Rig, scripts: [&str; N]) -> [Verdict; N] {
    grades(rig, scripts).await.map(|grade| grade.verdict)
}

pub(crate) fn counts(grade: &Grade) -> (Verdict, u32, u32) {
    (grade.verdict, grade.passed, grade.required)
}
