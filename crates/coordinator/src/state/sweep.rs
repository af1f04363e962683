//! The fold of one sweep's stream: all that scheduling needs to know of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use loopyard_core::{
    Call, Change, Controls, Digest, Event, Expiry, Exposure, Grant, Grid, Job, LeaseId, Money, Outcome, Plan,
    Prepared, Progress, Reuse, Review, Row, Ruling, Stop, StoredWork, Suspension, SweepId, Task, Update,
};
use serde::{Deserialize, Serialize};

use super::{TrialState, flaky::Flaky, queue::Queue};
use crate::state::dropped::{DroppedArm, Narrowing};

/// The start of the name of a worker that shares its coordinator's process, and so dies with it.
pub const EMBEDDED_WORKER: &str = "embedded-";

/// The wait before a job's second attempt. It doubles with each further one.
const BACKOFF: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sweep {
    pub(crate) id: SweepId,
    pub(crate) plan: Arc<Plan>,
    /// It follows from the plan, so a snapshot leaves it out.
    #[serde(skip)]
    pub(crate) grid: Grid,
    pub(crate) controls: Controls,
    pub(crate) started_at: Timestamp,
    pub(crate) finished_at: Option<Timestamp>,
    pub(crate) is_paused: bool,
    /// Whether its trials' records have been let go, so that only their figures are left.
    pub(crate) is_pruned: bool,

    pub(crate) tasks: Vec<Readiness>,
    pub(crate) queue: Queue,
    /// The trials that were begun and have no verdict.
    pub(crate) begun: BTreeMap<u64, Begun>,
    /// The first reason that a trial was given up for, since the last retry.
    pub(crate) first_error: Option<String>,
    pub(crate) narrowing: Narrowing,
    pub(crate) flaky: Flaky,
    /// The trials that a person has ruled to be cheats. The queue has them as their tests left them.
    pub(crate) cheats: BTreeSet<u64>,

    pub(crate) leases: BTreeMap<u64, Lease>,
    /// Leases that were taken back, whose workers may yet tell of what they spent.
    pub(crate) stale: BTreeMap<u64, Lease>,
    pub(crate) last_lease: u64,
    pub(crate) last_event_at: Timestamp,

    pub(crate) spending: Spending,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Readiness {
    Waiting(RetryState),
    Leased(RetryState),
    Ready(Prepared),
    Failed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Begun {
    pub(crate) retry_state: RetryState,
    /// The record to go on from.
    pub(crate) record: Option<Digest>,
    /// A person's review, until a record has taken it in.
    pub(crate) review: Option<Review>,
    /// Whether its work is done, and only wants grading again.
    pub(crate) is_regrade: bool,
    /// The number and time of its first lease, since any retry or regrade. Its trace begins there.
    pub(crate) first_lease: Option<(u64, Timestamp)>,
}

/// A job's failed attempts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RetryState {
    pub(crate) faults: u32,
    pub(crate) vanishings: u32,
    pub(crate) not_before: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    pub(crate) job: Job,
    pub(crate) worker: String,
    pub(crate) token: u64,
    pub(crate) granted_at: Timestamp,
    /// Whether its worker was told to spend from an allowance.
    pub(crate) is_budgeted: bool,
    /// Whether it was taken back because its worker fell silent.
    pub(crate) has_vanished: bool,
    /// The number of its last update.
    pub(crate) delivered: u64,
    pub(crate) allowance: Money,
    pub(crate) charged: Money,
    /// The bound on its calls that are under way. A lease of an earlier release has none.
    pub(crate) exposure: Option<Exposure>,
    /// When it last told of its work. Any call that is under way began later.
    pub(crate) heard_at: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spending {
    /// The sum of the charges that are known.
    pub(crate) billed: Money,
    pub(crate) unpriced_calls: u64,
    /// The most that the calls so far can have cost.
    pub(crate) charged: Money,
    /// What all the leases, stale ones too, may still spend.
    pub(crate) unspent: Money,
    /// The dearest call that the budget has had no room for.
    pub(crate) shortfall: Money,
    /// When a provider last took a call.
    pub(crate) last_call_at: Timestamp,
}

impl Lease {
    /// What it may still spend.
    pub(crate) fn unspent(&self) -> Money {
        self.allowance - self.charged
    }

    /// Whether its worker shares its coordinator's process, and so dies with it.
    pub(crate) fn is_embedded(&self) -> bool {
        self.worker.starts_with(EMBEDDED_WORKER)
    }
}

impl Sweep {
    /// A sweep before its first event.
    pub(crate) fn new(id: SweepId) -> Self {
        Self::of(id, Arc::default(), Timestamp::UNIX_EPOCH)
    }

    fn of(id: SweepId, plan: Arc<Plan>, started_at: Timestamp) -> Self {
        let grid = Grid::new(&plan);
        Self {
            id,
            controls: Controls::default(),
            started_at,
            finished_at: None,
            is_paused: false,
            is_pruned: false,
            tasks: vec![Readiness::Waiting(RetryState::default()); plan.tasks.len()],
            queue: Queue::new(&grid, plan.arms.len()),
            begun: BTreeMap::new(),
            first_error: None,
            narrowing: Narrowing::default(),
            flaky: Flaky::default(),
            cheats: BTreeSet::new(),
            leases: BTreeMap::new(),
            stale: BTreeMap::new(),
            last_lease: 0,
            last_event_at: started_at,
            spending: Spending::default(),
            grid,
            plan,
        }
    }

    /// The lease that an id means, live or stale. One with the same number and another token is another lease.
    pub(crate) fn lease_of(&self, id: LeaseId) -> Option<&Lease> {
        self.leases.get(&id.number).or(self.stale.get(&id.number)).filter(|lease| lease.token == id.token)
    }

    /// The same, unless it was taken back.
    pub(crate) fn live_lease(&self, id: LeaseId) -> Option<&Lease> {
        self.leases.get(&id.number).filter(|lease| lease.token == id.token)
    }

    pub(crate) fn open_trials(&self) -> u64 {
        TrialState::OPEN.map(|it| self.queue.count(it)).iter().sum()
    }

    /// What a budget counts: the most that its calls, and its lost workers, can have cost.
    pub(crate) fn charged(&self) -> Money {
        self.spending.charged + self.stale.values().map(Lease::unspent).sum()
    }

    /// What is left of the budget, once every allowance that is out has been spent.
    pub(crate) fn available(&self) -> Option<Money> {
        Some(self.controls.budget? - self.spending.charged - self.spending.unspent)
    }

    /// Whether the budget is too low to start a trial that calls a model.
    pub(crate) fn is_short(&self) -> bool {
        self.spending.shortfall > Money::ZERO
            && self.available().is_some_and(|left| left < self.spending.shortfall)
    }

    pub(crate) fn retry_state(&self, job: Job) -> RetryState {
        match job {
            Job::Prepare(task) => match self.tasks.get(task as usize) {
                Some(Readiness::Waiting(retry_state) | Readiness::Leased(retry_state)) => *retry_state,
                _ => RetryState::default(),
            },
            Job::Trial(trial) | Job::Grade(trial) => {
                self.begun.get(&trial).map(|begun| begun.retry_state).unwrap_or_default()
            }
        }
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        self.last_event_at = event.at;
        match &event.change {
            Change::Submitted(plan) => {
                *self = Self::of(self.id, Arc::clone(plan), event.at);
                self.narrow();
            }
            Change::Adjusted(controls) => {
                self.controls = controls.clone();
                self.spending.shortfall = Money::ZERO;
            }
            Change::Leased(grant) => self.lease(grant, event.at),
            Change::Allowed { lease, total, exposure } => {
                if let Some(held) = self.leases.get_mut(lease) {
                    self.spending.unspent = self.spending.unspent - held.unspent();
                    held.allowance = *total;
                    self.spending.unspent += held.unspent();
                    if exposure.is_some() {
                        (held.exposure, held.heard_at) = (*exposure, event.at);
                    }
                }
            }
            Change::Delivered(update) => self.deliver(update, event.at),
            Change::Expired(expiry) => self.expire(expiry, event.at),
            Change::Ungraded(ungraded) => {
                self.queue.set(ungraded.trial, TrialState::Error);
                self.first_error = self.first_error.take().or_else(|| ungraded.ending.detail.clone());
            }
            Change::TaskFailed { task, .. } => self.set_readiness(*task, Readiness::Failed),
            Change::Paused => self.is_paused = true,
            Change::Resumed => self.is_paused = false,
            Change::Cancelled(arms) => self.cancel(arms),
            Change::Extended(repeats) => self.extend(*repeats),
            Change::Retried => self.retry(),
            Change::Regraded { tasks, work } => self.regrade(tasks, work),
            Change::Reviewed { trial, review } => {
                self.queue.set(*trial, TrialState::Waiting);
                self.begun.entry(*trial).or_default().review = Some(review.clone());
            }
            Change::Ruled { trial, ruling } => self.rule(*trial, ruling),
            Change::Scanned { .. } => {}
            Change::Imported { rows } => rows.iter().for_each(|row| self.import(row)),
            Change::Reused(reuse) => self.reuse(reuse),
            Change::Dropped { arm, setting, reason } => {
                self.drop_arm(*arm as usize, *setting, DroppedArm { reason: reason.clone(), at: event.at })
            }
            Change::Screened => self.open_funnel(),
            Change::Pruned => (self.is_pruned, self.flaky) = (true, Flaky::default()),
            Change::Finished => self.finished_at = Some(event.at),
        }
    }

    fn rule(&mut self, trial: u64, ruling: &Ruling) {
        if ruling.is_cheat {
            self.cheats.insert(trial);
        } else {
            self.cheats.remove(&trial);
        }
    }

    fn reuse(&mut self, Reuse { trial, outcome, needs_grading, ruling, .. }: &Reuse) {
        ruling.iter().for_each(|ruling| self.rule(*trial, ruling));
        if *needs_grading {
            // As a trial and not a regrade, since fixed tests may let it on to a stage that it never ran.
            self.begun.entry(*trial).or_default().record = Some(outcome.record);
            self.queue.set(*trial, TrialState::Waiting);
        } else {
            self.conclude(*trial, outcome);
        }
    }

    /// Gives a trial its verdict, and takes back those that its task's newly found flaky tests have decided.
    fn conclude(&mut self, trial: u64, outcome: &Outcome) {
        self.queue.set(trial, TrialState::of(outcome.success()));
        self.begun.remove(&trial);

        let Some(task) = self.grid.cell(trial).subject.task() else { return };
        self.note_score(trial, task, outcome);
        for StoredWork { trial, record } in self.flaky.note(task, trial, outcome) {
            // As a trial and not a regrade, since it may now go on to a stage that it never ran.
            self.queue.set(trial, TrialState::Waiting);
            self.begun.insert(trial, Begun { record: Some(record), ..Begun::default() });
        }
    }

    fn import(&mut self, row: &Row) {
        let ungraded = if row.stop == Some(Stop::Dropped) { TrialState::Dropped } else { TrialState::Error };
        self.spending.billed += row.billed.unwrap_or_default();
        self.spending.unpriced_calls +=
            row.billed.map_or(1, |_| row.unpriced_calls.unwrap_or_default().into());
        self.queue.push_ended(row.success.map_or(ungraded, TrialState::of));
    }

    fn lease(&mut self, Grant { lease, job, worker, token }: &Grant, at: Timestamp) {
        match *job {
            Job::Prepare(task) => self.set_readiness(task, Readiness::Leased(self.retry_state(*job))),
            Job::Trial(trial) | Job::Grade(trial) => {
                self.queue.set(trial, TrialState::Leased);
                self.begun.entry(trial).or_default().first_lease.get_or_insert((*lease, at));
            }
        }
        let held = Lease {
            job: *job,
            worker: worker.clone(),
            token: *token,
            granted_at: at,
            is_budgeted: self.controls.budget.is_some(),
            has_vanished: false,
            delivered: 0,
            allowance: Money::ZERO,
            charged: Money::ZERO,
            exposure: None,
            heard_at: at,
        };
        self.leases.insert(*lease, held);
        self.last_lease = *lease;
    }

    fn deliver(&mut self, Update { lease, number, progress }: &Update, at: Timestamp) {
        let Some(held) = self.leases.get_mut(&lease.number).or(self.stale.get_mut(&lease.number)) else {
            return;
        };
        let job = held.job;
        (held.delivered, held.heard_at) = (*number, at);
        self.spending.unspent = self.spending.unspent - held.unspent();
        if let Progress::Call(call) = progress {
            held.charged += call.max_cost;
            self.spending.add(call, at);
        }
        if !progress.is_last() {
            self.spending.unspent += held.unspent();
        }

        // Of a stale lease only the spending counts. Its last update frees what is left of its allowance.
        let is_stale = self.stale.contains_key(&lease.number);
        if progress.is_last() {
            self.leases.remove(&lease.number);
            self.stale.remove(&lease.number);
        }
        if !is_stale {
            self.advance(job, progress, at);
        }
    }

    fn advance(&mut self, job: Job, progress: &Progress, at: Timestamp) {
        let retry_state = self.retry_state(job);
        match (progress, job) {
            (Progress::Prepared(prepared), Job::Prepare(task)) => {
                self.set_readiness(task, Readiness::Ready(prepared.clone()))
            }
            (Progress::Outcome(outcome), Job::Trial(trial) | Job::Grade(trial)) => {
                self.conclude(trial, outcome)
            }
            (Progress::Round(round), Job::Trial(trial) | Job::Grade(trial)) => {
                // A trial that lasts days may meet many faults, and still get on.
                let begun = self.begun.entry(trial).or_default();
                (begun.record, begun.review, begun.retry_state) =
                    (Some(round.record), None, RetryState::default());
            }
            (Progress::Checkpoint(record), Job::Trial(trial) | Job::Grade(trial)) => {
                let begun = self.begun.entry(trial).or_default();
                (begun.record, begun.review) = (Some(*record), None);
            }
            (Progress::Suspended(Suspension::Review), Job::Trial(trial)) => {
                self.queue.set(trial, TrialState::InReview)
            }
            (Progress::Suspended(why), _) => {
                if let Suspension::Budget(needed) = why {
                    self.spending.shortfall = self.spending.shortfall.max(*needed);
                }
                self.requeue(job, retry_state);
            }
            (Progress::Fault(_) | Progress::Invalid(_), _) => {
                let not_before = at + BACKOFF * 2_u32.pow(retry_state.faults.min(8));
                self.requeue(job, RetryState { faults: retry_state.faults + 1, not_before, ..retry_state });
            }
            _ => {}
        }
    }

    fn expire(&mut self, expiry: &Expiry, at: Timestamp) {
        if let Some(lease) = self.leases.remove(&expiry.lease) {
            let mut retry_state = self.retry_state(lease.job);
            // An embedded worker ends when its user ends it, and starts again only when told to.
            if expiry.vanished && !lease.is_embedded() {
                retry_state.not_before = at + BACKOFF * (2_u32.pow(retry_state.vanishings.min(3)) - 1);
                retry_state.vanishings += 1;
            }
            self.requeue(lease.job, retry_state);
            self.stale.insert(expiry.lease, Lease { has_vanished: expiry.vanished, ..lease });
        }

        if let Some((lease, written_off)) = self.stale.get_mut(&expiry.lease).zip(expiry.written_off) {
            let freed = lease.unspent() - written_off;
            (lease.allowance, self.spending.unspent) =
                (lease.allowance - freed, self.spending.unspent - freed);
        }
    }

    fn requeue(&mut self, job: Job, retry_state: RetryState) {
        match job {
            Job::Prepare(task) => self.set_readiness(task, Readiness::Waiting(retry_state)),
            Job::Trial(trial) | Job::Grade(trial) => {
                self.queue.set(trial, TrialState::Waiting);
                self.begun.entry(trial).or_default().retry_state = retry_state;
            }
        }
    }

    fn set_readiness(&mut self, task: u32, readiness: Readiness) {
        if let Some(slot) = self.tasks.get_mut(task as usize) {
            *slot = readiness;
        }
    }

    fn cancel(&mut self, arms: &[u32]) {
        let is_dropped = |trial| arms.contains(&(self.grid.cell(trial).arm as u32));
        self.queue.set_where(TrialState::Cancelled, |trial, trial_state| {
            trial_state.is_open() && is_dropped(trial)
        });
        self.stale.extend(self.leases.extract_if(.., |_, lease| lease.job.trial().is_some_and(is_dropped)));
    }

    /// Work that was checkpointed is kept, since it has been paid for.
    fn retry(&mut self) {
        for (trial, begun) in &mut self.begun {
            if self.queue.get(*trial).is_some_and(TrialState::is_ungraded) {
                *begun = Begun { record: begun.record, review: begun.review.take(), ..Begun::default() };
            }
        }

        self.queue.set_where(TrialState::Waiting, |_, trial_state| trial_state.is_ungraded());
        self.reopen();
    }

    fn regrade(&mut self, changed: &[Task], work: &[StoredWork]) {
        for (task, readiness) in Arc::make_mut(&mut self.plan).tasks.iter_mut().zip(&mut self.tasks) {
            if let Some(new) = changed.iter().find(|new| new.id == task.id) {
                *task = new.clone();
                *readiness = Readiness::Waiting(RetryState::default());
            }
        }
        self.flaky = Flaky::default();
        for StoredWork { trial, record } in work {
            self.queue.set(*trial, TrialState::Waiting);
            self.begun.insert(*trial, Begun { record: Some(*record), is_regrade: true, ..Begun::default() });
        }
        self.reopen();
    }

    /// Repeats vary slowest in the grid, so more of them only add trials at its end.
    fn extend(&mut self, repeats: u32) {
        Arc::make_mut(&mut self.plan).repeats = repeats;
        self.grid = Grid::new(&self.plan);
        self.queue.grow(&self.grid);
        self.reopen();
    }

    fn reopen(&mut self) {
        self.narrow();
        for readiness in self.tasks.iter_mut().filter(|readiness| **readiness == Readiness::Failed) {
            *readiness = Readiness::Waiting(RetryState::default());
        }
        (self.finished_at, self.first_error, self.is_paused) = (None, None, false);
        self.spending.shortfall = Money::ZERO;
    }
}

impl Spending {
    fn add(&mut self, call: &Call, at: Timestamp) {
        self.last_call_at = at;
        self.billed += call.billed.unwrap_or_default();
        self.unpriced_calls += u64::from(!call.is_priced());
        self.charged += call.max_cost;
    }
}
