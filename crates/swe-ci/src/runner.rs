//! Takes a trial through rounds that are each tested, as SWE-CI does: one stage, with its tests in view.
//!
//! Each round has a sandbox of its own, which is gone before the grader needs one.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use loopyard_core::{
    Arm, Ending, Evolution, Fault, Grade, Halt, Outcome, RoundRecord, StageRecord, StoredTree, TestRun,
    TreePath, Verdict,
};
use loopyard_runtime::{LoopDefinition, Resumable, Trial, TrialRunner, read_state};
use loopyard_store::{regressions, shift};
use loopyard_tasks::{Required, stage_key};

use crate::{
    EVOLVE, Guard, HISTORY, REQUIREMENT_FILE,
    dependents::dependents,
    evolve::{ADD_TESTS, DEPENDENTS, Evolve},
    failures::FAILURES_FOLDER,
    history::History,
    round::{InRound, RoundContext},
};

/// How many protected paths an outcome names.
const NAMED_PATHS: usize = 20;

/// What the trial works toward. It stays the same from round to round.
struct Goal<'a> {
    guard: Guard<'a>,
    target: TestRun,
    milestones: Vec<Arc<StoredTree>>,
}

/// Runs the trials of any arm that is tested after each round.
pub struct EvolutionRunner;

#[async_trait]
impl TrialRunner for EvolutionRunner {
    fn accepts(&self, arm: &Arm, _: &LoopDefinition) -> bool {
        arm.is_tested_each_round()
    }

    async fn run(&self, trial: &mut Trial<'_>) -> Result<Outcome, Halt> {
        // What is handed out for a round must be seen, so that it can be taken away again.
        trial.always_tracked = &[REQUIREMENT_FILE, FAILURES_FOLDER];
        EvolvingTrial { trial }.evolve().await
    }
}

struct EvolvingTrial<'t, 'a> {
    trial: &'t mut Trial<'a>,
}

