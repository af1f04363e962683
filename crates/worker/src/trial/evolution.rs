//! Takes a trial through rounds that are each tested, as SWE-CI does: one stage, with its tests in view.
//!
//! Each round has a sandbox of its own, which is gone before the grader needs one.

use std::sync::Arc;

use loopyard_core::{
    Ending, Evolution, Fault, Grade, Outcome, RoundRecord, StageRecord, StoredTree, TestRun, TreePath,
    Verdict,
};
use loopyard_loops::{ADD_TESTS, DEPENDENTS, Ground};
use loopyard_tasks::{
    Required,
    evolution::{Guard, dependents, regressions, shift},
    stage_key,
};

use super::{Break, Trial};

/// How many protected paths an outcome names.
const NAMED_PATHS: usize = 20;

/// What stays the same from round to round.
struct Fixed<'a> {
    guard: Guard<'a>,
    target: TestRun,
    milestones: Vec<Arc<StoredTree>>,
}

impl Trial<'_> {
    pub(super) async fn evolve(&mut self) -> Result<Outcome, Break> {
        let fixed = self.lease.unless_recalled(self.begin()).await?;
        self.lease.unless_recalled(self.grade_what_lacks_it(&fixed)).await?;

        let ending = loop {
            if let Some((action, note)) = self.stage().closing.clone() {
                self.test_round(action, &note, &fixed).await?;
            }
            let is_solved = self.standing()?.verdict == Verdict::Passed;
            match self.stage() {
                StageRecord { ending: Some(ending), .. } => break ending.clone(),
                StageRecord { rounds, .. } if is_solved || *rounds >= self.arm.limits.rounds => {
                    break Ending::FINISHED;
                }
                _ => self.work(0, Some(self.ground(&fixed).await?), &mut None).await?,
            }
        };
        Ok(self.conclude(ending, &fixed).await?)
    }

    fn stage(&self) -> &StageRecord {
        &self.recorder.record.stages[0]
    }

    /// The grade of the workspace as it stands between rounds.
    fn standing(&self) -> Result<&Grade, Fault> {
        let kept = self.stage().history.iter().rfind(|round| !round.rolled_back);
        let grade = kept.map_or(&self.stage().initial, |round| &round.grade);
        grade.as_ref().ok_or_else(|| Fault::lasting("the record has a round with no grade"))
    }

    async fn ground<'a>(&self, fixed: &'a Fixed<'_>) -> Result<Ground<'a>, Fault>
    where
        Self: 'a,
    {
        let (stage, tree) = (self.stage(), |layers| self.recorder.tree_within(0, layers));
        let last_change = stage.history.iter().rfind(|round| !round.rolled_back && round.action != "reject");
        let dependents = match last_change.filter(|_| self.arm.is_set(DEPENDENTS.name)) {
            Some(round) => {
                dependents(&self.lab.blobs, &tree(round.from).await?, &tree(round.layers).await?).await?
            }
            None => String::new(),
        };
        let undone = stage.history.last().filter(|round| round.rolled_back);

        Ok(Ground {
            task: self.task,
            round: stage.rounds + 1,
            start: tree(stage.settled).await?,
            dependents,
            undone: undone.and_then(|round| round.grade.as_ref()?.reason.clone()),
            run: self.lab.blobs.get_json(self.standing()?.run).await?,
            target: &fixed.target,
            guard: &fixed.guard,
            reviews: self.recorder.record.reviews.clone(),
            milestones: &fixed.milestones,
        })
    }

    /// Grades the start, and in a regrade, every round.
    async fn grade_what_lacks_it(&mut self, fixed: &Fixed<'_>) -> Result<(), Fault> {
        if self.stage().initial.is_none() {
            let start = self.recorder.tree_after(0).await?;
            self.recorder.stage(0).initial = Some(self.grade_edit(&start, &start, fixed).await?);
        }
        for index in 0..self.stage().history.len() {
            let round = &self.stage().history[index];
            if round.grade.is_none() {
                let tree = |layers| self.recorder.tree_within(0, layers);
                let grade =
                    self.grade_edit(&tree(round.from).await?, &tree(round.layers).await?, fixed).await?;
                self.recorder.stage(0).history[index].grade = Some(grade);
            }
        }
        Ok(())
    }

    async fn grade_edit(
        &self,
        start: &StoredTree,
        work: &StoredTree,
        fixed: &Fixed<'_>,
    ) -> Result<Grade, Fault> {
        // Tests that were added are not run, so they can neither count nor spoil the run.
        let mut scored = work.clone();
        scored.remove_where(|path| fixed.guard.is_added_test(path));
        let grader = self.site.grader(self.course, 0, self.stage().target).await?;
        let mut grade = Box::pin(grader.grade(start, &scored)).await?;

        grade.tampered.retain(|path| !TreePath::new(path).is_ok_and(|path| fixed.guard.is_added_test(&path)));
        Ok(grade)
    }

    /// Tests the round that has ended, and readies the workspace for the next.
    async fn test_round(&mut self, action: String, note: &str, fixed: &Fixed<'_>) -> Result<(), Break> {
        let (start, left) =
            (self.recorder.tree_within(0, self.stage().settled).await?, self.recorder.tree_after(1).await?);
        let work = Guard::without_handouts(&left, &start);

        let before = self.standing()?.clone();
        let grade = match work == start && !before.crashed {
            true => Grade { tampered: Vec::new(), ..before.clone() },
            false => self.lease.unless_recalled(self.grade_edit(&start, &work, fixed)).await?,
        };
        let shift = shift(&self.lab.blobs, &fixed.target, &before, &grade).await.map_err(Fault::from)?;
        let next = if grade.crashed { start } else { fixed.guard.settle(&work).await? };

        self.recorder.add_layer(0, &left.changes_to(&work)).await?;
        let layers = self.stage().layers.len();
        self.recorder.add_layer(0, &work.changes_to(&next)).await?;

        self.recorder.stage(0).closing = None;
        self.end_round(0, action, note, Some(grade), Some((layers, shift))).await?;
        Ok(())
    }

    async fn conclude(&mut self, ending: Ending, fixed: &Fixed<'_>) -> Result<Outcome, Fault> {
        let last = self.standing()?.clone();
        let stage = self.recorder.stage(0);
        (stage.ending, stage.grade) = (Some(ending.clone()), Some(last.clone()));
        let record = self.recorder.save().await?;

        let stage = self.stage();
        let grades = || stage.history.iter().flat_map(|round| &round.grade);
        let scored =
            |round: &RoundRecord| Some(if round.rolled_back { 0 } else { round.grade.as_ref()?.passed });
        let regressions = regressions(&self.lab.blobs, stage).await?;
        let in_round =
            |round| regressions.iter().filter(|regression| regression.round == round).count() as u32;
        let evolution = Evolution {
            initial_passed: stage.initial.as_ref().map_or(0, |grade| grade.passed),
            target_passed: last.required,
            passed_by_round: stage.history.iter().filter_map(scored).collect(),
            max_rounds: self.arm.limits.rounds,
            regressions: regressions.len() as u32,
            regressions_by_round: (1..=stage.rounds).map(in_round).collect(),
            tests_set_aside: fixed.target.set_aside.len() as u32,
        };
        let paths =
            grades().filter(|_| !self.definition.sees_solution).flat_map(|grade| grade.tampered.clone());
        let tampered =
            paths.collect::<std::collections::BTreeSet<_>>().into_iter().take(NAMED_PATHS).collect();

        Ok(Outcome { evolution: Some(evolution), tampered, ..self.outcome(0, ending, &last, record) })
    }
}

