//! Estimates the mean score that an arm would have had on all its tasks, though it was stopped after some.
//!
//! The tasks that it met need not be like the rest, since a history may have ordered them. So its chance on a task is
//! fitted as a function of the task's earlier rate, and the fit predicts the rest. Other scores than successes are
//! scaled to lie from 0 to 1, and count as successes that vary less.

use statrs::distribution::{ContinuousCDF, Normal};

use crate::{
    Interval, Span,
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

/// An interval leaves out its risk divided by this, since an arm is stopped when it looks most unlike the others.
/// Simulation set it, and docs/adaptive.md has the coverage.
const CAUTION: f64 = 4.0;

/// An arm's scores are taken to have varied by this much more, so that a few alike are no promise.
const MADE_UP_SQUARES: f64 = 1.0;

/// How far the fit may be off, in log-odds, in a stratum where the arm has met no task.
const MISFIT: f64 = 0.7;

/// One task of an arm that was stopped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PartlyRun {
    /// The sum of the scores of its trials that have a verdict.
    pub sum: f64,
    /// How many those are.
    pub graded: u32,
    /// How many have none.
    pub left: u32,
    /// How many of those have ended in an error.
    pub lost: u32,
    /// Its rate in the history that ordered the tasks, if there was one.
    pub earlier_rate: Option<f64>,
}

impl PartlyRun {
    /// A task of which none of so many repeats has been run.
    pub fn unmet(repeats: u32, earlier_rate: Option<f64>) -> Self {
        Self { sum: 0.0, graded: 0, left: repeats, lost: 0, earlier_rate }
    }

    /// Takes the score of one more repeat.
    pub fn add(&mut self, score: f64) {
        self.sum += score;
        self.graded += 1;
        self.left = self.left.saturating_sub(1);
    }

    /// The same task, if each trial that was lost had had this score.
    fn filled_with(mut self, score: f64) -> Self {
        (0..std::mem::take(&mut self.lost)).for_each(|_| self.add(score));
        self
    }

    /// The mean of its scores, if it has any.
    pub fn mean(&self) -> Option<f64> {
        (self.graded > 0).then(|| self.sum / f64::from(self.graded))
    }
}

/// The tasks of one stratum.
#[derive(Clone, Copy, Default)]
struct Tasks {
    met: f64,
    /// The sum of the arm's scaled scores on those, and of their squares.
    solved: f64,
    squares: f64,
    unmet: f64,
    /// What the repeats that are left of those that were met add to the variance, counted in unmet tasks.
    unfinished: f64,
}

/// The mean of the tasks' scores if every trial had been run, with an interval that misses it with this risk. It is `None`
/// if no trial was run. The span holds the scores, and those of the arms that this one was compared with.
///
/// Errors may fall on just the tasks that an arm would fail, so the interval holds whatever the lost trials' scores are.
pub fn full_mean(tasks: &[PartlyRun], span: Span, risk: f64) -> Option<(f64, Interval)> {
    let (mean, interval) = estimate(tasks, span, risk)?;
    if tasks.iter().all(|task| task.lost == 0) {
        return Some((mean, interval));
    }

    let if_lost_scored = |end: f64| {
        let filled: Vec<_> = tasks.iter().map(|task| task.filled_with(span.score(end))).collect();
        estimate(&filled, span, risk).map(|(_, interval)| interval)
    };
    let (low, high) = (if_lost_scored(0.0)?.low, if_lost_scored(1.0)?.high);
    Some((mean, Interval { low: low.min(mean), high: high.max(mean) }))
}

