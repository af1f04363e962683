//! Sweeps run to their end under seeded crashes, failovers, rollbacks, and lost, late or repeated messages.

mod promises;
mod world;

use self::world::{Fences, World};

const SEEDS: u64 = 3000;

/// Runs one schedule, and says which promise it broke.
fn run(seed: u64, fences: Fences) -> Result<World, String> {
    finish(World::new(seed, fences, false))
}

fn finish(mut world: World) -> Result<World, String> {
    for _ in 0..50_000 {
        if world.is_over() {
            return promises::check(&world).map(|()| world);
        }
        world.step();
    }
    Err("the sweep does not end".into())
}

#[test]
fn every_result_counts_once_and_no_fault_is_scored_against_a_model() {
    let mut seen = std::collections::BTreeMap::<_, u64>::new();
    for seed in 0..SEEDS {
        let world = run(seed, Fences::ALL).unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
        for (what, count) in world.happened.clone().into_iter().chain(promises::endings(&world.journal)) {
            *seen.entry(what).or_default() += count;
        }
    }

    println!("{SEEDS} schedules: {seen:?}");
    for what in ["failover", "fenced write", "doubt", "stale result", "repeat", "lost worker", "error"] {
        assert!(seen.get(what).is_some_and(|count| *count > 20), "too seldom tried: {what}");
    }
    assert!(seen["graded"] > 10 * seen["error"], "so many faults leave little to check");
}

#[test]
fn a_journal_that_lets_a_deposed_leader_write_is_caught() {
    assert!((0..SEEDS).any(|seed| run(seed, Fences { epochs: false, ..Fences::ALL }).is_err()));
}

#[test]
fn a_deposed_leader_that_answers_while_in_doubt_is_caught() {
    let broken = (0..SEEDS).find_map(|seed| run(seed, Fences { doubt: false, ..Fences::ALL }).err());
    assert!(broken.unwrap().contains("was acknowledged"));
}

#[test]
fn when_the_journal_goes_back_no_result_reaches_another_trial() {
    let mut seen = [0, 0];
    for seed in 0..SEEDS {
        let world = finish(World::new(seed, Fences::ALL, true))
            .unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
        for (count, what) in seen.iter_mut().zip(["rollback", "forgotten lease"]) {
            *count += world.happened.get(what).copied().unwrap_or_default();
        }
    }

    println!("rollbacks, and updates of leases that they lost: {seen:?}");
    assert!(seen.iter().all(|count| *count > 1000));
}

#[test]
fn leases_that_are_known_by_their_numbers_alone_are_caught() {
    let fences = Fences { tokens: false, ..Fences::ALL };
    let mut broken = (0..SEEDS).filter_map(|seed| finish(World::new(seed, fences, true)).err());
    assert!(broken.any(|promise| promise.contains("has another's result")));
}
