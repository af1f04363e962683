//! Replays adaptive stopping over complete results, in many orders of their tasks.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Adaptive, History, Invalid, Row, Stop, seeded_order, text};
use loopyard_stats::{Cluster, PartlyRun, Race, full_rate};
use serde::Serialize;

use crate::{
    EarlierResults, TIE,
    analysis::group::{is_audit, setting_order},
    order_of_tasks,
};

/// How an adaptive sweep would have done, where every result is known.
#[derive(Debug, Clone, Serialize)]
pub struct Rehearsal {
    /// The setting that was replayed.
    pub setting: String,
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
    /// The share of the arms that were stopped whose interval held their true rate, if any were.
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
    /// For each arm that was stopped, whether its interval held its true rate.
    #[serde(skip)]
    covered: Vec<bool>,
}

/// Results, as they are gathered for a rehearsal.
#[derive(Default)]
pub struct Script {
    /// By setting and arm.
    parts: BTreeMap<String, BTreeMap<String, Part>>,
    has_dropped: bool,
}

/// One arm's trials in one setting.
#[derive(Default)]
struct Part {
    is_baseline: bool,
    by_task: BTreeMap<String, Vec<Played>>,
}

#[derive(Clone, Copy)]
struct Played {
    repeat: Option<u32>,
    success: Option<bool>,
    cost: Option<f64>,
}

/// The contenders' trials, by arm, task and repeat.
struct Table<'a> {
    arms: Vec<&'a String>,
    tasks: Vec<&'a String>,
    repeats: usize,
    trials: Vec<Vec<Vec<Played>>>,
}

impl Script {
    /// Adds a trial, unless its arm is one that no sweep would stop.
    pub fn add(&mut self, row: Row) {
        self.has_dropped |= row.stop == Some(Stop::Dropped);
        if row.role.is_none() && !is_audit(&row) {
            let arms = self.parts.entry(row.setting_name().into()).or_default();
            let played =
                Played { repeat: row.repeat, success: row.success, cost: row.cost.map(|it| it.usd()) };
            let part = arms.entry(row.arm).or_default();
            part.is_baseline = row.loop_name.is_some() && row.models.is_empty();
            part.by_task.entry(row.task).or_default().push(played);
        }
    }

    /// Replays one setting, or else the last, once for each seed. There must be one.
    pub fn rehearse(
        &self,
        setting: Option<&str>,
        rule: Adaptive,
        earlier: &[EarlierResults],
        seeds: impl Iterator<Item = u64>,
    ) -> Result<Rehearsal, Invalid> {
        let last = self.parts.keys().max_by_key(|it| setting_order(it)).map(String::as_str);
        let setting =
            setting.or(last).ok_or_else(|| Invalid("no arm here is ranked by its success rate".into()))?;
        let table = self.table(setting, rule.top as usize)?;

        let history = table.history(earlier)?;

        let rates = table.rates();
        let mut order: Vec<_> = (0..rates.len()).collect();
        order.sort_by(|a, b| rates[*b].total_cmp(&rates[*a]));
        let best: Vec<_> = order.iter().map(|arm| rates[*arm]).take(rule.top as usize).collect();
        let runs: Vec<_> = seeds.map(|seed| table.run(rule, history.as_ref(), seed, &rates, &best)).collect();

        let all = || table.trials.iter().flatten().flatten();
        let (all_trials, all_cost) = (all().count(), all().map(|it| it.cost).sum::<Option<f64>>());
        let mean = |figure: fn(&Rehearsed) -> f64| runs.iter().map(figure).sum::<f64>() / runs.len() as f64;
        let gaps =
            rates.len() * table.tasks.len() * table.repeats - all().filter(|it| it.success.is_some()).count();
        let warning = (gaps > 0).then(|| {
            format!(
                "The results lack a verdict for {}. Two arms are compared only where both have one.",
                text::count(gaps, "trial")
            )
        });
        let covered: Vec<_> = runs.iter().flat_map(|run| &run.covered).map(|held| f64::from(*held)).collect();
        order.retain(|arm| best.contains(&rates[*arm]));

        Ok(Rehearsal {
            setting: setting.into(),
            top: rule.top,
            risk: rule.risk,
            arms: rates.len(),
            tasks: table.tasks.len(),
            all_trials: all_trials as u64,
            best: order.into_iter().map(|arm| table.arms[arm].clone()).collect(),
            accuracy: mean(|run| run.is_right.into()),
            share_of_trials: mean(|run| run.trials as f64) / all_trials as f64,
            share_of_cost: all_cost.filter(|cost| *cost > 0.0).map(|cost| mean(|run| run.cost) / cost),
            interval_coverage: loopyard_stats::mean(&covered),
            warnings: warning.into_iter().collect(),
            runs,
        })
    }

    fn table(&self, setting: &str, top: usize) -> Result<Table<'_>, Invalid> {
        if self.has_dropped {
            return Err(Invalid(
                "some arms here were stopped early, so nobody knows which are the best".into(),
            ));
        }
        let parts = self.parts.get(setting).ok_or_else(|| {
            Invalid(format!(
                "no ranked arm has the setting `{setting}`. {}",
                text::choices(setting, self.parts.keys())
            ))
        })?;
        let has_models = parts.values().any(|part| !part.is_baseline);
        let has_verdict = |part: &Part| part.by_task.values().flatten().any(|it| it.success.is_some());
        let parts: Vec<_> =
            parts.iter().filter(|(_, it)| has_verdict(it) && !(has_models && it.is_baseline)).collect();
        if !(top + 1..=Adaptive::MAX_ARMS).contains(&parts.len()) {
            return Err(Invalid(format!(
                "finding the best {top} takes from {} to {} ranked arms, and the setting `{setting}` has {}",
                top + 1,
                Adaptive::MAX_ARMS,
                parts.len()
            )));
        }

