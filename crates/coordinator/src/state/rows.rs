//! A sweep's results as rows, one a trial.

use std::collections::HashMap;

use loopyard_core::{Arm, ModelUse, Money, Outcome, Role, Row, Setting, Subject, Tally, TrialKeys};

use super::{
    Sweep,
    results::{History, Results},
};

/// The hashes that many rows of one plan share.
#[derive(Clone, Default)]
pub(super) struct RowHashes {
    /// By whether the subject is a task, its index among the tasks or the questions, and the setting.
    subjects: HashMap<(bool, usize, Setting), String>,
    /// By the arm's index.
    prompts: HashMap<usize, Option<String>>,
}

impl Results {
    /// The whole row of a trial that there is.
    pub(crate) fn row(&self, trial: u64) -> Row {
        self.rows(trial).next().map(self.key_adder()).unwrap_or_default()
    }

    /// The rows from an index on, each with its own. They lack their trial's key, which is slow to make.
    pub(crate) fn rows(&self, from: u64) -> impl Iterator<Item = (u64, Row)> {
        let (grid, mut hashes) = (&self.sweep.grid, RowHashes::default());
        let imported = self.imported.rows(from).map(|(trial, row)| (trial, self.annotated(trial, row)));
        let own = (from..grid.places()).filter(|trial| grid.has(*trial));
        imported.chain(own.map(move |trial| (trial, self.keyless_row(trial, &mut hashes))))
    }

    /// One such row, of a trial that was not imported.
    pub(super) fn keyless_row(&self, trial: u64, hashes: &mut RowHashes) -> Row {
        let (plan, cell) = (&self.sweep.plan, self.sweep.grid.cell(trial));
        let subject = match cell.subject {
            Subject::Task(index) | Subject::Fork { task: index, .. } | Subject::Question(index) => index,
        };
        let task = hashes.subjects.entry((cell.subject.task().is_some(), subject, cell.setting));
        let task = task.or_insert_with(|| plan.subject_hash(cell).to_string());
        let prompts = hashes.prompts.entry(cell.arm).or_insert_with(|| plan.arms[cell.arm].prompts_hash());
        self.annotated(trial, self.own_row(trial, task.clone(), prompts.clone()))
    }

    fn annotated(&self, trial: u64, mut row: Row) -> Row {
        self.annotations.get(&trial).inspect(|annotations| annotations.add_to(&mut row));
        row.apply_ruling();
        row
    }

    /// A function that makes each of those rows whole.
    pub(crate) fn key_adder(&self) -> impl FnMut((u64, Row)) -> Row {
        let (grid, mut keys) = (&self.sweep.grid, TrialKeys::new(&self.sweep.plan));
        move |(trial, mut row)| {
            if grid.has(trial) {
                row.trial_key = Some(keys.of(grid.cell(trial)).to_string());
            }
            row
        }
    }

