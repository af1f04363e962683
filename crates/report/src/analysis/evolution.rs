//! How well an arm kept its code over many rounds: SWE-CI's figures.

use std::collections::BTreeMap;

use loopyard_core::Row;
use loopyard_stats::{
    Cluster, curve, evoscore, mean, mean_interval, mean_rate, normalised_change, rate_interval,
};
use serde::Serialize;

use crate::analysis::{figure::ends, group::Group};

/// The values of γ that every report ranks by, from favouring quick gains to favouring the long run.
const GAMMAS: [f64; 6] = [0.5, 0.8, 1.0, 1.2, 1.5, 2.0];

/// One arm's figures in one setting. Each is a mean over tasks, and is unknown unless the arm evolves.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct EvolutionMetrics {
    /// Its EvoScore, at the report's γ.
    pub evoscore: Option<f64>,
    /// The lower end of its 95% interval.
    pub evoscore_low: Option<f64>,
    /// The upper end.
    pub evoscore_high: Option<f64>,
    /// The share of trials in which no test that had passed failed in the next round.
    pub zero_regression_rate: Option<f64>,
    /// The lower end of its 95% interval.
    pub zero_regression_rate_low: Option<f64>,
    /// The upper end.
    pub zero_regression_rate_high: Option<f64>,
    /// The share in which the number of passing tests never fell.
    pub zero_regression_rate_by_count: Option<f64>,
    /// The lower end of its 95% interval.
    pub zero_regression_rate_by_count_low: Option<f64>,
    /// The upper end.
    pub zero_regression_rate_by_count_high: Option<f64>,
    /// Regressions a trial.
    pub regressions_per_trial: Option<f64>,
    /// The share that ever passed every required test.
    pub solved_rate: Option<f64>,
    /// The lower end of its 95% interval.
    pub solved_rate_low: Option<f64>,
    /// The upper end.
    pub solved_rate_high: Option<f64>,
    /// The normalised change after each round.
    pub curve: Vec<f64>,
    /// How many trials had a regression in each round. Where only counts are known, those whose count fell.
    pub regressed_by_round: Vec<u32>,
    /// Its score and rank at several values of γ.
    pub by_gamma: Vec<AtGamma>,
    /// How many tests were set aside in all its tasks, since they are flaky on the reference.
    pub tests_set_aside: u64,
}

/// An arm's standing at one γ.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct AtGamma {
    /// That γ.
    pub gamma: f64,
    /// Its EvoScore.
    pub evoscore: f64,
    /// Its place among the setting's arms that are not baselines, from 1. Equals share one.
    pub rank: Option<usize>,
}

/// A graded trial that was tested after every round.
pub(crate) struct Run<'a> {
    pub(crate) row: &'a Row,
    initial: u32,
    target: u32,
}

impl<'a> Run<'a> {
    pub(crate) fn of(row: &'a Row) -> Option<Self> {
        row.success?;
        Some(Self { row, initial: row.initial_passed?, target: row.target_passed? })
    }

    fn rounds(&self) -> usize {
        self.row.max_rounds.map_or(self.row.passed_by_round.len(), |rounds| rounds as usize).max(1)
    }

    /// The last point of its curve over so many rounds.
    fn change_after(&self, round: usize) -> f64 {
        let passed = &self.row.passed_by_round;
        normalised_change(
            self.initial,
            self.target,
            *passed.get(round - 1).or(passed.last()).unwrap_or(&self.initial),
        )
    }

    pub(crate) fn evoscore(&self, gamma: f64) -> Option<f64> {
        evoscore(&curve(self.initial, self.target, &self.row.passed_by_round, self.rounds()), gamma)
    }

    fn has_regressed_in(&self, index: usize) -> bool {
        let fell = || {
            self.counts()
                .nth(index)
                .zip(self.row.passed_by_round.get(index))
                .is_some_and(|(before, now)| *now < before)
        };
        self.row.regressions_by_round.get(index).map_or_else(fell, |count| *count > 0)
    }

    fn counts(&self) -> impl Iterator<Item = u32> {
        [self.initial].into_iter().chain(self.row.passed_by_round.iter().copied())
    }
}

