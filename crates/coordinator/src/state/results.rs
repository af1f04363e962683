//! The fold of one sweep's stream that queries need: each trial's rounds, spending and latest result.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use loopyard_core::{
    Arm, Change, Choice, Digest, Ending, Event, Job, ModelUse, Money, Outcome, Progress, Question, Role,
    Round, Row, Stop, StoredWork, Subject, SweepId, Tally, TrialId, Update,
};

use super::{Standing, Sweep, imported::Imported};

pub(crate) struct Results {
    pub(crate) sweep: Sweep,
    trials: BTreeMap<u64, History>,
    /// The rows of a sweep that was run elsewhere.
    pub(crate) imported: Imported,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) rounds: Vec<Round>,
    pub(crate) record: Option<Digest>,
    /// The trial that did its work, if that is another.
    pub(crate) origin: Option<TrialId>,
    attempts: u32,
    /// Whether its next lease carries on an attempt that was only suspended.
    is_in_attempt: bool,
    billed: Money,
    unpriced_calls: u32,
    /// The leases whose workers vanished and have not been heard from. Each may have had a call under way.
    silent_leases: Vec<u64>,
    /// The latest of each. The trial's standing tells which holds now.
    outcome: Option<Box<Outcome>>,
    error: Option<Ending>,
    /// When it first had a verdict, or until then, when it last ended without one. A regrade does not move it.
    ended_at: Option<Timestamp>,
}

impl Results {
    pub(crate) fn new(id: SweepId) -> Self {
        Self { sweep: Sweep::new(id), trials: BTreeMap::new(), imported: Imported::default() }
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        self.sweep.apply(event);
        if event.change == Change::Pruned {
            self.trials.values_mut().for_each(|history| history.record = None);
        }
        if let Some(trial) = event.trial {
            self.trials.entry(trial).or_default().apply(&event.change, event.at);
        }
    }

    pub(crate) fn history(&self, trial: u64) -> Option<&History> {
        self.trials.get(&trial)
    }

    /// The latest outcome of a trial that has a verdict, or else the reason that it has none, if it is over.
    pub(crate) fn result(&self, trial: u64) -> (Option<&Outcome>, Option<Ending>) {
        let history = self.history(trial);
        match self.sweep.queue.get(trial) {
            Some(Standing::Succeeded | Standing::Failed) => {
                let outcome = history.and_then(|history| history.outcome.as_deref());
                (outcome, outcome.map(|outcome| outcome.ending.clone()))
            }
            Some(Standing::Error) => (None, history.and_then(|history| history.error.clone())),
            Some(Standing::Cancelled) => (None, Some(Ending { stop: Stop::Cancelled, detail: None })),
            Some(Standing::Dropped) => {
                let cell = self.sweep.grid.cell(trial);
                let detail = self.sweep.narrowing.why_dropped(cell.arm, cell.setting).cloned();
                (None, Some(Ending { stop: Stop::Dropped, detail }))
            }
            Some(
                Standing::Waiting | Standing::Leased | Standing::InReview | Standing::Held | Standing::Absent,
            )
            | None => (None, None),
        }
    }

    /// The work of every trial that has ever had a verdict, even if a later regrade failed or was cancelled.
    /// A question's answer is not such work, since no test judges it.
    pub(crate) fn graded_work(&self) -> Vec<StoredWork> {
        let has_task = |trial: u64| self.sweep.grid.cell(trial).subject.task().is_some();
        let graded =
            self.trials.iter().filter(|(trial, history)| history.outcome.is_some() && has_task(**trial));
        graded.filter_map(|(&trial, history)| Some(StoredWork { trial, record: history.record? })).collect()
    }

    /// The trials that have a verdict, each with its outcome.
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = (u64, &Outcome, &History)> {
        self.trials.iter().filter_map(|(&trial, history)| Some((trial, self.result(trial).0?, history)))
    }

    /// Whether an index holds a trial.
    pub(crate) fn has(&self, trial: u64) -> bool {
        self.sweep.grid.has(trial) || trial < self.imported.len()
    }

    /// The whole row of a trial that there is.
    pub(crate) fn row(&self, trial: u64) -> Row {
        self.rows(trial).next().map(|(_, row)| self.with_key(trial, row)).unwrap_or_default()
    }

    /// The rows from an index on, each with its own. They lack their trial's key, which is slow to make.
    pub(crate) fn rows(&self, from: u64) -> impl Iterator<Item = (u64, Row)> {
        let Sweep { plan, grid, .. } = &self.sweep;
        let (mut hashes, mut prompts) = (HashMap::new(), HashMap::new());
        let own = (from..grid.places()).filter(|trial| grid.has(*trial)).map(move |trial| {
            let cell = grid.cell(trial);
            let hash = hashes
                .entry((plan.id_of(cell.subject), cell.setting))
                .or_insert_with(|| plan.subject_hash(cell).to_string());
            (
                trial,
                self.own_row(
                    trial,
                    hash.clone(),
                    prompts.entry(cell.arm).or_insert_with(|| plan.arms[cell.arm].prompts_hash()).clone(),
                ),
            )
        });
        self.imported.rows(from).chain(own)
    }

