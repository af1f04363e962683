//! Sweeps run to their end under seeded crashes, stalls, and lost or repeated messages.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const SEEDS: u64 = 300;
const CALL_COST: u64 = 7;

/// A worker with one job.
struct Holder {
    lease: LeaseId,
    /// What it has still to say. Each is sent until it is acknowledged.
    updates: VecDeque<Update>,
    /// It says nothing, not even a heartbeat, before this.
    cut_off_until: Timestamp,
}

struct World {
    rig: Rig,
    random: ChaCha8Rng,
    holders: Vec<Holder>,
    /// Updates that were acknowledged, and that the network may yet deliver again.
    echoes: Vec<Update>,
    /// The calls that reached the journal, by lease and number.
    calls: std::collections::BTreeSet<(u64, u64)>,
}

/// The one verdict that a trial can rightly get. A stale worker claims the other.
fn truth(trial: u64) -> Verdict {
    if trial.is_multiple_of(3) { Verdict::Passed } else { Verdict::Failed }
}

impl World {
    fn step(&mut self) {
        match self.random.random_range(0..100) {
            0..25 => self.take_job(),
            25..75 => self.deliver_next(),
            75..80 => self.echo(),
            80..96 => self.pass_time(),
            96..99 => self.disturb_worker(),
            _ => self.rig.crash(),
        }
        self.rig.commit();
    }

    fn take_job(&mut self) {
        let Some(Assignment { lease, job, .. }) = self.rig.scheduler.lease(&offer("worker")) else { return };
        let last = match job.trial() {
            _ if self.random.random_bool(0.1) => Progress::Fault(Fault::passing("flaky")),
            Some(trial) => outcome(truth(trial)),
            None => prepared(),
        };
        let calls = job.trial().into_iter().flat_map(|_| [call(CALL_COST), call(CALL_COST)]);
        let updates = (1..)
            .zip(calls.chain([last]))
            .map(|(number, progress)| Update { lease, number, progress })
            .collect();
        self.holders.push(Holder { lease, updates, cut_off_until: self.rig.now });
    }

    fn any_holder(&mut self) -> Option<usize> {
        (!self.holders.is_empty()).then(|| self.random.random_range(0..self.holders.len()))
    }

    fn deliver_next(&mut self) {
        let Some(index) =
            self.any_holder().filter(|index| self.holders[*index].cut_off_until <= self.rig.now)
        else {
            return;
        };
        let mut update = self.holders[index].updates[0].clone();
        let is_stale =
            !self.rig.scheduler.sweeps[&update.lease.sweep].leases.contains_key(&update.lease.number);
        if let (true, Progress::Outcome(outcome)) = (is_stale, &mut update.progress) {
            outcome.verdict =
                if outcome.verdict == Verdict::Passed { Verdict::Failed } else { Verdict::Passed };
        }

        self.rig.scheduler.deliver(update.clone());
        if self.random.random_bool(0.02) {
            return self.rig.crash();
        }
        if matches!(update.progress, Progress::Call(_)) {
            self.calls.insert((update.lease.number, update.number));
        }
        if self.random.random_bool(0.9) {
            self.echoes.extend(self.holders[index].updates.pop_front());
            self.holders.retain(|holder| !holder.updates.is_empty());
        }
    }

    fn echo(&mut self) {
        if !self.echoes.is_empty() {
            self.rig.scheduler.deliver(self.echoes[self.random.random_range(0..self.echoes.len())].clone());
        }
    }

    fn pass_time(&mut self) {
        self.rig.wait(10);
        for holder in self.holders.iter().filter(|holder| holder.cut_off_until <= self.rig.now) {
            self.rig.scheduler.heartbeat("other", &[holder.lease]);
        }
    }

    fn disturb_worker(&mut self) {
        match self.any_holder() {
            Some(index) if self.random.random_bool(0.5) => drop(self.holders.remove(index)),
            Some(index) => self.holders[index].cut_off_until = self.rig.now + LEASE_TIME * 2,
            None => {}
        }
    }
}

#[test]
fn each_trial_ends_once_and_rightly_and_each_call_is_billed_once() {
    let (mut graded, mut retried) = (0, 0);
    for seed in 0..SEEDS {
        let mut rig = Rig::new();
        let id = rig.submit(plan(3, 2), Controls::default());
        rig.commit();

        let mut world = World {
            rig,
            random: ChaCha8Rng::seed_from_u64(seed),
            holders: vec![],
            echoes: vec![],
            calls: Default::default(),
        };
        for step in 0.. {
            assert!(step < 20_000, "the sweep of seed {seed} does not end");
            if world.rig.status(id).phase.is_over() && world.holders.is_empty() {
                break;
            }
            world.step();
        }

        let results = world.rig.replay(id);
        let rows: Vec<_> = (0..12).map(|trial| results.row(trial)).collect();
        let ends = world.rig.journal[&id].iter().filter(|entry| entry.fields[0].1 == "result").count();

        assert_eq!(ends, rows.len(), "seed {seed}");
        assert_eq!(
            rows.iter().filter_map(|row| row.billed).sum::<Money>(),
            Money(CALL_COST) * world.calls.len() as u64,
            "seed {seed}"
        );
        for (trial, row) in (0..).zip(&rows) {
            assert!(
                row.verdict == Some(truth(trial)) || (row.verdict, row.stop) == (None, Some(Stop::Error)),
                "seed {seed}: {row:?}"
            );
        }
        graded += rows.iter().filter(|row| row.verdict.is_some()).count() as u64;
        retried += rows.iter().filter(|row| row.attempts > Some(1)).count() as u64;
    }
    assert!(
        graded > SEEDS * 11 && retried > SEEDS,
        "the faults are too many or too few: {graded} graded, {retried} retried"
    );
}
