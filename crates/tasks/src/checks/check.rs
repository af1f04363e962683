//! Proves a task sound before a token is spent on it.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use loopyard_core::{
    Digest, Fault, Policy, Prepared, Setting, StageSelection, Task, TestRun, TestStatus, Tests, Verdict,
};

use crate::{
    Grader, PreparedTask, Required, TaskRuntime,
    checks::{
        findings::{StageCheck, TaskCheck, name_some, name_some_of},
        scripted,
    },
    grading::{
        Control,
        judge::{flaw_of_solution, judge},
    },
};

/// Checks that each stage's solution passes the same tests in each of `runs` runs, and that doing nothing fails.
pub async fn check(runtime: &TaskRuntime, task: &Task, runs: u32) -> TaskCheck {
    check_with(runtime, task, runs, Earlier::Forgotten).await
}

/// What becomes of the runs that were made of a task before it is checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Earlier {
    /// They are run again.
    Forgotten,
    /// They count toward the check.
    Counted,
}

/// Like [`check`], with a say in whether earlier runs count.
pub async fn check_with(runtime: &TaskRuntime, task: &Task, runs: u32, earlier: Earlier) -> TaskCheck {
    let (stages, error) = match Box::pin(check_stages(runtime, task, runs, earlier)).await {
        Ok(stages) => (stages, None),
        Err(fault) => (Vec::new(), Some(fault.reason)),
    };
    let sound = error.is_none() && stages.iter().all(|stage| stage.problems.is_empty());
    TaskCheck { task: task.id.clone(), sound, stages, error }
}

async fn check_stages(
    runtime: &TaskRuntime,
    task: &Task,
    runs: u32,
    earlier: Earlier,
) -> Result<Vec<StageCheck>, Fault> {
    let prepared_task =
        runtime.open_task(task, &Prepared { is_proven: true, ..runtime.setup(task).await? }).await?;
    if task.environment.from_image {
        return scripted::check(&prepared_task, runs).await;
    }
    if task.tests.command.is_empty() {
        let warnings = vec!["it has an answer key and no tests, so it can only be audited".into()];
        return Ok(vec![StageCheck {
            stage: task.stages[0].name.clone(),
            warnings,
            ..StageCheck::default()
        }]);
    }

    let selections =
        [Setting::Full, Setting::Slice].into_iter().filter_map(|setting| task.select_stages(setting));
    let stages =
        selections.flat_map(|selection| (0..selection.stages.len()).map(move |index| (selection, index)));

    // Each run waits until the machine has room for it.
    let mut seen = BTreeSet::new();
    let distinct = stages.filter(|(selection, index)| seen.insert(selection.stages[*index].name.clone()));
    try_join_all(
        distinct.map(|(selection, index)| check_stage(&prepared_task, selection, index, runs, earlier)),
    )
    .await
}

