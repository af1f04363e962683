//! Real schedulers, among workers, a network and a journal that a seed drives.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    super::*,
    promises::{true_outcome, updates},
};
use crate::state::Sweep;

const WORKERS: usize = 3;
pub(super) const CALL_COST: u64 = 7;
pub(super) const SWEEP: [u8; 6] = [0; 6];

/// What the leader's shell and the journal add to the scheduler's own fence.
#[derive(Clone, Copy)]
pub(super) struct Fences {
    pub(super) epochs: bool,
    pub(super) doubt: bool,
    /// Whether each leader has a token of its own.
    pub(super) tokens: bool,
}

impl Fences {
    pub(super) const ALL: Self = Self { epochs: true, doubt: true, tokens: true };
}

/// A leader. One that is deposed does not know it.
struct Leader {
    epoch: u64,
    scheduler: Scheduler,
}

#[derive(Default)]
struct Worker {
    /// It has a new name each time that it starts.
    life: u64,
    /// What it has still to say, in order. The first is sent until it is acknowledged.
    outbox: VecDeque<Update>,
    cut_off_until: Timestamp,
}

#[derive(Clone)]
enum Message {
    Ask,
    Deliver(Update),
    Granted(LeaseId, Job),
    Acknowledged(Update),
}

pub(super) struct World {
    fences: Fences,
    random: ChaCha8Rng,
    now: Timestamp,
    epoch: u64,
    pub(super) journal: Vec<Event>,
    /// Whether the journal may lose its end, as a replica or a backup does, and the updates that it has lost.
    rolls_back: bool,
    pub(super) lost: Vec<Update>,
    /// The journal's length after each append.
    appends: Vec<usize>,
    leaders: Vec<Leader>,
    workers: [Worker; WORKERS],
    /// Messages on their way, each from or to a worker in one of its lives. They arrive in any order.
    network: Vec<(usize, u64, Message)>,
    /// The updates that their workers were told are durable.
    pub(super) acknowledged: Vec<Update>,
    pub(super) happened: BTreeMap<&'static str, u64>,
}

