//! Estimates the rate that an arm would have had on all its tasks, though it was stopped after some.
//!
//! The tasks that it met need not be like the rest, since a history may have ordered them. So its chance on a task is
//! fitted as a function of the task's earlier rate, and the fit predicts the rest.

use crate::{
    Cluster, Interval,
    history::{STRATA, chance, log_odds, stratum},
};

/// The mean and the spread that are assumed of an arm's log-odds on a middling task, and of their rise in each stratum.
const LEVEL: [f64; 2] = [0.0, 2.0];
const SLOPE: [f64; 2] = [0.6, 0.6];

/// Fits are tried on a grid, with so many steps on either side of its middle, which reach so many spreads from it. Each
/// further pass lays the grid over the fits that the one before found likely.
const STEPS: i32 = 10;
const REACH: f64 = 4.0;
const PASSES: usize = 4;

/// The half-width of the interval in standard errors. It is above the usual 1.96, since an arm is stopped when it looks
/// most unlike the others. Simulation set it, and docs/adaptive.md has the coverage.
const WIDTH: f64 = 2.4;

/// How far the fit may be off, in log-odds, in a stratum where the arm has met no task.
const MISFIT: f64 = 0.7;

/// One task of an arm that was stopped.
#[derive(Debug, Clone, Copy)]
pub struct PartlyRun {
    /// Its trials that have a verdict.
    pub graded: Cluster,
    /// How many have none.
    pub left: u32,
    /// Its rate in the history that ordered the tasks, if there was one.
    pub earlier_rate: Option<f64>,
}

/// The tasks of one stratum.
#[derive(Clone, Copy, Default)]
struct Tasks {
    met: f64,
    /// The sum of the arm's rates on those.
    solved: f64,
    unmet: f64,
    /// The sum, over those that were met, of the share of their repeats that is left.
    unfinished: f64,
}

/// The mean of the tasks' rates if every trial had been run, with its 95% interval. It is `None` if none was.
pub fn full_rate(tasks: impl Iterator<Item = PartlyRun>) -> Option<(f64, Interval)> {
    let mut strata = [Tasks::default(); STRATA];
    for PartlyRun { graded, left, earlier_rate } in tasks {
        let tasks = &mut strata[stratum(earlier_rate)];
        if graded.trials == 0 {
            tasks.unmet += 1.0;
            continue;
        }
        tasks.met += 1.0;
        tasks.solved += f64::from(graded.successes) / f64::from(graded.trials);
        tasks.unfinished += f64::from(left) / f64::from(graded.trials + left) / f64::from(graded.trials);
    }
    let total = |part: fn(&Tasks) -> f64| strata.iter().map(part).sum::<f64>();
    let (met, solved, unmet) = (total(|it| it.met), total(|it| it.solved), total(|it| it.unmet));
    if met == 0.0 {
        return None;
    }

    let (predicted, variance) = predict(&strata);
    let (rate, margin) = ((solved + predicted) / (met + unmet), WIDTH * variance.sqrt() / (met + unmet));
    Some((rate, Interval { low: (rate - margin).max(0.0), high: (rate + margin).min(1.0) }))
}

/// The mean and the variance of the successes on the tasks that were not met, over every fit by its likelihood.
fn predict(strata: &[Tasks; STRATA]) -> (f64, f64) {
    let (mut levels, mut slopes, mut fits) = (LEVEL, SLOPE, Vec::new());
    for _ in 0..PASSES {
        let grid = |[mean, spread]: [f64; 2]| {
            (-STEPS..=STEPS).map(move |step| mean + REACH * spread * f64::from(step) / f64::from(STEPS))
        };
        fits = grid(levels)
            .flat_map(|level| grid(slopes).map(move |slope| Fit::new(strata, level, slope)))
            .collect();

        // A grid that was too coarse shows no spread at all.
        let narrowed =
            |[mean, variance]: [f64; 2], spread: f64| [mean, variance.sqrt().max(spread / f64::from(STEPS))];
        levels = narrowed(moments(&fits, |fit| fit.level), levels[1]);
        slopes = narrowed(moments(&fits, |fit| fit.slope), slopes[1]);
    }
    let [successes, between_fits] = moments(&fits, |fit| fit.successes);
    (successes, between_fits + moments(&fits, |fit| fit.variance)[0])
}

/// The mean and the variance of a figure over some fits.
fn moments(fits: &[Fit], figure: fn(&Fit) -> f64) -> [f64; 2] {
    let likeliest = fits.iter().map(|fit| fit.log_weight).fold(f64::MIN, f64::max);
    let weighted = || fits.iter().map(|fit| ((fit.log_weight - likeliest).exp(), figure(fit)));

    let total: f64 = weighted().map(|(weight, _)| weight).sum();
    let mean = weighted().map(|(weight, value)| weight * value).sum::<f64>() / total;
    [mean, weighted().map(|(weight, value)| weight * (value - mean).powi(2)).sum::<f64>() / total]
}

/// What follows from one level and slope.
struct Fit {
    level: f64,
    slope: f64,
    log_weight: f64,
    successes: f64,
    variance: f64,
}

impl Fit {
    fn new(strata: &[Tasks; STRATA], level: f64, slope: f64) -> Self {
        let log_prior = |value: f64, [mean, spread]: [f64; 2]| -((value - mean) / spread).powi(2) / 2.0;
        let log_weight = log_prior(level, LEVEL) + log_prior(slope, SLOPE);
        let mut fit = Self { level, slope, log_weight, successes: 0.0, variance: 0.0 };

        for (stratum, tasks) in strata.iter().enumerate().filter(|(_, tasks)| tasks.met + tasks.unmet > 0.0) {
            let fitted = chance((level + slope * log_odds(stratum)).clamp(-20.0, 20.0));
            fit.log_weight += tasks.solved * fitted.ln() + (tasks.met - tasks.solved) * (1.0 - fitted).ln();

            // The fit counts for so many tasks, beside those of the stratum that were really met.
            let worth = 1.0 / (MISFIT * MISFIT * fitted * (1.0 - fitted));
            let rate = (worth * fitted + tasks.solved) / (worth + tasks.met);
            let noise = rate * (1.0 - rate);
            fit.successes += tasks.unmet * rate;
            fit.variance +=
                noise * (tasks.unmet + tasks.unfinished + tasks.unmet.powi(2) / (worth + tasks.met));
        }
        fit
    }
}
