//! Replays the search for the best few arms.

use loopyard_core::{Adaptive, History, Invalid, RaceMetric, seeded_order};
use loopyard_stats::{PartlyRun, Race, Span, full_mean};
use serde::Serialize;

use super::{Script, script::Table};
use crate::{EarlierResults, LEVEL, TIE, order_of_tasks};

/// How an adaptive sweep would have done, where every result is known.
#[derive(Debug, Clone, Serialize)]
pub struct Rehearsal {
    /// The setting that was replayed.
    pub setting: String,
    /// What the arms were compared by.
    pub metric: RaceMetric,
    /// How many of the best arms were looked for.
    pub top: u32,
    /// The risk that the rule was set for.
    pub risk: f64,
    /// How many arms raced.
    pub arms: usize,
    /// On how many tasks.
    pub tasks: usize,
    /// The trials that the whole sweep has.
    pub all_trials: u64,
    /// The truly best arms, in order, with any that tie for the last place.
    pub best: Vec<String>,
    /// The share of the runs that ended with the best.
    pub accuracy: f64,
    /// The mean share of the trials that a run took.
    pub share_of_trials: f64,
    /// The same of their cost, if every trial's is known.
    pub share_of_cost: Option<f64>,
    /// The share of the arms that were stopped whose interval held their true mean, if any were.
    pub interval_coverage: Option<f64>,
    /// What is doubtful about the results, in sentences.
    pub warnings: Vec<String>,
    /// Each run.
    pub runs: Vec<Rehearsed>,
}

/// One order of the tasks.
#[derive(Debug, Clone, Serialize)]
pub struct Rehearsed {
    /// The `seed` of a sweep that has that order.
    pub seed: u64,
    /// The arms that it ended with, the best first.
    pub chosen: Vec<String>,
    /// The trials that it ran.
    pub trials: u64,
    /// Whether no arm that it left out is better than one that it chose.
    pub is_right: bool,
    #[serde(skip)]
    cost: f64,
    /// For each arm that was stopped, whether its interval held its true mean.
    #[serde(skip)]
    covered: Vec<bool>,
}

/// What every run of a rehearsal shares.
struct Replay<'a> {
    table: &'a Table<'a>,
    rule: Adaptive,
    history: Option<History>,
    /// Each arm's mean on all its trials.
    means: Vec<f64>,
    /// The greatest of those, as many as are looked for.
    best: Vec<f64>,
}

impl Script {
    /// Replays one setting, or else the last, once for each seed. There must be one.
    pub fn rehearse(
        &self,
        setting: Option<&str>,
        rule: Adaptive,
        earlier: &[EarlierResults],
        seeds: impl Iterator<Item = u64>,
    ) -> Result<Rehearsal, Invalid> {
        let top = rule.top as usize;
        let table = &self.table(setting, top + 1, &format!("finding the best {top}"))?;
        let history = if earlier.is_empty() { None } else { Some(table.history(earlier)?) };

        let means: Vec<_> = (0..table.arms.len()).map(|arm| table.mean(arm)).collect();
        let mut order: Vec<_> = (0..means.len()).collect();
        order.sort_by(|a, b| means[*b].total_cmp(&means[*a]));
        let best: Vec<_> = order.iter().map(|arm| means[*arm]).take(top).collect();
        order.retain(|arm| best.contains(&means[*arm]));

        let replay = Replay { table, rule, history, means, best };
        let runs: Vec<_> = seeds.map(|seed| replay.run(seed)).collect();

        let all_trials = table.trials.iter().flatten().flatten().count();
        let all_cost: Option<f64> = (0..table.arms.len()).map(|arm| table.cost(arm)).sum();
        let mean = |figure: fn(&Rehearsed) -> f64| runs.iter().map(figure).sum::<f64>() / runs.len() as f64;
        let covered: Vec<_> = runs.iter().flat_map(|run| &run.covered).map(|held| f64::from(*held)).collect();
        Ok(Rehearsal {
            setting: table.setting.into(),
            metric: self.metric,
            top: rule.top,
            risk: rule.risk,
            arms: table.arms.len(),
            tasks: table.tasks.len(),
            all_trials: all_trials as u64,
            best: order.into_iter().map(|arm| table.arms[arm].clone()).collect(),
            accuracy: mean(|run| run.is_right.into()),
            share_of_trials: mean(|run| run.trials as f64) / all_trials as f64,
            share_of_cost: all_cost.filter(|cost| *cost > 0.0).map(|cost| mean(|run| run.cost) / cost),
            interval_coverage: loopyard_stats::mean(&covered),
            warnings: self.warnings(table),
            runs,
        })
    }
}