impl World {
    pub(super) fn new(seed: u64, fences: Fences, rolls_back: bool) -> Self {
        let mut rig = Rig::new();
        let id = rig.submit(plan(2, 2), Controls::default());
        let journal = rig.scheduler.take_output().sweeps.remove(&id).unwrap();
        Self {
            fences,
            rolls_back,
            lost: Vec::new(),
            random: ChaCha8Rng::seed_from_u64(seed),
            now: rig.now,
            epoch: 0,
            appends: vec![journal.len()],
            journal,
            leaders: vec![Leader { epoch: 0, scheduler: rig.scheduler }],
            workers: Default::default(),
            network: Vec::new(),
            acknowledged: Vec::new(),
            happened: BTreeMap::new(),
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.workers.iter().all(|worker| worker.outbox.is_empty())
            && self.journal.iter().rev().any(|event| event.change == Change::Finished)
    }

    pub(super) fn step(&mut self) {
        let worker = self.random.random_range(0..WORKERS);
        match self.random.random_range(0..1000) {
            _ if self.leaders.last().is_none_or(|leader| leader.epoch < self.epoch) => self.fail_over(),
            0..250 => self.send(worker),
            250..940 => self.carry(),
            940..980 => self.pass_time(),
            980..988 => self.workers[worker].cut_off_until = self.now + LEASE_TIME * 2,
            988..992 => {
                self.note("lost worker");
                self.workers[worker] = Worker { life: self.workers[worker].life + 1, ..Worker::default() };
            }
            992..996 if self.rolls_back => self.roll_back(),
            _ => self.fail_over(),
        }
    }

    /// Loses the journal's last appends, and with them its leaders. The workers go on with what they were granted.
    fn roll_back(&mut self) {
        self.note("rollback");
        let kept = self.appends.len().saturating_sub(self.random.random_range(1..12)).max(1);
        self.appends.truncate(kept);
        let lost = self.journal.split_off(self.appends[kept - 1]);
        self.lost.extend(updates(&lost).cloned());
        self.leaders.clear();
        self.fail_over();
    }

    fn note(&mut self, what: &'static str) {
        *self.happened.entry(what).or_default() += 1;
    }

    fn name(&self, worker: usize) -> String {
        format!("{worker}.{}", self.workers[worker].life)
    }

    /// Elects a new leader. The one before lives on, until it finds out.
    fn fail_over(&mut self) {
        self.note("failover");
        self.epoch += 1;
        let mut sweep = Sweep::new(SweepId::from_bytes(SWEEP));
        self.journal.iter().for_each(|event| sweep.apply(event));

        let token = if self.fences.tokens { 1 + self.epoch } else { 1 };
        let scheduler =
            Scheduler::new(Control::default(), vec![sweep], catalog(), LEASE_TIME, self.now, token);
        self.leaders.drain(..self.leaders.len().saturating_sub(1));
        self.leaders.push(Leader { epoch: self.epoch, scheduler });
    }

    fn send(&mut self, worker: usize) {
        let Worker { life, outbox, .. } = &self.workers[worker];
        self.network.push((worker, *life, outbox.front().cloned().map_or(Message::Ask, Message::Deliver)));
    }

    /// Delivers some message, loses it, or delivers it and keeps a copy for later.
    fn carry(&mut self) {
        if self.network.is_empty() {
            return;
        }
        let (worker, life, message) =
            self.network.swap_remove(self.random.random_range(0..self.network.len()));
        if self.workers[worker].cut_off_until > self.now || self.random.random_bool(0.05) {
            return;
        }
        if matches!(message, Message::Deliver(_)) && self.random.random_bool(0.2) {
            self.note("repeat");
            self.network.push((worker, life, message.clone()));
        }

        let is_alive = self.workers[worker].life == life;
        let answer = match message {
            Message::Ask => {
                let offer = offer(&format!("{worker}.{life}"));
                let granted = self.ask_any_leader(|scheduler| {
                    scheduler.greet(&offer);
                    scheduler.lease(&offer)
                });
                granted.flatten().map(|assignment| Message::Granted(assignment.lease, assignment.job))
            }
            Message::Deliver(update) => self.deliver(update),
            Message::Granted(lease, job) if is_alive => return self.work(worker, lease, job),
            Message::Acknowledged(update) if is_alive => {
                let is_first =
                    |first: &mut Update| (first.lease, first.number) == (update.lease, update.number);
                self.workers[worker].outbox.pop_front_if(is_first);
                return self.acknowledged.push(update);
            }
            Message::Granted(..) | Message::Acknowledged(_) => None,
        };
        self.network.extend(answer.map(|answer| (worker, life, answer)));
    }

    fn work(&mut self, worker: usize, lease: LeaseId, job: Job) {
        let last = match (self.random.random_range(0..10), job.trial()) {
            (0, _) => Progress::Fault(Fault::transient("flaky")),
            (1, _) => Progress::Suspended(Suspension::Drained),
            (_, Some(trial)) => true_outcome(trial),
            (_, None) => prepared(),
        };
        let calls = job.trial().map(|_| call(CALL_COST));
        let updates = (1..).zip(calls.into_iter().chain([last]));
        self.workers[worker].outbox.extend(updates.map(|(number, progress)| Update {
            lease,
            number,
            progress,
        }));
    }

    /// A result whose lease has been taken back arrives with the wrong verdict, so that counting it shows.
    fn deliver(&mut self, mut update: Update) -> Option<Message> {
        let number = update.lease.number;
        if let Progress::Outcome(outcome) = &mut update.progress
            && !self.rolls_back
            && self
                .journal
                .iter()
                .any(|event| matches!(&event.change, Change::Expired(it) if it.lease == number))
        {
            self.note("stale result");
            outcome.verdict =
                if outcome.verdict == Verdict::Passed { Verdict::Failed } else { Verdict::Passed };
        }
        self.ask_any_leader(|scheduler| scheduler.deliver(update.clone()))?;
        let is_granted = |event: &Event| matches!(&event.change, Change::Leased(it) if (it.lease, it.token) == (number, update.lease.token));
        if self.rolls_back && !self.journal.iter().any(is_granted) {
            self.note("forgotten lease");
            self.lost.push(update.clone());
        }
        Some(Message::Acknowledged(update))
    }

    fn pass_time(&mut self) {
        self.now += LEASE_TIME / 4;
        for worker in 0..WORKERS {
            if self.workers[worker].cut_off_until <= self.now {
                let (name, outbox) = (self.name(worker), &self.workers[worker].outbox);
                let leases: Vec<_> = outbox.iter().map(|update| update.lease).collect();
                self.ask_any_leader(|scheduler| scheduler.heartbeat(&name, &leases));
            }
        }
        self.ask_any_leader(Scheduler::expire_overdue);
    }

    /// Does what a leader's shell does: decide, write, and only then answer. It may crash at any point.
    fn ask_any_leader<T>(&mut self, decide: impl FnOnce(&mut Scheduler) -> T) -> Option<T> {
        let last = self.leaders.len().checked_sub(1)?;
        let index = if self.random.random_bool(0.1) { 0 } else { last };
        let leader = &mut self.leaders[index];
        leader.scheduler.advance(self.now);

        let answer = decide(&mut leader.scheduler);
        let (output, is_deposed) = (leader.scheduler.take_output(), leader.epoch < self.epoch);
        let events: Vec<_> = output.sweeps.into_values().flatten().collect();

        let survives = if is_deposed && self.fences.epochs && !events.is_empty() {
            self.note("fenced write");
            false
        } else if is_deposed && self.fences.doubt && output.is_in_doubt {
            self.note("doubt");
            false
        } else if self.random.random_bool(0.005) {
            false
        } else {
            self.appends.extend((!events.is_empty()).then(|| self.journal.len() + events.len()));
            self.journal.extend(events);
            !self.random.random_bool(0.005)
        };
        if !survives {
            self.leaders.remove(index);
        }
        survives.then_some(answer)
    }
}
