//! Coverage and false claims, in seeded sweeps of 27 tasks and 3 repeats. `--nocapture` prints the figures.

use loopyard_stats::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SWEEPS: u32 = 2000;
const TASKS: usize = 27;
const REPEATS: u32 = 3;

const RATES: [f64; 7] = [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95];
const CORRELATIONS: [f64; 5] = [0.0, 0.2, 0.5, 0.8, 1.0];

/// One task's repeats, from Pólya's urn: they are beta-binomial, with this correlation between any two.
fn task(random: &mut ChaCha8Rng, rate: f64, correlation: f64) -> Cluster {
    let mut successes = u32::from(random.random_bool(rate));
    for before in 1..REPEATS {
        let prior = 1.0 - correlation;
        let chance =
            (prior * rate + correlation * f64::from(successes)) / (prior + correlation * f64::from(before));
        successes += u32::from(random.random_bool(chance.min(1.0)));
    }
    Cluster { successes, trials: REPEATS }
}

fn arm(random: &mut ChaCha8Rng, rate: f64, correlation: f64) -> [Cluster; TASKS] {
    [(); TASKS].map(|()| task(random, rate, correlation))
}

fn differences(a: &[Cluster], b: &[Cluster]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a.rate() - b.rate()).collect()
}

/// The mean of some figure of a sweep.
fn on_average(mut figure: impl FnMut(&mut ChaCha8Rng) -> f64) -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..SWEEPS).map(|_| figure(&mut random)).sum::<f64>() / f64::from(SWEEPS)
}

fn covers(interval: Option<Interval>, truth: f64) -> f64 {
    f64::from(interval.is_some_and(|it| (it.low..=it.high).contains(&truth)))
}

/// The least of a figure, over every rate and correlation.
fn worst(what: &str, figure: impl Fn(&mut ChaCha8Rng, f64, f64) -> f64) -> f64 {
    let cases = RATES.iter().flat_map(|rate| CORRELATIONS.map(|correlation| (*rate, correlation)));
    let found = cases.map(|(rate, correlation)| {
        (on_average(|random| figure(random, rate, correlation)), rate, correlation)
    });
    let (least, rate, correlation) = found.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("{what}: {least:.4} at worst, at a rate of {rate} and a correlation of {correlation}");
    least
}

#[test]
fn a_rates_interval_covers_and_is_not_needlessly_wide() {
    let coverage = worst("a rate's coverage", |random, rate, alike| {
        covers(rate_interval(&arm(random, rate, alike)), rate)
    });
    let width =
        on_average(|random| rate_interval(&arm(random, 0.5, 0.0)).map(|it| it.high - it.low).unwrap());

    println!("its mean width at 50%, with independent repeats: {width:.4}");
    assert!(coverage >= 0.93 && width <= 0.26);
}

#[test]
fn a_differences_interval_covers() {
    for other in [0.05, 0.3] {
        let coverage = worst("a difference's coverage", |random, rate, alike| {
            let found = paired(&differences(&arm(random, rate, alike), &arm(random, other, alike)));
            covers(found.map(|it| it.interval), rate - other)
        });

        assert!(coverage >= 0.93);
    }
}

#[test]
fn the_interval_of_pass_at_3_covers() {
    let coverage = worst("pass@3's coverage", |random, rate, alike| {
        let never = (0..REPEATS).map(f64::from).map(|before| match before {
            0.0 => 1.0 - rate,
            _ => ((1.0 - alike) * (1.0 - rate) + alike * before) / (1.0 - alike + alike * before),
        });
        covers(pass_at(&arm(random, rate, alike), REPEATS).unwrap().1, 1.0 - never.product::<f64>())
    });

    assert!(coverage >= 0.93);
}

#[test]
fn a_costs_interval_covers_though_costs_are_skewed() {
    // A task's cost is exponential, with a mean of 1.
    let coverage = on_average(|random| {
        covers(ratio_interval(&[(); TASKS].map(|()| (-random.random::<f64>().ln(), 1.0))), 1.0)
    });

    println!("a cost's coverage: {coverage:.4}");
    assert!(coverage >= 0.93);
}

#[test]
fn identical_arms_are_seldom_said_to_differ() {
    for arms in [2, 7] {
        let no_claim = worst(&format!("sweeps of {arms} like arms with no claim"), |random, rate, alike| {
            let arms: Vec<_> = (0..arms).map(|_| arm(random, rate, alike)).collect();
            let pairs = (0..arms.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
            let values: Vec<_> = pairs.map(|(a, b)| sign_flip(&differences(&arms[a], &arms[b]))).collect();
            f64::from(holm(&values).iter().all(|p| *p >= 0.05))
        });

        assert!(no_claim >= 0.95);
    }
}

#[test]
fn a_difference_that_is_called_detectable_is_mostly_shown() {
    let spread = on_average(|random| {
        paired(&differences(&arm(random, 0.65, 0.5), &arm(random, 0.35, 0.5))).unwrap().spread
    });
    let least = detectable(spread, TASKS as u64, 0.05).unwrap();

    let shown = on_average(|random| {
        f64::from(
            sign_flip(&differences(
                &arm(random, 0.5 + least / 2.0, 0.5),
                &arm(random, 0.5 - least / 2.0, 0.5),
            )) < 0.05,
        )
    });

    println!("a difference of {least:.3} is shown in {shown:.4}");
    assert!((0.7..0.9).contains(&shown));
}

#[test]
fn so_is_one_between_arms_that_otherwise_agree() {
    let (fewest, chance) = (fewest_wins(0.05) as usize, wins_to_expect(0.05) / TASKS as f64);

    let shown = on_average(|random| {
        f64::from(sign_flip(&[(); TASKS].map(|()| f64::from(random.random_bool(chance)))) < 0.05)
    });

    assert!((0.78..0.9).contains(&shown), "{shown}");
    assert!(sign_flip(&vec![1.0; fewest]) < 0.05 && sign_flip(&vec![1.0; fewest - 1]) >= 0.05);
}
