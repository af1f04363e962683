//! The controls that a task must pass before any of its trials: its solution passes, and doing nothing fails.

use std::sync::Arc;

use futures::future::try_join_all;
use loopyard_core::{Digest, Fault, Prepared, Setting, StageSelection, Task, TaskNeeds, TestRun, Verdict};
use loopyard_sandbox::Judge;

use crate::{
    Grader, PreparedTask, TaskRuntime,
    grading::{Control, judge::judge},
};

/// How often each solution is run. The second run shows which ids hold a random value.
const RUNS: usize = 2;

/// The same, where every round is scored and no failure is looked into. A test that fails half the time gets through
/// all of them one time in 32.
const RUNS_FOR_EACH_ROUND: usize = 5;

/// The name under which a stage's required tests are kept.
pub fn stage_key(setting: Setting, stage: &str) -> String {
    format!("{setting} {stage}")
}

/// What the controls of one selection found.
struct Findings {
    /// The blob of each stage's required tests, if it has any.
    required: Vec<Option<Digest>>,
    flaw: Option<String>,
}

impl TaskRuntime {
    /// Runs a task's `setup` and its controls, and finds its required tests. An unsound task is a permanent fault.
    pub async fn prepare(
        &self,
        task: &Task,
        needs: &TaskNeeds,
        judge: Option<Arc<dyn Judge>>,
    ) -> Result<Prepared, Fault> {
        let mut prepared = self.setup(task).await?;
        // A control is there to find out what a missing reward means, so it takes one as a failure.
        let prepared_task =
            self.open_task(task, &Prepared { is_proven: true, ..prepared.clone() }).await?.with_judge(judge);
        let selections =
            needs.settings.iter().filter_map(|setting| Some((*setting, task.select_stages(*setting)?)));

        let mut proofs = Vec::new();
        for (setting, selection) in selections.filter(|_| !task.tests.command.is_empty()) {
            let mut flaws = Vec::new();
            if needs.tests_each_stage && task.environment.from_image {
                let (is_proven, flaw) = Box::pin(prepared_task.scripted_controls(setting, selection)).await?;
                proofs.push(is_proven);
                flaws.extend(flaw);
            } else if needs.tests_each_stage {
                let found = prepared_task.controls(selection, RUNS).await?;
                prepared.references.extend(named(setting, selection, &found));
                flaws.extend(found.flaw);
            }
            if needs.tests_each_round {
                let found = prepared_task.controls(selection.as_one_stage(), RUNS_FOR_EACH_ROUND).await?;
                prepared.targets.extend(named(setting, selection.as_one_stage(), &found));
                flaws.extend(found.flaw);
            }

            let place = if needs.settings.len() > 1 {
                format!("in the setting `{setting}`, ")
            } else {
                String::new()
            };
            prepared.unsound = prepared.unsound.or(flaws.first().map(|flaw| format!("{place}{flaw}")));
            if let Some(flaw) = prepared.unsound.as_ref().filter(|_| !needs.keep_unsound) {
                return Err(Fault::permanent(format!("{}{flaw}", Prepared::UNSOUND)));
            }
        }
        prepared.is_proven = !proofs.is_empty() && proofs.iter().all(|is_proven| *is_proven);
        Ok(prepared)
    }
}

fn named(
    setting: Setting,
    selection: StageSelection<'_>,
    found: &Findings,
) -> impl Iterator<Item = (String, Digest)> {
    let stages = selection.stages.iter().zip(&found.required);
    stages.filter_map(move |(stage, required)| Some((stage_key(setting, &stage.name), (*required)?)))
}

impl PreparedTask<'_> {
    async fn controls(&self, selection: StageSelection<'_>, runs: usize) -> Result<Findings, Fault> {
        let mut graders =
            try_join_all((0..selection.stages.len()).map(|index| self.grader(selection, index, None)))
                .await?;
        let solved = graders.iter().zip(selection.stages).map(async |(grader, stage)| match stage.solution {
            Some(_) => grader.control_runs(Control::Solution, runs).await,
            None => Ok(Vec::new()),
        });
        let (solved, idle) =
            tokio::try_join!(try_join_all(solved), graders[0].idle_run(Control::TrialStart))?;

        let (mut flaw, mut before) = (None, Some(&idle));
        for ((grader, runs), stage) in graders.iter_mut().zip(&solved).zip(selection.stages) {
            if !runs.is_empty()
                && let Err(found) = grader.require(runs, before).await?
            {
                let whose = if selection.stages.len() > 1 {
                    format!("of the stage `{}` ", stage.name)
                } else {
                    String::new()
                };
                flaw.get_or_insert(format!("the solution {whose}{found}"));
            }
            before = runs.first();
        }
        if flaw.is_none() {
            flaw = self.idle_control(&mut graders, idle).await?;
        }
        let guarded = try_join_all(graders.iter_mut().map(|grader| Box::pin(grader.prove_guard()))).await?;
        flaw = flaw.or(guarded.into_iter().find_map(Result::err).map(|it| format!("the solution {it}")));

        let mut required = Vec::new();
        for grader in &graders {
            if flaw.is_some() {
                grader.forget_controls().await?;
            }
            required.push(match &grader.required {
                Some(tests) => Some(self.runtime.blobs.put_json(tests).await?),
                None => None,
            });
        }
        Ok(Findings { required, flaw })
    }

    /// Takes the untouched start through the stages, as a trial would, until it fails one. `first` is its run of the first.
    async fn idle_control(
        &self,
        graders: &mut [Grader<'_>],
        first: TestRun,
    ) -> Result<Option<String>, Fault> {
        let mut run = graders[0].interpret(first);
        if let Some(required) = &mut graders[0].required {
            required.failing_at_start = Some(required.failing_in(&run));
        }
        for (index, grader) in graders.iter().enumerate() {
            if index > 0 {
                run = grader.idle_run(Control::TrialStart).await?;
            }
            let reference = grader.required.as_ref().map(|required| &required.run);
            if judge(&run, Digest::of([]), reference, self.task.tests.policy, Vec::new()).verdict
                == Verdict::Failed
            {
                return Ok(None);
            }
        }
        Ok(graders.last().map(|grader| {
            crate::checks::check::why_idle_passes(grader.required.as_ref(), self.task.tests.policy)
        }))
    }
}
