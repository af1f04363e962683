//! Races on other scores than successes. `--nocapture` prints the figures.

use loopyard_stats::{PartlyRun, Race, Span, full_mean, mean};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RUNS: u32 = 200;
const ARMS: usize = 10;
const TASKS: usize = 200;

/// Intervals are slow to make, so only so many runs' are looked at.
const RUNS_WITH_INTERVALS: u32 = 40;

/// Turns how well a trial went, which is normal, into its score.
type Scoring = fn(f64) -> f64;

fn normal(random: &mut ChaCha8Rng) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

/// The share of the runs that find the best two, the share of the trials, and that of the intervals that hold.
fn measure(score: Scoring) -> [f64; 3] {
    let (mut right, mut trials, mut held) = (Vec::new(), Vec::new(), Vec::new());
    for seed in 0..RUNS {
        let random = &mut ChaCha8Rng::seed_from_u64(seed.into());
        let eases: Vec<_> = (0..TASKS).map(|_| normal(random)).collect();
        let of_arm = |_| {
            let skill = 0.3 * normal(random);
            eases.iter().map(|ease| score(skill + 0.7 * (ease + normal(random)))).collect()
        };
        let results: Vec<Vec<f64>> = (0..ARMS).map(of_arm).collect();

        let mut race = Race::new(ARMS, TASKS, 2, 0.05);
        let mut met = vec![vec![PartlyRun::unmet(1, None); TASKS]; ARMS];
        for arm in (0..TASKS).flat_map(|_| 0..ARMS) {
            if let Some(block) = race.next_block(arm).filter(|_| !race.is_decided()) {
                met[arm][block].add(results[arm][block]);
                race.add(arm, Some(results[arm][block]));
                while race.drop_one().is_some() {}
            }
        }

        let means: Vec<_> = results.iter().map(|scores| mean(scores).unwrap()).collect();
        let is_among_the_best = |arm: usize| means.iter().filter(|other| **other > means[arm]).count() < 2;
        right.push(f64::from(race.still_in().filter(|arm| is_among_the_best(*arm)).count() >= 2));
        let scores = || met.iter().flatten().filter_map(PartlyRun::mean);
        trials.push(scores().count() as f64 / (ARMS * TASKS) as f64);

        let span = Span::default().with(scores());
        for arm in (0..ARMS).filter(|arm| seed < RUNS_WITH_INTERVALS && met[*arm][TASKS - 1].graded == 0) {
            let (_, interval) = full_mean(&met[arm], span, 0.05).unwrap();
            held.push(f64::from((interval.low..=interval.high).contains(&means[arm])));
        }
    }
    [right, trials, held].map(|figures| mean(&figures).unwrap())
}

#[test]
fn the_best_are_found_and_intervals_hold_whatever_the_range_and_the_shape_of_the_scores() {
    let kinds: [(&str, Scoring); 5] = [
        ("partial credit", |went| (0.5 + 0.3 * went).clamp(0.0, 1.0)),
        ("from -1 to 1", f64::tanh),
        ("in the hundreds, below 0", |went| 100.0 * went - 400.0),
        ("with a long tail", |went| 10.0 * went.exp()),
        ("small, with a rare 1", |went| if went > 1.8 { 1.0 } else { 0.02 - 0.005 * went }),
    ];
    for (kind, score) in kinds {
        let [right, trials, held] = measure(score);
        println!(
            "{kind}: right in {right:.3}, with {trials:.3} of the trials; {held:.3} of the intervals held"
        );
        assert!(right >= 0.95 && held >= 0.93 && trials < 0.8, "{kind}");
    }
}

#[test]
fn sums_that_differ_only_by_rounding_are_tied() {
    let mut race = Race::new(2, 2, 1, 0.05);
    for (arm, score) in [(0, 0.1), (1, 0.3), (0, 0.2), (1, 0.0)] {
        race.add(arm, Some(score));
    }

    assert_eq!((race.drop_one(), race.leaders()), (None, vec![0, 1]));
}
