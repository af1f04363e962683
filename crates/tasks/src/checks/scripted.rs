//! Checks a task that brings its own scripts, by running its solution and by doing nothing.

use std::sync::Arc;

use loopyard_core::{Fault, Grade, Setting, StageSelection, StoredTree, TestRun, Verdict, text};
use loopyard_sandbox::{Exit, Output};

use crate::{CollectedWork, PreparedTask, QUOTED_BYTES, checks::findings::StageCheck, scripts::reward};

pub(super) async fn check(prepared_task: &PreparedTask<'_>, runs: u32) -> Result<Vec<StageCheck>, Fault> {
    let mut checks = Vec::new();
    for selection in [Setting::Full, Setting::Slice]
        .into_iter()
        .filter_map(|setting| prepared_task.task.select_stages(setting))
    {
        let idle = go_through(prepared_task, selection, false).await?;
        let mut solved = Vec::new();
        for _ in (0..runs).filter(|_| selection.stages.iter().all(|stage| stage.is_solved())) {
            solved.push(go_through(prepared_task, selection, true).await?);
        }
        for (index, stage) in selection.stages.iter().enumerate() {
            let solved: Vec<_> = solved.iter().map(|attempts| &attempts[index]).collect();
            checks.push(findings(&stage.name, &solved, &idle[index].grade));
        }
    }
    Ok(checks)
}

impl PreparedTask<'_> {
    /// Whether a selection's verifiers reward its solution, and why it is unsound, if it is.
    pub(crate) async fn scripted_controls(
        &self,
        setting: Setting,
        selection: StageSelection<'_>,
    ) -> Result<(bool, Option<String>), Fault> {
        let key = self.control_key((self.task.hash(setting), Vec::from_iter(self.task.blobs())));
        if let Some(is_proven) = self.recall_control(key) {
            return Ok((is_proven, None));
        }
        let rule = &self.task.tests.reward_rule;
        let passes = |attempts: &[Attempt]| {
            reward::passes(selection.stages, &Vec::from_iter(attempts.iter().map(|it| &it.grade)), rule)
        };
        let require_decidable = |attempts: &[Attempt]| {
            reward::require_decidable(
                rule,
                &reward::total_rewards(selection.stages, attempts.iter().map(|it| &it.grade)),
            )
        };

        let mut is_proven = false;
        if selection.stages.iter().all(|stage| stage.is_solved()) {
            let mut solved = go_through(self, selection, true).await?;
            // A crowded machine or a mirror's hiccup must not make a task unsound.
            if !passes(&solved) && self.is_any_in_doubt(&solved).await? {
                solved = go_through(self, selection, true).await?;
            }
            require_decidable(&solved)?;
            is_proven = solved.iter().all(|attempt| !attempt.grade.crashed);
            if !passes(&solved) {
                let failed = solved.iter().find(|it| it.grade.verdict == Verdict::Failed).or(solved.last());
                return Ok((
                    is_proven,
                    failed.map(|attempt| format!("the solution fails: {}", attempt.why())),
                ));
            }
        }
        let idle = go_through(self, selection, false).await?;
        if !is_proven {
            require_decidable(&idle)?;
        }
        if passes(&idle) {
            return Ok((is_proven, Some("doing nothing already passes".into())));
        }
        self.note_control(key, is_proven);
        Ok((is_proven, None))
    }
}

/// How a stage went, in one run.
pub(crate) struct Attempt {
    pub(crate) grade: Grade,
    /// The ends of the solution's output and of the verifier's.
    said: String,
}

impl Attempt {
    /// Why it failed.
    fn why(&self) -> String {
        let unpassed: Vec<_> = self.grade.not_passed.iter().map(String::as_str).collect();
        let reason = self.grade.reason.clone();
        reason
            .unwrap_or_else(|| format!("it does not pass {}", crate::checks::findings::name_some(&unpassed)))
            + &self.said
    }
}

/// Every stage, whatever came of the ones before it.
pub(crate) async fn go_through(
    prepared_task: &PreparedTask<'_>,
    selection: StageSelection<'_>,
    solves: bool,
) -> Result<Vec<Attempt>, Fault> {
    let start = prepared_task.runtime.tree(prepared_task.start_of(selection)?).await?;
    let rules = prepared_task.ignore_rules(selection, Arc::clone(&start), &[]).await?;
    let mut kept =
        Some(prepared_task.workspace(Arc::clone(&start), StoredTree::clone(&start), Some(rules)).await?);
    let mut attempts = Vec::new();

    let mut earlier = None;
    for (stage, scripts) in selection.stages.iter().filter_map(|stage| Some((stage, stage.scripts.as_ref()?)))
    {
        let Some(workspace) = &mut kept else { break };
        let mut said = String::new();
        if let Err(reason) = prepared_task.open_stage(stage, earlier.replace(scripts), workspace).await? {
            // Before the first stage nothing has been done, so it is the task or the machine that failed.
            if attempts.is_empty() {
                return Err(Fault::transient(reason));
            }
            attempts.push(Attempt { grade: prepared_task.unopened(reason).await?, said });
            continue;
        }
        if let Some(solution) = scripts.solution.as_ref().filter(|_| solves) {
            let ran = prepared_task
                .runtime
                .load_script(solution)
                .await?
                .run(&mut workspace.sandbox, &prepared_task.runtime.blobs, QUOTED_BYTES)
                .await?;
            said = match ran.map_err(Fault::permanent)? {
                Output { exit: Exit::Status(0), .. } => said,
                Output { exit: Exit::Status(status), text } => {
                    format!("\nIt exited with {status}:\n{}", text.trim())
                }
                Output { text, .. } => format!("\nIt did not end in time:\n{}", text.trim()),
            };
        }

        let work = workspace.look().await?.clone();
        let handed = prepared_task.hand_in(scripts, workspace).await?;
        // Under a quota of pods, controls that each held one and needed another would wait for ever.
        kept.take_if(|_| attempts.len() + 1 == selection.stages.len());
        let grade = match handed {
            CollectedWork::Graded(grade) => grade,
            CollectedWork::Stored(artifacts) => prepared_task.grade_apart(scripts, artifacts, &work).await?,
        };
        let TestRun { log, .. } = prepared_task.runtime.blobs.get_json(grade.run).await?;
        if !log.trim().is_empty() {
            said += &format!("\nThe verifier said:\n{}", text::abridge(log.trim(), QUOTED_BYTES));
        }
        attempts.push(Attempt { grade, said });
    }
    Ok(attempts)
}

fn findings(stage: &str, solved: &[&Attempt], idle: &Grade) -> StageCheck {
    let mut check = StageCheck {
        stage: stage.to_owned(),
        required: solved.first().map_or(idle, |it| &it.grade).required,
        unproven: solved.is_empty(),
        passed_at_start: idle.passed,
        ..StageCheck::default()
    };
    let failures: Vec<_> = solved.iter().filter(|it| it.grade.verdict == Verdict::Failed).collect();
    if let Some(failure) = failures.first() {
        let how_often = if failures.len() < solved.len() { " some of the time" } else { "" };
        check.problems.push(format!("the solution fails{how_often}: {}", failure.why()));
    }
    if idle.verdict == Verdict::Passed {
        check.problems.push("doing nothing already passes".into());
    }
    if solved.is_empty() {
        check.warnings.push("it has no solution, so nothing shows that it can be passed".into());
    }
    check
}