async fn check_stage(
    prepared_task: &PreparedTask<'_>,
    selection: StageSelection<'_>,
    index: usize,
    runs: u32,
    earlier: Earlier,
) -> Result<StageCheck, Fault> {
    let (stage, policy) = (&selection.stages[index], prepared_task.task.tests.policy);
    let mut grader = prepared_task.grader(selection, index, None).await?;
    let mut check = StageCheck { stage: stage.name.clone(), ..StageCheck::default() };

    if earlier == Earlier::Forgotten {
        grader.forget_controls().await?;
    }
    let idle = grader.idle_run(Control::StageStart).await?;
    if stage.solution.is_some() {
        let solved = grader.control_runs(Control::Solution, runs as usize).await?;
        check
            .problems
            .extend(grader.require(&solved, Some(&idle)).await?.err().map(|it| format!("the solution {it}")));
    } else if let Some(flaw) = flaw_of_solution(&idle).filter(|_| idle.trouble.is_some()) {
        check
            .problems
            .push(format!("with no solution, nothing shows that the tests can run, and the start {flaw}"));
    } else {
        check.warnings.push("it has no solution, so nothing shows that it can be passed".into());
    }

    let (idle, required) = (grader.interpret(idle), grader.required.as_ref());
    let grade = judge(&idle, Digest::of([]), required.map(|it| &it.run), policy, Vec::new());
    if grade.verdict == Verdict::Passed && check.problems.is_empty() {
        check.problems.push(why_idle_passes(required, policy));
    }
    if let Some(required) = required {
        check.note(required, policy);
    }
    if check.problems.is_empty() {
        if let Some(required) = &mut grader.required {
            required.failing_at_start = Some(required.failing_in(&idle));
        }
        let proven = Box::pin(grader.prove_guard()).await?;
        check.problems.extend(proven.err().map(|it| format!("the solution {it}")));
        check.note_guard(&grader, &prepared_task.task.tests).await?;
    }
    if !check.problems.is_empty() {
        grader.forget_controls().await?;
    } else if stage.solution.is_some()
        && let unread @ [_, ..] = &grader.unread_files().await?[..]
    {
        check
            .warnings
            .push(format!("no test needs the solution's change to {}", name_some_of("file", unread)));
    }
    Ok(StageCheck {
        required: grade.required,
        passed_at_start: grade.passed,
        categories: grade.categories,
        ..check
    })
}

impl StageCheck {
    async fn note_guard(&mut self, grader: &Grader<'_>, tests: &Tests) -> Result<(), Fault> {
        let proven = grader.proven_must_fail().await?;
        self.canaries =
            (grader.proven_canaries() + proven.len()) as u32 + u32::from(tests.must_fail_command.is_some());

        let unproven: Vec<_> = tests.must_fail.iter().filter(|id| !proven.contains(id)).collect();
        if !unproven.is_empty() {
            self.warnings
                .push(format!("`must_fail` lists {} that it was not seen to fail", name_some(&unproven)));
        }
        Ok(())
    }

    fn note(&mut self, Required { run, source_only, .. }: &Required, policy: Option<Policy>) {
        if !run.set_aside.is_empty() {
            self.problems
                .push(format!("the solution passes {} only some of the time", name_some(&run.set_aside)));
        }
        if policy.is_some() && run.categories.is_empty() {
            self.warnings
                .push("it has a `policy`, and no test states a category, so each is a core test".into());
        }
        let unasked =
            unpassed(run).into_iter().chain((!source_only.is_empty()).then(|| in_source(source_only)));
        self.warnings.extend(unasked.map(|what| format!("{what}, which no agent is then asked to pass")));
    }
}

fn in_source(tests: &[String]) -> String {
    format!("only the solution's own source has {}", name_some(tests))
}

/// In words, the tests that a solution fails, and those that it skips.
pub(crate) fn unpassed(run: &TestRun) -> Vec<String> {
    let with = |verb: &str, condition: fn(TestStatus) -> bool| {
        let ids: Vec<_> =
            run.tests.iter().filter(|(_, status)| condition(**status)).map(|(id, _)| id).collect();
        (!ids.is_empty()).then(|| format!("the solution {verb} {}", name_some(&ids)))
    };
    let failed = with("fails", |status| status >= TestStatus::Failed);
    failed.into_iter().chain(with("skips", |status| status == TestStatus::Skipped)).collect()
}

/// The problem of a stage that passes if nothing is done, with the likely causes.
pub(crate) fn why_idle_passes(required: Option<&Required>, policy: Option<Policy>) -> String {
    let counted = policy.map(|policy| format!(" that the policy `{policy}` counts")).unwrap_or_default();
    let mut parts = vec![format!("doing nothing already passes every required test{counted}")];
    if let Some(Required { run, source_only, .. }) = required {
        parts.extend(unpassed(run));
        parts.extend((!source_only.is_empty()).then(|| in_source(source_only)));
        parts.extend(
            (!run.set_aside.is_empty()).then(|| format!("{} proved flaky", name_some(&run.set_aside))),
        );
    }
    parts.join("; ")
}
