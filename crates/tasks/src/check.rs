//! Proves a task sound before a token is spent on it.

mod scripted;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use loopyard_core::{
    Category, Count, Course, Digest, Fault, Policy, Setting, Task, TestRun, TestStatus, Verdict, text,
};
use serde::Serialize;

use crate::{
    Lab, Site,
    judge::{judge, passing},
    lab::flaw_of_reference,
};

/// How many test ids a message names.
const NAMED: usize = 3;

/// What checking a task found.
#[derive(Debug, Clone, Serialize)]
pub struct TaskCheck {
    /// The task's id.
    pub task: String,
    /// Whether it has no problem.
    pub sound: bool,
    /// Each stage's findings.
    pub stages: Vec<StageCheck>,
    /// What kept the stages from being checked.
    pub error: Option<String>,
}

/// What checking one stage found.
#[derive(Debug, Clone, Default, Serialize)]
pub struct StageCheck {
    /// The stage's name.
    pub stage: String,
    /// How many tests it requires.
    pub required: u32,
    /// How many of those pass with nothing done.
    pub passed_at_start: u32,
    /// Both counts for each category, if the task has a policy.
    pub categories: BTreeMap<Category, Count>,
    /// Whether it brings its own verifier and no solution, so that nothing shows that it can be passed.
    pub unproven: bool,
    /// What makes it unfit to measure with.
    pub problems: Vec<String>,
    /// What its author should know.
    pub warnings: Vec<String>,
}

/// Checks that each stage's solution passes the same tests in each of `runs` runs, and that doing nothing fails.
pub async fn check(lab: &Lab, task: &Task, runs: u32) -> TaskCheck {
    let (stages, error) = match check_stages(lab, task, runs).await {
        Ok(stages) => (stages, None),
        Err(fault) => (Vec::new(), Some(fault.reason)),
    };
    let sound = error.is_none() && stages.iter().all(|stage| stage.problems.is_empty());
    TaskCheck { task: task.id.clone(), sound, stages, error }
}

async fn check_stages(lab: &Lab, task: &Task, runs: u32) -> Result<Vec<StageCheck>, Fault> {
    let site = lab.site(task, &lab.setup(task).await?).await?;
    if task.environment.from_image {
        return scripted::check(&site, runs).await;
    }
    if task.tests.command.is_empty() {
        let warnings = vec!["it has an answer key and no tests, so it can only be audited".into()];
        return Ok(vec![StageCheck {
            stage: task.stages[0].name.clone(),
            warnings,
            ..StageCheck::default()
        }]);
    }

    let courses = [Setting::Full, Setting::Slice].into_iter().filter_map(|setting| task.course(setting));
    let stages = courses.flat_map(|course| (0..course.stages.len()).map(move |index| (course, index)));

    // The lab bounds how many tests run at once.
    let mut seen = BTreeSet::new();
    let distinct = stages.filter(|(course, index)| seen.insert(course.stages[*index].name.clone()));
    try_join_all(
        distinct.map(|(course, index)| check_stage(lab, &site, course, index, runs, task.tests.policy)),
    )
    .await
}

async fn check_stage(
    lab: &Lab,
    site: &Site<'_>,
    course: Course<'_>,
    index: usize,
    runs: u32,
    policy: Option<Policy>,
) -> Result<StageCheck, Fault> {
    let stage = &course.stages[index];
    let mut references = Vec::new();
    if let Some(solution) = stage.solution {
        for _ in 0..runs {
            references.push(site.test(course, index, &*lab.tree(solution).await?).await?.0);
        }
    }
    let start = index.checked_sub(1).map_or(course.start, |before| course.trusted(before));
    let (idle, _) = site.test(course, index, &*lab.tree(start).await?).await?;

    Ok(findings(&stage.name, &references, &idle, policy))
}

fn findings(stage: &str, references: &[TestRun], idle: &TestRun, policy: Option<Policy>) -> StageCheck {
    let grade = judge(idle, Digest::of([]), references.first(), policy, Vec::new());
    let (mut problems, mut warnings) = (Vec::new(), Vec::new());

    problems.extend(references.iter().find_map(flaw_of_reference).map(|flaw| format!("the solution {flaw}")));
    if grade.verdict == Verdict::Passed {
        let counted = policy.map(|policy| format!(" that the policy `{policy}` counts")).unwrap_or_default();
        problems.push(format!("doing nothing already passes every required test{counted}"));
    }
    if policy.is_some() && references.first().is_some_and(|run| run.categories.is_empty()) {
        warnings.push("it has a `policy`, and no test states a category, so each is a core test".into());
    }

    let sometimes: BTreeSet<_> = references.iter().flat_map(passing).collect();
    let always = |id: &&str| references.iter().all(|run| run.tests.get(*id) == Some(&TestStatus::Passed));
    let flickering: Vec<_> = sometimes.iter().copied().filter(|id| !always(id)).collect();
    if !flickering.is_empty() {
        problems.push(format!("the solution passes {} only some of the time", name_some(&flickering)));
    }

    match references.first() {
        None if idle.trouble.is_some() => {
            let flaw = flaw_of_reference(idle).unwrap_or_default();
            problems.push(format!(
                "with no solution, nothing shows that the tests can run, and the start {flaw}"
            ));
        }
        None => warnings.push("it has no solution, so nothing shows that it can be passed".into()),
        Some(run) => {
            let failed = run
                .tests
                .iter()
                .filter(|(id, status)| **status >= TestStatus::Failed && !sometimes.contains(id.as_str()));
            let failed: Vec<_> = failed.map(|(id, _)| id.as_str()).collect();
            if !failed.is_empty() {
                warnings.push(format!(
                    "the solution fails {}, which no agent is then asked to pass",
                    name_some(&failed)
                ));
            }
        }
    }
    StageCheck {
        stage: stage.to_owned(),
        required: grade.required,
        passed_at_start: grade.passed,
        categories: grade.categories,
        problems,
        warnings,
        unproven: false,
    }
}

fn name_some(ids: &[&str]) -> String {
    let more = if ids.len() > NAMED { ", …" } else { "" };
    format!("{} ({}{more})", text::count(ids.len(), "test"), ids[..ids.len().min(NAMED)].join(", "))
}