impl<'a> Trial<'a> {
    /// Puts the target's tests into the workspace, unless that has been done.
    async fn begin(&mut self) -> Result<Fixed<'a>, Fault> {
        let name = self.course.stages[0].name.clone();
        let target = self.prepared.targets.get(&stage_key(self.setting, &name)).copied();
        let target = target
            .ok_or_else(|| Fault::lasting(format!("the stage `{name}` has no solution to evolve toward")))?;
        let mut required: Required = self.lab.blobs.get_json(target).await?;
        required.set_aside(&self.assignment.flaky);
        let target = self.lab.blobs.put_json(&required).await?;
        let guard = Guard::new(self.lab, self.task, self.course, self.arm.is_set(ADD_TESTS.name)).await?;

        let record = &mut self.recorder.record;
        if record.stages.is_empty() {
            record.start =
                self.lab.blobs.store_tree(&guard.settle(&*self.lab.tree(record.start).await?).await?).await?;
            record.stages.push(StageRecord { name, ..StageRecord::default() });
        }
        // A trial keeps the target that it began with, until it is graded again.
        let stage = &mut record.stages[0];
        stage.target = stage.target.filter(|_| stage.initial.is_some()).or(Some(target));

        let target = self.lab.blobs.get_json(stage.target.unwrap_or(target)).await?;
        let milestones = if self.definition.sees_solution { self.milestones().await? } else { Vec::new() };
        Ok(Fixed { guard, target, milestones })
    }

    /// The task's own history if it has one from this start, and else the stages' solutions.
    async fn milestones(&self) -> Result<Vec<Arc<StoredTree>>, Fault> {
        let (mut milestones, mut stages) = (Vec::new(), self.stages);
        if self.course.start == self.task.workspace
            && !self.task.history.is_empty()
            && stages == self.task.stages
        {
            let mut tree = StoredTree::clone(&*self.lab.tree(self.task.workspace.blob).await?);
            for layer in &self.task.history {
                tree.apply(&self.lab.blobs.open_layer(layer.blob).await?);
                milestones.push(Arc::new(tree.clone()));
            }
            stages = self.course.stages;
        }
        for solution in stages.iter().filter_map(|stage| stage.solution) {
            milestones.push(self.lab.tree(solution.blob).await?);
        }
        Ok(milestones)
    }
}
