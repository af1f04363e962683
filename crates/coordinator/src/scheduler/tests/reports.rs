//! A report that is kept up to date is the one that a replay gives, whatever befalls its sweep.

use loopyard_report::Report;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::{snapshots, state::RunningReport};

fn random_outcome(random: &mut ChaCha8Rng) -> Progress {
    let Progress::Outcome(mut outcome) = outcome(Verdict::passed_if(random.random())) else { unreachable!() };
    let agent = RoleTally {
        turns: random.random_range(1..9),
        cost: Some(Money(random.random_range(0..1 << 40))),
        ..RoleTally::default()
    };
    outcome.tally = Tally([("agent".into(), agent)].into());
    outcome.rewards = Rewards([("reward".into(), random.random())].into());
    outcome.conduct = Some(Conduct { advance: random.random_range(0..5), ..Conduct::default() });
    outcome.failed_on = (outcome.verdict == Verdict::Failed).then(|| "test".into());
    if random.random_bool(0.05) {
        outcome.found_flaky.push("test".into());
    }
    Progress::Outcome(outcome)
}

/// Does one thing at random. `held` are the leases that were granted, each with the number of its last update.
fn step(rig: &mut Rig, id: SweepId, held: &mut Vec<(LeaseId, u64)>, random: &mut ChaCha8Rng) {
    let trial = TrialId { sweep: id, index: random.random_range(0..rig.status(id).trials) };
    let (some, choice) = (random.random_range(0..held.len().max(1)), random.random_range(0..100));
    match (choice, held.get_mut(some)) {
        (0..15, Some((lease, number))) => {
            *number += 1;
            rig.deliver(*lease, *number, call(random.random_range(1..1 << 30)));
        }
        (15..50, Some(&mut (lease, number))) => {
            let last = if choice < 18 {
                Progress::Fault(Fault::permanent("broken"))
            } else {
                random_outcome(random)
            };
            rig.deliver(lease, number + 1, last);
            held.swap_remove(some);
        }
        (50..53, _) => rig.wait(31),
        (53..55, _) => rig.scheduler.cancel(id, &["arm0".into()]).unwrap(),
        (55..59, _) => rig.scheduler.retry(id).unwrap(),
        (59..61, _) => drop(rig.scheduler.rule(trial, random.random(), "why".into(), "me".into())),
        (61, _) => {
            let repeats = Some(rig.scheduler.sweeps[&id].plan.repeats + 1);
            rig.scheduler.resume(id, Resumption { budget: None, repeats, priority: None }).unwrap();
        }
        (62..66, _) => {
            let results = rig.replay(id);
            drop(rig.scheduler.regrade(id, vec![], results.graded_work(), results.sweep.finished_at));
        }
        _ => held.extend(rig.trial_for(&offer("worker")).map(|assignment| (assignment.lease, 0))),
    }
    rig.commit();
}

#[test]
fn a_running_report_is_a_replays_through_faults_rulings_regrades_and_snapshots() {
    let (mut kept, mut rebuilt) = (0, 0);
    for seed in 0..30 {
        let (mut rig, mut random) = (Rig::new(), ChaCha8Rng::seed_from_u64(seed));
        let id = rig.submit(plan(3, 2), Controls::default());
        let (mut running, mut length, mut held) = (RunningReport::new(id), 0, Vec::new());
        rig.commit();

        for _ in 0..25 {
            (0..4).for_each(|_| step(&mut rig, id, &mut held, &mut random));
            for entry in &rig.journal[&id][length..] {
                length += 1;
                let stored =
                    loopyard_store::Stored { sequence: length as u64, payload: entry.payload.clone() };
                running.take_in(loopyard_store::Stream::Sweep(id), stored).unwrap();
            }
            if random.random_bool(0.3) {
                running = snapshots::read(&snapshots::write(&running).unwrap()).unwrap();
            }

            let results = rig.replay(id);
            if running.is_spoiled() {
                running = RunningReport::of(&results);
                rebuilt += 1;
            } else {
                kept += 1;
            }
            let rows: Vec<_> = results.rows(0).map(|(_, row)| row).collect();
            let report = running.aggregator().report(String::new(), None, Extras::default());
            assert_eq!(report, Report::new(String::new(), None, &rows), "seed {seed}");
        }
    }
    assert!(rebuilt > 20 && kept > 4 * rebuilt, "kept {kept} times, and rebuilt {rebuilt}");
}