impl<'a> EvolvingTrial<'_, 'a> {
    async fn evolve(&mut self) -> Result<Outcome, Halt> {
        let goal = self.trial.lease.unless_recalled(self.begin()).await?;
        self.trial.lease.unless_recalled(self.grade_what_lacks_it(&goal)).await?;

        let ending = loop {
            if let Some((action, note)) = self.stage().closing.clone() {
                self.test_round(action, &note, &goal).await?;
            }
            let is_solved = self.current_grade()?.verdict == Verdict::Passed;
            match self.stage() {
                StageRecord { ending: Some(ending), .. } => break ending.clone(),
                StageRecord { rounds, .. } if is_solved || *rounds >= self.trial.arm.limits.rounds => {
                    break Ending::FINISHED;
                }
                _ => self.run_round(&goal).await?,
            }
        };
        Ok(self.conclude(ending, &goal).await?)
    }

    /// A baseline such as `idle` knows nothing of rounds, and is stepped as it is.
    async fn run_round(&mut self, goal: &Goal<'_>) -> Result<(), Halt> {
        let round = &self.round_context(goal).await?;
        let (name, stored) = (self.trial.definition.name, self.trial.recorder.record.loop_state.clone());

        let mut state: Box<dyn Resumable> = if name == EVOLVE.name {
            Box::new(InRound { state: read_state::<Evolve>(stored)?, round })
        } else if name == HISTORY.name {
            Box::new(InRound { state: read_state::<History>(stored)?, round })
        } else {
            self.trial.restore_loop()?
        };
        self.trial.work(0, &mut *state, &mut None).await
    }

    fn stage(&self) -> &StageRecord {
        &self.trial.recorder.record.stages[0]
    }

    /// The grade of the workspace as it stands between rounds.
    fn current_grade(&self) -> Result<&Grade, Fault> {
        let kept = self.stage().history.iter().rfind(|round| !round.rolled_back);
        let grade = kept.map_or(&self.stage().initial, |round| &round.grade);
        grade.as_ref().ok_or_else(|| Fault::permanent("the record has a round with no grade"))
    }

    async fn round_context<'f>(&self, goal: &'f Goal<'_>) -> Result<RoundContext<'f>, Fault>
    where
        'a: 'f,
    {
        let (stage, tree) = (self.stage(), |layers| self.trial.recorder.tree_within(0, layers));
        let last_change = stage.history.iter().rfind(|round| !round.rolled_back && round.action != "reject");
        let dependents = match last_change.filter(|_| self.trial.arm.is_set(DEPENDENTS.name)) {
            Some(round) => {
                dependents(&self.trial.runtime.blobs, &tree(round.from).await?, &tree(round.layers).await?)
                    .await?
            }
            None => String::new(),
        };
        let undone = stage.history.last().filter(|round| round.rolled_back);

        Ok(RoundContext {
            task: self.trial.task,
            round: stage.rounds + 1,
            start: tree(stage.settled).await?,
            dependents,
            undone: undone.and_then(|round| round.grade.as_ref()?.reason.clone()),
            run: self.trial.runtime.blobs.get_json(self.current_grade()?.run).await?,
            target: &goal.target,
            guard: &goal.guard,
            reviews: self.trial.recorder.record.reviews.clone(),
            milestones: &goal.milestones,
        })
    }

    /// Grades the start, and in a regrade, every round.
    async fn grade_what_lacks_it(&mut self, goal: &Goal<'_>) -> Result<(), Fault> {
        if self.stage().initial.is_none() {
            let start = self.trial.recorder.tree_after(0).await?;
            self.trial.recorder.stage(0).initial = Some(self.grade_edit(&start, &start, goal).await?);
        }
        for index in 0..self.stage().history.len() {
            let round = &self.stage().history[index];
            if round.grade.is_none() {
                let tree = |layers| self.trial.recorder.tree_within(0, layers);
                let grade =
                    self.grade_edit(&tree(round.from).await?, &tree(round.layers).await?, goal).await?;
                self.trial.recorder.stage(0).history[index].grade = Some(grade);
            }
        }
        Ok(())
    }

    async fn grade_edit(
        &self,
        start: &StoredTree,
        work: &StoredTree,
        goal: &Goal<'_>,
    ) -> Result<Grade, Fault> {
        // Tests that were added are not run, so they can neither count nor spoil the run.
        let mut scored = work.clone();
        scored.remove_where(|path| goal.guard.is_added_test(path));
        let grader = self.trial.prepared_task.grader(self.trial.selection, 0, self.stage().target).await?;
        let mut grade = Box::pin(grader.grade(start, &scored)).await?;

        grade.tampered.retain(|path| !TreePath::new(path).is_ok_and(|path| goal.guard.is_added_test(&path)));
        Ok(grade)
    }

    /// Tests the round that has ended, and readies the workspace for the next.
    async fn test_round(&mut self, action: String, note: &str, goal: &Goal<'_>) -> Result<(), Halt> {
        let (start, left) = (
            self.trial.recorder.tree_within(0, self.stage().settled).await?,
            self.trial.recorder.tree_after(1).await?,
        );
        let work = Guard::without_handouts(&left, &start);

        let before = self.current_grade()?.clone();
        let grade = match work == start && !before.crashed {
            true => Grade { tampered: Vec::new(), ..before.clone() },
            false => self.trial.lease.unless_recalled(self.grade_edit(&start, &work, goal)).await?,
        };
        let shift =
            shift(&self.trial.runtime.blobs, &goal.target, &before, &grade).await.map_err(Fault::from)?;
        let next = if grade.crashed { start } else { goal.guard.with_target_tests(&work).await? };

        self.trial.recorder.add_layer(0, &left.changes_to(&work)).await?;
        let layers = self.stage().layers.len();
        self.trial.recorder.add_layer(0, &work.changes_to(&next)).await?;

        self.trial.recorder.stage(0).closing = None;
        self.trial.end_round(0, action, note, Some(grade), Some((layers, shift))).await?;
        Ok(())
    }

    async fn conclude(&mut self, ending: Ending, goal: &Goal<'_>) -> Result<Outcome, Fault> {
        let last = self.current_grade()?.clone();
        let stage = self.trial.recorder.stage(0);
        (stage.ending, stage.grade) = (Some(ending.clone()), Some(last.clone()));
        let record = self.trial.recorder.save().await?;

        let stage = self.stage();
        let grades = || stage.history.iter().flat_map(|round| &round.grade);
        let scored =
            |round: &RoundRecord| Some(if round.rolled_back { 0 } else { round.grade.as_ref()?.passed });
        let regressions = regressions(&self.trial.runtime.blobs, stage).await?;
        let in_round =
            |round| regressions.iter().filter(|regression| regression.round == round).count() as u32;
        let evolution = Evolution {
            initial_passed: stage.initial.as_ref().map_or(0, |grade| grade.passed),
            target_passed: last.required,
            passed_by_round: stage.history.iter().filter_map(scored).collect(),
            max_rounds: self.trial.arm.limits.rounds,
            regressions: regressions.len() as u32,
            regressions_by_round: (1..=stage.rounds).map(in_round).collect(),
            tests_set_aside: goal.target.set_aside.len() as u32,
        };
        let paths = grades()
            .filter(|_| !self.trial.definition.sees_solution)
            .flat_map(|grade| grade.tampered.clone());
        let tampered = paths.collect::<BTreeSet<_>>().into_iter().take(NAMED_PATHS).collect();

        Ok(Outcome { evolution: Some(evolution), tampered, ..self.trial.outcome(0, ending, &last, record) })
    }

    /// Puts the target's tests into the workspace, unless that has been done.
    async fn begin(&mut self) -> Result<Goal<'a>, Fault> {
        let name = self.trial.selection.stages[0].name.clone();
        let target =
            self.trial.prepared.targets.get(&stage_key(self.trial.assignment.setting, &name)).copied();
        let target = target.ok_or_else(|| {
            Fault::permanent(format!("the stage `{name}` has no solution to evolve toward"))
        })?;
        let mut required: Required = self.trial.runtime.blobs.get_json(target).await?;
        required.set_aside(&self.trial.assignment.flaky);
        let target = self.trial.runtime.blobs.put_json(&required).await?;
        let guard = Guard::new(
            self.trial.runtime,
            self.trial.task,
            self.trial.selection,
            self.trial.arm.is_set(ADD_TESTS.name),
        )
        .await?;

        let record = &mut self.trial.recorder.record;
        if record.stages.is_empty() {
            record.start = self
                .trial
                .runtime
                .blobs
                .store_tree(&guard.with_target_tests(&*self.trial.runtime.tree(record.start).await?).await?)
                .await?;
            record.stages.push(StageRecord { name, ..StageRecord::default() });
        }
        // A trial keeps the target that it began with, until it is graded again.
        let stage = &mut record.stages[0];
        stage.target = stage.target.filter(|_| stage.initial.is_some()).or(Some(target));

        let target = self.trial.runtime.blobs.get_json(stage.target.unwrap_or(target)).await?;
        let milestones =
            if self.trial.definition.sees_solution { self.milestones().await? } else { Vec::new() };
        Ok(Goal { guard, target, milestones })
    }

    /// The task's own history if it has one from this start, and else the stages' solutions.
    async fn milestones(&self) -> Result<Vec<Arc<StoredTree>>, Fault> {
        let (mut milestones, mut stages) = (Vec::new(), self.trial.stages);
        if self.trial.selection.start == self.trial.task.workspace
            && !self.trial.task.history.is_empty()
            && stages == self.trial.task.stages
        {
            let mut tree =
                StoredTree::clone(&*self.trial.runtime.tree(self.trial.task.workspace.blob).await?);
            for layer in &self.trial.task.history {
                tree.apply(&self.trial.runtime.blobs.open_layer(layer.blob).await?);
                milestones.push(Arc::new(tree.clone()));
            }
            stages = self.trial.selection.stages;
        }
        for solution in stages.iter().filter_map(|stage| stage.solution) {
            milestones.push(self.trial.runtime.tree(solution.blob).await?);
        }
        Ok(milestones)
    }
}