impl Replay<'_> {
    /// Runs the trials one at a time, in a sweep's own order.
    fn run(&self, seed: u64) -> Rehearsed {
        let Self { table, rule: Adaptive { top, risk, stop_winners, .. }, history, means, best } = self;
        let order = match history {
            Some(history) => order_of_tasks(history, seed, &table.ids(), false),
            None => seeded_order(seed, table.tasks.iter().copied()).collect(),
        };
        let earlier: Vec<_> = order.iter().map(|task| history.as_ref()?.rate(table.tasks[*task])).collect();
        let mut race = Race::with_history(means.len(), &earlier.repeat(table.repeats), *top as usize, *risk);
        let (mut trials, mut cost, mut met) = (0, 0.0, vec![0; means.len()]);

        for (repeat, task) in
            (0..table.repeats).flat_map(|repeat| order.iter().map(move |task| (repeat, *task)))
        {
            for (arm, met) in met.iter_mut().enumerate() {
                if race.next_block(arm).is_some() && !(*stop_winners && race.is_decided()) {
                    let played = table.trials[arm][task].get(repeat);
                    *met += 1;
                    trials += u64::from(played.is_some());
                    cost += played.and_then(|it| it.cost).unwrap_or_default();
                    race.add(arm, played.and_then(|it| it.score));
                    while race.drop_one().is_some() {}
                }
            }
        }

        let mut chosen: Vec<_> = race.still_in().collect();
        chosen.sort_by(|a, b| means[*b].total_cmp(&means[*a]));
        chosen.truncate(*top as usize);
        Rehearsed {
            seed,
            is_right: chosen.iter().map(|arm| &means[*arm]).eq(best),
            chosen: chosen.into_iter().map(|arm| table.arms[arm].clone()).collect(),
            trials,
            cost,
            covered: self.covered(&met, &order, &earlier),
        }
    }

    /// For each arm that was stopped, whether its interval holds its true mean. `met` has each arm's number of blocks.
    fn covered(&self, met: &[usize], order: &[usize], earlier: &[Option<f64>]) -> Vec<bool> {
        let results = |(arm, blocks): (usize, &usize)| {
            let task = |(place, task): (usize, &usize)| {
                let repeats = &self.table.trials[arm][*task];
                let mut partly_run = PartlyRun::unmet(repeats.len() as u32, earlier[place]);
                let run = repeats.iter().take((blocks + order.len() - 1 - place) / order.len());
                run.filter_map(|it| it.score).for_each(|score| partly_run.add(score));
                repeats.iter().any(|it| it.score.is_some()).then_some(partly_run)
            };
            order.iter().enumerate().filter_map(task).collect::<Vec<_>>()
        };
        let results: Vec<_> = met.iter().enumerate().map(results).collect();
        let span = Span::default().with(results.iter().flatten().filter_map(PartlyRun::mean));

        let holds = |arm: usize| {
            let (_, interval) = full_mean(&results[arm], span, LEVEL)?;
            Some((interval.low - TIE..=interval.high + TIE).contains(&self.means[arm]))
        };
        (0..met.len()).filter(|arm| met[*arm] < self.table.repeats * order.len()).filter_map(holds).collect()
    }
}