        let tasks =
            Vec::from_iter(parts.iter().flat_map(|(_, part)| part.by_task.keys()).collect::<BTreeSet<_>>());
        let in_order = |part: &Part, task: &String| {
            let mut repeats = part.by_task.get(task).cloned().unwrap_or_default();
            repeats.sort_by_key(|it| it.repeat);
            repeats
        };
        let trials: Vec<Vec<_>> =
            parts.iter().map(|(_, part)| tasks.iter().map(|task| in_order(part, task)).collect()).collect();
        let repeats = trials.iter().flatten().map(Vec::len).max().unwrap_or_default();
        Ok(Table { arms: parts.into_iter().map(|(arm, _)| arm).collect(), tasks, repeats, trials })
    }
}

impl Table<'_> {
    /// Each arm's rate on all its trials, as a report has it.
    fn rates(&self) -> Vec<f64> {
        let rate = |tasks: &Vec<Vec<Played>>| {
            let rate = loopyard_stats::mean_rate(
                tasks.iter().map(|repeats| cluster(repeats.iter())).filter(|it| it.trials > 0),
            );
            // The same terms in another order must not break a tie.
            (rate.unwrap_or_default() * 1e9).round() / 1e9
        };
        self.trials.iter().map(rate).collect()
    }

    fn history(&self, earlier: &[EarlierResults]) -> Result<Option<History>, Invalid> {
        let mut history = History::default();
        for results in earlier {
            let tasks =
                results.of_best_arms(|id| self.tasks.binary_search_by(|own| own.as_str().cmp(id)).is_ok());
            if tasks.is_empty() {
                return Err(Invalid("a history has no model's verdict on any of these tasks".into()));
            }
            history.add(tasks);
        }
        Ok((!earlier.is_empty()).then_some(history))
    }

    /// Whether an arm's interval holds its true rate, if it was stopped after so many blocks.
    fn is_covered(
        &self,
        arm: usize,
        blocks: usize,
        order: &[usize],
        earlier: &[Option<f64>],
        rate: f64,
    ) -> Option<bool> {
        let task = |(place, task): (usize, &usize)| {
            let repeats = &self.trials[arm][*task];
            let run = repeats.iter().take((blocks + order.len() - 1 - place) / order.len());
            let graded = cluster(run);
            let left = repeats.len() as u32 - graded.trials;
            repeats.iter().any(|it| it.success.is_some()).then_some(PartlyRun {
                graded,
                left,
                earlier_rate: earlier[place],
            })
        };
        let (_, interval) = full_rate(order.iter().enumerate().filter_map(task))?;
        Some((interval.low - TIE..=interval.high + TIE).contains(&rate))
    }

    /// Runs the trials one at a time, in a sweep's own order.
    fn run(
        &self,
        rule: Adaptive,
        history: Option<&History>,
        seed: u64,
        rates: &[f64],
        best: &[f64],
    ) -> Rehearsed {
        let Adaptive { top, risk, stop_winners, .. } = rule;
        let order = match history {
            Some(history) => order_of_tasks(history, seed, self.tasks.iter().copied()),
            None => seeded_order(seed, self.tasks.iter().copied()).collect(),
        };
        let earlier: Vec<_> = order.iter().map(|task| history?.rate(self.tasks[*task])).collect();
        let mut race = Race::with_history(self.arms.len(), &earlier.repeat(self.repeats), top as usize, risk);
        let (mut trials, mut cost, mut met) = (0, 0.0, vec![0; self.arms.len()]);

        for (repeat, task) in
            (0..self.repeats).flat_map(|repeat| order.iter().map(move |task| (repeat, *task)))
        {
            for (arm, met) in met.iter_mut().enumerate() {
                if race.next_block(arm).is_some() && !(stop_winners && race.is_decided()) {
                    let played = self.trials[arm][task].get(repeat);
                    *met += 1;
                    trials += u64::from(played.is_some());
                    cost += played.and_then(|it| it.cost).unwrap_or_default();
                    race.add(arm, played.and_then(|it| it.success));
                    while race.drop_one().is_some() {}
                }
            }
        }
        let stopped = met.iter().enumerate().filter(|(_, met)| **met < self.repeats * order.len());
        let covered = stopped
            .filter_map(|(arm, met)| self.is_covered(arm, *met, &order, &earlier, rates[arm]))
            .collect();

        let mut chosen: Vec<_> = race.still_in().collect();
        chosen.sort_by(|a, b| rates[*b].total_cmp(&rates[*a]));
        chosen.truncate(top as usize);
        let is_right = chosen.iter().map(|arm| &rates[*arm]).eq(best);
        Rehearsed {
            seed,
            chosen: chosen.into_iter().map(|arm| self.arms[arm].clone()).collect(),
            trials,
            is_right,
            cost,
            covered,
        }
    }
}

fn cluster<'a>(trials: impl Iterator<Item = &'a Played>) -> Cluster {
    trials.filter_map(|it| it.success).fold(Cluster::default(), |sum, success| Cluster {
        successes: sum.successes + u32::from(success),
        trials: sum.trials + 1,
    })
}