fn estimate(tasks: &[PartlyRun], span: Span, risk: f64) -> Option<(f64, Interval)> {
    let mut strata = [Tasks::default(); STRATA];
    for task in tasks {
        let alike = &mut strata[stratum(task.earlier_rate)];
        let Some(score) = task.mean().map(|mean| span.fraction(mean)) else {
            alike.unmet += 1.0;
            continue;
        };
        alike.met += 1.0;
        alike.solved += score;
        alike.squares += score * score;
    }
    let dispersion = dispersion(&strata);
    for task in tasks.iter().filter(|task| task.graded > 0) {
        let share_left = f64::from(task.left) / (f64::from(task.graded) + f64::from(task.left));
        strata[stratum(task.earlier_rate)].unfinished +=
            share_left / (dispersion * f64::from(task.graded)).max(1.0);
    }

    let total = |part: fn(&Tasks) -> f64| strata.iter().map(part).sum::<f64>();
    if total(|it| it.met) == 0.0 {
        return None;
    }
    let (predicted, variance) = predict(&strata, dispersion);
    let errors = -Normal::standard().inverse_cdf((risk / CAUTION / 2.0).clamp(f64::MIN_POSITIVE, 0.5));
    let mean = (total(|it| it.solved) + predicted) / tasks.len() as f64;
    // Successes come whole. With few tasks left, an interval around a fraction of one could hold no whole number but 0.
    let half_a_success = if total(|it| it.unmet) > 0.0 { dispersion.sqrt() / 2.0 } else { 0.0 };
    let margin = (errors * variance.sqrt() + half_a_success) / tasks.len() as f64;

    let [low, mean, high] =
        [(mean - margin).max(0.0), mean, (mean + margin).min(1.0)].map(|it| span.score(it));
    mean.is_finite().then_some((mean, Interval { low, high }))
}

/// How much the scores vary within the strata, as a share of what successes with the same means would.
fn dispersion(strata: &[Tasks; STRATA]) -> f64 {
    let (mut seen, mut most) = (MADE_UP_SQUARES, MADE_UP_SQUARES);
    for Tasks { met, solved, squares, .. } in strata.iter().filter(|tasks| tasks.met > 1.0) {
        let of_successes = solved - solved * solved / met;
        seen += ((squares - solved * solved / met) * met / (met - 1.0)).min(of_successes);
        most += of_successes;
    }
    seen / most
}

/// The mean and the variance of the successes on the tasks that were not met, over every fit by its likelihood.
fn predict(strata: &[Tasks; STRATA], dispersion: f64) -> (f64, f64) {
    let (mut levels, mut slopes, mut fits) = (LEVEL, SLOPE, Vec::new());
    for _ in 0..PASSES {
        let grid = |[mean, spread]: [f64; 2]| {
            (-STEPS..=STEPS).map(move |step| mean + REACH * spread * f64::from(step) / f64::from(STEPS))
        };
        fits = grid(levels)
            .flat_map(|level| grid(slopes).map(move |slope| Fit::new(strata, dispersion, level, slope)))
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
    fn new(strata: &[Tasks; STRATA], dispersion: f64, level: f64, slope: f64) -> Self {
        let log_prior = |value: f64, [mean, spread]: [f64; 2]| -((value - mean) / spread).powi(2) / 2.0;
        let log_weight = log_prior(level, LEVEL) + log_prior(slope, SLOPE);
        let mut fit = Self { level, slope, log_weight, successes: 0.0, variance: 0.0 };

        for (stratum, tasks) in strata.iter().enumerate().filter(|(_, tasks)| tasks.met + tasks.unmet > 0.0) {
            let fitted = chance((level + slope * log_odds(stratum)).clamp(-20.0, 20.0));
            let failed = tasks.met - tasks.solved;
            fit.log_weight += (tasks.solved * fitted.ln() + failed * (1.0 - fitted).ln()) / dispersion;

            // The fit counts for so many tasks, beside those of the stratum that were really met.
            let worth = dispersion / (MISFIT * MISFIT * fitted * (1.0 - fitted));
            let rate = (worth * fitted + tasks.solved) / (worth + tasks.met);
            let noise = dispersion * rate * (1.0 - rate);
            fit.successes += tasks.unmet * rate;
            fit.variance +=
                noise * (tasks.unmet + tasks.unfinished + tasks.unmet.powi(2) / (worth + tasks.met));
        }
        fit
    }
}