    /// One of those rows, made whole.
    pub(crate) fn with_key(&self, trial: u64, mut row: Row) -> Row {
        if self.sweep.grid.has(trial) {
            row.trial_key = Some(self.sweep.plan.trial_key(self.sweep.grid.cell(trial)).to_string());
        }
        row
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
        let cost = outcome.and_then(|outcome| outcome.tally.cost());

        let unpriced_calls =
            history.unpriced_calls + if arm.may_cost() { history.silent_leases.len() as u32 } else { 0 };
        // A sum that leaves out the very calls that did the work would mislead more than it told.
        let is_unknown =
            unpriced_calls > 0 && (history.billed == Money::ZERO || (outcome.is_some() && cost.is_none()));
        let is_unranked = !arm.has_controller() && plan.arms.iter().any(|arm| arm.has_controller());

        let evolution = outcome.and_then(|outcome| outcome.evolution.as_ref());
        let options = arm.options.keys().filter(|option| arm.is_set(option) && *option != Arm::EVOLVES);
        let tested = outcome.filter(|_| task.is_some() && !arm.audits());
        let audit = outcome.and_then(|outcome| outcome.audit.as_ref());

        let roles = arm.models.iter().filter(|(role, _)| question.is_none() || *role == Arm::CONTROLLER);
        let (aside, roles): (Vec<_>, Vec<_>) = roles.partition(|(role, _)| Arm::is_aside(role));

        Row {
            trial: Some(name.trial.to_string()),
            arm: name.arm,
            task: name.task,
            task_hash: Some(task_hash),
            setting: Some(cell.setting.to_string()),
            repeat: Some(cell.repeat),
            source: task.and_then(|task| task.source.clone()),
            role: is_unranked.then_some(Role::Reference),
            verdict: outcome.map(|outcome| outcome.verdict),
            stop: ending.as_ref().map(|ending| ending.stop),
            ended_at: history.ended_at.filter(|_| ending.is_some()),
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
            loop_name: Some(arm.loop_name.clone()),
            sandbox: outcome.filter(|_| task.is_some()).map(|outcome| outcome.sandbox),
            trial_key: None,
            reused_from: history.origin.map(|origin| origin.to_string()),
            prompts_hash,
            reward: outcome.and_then(|outcome| outcome.rewards.main()),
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
            contract_choice: question.and_then(|question| choice(question, outcome)),
            forked_from: point.map(|point| point.trial.to_string()),
            forked_at_round: point.map(|point| point.round),
            arm_options: options.cloned().collect(),
            initial_passed: evolution.map(|it| it.initial_passed),
            target_passed: evolution.map(|it| it.target_passed),
            passed_by_round: evolution.map(|it| it.passed_by_round.clone()).unwrap_or_default(),
            max_rounds: evolution.map(|it| it.max_rounds),
            regressions: evolution.map(|it| it.regressions),
            tests_set_aside: evolution.map(|it| it.tests_set_aside),
            silent_decisions: audit.and_then(|audit| audit.silent_decisions),
            dropped_requirements: audit.and_then(|audit| audit.dropped_requirements),
            regressions_by_round: evolution.map(|it| it.regressions_by_round.clone()).unwrap_or_default(),
            mishaps: outcome.and_then(|outcome| outcome.mishaps),
            audit_score: audit.and_then(|audit| audit.score.clone()),
            measured_by: aside
                .first()
                .map(|(role, model)| model_use(model.name(), role, audit.map(|it| &it.aside))),
        }
    }
}

fn choice(question: &Question, outcome: Option<&Outcome>) -> Option<Choice> {
    let answer = outcome.and_then(|outcome| outcome.answer);
    Some(Choice { answer, ideal: question.ideal?, shortcuts: question.shortcuts.clone() })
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

impl History {
    fn apply(&mut self, change: &Change, at: Timestamp) {
        let is_end = matches!(
            change,
            Change::Ungraded(_) | Change::Delivered(Update { progress: Progress::Outcome(_), .. })
        );
        if is_end && self.outcome.is_none() {
            self.ended_at = Some(at);
        }

        match change {
            Change::Leased(grant) if matches!(grant.job, Job::Trial(_)) && !self.is_in_attempt => {
                self.attempts += 1;
                self.is_in_attempt = true;
            }
            Change::Expired(expiry) if expiry.vanished => {
                self.is_in_attempt = false;
                self.silent_leases.push(expiry.lease);
            }
            Change::Reused(reuse) => {
                (self.origin, self.record) = (Some(reuse.origin), Some(reuse.outcome.record));
                self.rounds.clone_from(&reuse.rounds);
                if !reuse.needs_grading {
                    (self.outcome, self.ended_at) = (Some(reuse.outcome.clone().into()), Some(at));
                }
            }
            Change::Ungraded(ungraded) => self.error = Some(ungraded.ending.clone()),
            Change::Delivered(update) => {
                self.silent_leases
                    .retain(|lease| *lease != update.lease.number || !update.progress.is_last());
                self.advance(&update.progress);
            }
            _ => {}
        }
    }

    fn advance(&mut self, progress: &Progress) {
        match progress {
            Progress::Call(call) => {
                self.billed += call.billed.unwrap_or_default();
                self.unpriced_calls += u32::from(!call.is_priced());
            }
            Progress::Round(round) => {
                self.record = Some(round.record);
                // A trial that starts again counts its rounds from 1.
                self.rounds.truncate(self.rounds.partition_point(|earlier| earlier.number < round.number));
                self.rounds.push(round.clone());
            }
            Progress::Checkpoint(record) => self.record = Some(*record),
            Progress::Outcome(outcome) => {
                self.record = Some(outcome.record);
                self.outcome = Some(outcome.clone());
            }
            Progress::Fault(_) | Progress::Invalid(_) => self.is_in_attempt = false,
            Progress::Prepared(_) | Progress::Suspended(_) => {}
        }
    }
}