    fn own_row(&self, trial: u64, task_hash: String, prompts_hash: Option<String>) -> Row {
        let Sweep { plan, grid, controls, .. } = &self.sweep;
        let (cell, name) = (grid.cell(trial), self.sweep.name_of(trial));
        let (task, arm) = (cell.subject.task().map(|task| &plan.tasks[task]), &plan.arms[cell.arm]);
        let (question, point) = match cell.subject {
            Subject::Task(_) => (None, None),
            Subject::Question(question) => (Some(&plan.questions[question]), None),
            Subject::Fork { fork, .. } => (None, Some(plan.forks[fork].point)),
        };

        let untouched = History::default();
        let history = self.history(trial).unwrap_or(&untouched);
        let (outcome, ending) = self.result(trial);
        let outcome = outcome.as_ref();
        // With no time, a filter by time would leave out the dropped trials, and their arm would pass for finished.
        let dropped_at = self.sweep.drop_of(trial).map(|dropped| dropped.at);
        let ended_at = dropped_at.or(history.ended_at).filter(|_| ending.is_some());
        let cost = outcome.and_then(|outcome| outcome.tally.cost());

        let unpriced_calls =
            history.unpriced_calls + if plan.may_cost(arm) { history.silent_leases.len() as u32 } else { 0 };
        // A sum that leaves out the very calls that did the work would mislead more than it told.
        let is_unknown =
            unpriced_calls > 0 && (history.billed == Money::ZERO || (outcome.is_some() && cost.is_none()));

        let tested = outcome.filter(|_| task.is_some() && arm.is_tested());

        let judge = plan.judge.as_ref().filter(|_| task.is_some_and(|task| task.tests.judge.is_some()));
        let roles = arm.models.iter().filter(|(role, _)| question.is_none() || *role == Arm::CONTROLLER);
        let (aside, roles): (Vec<_>, Vec<_>) =
            roles.partition(|(role, _)| Arm::is_measuring_role(role, &arm.loop_name));

        Row {
            trial: Some(name.trial.to_string()),
            arm: name.arm,
            task: name.task,
            task_hash: Some(task_hash),
            setting: Some(cell.setting.to_string()),
            repeat: Some(cell.repeat),
            source: task.and_then(|task| task.source.clone()),
            role: plan.is_only_a_reference(arm).then_some(Role::Reference),
            verdict: outcome.map(|outcome| outcome.verdict),
            stop: ending.as_ref().map(|ending| ending.stop),
            ended_at,
            stop_detail: ending.and_then(|ending| ending.detail),
            success: outcome.map(Outcome::success),
            cost,
            billed: (!is_unknown).then_some(history.billed),
            unpriced_calls: Some(unpriced_calls),
            attempts: Some(history.attempts),
            rounds: Some(outcome.map_or(history.rounds.len() as u32, |outcome| outcome.rounds)),
            turns: outcome.map(|outcome| outcome.tally.turns()),
            stages_passed: tested.map(|outcome| outcome.stages_passed),
            tests_passed: tested.map(|outcome| outcome.tests_passed),
            tests_required: tested.map(|outcome| outcome.tests_required),
            duration_seconds: outcome.map(|outcome| outcome.duration.as_millis() as f64 / 1000.0),
            loop_name: Some(arm.loop_label().into()),
            sandbox: outcome.filter(|_| task.is_some()).map(|outcome| outcome.sandbox),
            trial_key: None,
            reused_from: history.origin.map(|origin| origin.to_string()),
            prompts_hash,
            reward: outcome
                .zip(task)
                .and_then(|(outcome, task)| task.tests.reward_rule.value(&outcome.rewards)),
            rewards: outcome.map(|outcome| outcome.rewards.clone()).unwrap_or_default(),
            models: roles
                .into_iter()
                .map(|(role, model)| {
                    (role.clone(), model_use(model.name(), role, outcome.map(|it| &it.tally)))
                })
                .collect(),
            labels: controls.labels.clone(),
            tampered: outcome.map(|outcome| outcome.tampered.clone()).unwrap_or_default(),
            exceptions: outcome.map(|outcome| outcome.exceptions.clone()).unwrap_or_default(),
            arm_keys: arm.keys.clone(),
            policy_verdicts: outcome.map(|outcome| outcome.policy_verdicts.clone()).unwrap_or_default(),
            conduct: outcome.and_then(|outcome| outcome.conduct),
            contract_choice: question
                .and_then(|question| question.result(outcome.and_then(|outcome| outcome.answer))),
            forked_from: point.map(|point| point.trial.to_string()),
            forked_at_round: point.map(|point| point.round),
            arm_options: arm.listed_options().cloned().collect(),
            agent_errors: outcome.and_then(|outcome| outcome.agent_errors),
            resources: outcome.and_then(|outcome| outcome.resources),
            network: outcome.and_then(|outcome| outcome.network.clone()),
            judged_by: judge.map(|model| model_use(model.name(), Arm::JUDGE, outcome.map(|it| &it.judging))),
            suspicions: outcome.map(|outcome| outcome.suspicions.clone()).unwrap_or_default(),
            causes: outcome.map(|outcome| outcome.causes.clone()).unwrap_or_default(),
            history_rate: cell.subject.task().and_then(|task| plan.earlier_rate(task)),
            raced_on: plan.raced_on(),
            dataset: task.and_then(|task| task.dataset.clone()),
            skipped_tasks: Some(plan.skipped.len() as u32).filter(|count| *count > 0),
            measured_by: aside.first().map(|(role, model)| {
                model_use(model.name(), role, outcome.and_then(Outcome::measuring_tally))
            }),
            ..outcome.map(Row::of_studies).unwrap_or_default()
        }
    }
}

fn model_use(model: String, role: &str, tally: Option<&Tally>) -> ModelUse {
    let Some(tally) = tally else { return ModelUse { model, ..ModelUse::default() } };
    let tally = tally.0.get(role).cloned().unwrap_or_default();
    ModelUse {
        model,
        returned: tally.returned_models.into_iter().collect(),
        turns: tally.turns,
        tokens: tally.usage,
        cost: tally.cost,
    }
}