/// An arm's runs, by their task's id.
pub(crate) struct Runs<'a>(BTreeMap<&'a str, Vec<Run<'a>>>);

impl<'a> Runs<'a> {
    pub(crate) fn of(group: &'a Group) -> Self {
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        for run in group.detailed.iter().filter_map(Run::of) {
            tasks.entry(run.row.task.as_str()).or_default().push(run);
        }
        Self(tasks)
    }

    pub(crate) fn first(&self) -> Option<&'a Row> {
        Some(self.0.values().next()?.first()?.row)
    }

    /// Each task's mean of a figure, unless some run lacks it.
    pub(crate) fn by_task(&self, figure: impl Fn(&Run<'_>) -> Option<f64>) -> Option<BTreeMap<&'a str, f64>> {
        let of_task = |runs: &[Run<'_>]| mean(&runs.iter().map(&figure).collect::<Option<Vec<_>>>()?);
        self.0.iter().map(|(task, runs)| Some((*task, of_task(runs)?))).collect()
    }

    fn each(&self, figure: impl Fn(&Run<'_>) -> Option<f64>) -> Vec<f64> {
        self.by_task(figure).unwrap_or_default().into_values().collect()
    }

    fn share(
        &self,
        condition: impl Fn(&Run<'_>) -> Option<bool>,
    ) -> (Option<f64>, (Option<f64>, Option<f64>)) {
        let of_task = |runs: &Vec<Run<'_>>| {
            let successes = runs.iter().map(|run| condition(run).map(u32::from)).sum::<Option<u32>>()?;
            Some(Cluster { successes, trials: runs.len() as u32 })
        };
        let tasks: Vec<_> = self.0.values().map(of_task).collect::<Option<_>>().unwrap_or_default();
        (mean_rate(tasks.iter().copied()), ends(rate_interval(&tasks)))
    }
}

impl EvolutionMetrics {
    pub(crate) fn of(runs: &Runs<'_>, gamma: f64) -> Self {
        let scores = |gamma| runs.each(|run| run.evoscore(gamma));
        let interval = mean_interval(&scores(gamma));

        let mut gammas = [&GAMMAS[..], &[gamma]].concat();
        gammas.sort_by(f64::total_cmp);
        gammas.dedup();
        let at = |gamma| Some(AtGamma { gamma, evoscore: mean(&scores(gamma))?, rank: None });

        let rounds = runs.0.values().flatten().map(Run::rounds).max().unwrap_or_default();
        let after = |round| mean(&runs.each(|run| Some(run.change_after(round))));
        let set_aside = runs.0.values().filter_map(|runs| runs.first()?.row.tests_set_aside);
        let regressed =
            |index| runs.0.values().flatten().filter(|run| run.has_regressed_in(index)).count() as u32;

        let by_test = runs.share(|run| Some(run.row.regressions? == 0));
        let by_count = runs.share(|run| Some(run.counts().is_sorted()));
        let solved =
            runs.share(|run| Some(run.row.success? || run.counts().any(|passed| passed >= run.target)));
        Self {
            evoscore: mean(&scores(gamma)),
            evoscore_low: interval.map(|interval| interval.low.max(-1.0)),
            evoscore_high: interval.map(|interval| interval.high.min(1.0)),
            zero_regression_rate: by_test.0,
            zero_regression_rate_low: by_test.1.0,
            zero_regression_rate_high: by_test.1.1,
            zero_regression_rate_by_count: by_count.0,
            zero_regression_rate_by_count_low: by_count.1.0,
            zero_regression_rate_by_count_high: by_count.1.1,
            regressions_per_trial: mean(&runs.each(|run| run.row.regressions.map(f64::from))),
            solved_rate: solved.0,
            solved_rate_low: solved.1.0,
            solved_rate_high: solved.1.1,
            regressed_by_round: (0..rounds).map(regressed).collect(),
            curve: (1..=rounds).filter_map(after).collect(),
            by_gamma: gammas.into_iter().filter_map(at).collect(),
            tests_set_aside: set_aside.map(u64::from).sum(),
        }
    }
}
