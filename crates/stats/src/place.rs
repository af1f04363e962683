//! The place of a new arm on a leaderboard, from its results on some of the tasks.
//!
//! The board's arms have met every task, so their means are known. The interval for the newcomer's mean puts each of
//! them above it or below it, or leaves that open. An arm may be left open if a full run could not tell the two apart.

use crate::{Interval, PartlyRun, Span, TAIL, TIE, full_mean, mean, t_quantile};

// Simulation set these. docs/adaptive.md has what they achieve.

/// The place is looked at so many times, evenly through the blocks, and not before so many blocks.
const LOOKS: usize = 40;
const FEWEST_BLOCKS: usize = 20;

/// The risk is divided by this, beside the caution that the interval of any stopped arm has.
const CAUTION: f64 = 2.25;

/// Arms are taken to differ on a task by its earlier rate's variance, plus this.
const LEAST_VARIANCE: f64 = 0.02;

/// Arms that have met every task.
#[derive(Debug, Clone)]
pub struct Board {
    /// Each arm's score on each task.
    scores: Vec<Vec<f64>>,
    means: Vec<f64>,
    span: Span,
}

/// Where a newcomer stands on a board. Places count from 1, and equals share one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Place {
    /// The estimate of its mean on all the tasks.
    pub mean: f64,
    /// The interval for that.
    pub interval: Interval,
    /// The place of the estimate.
    pub likeliest: usize,
    /// The best place that it may have.
    pub best: usize,
    /// The worst.
    pub worst: usize,
    /// Whether it is tied with every arm between those: a full run would show no difference from any of them.
    pub is_among_ties: bool,
}

impl Board {
    /// A board of arms, each with its score on the same tasks.
    pub fn new(scores: Vec<Vec<f64>>) -> Self {
        let means = scores.iter().map(|arm| mean(arm).unwrap_or_default()).collect();
        let span = Span::default().with(scores.iter().flatten().copied());
        Self { scores, means, span }
    }

    /// Each arm's mean.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// The place that a mean has.
    pub fn place_of(&self, mean: f64) -> usize {
        1 + self.means.iter().filter(|other| **other > mean + TIE).count()
    }

    /// The arms that an interval for a newcomer's mean leaves open: they may be above it, and they may not.
    pub fn within(&self, Interval { low, high }: Interval) -> impl Iterator<Item = usize> {
        (0..self.means.len())
            .filter(move |arm| self.means[*arm] > low + TIE && self.means[*arm] <= high + TIE)
    }

    /// The place of a newcomer that has these results on the board's tasks, if it has any.
    pub fn place(&self, tasks: &[PartlyRun], risk: f64) -> Option<Place> {
        let span = self.span.with(tasks.iter().filter_map(PartlyRun::mean));
        let (mean, interval) = full_mean(tasks, span, risk / CAUTION)?;

        let is_tied = |arm: usize| {
            let farthest = (interval.high - self.means[arm]).max(self.means[arm] - interval.low);
            farthest <= self.least_shown(arm, tasks)
        };
        Some(Place {
            mean,
            interval,
            likeliest: self.place_of(mean),
            best: self.place_of(interval.high),
            worst: self.place_of(interval.low),
            is_among_ties: self.within(interval).all(is_tied),
        })
    }

    /// The least difference from an arm that a newcomer's full run would show, by a paired test that is corrected for the
    /// number of arms. The tasks that it has not met are taken to add to the noise as their earlier rates suggest.
    pub fn least_shown(&self, arm: usize, tasks: &[PartlyRun]) -> f64 {
        let (mut sum, mut squares, mut met, mut all) = (0.0, 0.0, 0.0, 0.0);
        for (task, theirs) in tasks.iter().zip(&self.scores[arm]) {
            let rate = task.earlier_rate.unwrap_or(0.5);
            let weight = rate * (1.0 - rate) + LEAST_VARIANCE;
            all += weight;
            if let Some(own) = task.mean() {
                sum += own - theirs;
                squares += (own - theirs).powi(2);
                met += weight;
            }
        }
        let count = tasks.len() as f64;
        let variance = (squares * all / met - (sum * all / met).powi(2) / count) / (count - 1.0);
        let errors = t_quantile(count - 1.0, 1.0 - TAIL / self.means.len() as f64).unwrap_or_default();
        errors * (variance.max(0.0) / count).sqrt()
    }
}

/// An arm that meets a board's tasks in their order, repeat after repeat, until its place is known.
#[derive(Debug, Clone)]
pub struct Newcomer {
    tasks: Vec<PartlyRun>,
    blocks: usize,
    ended: usize,
    risk: f64,
    is_exact: bool,
    place: Option<Place>,
}

impl Newcomer {
    /// A newcomer on tasks that have these earlier rates. If it `is_exact`, it does not stop among ties.
    pub fn new(earlier_rates: &[Option<f64>], repeats: u32, risk: f64, is_exact: bool) -> Self {
        let tasks: Vec<_> = earlier_rates.iter().map(|rate| PartlyRun::unmet(repeats, *rate)).collect();
        Self { blocks: tasks.len() * repeats as usize, tasks, ended: 0, risk, is_exact, place: None }
    }

    /// The block whose result it is to give next, unless it is placed or has given them all.
    pub fn next_block(&self) -> Option<usize> {
        (self.place.is_none() && self.ended < self.blocks).then_some(self.ended)
    }

    /// Takes its score in its next block, which is of this task, or `None` if that had no verdict.
    pub fn add(&mut self, board: &Board, task: usize, score: Option<f64>) {
        match score {
            Some(score) => self.tasks[task].add(score),
            None => self.tasks[task].lost += 1,
        }
        self.ended += 1;

        if self.ended >= FEWEST_BLOCKS && self.ended.is_multiple_of(self.blocks.div_ceil(LOOKS)) {
            let is_known = |it: &Place| it.best == it.worst || (it.is_among_ties && !self.is_exact);
            self.place = board.place(&self.tasks, self.risk).filter(is_known);
        }
    }

    /// Its place, once that is known.
    pub fn place(&self) -> Option<Place> {
        self.place
    }

    /// Its results so far.
    pub fn tasks(&self) -> &[PartlyRun] {
        &self.tasks
    }
}
