//! Gathers the results that a rehearsal replays.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Adaptive, History, Invalid, RaceMetric, Row, Stop, text};
use loopyard_stats::mean;

use crate::{
    EarlierResults,
    analysis::{
        group::{is_audit, setting_order},
        score::has_metric,
    },
    score_of,
};

/// Results, as they are gathered for a rehearsal.
#[derive(Default)]
pub struct Script {
    pub(super) metric: RaceMetric,
    /// By setting and arm.
    parts: BTreeMap<String, BTreeMap<String, Part>>,
    has_dropped: bool,
    has_metric: bool,
    has_evoscores: bool,
}

/// One arm's trials in one setting.
#[derive(Default)]
struct Part {
    is_baseline: bool,
    by_task: BTreeMap<String, Vec<Played>>,
}

#[derive(Clone, Copy)]
pub(super) struct Played {
    repeat: Option<u32>,
    pub(super) score: Option<f64>,
    pub(super) cost: Option<f64>,
}

/// The contenders' trials in one setting.
pub(super) struct Table<'a> {
    pub(super) setting: &'a str,
    pub(super) arms: Vec<&'a String>,
    pub(super) tasks: Vec<&'a String>,
    pub(super) repeats: usize,
    /// By arm, task and repeat.
    pub(super) trials: Vec<Vec<Vec<Played>>>,
}

impl Script {
    /// None yet. They are to be scored by this metric.
    pub fn new(metric: RaceMetric) -> Self {
        Self { metric, ..Self::default() }
    }

    /// Adds a trial, unless its arm is one that no sweep would stop.
    pub fn add(&mut self, row: Row) {
        self.has_dropped |= row.stop == Some(Stop::Dropped);
        if row.role.is_some() || is_audit(&row) {
            return;
        }
        self.has_metric |= has_metric(&row, self.metric);
        self.has_evoscores |= row.initial_passed.is_some();

        let score = score_of(&row, self.metric);
        let played = Played { repeat: row.repeat, score, cost: row.cost.map(|it| it.usd()) };
        let is_baseline = row.is_baseline();
        let part = self.parts.entry(row.setting_name().into()).or_default().entry(row.arm).or_default();
        part.is_baseline = is_baseline;
        part.by_task.entry(row.task).or_default().push(played);
    }

    /// The table of one setting, or else of the last. `goal` says what takes so many arms.
    pub(super) fn table(
        &self,
        setting: Option<&str>,
        fewest_arms: usize,
        goal: &str,
    ) -> Result<Table<'_>, Invalid> {
        let (setting, parts) = self.setting(setting)?;
        let has_models = parts.values().any(|part| !part.is_baseline);
        let has_verdict = |part: &Part| part.by_task.values().flatten().any(|it| it.score.is_some());
        let parts: Vec<_> =
            parts.iter().filter(|(_, it)| has_verdict(it) && !(has_models && it.is_baseline)).collect();
        if !(fewest_arms..=Adaptive::MAX_ARMS).contains(&parts.len()) {
            return Err(Invalid(format!(
                "{goal} takes from {fewest_arms} to {} ranked arms, and the setting `{setting}` has {}",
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
        Ok(Table { setting, arms: parts.into_iter().map(|(arm, _)| arm).collect(), tasks, repeats, trials })
    }

    fn setting(&self, wanted: Option<&str>) -> Result<(&String, &BTreeMap<String, Part>), Invalid> {
        if self.has_dropped {
            return Err(Invalid(
                "some arms here were stopped early, so nobody knows which are the best".into(),
            ));
        }
        let last = self.parts.keys().max_by_key(|it| setting_order(it)).filter(|_| self.has_metric);
        let last = last.ok_or_else(|| {
            Invalid(format!("no ranked arm here has a result by the metric `{}`", self.metric))
        })?;
        let wanted = wanted.unwrap_or(last);

        self.parts.get_key_value(wanted).ok_or_else(|| {
            Invalid(format!(
                "no ranked arm has the setting `{wanted}`. {}",
                text::choices(wanted, self.parts.keys())
            ))
        })
    }

    /// What is doubtful about replaying a table, in sentences.
    pub(super) fn warnings(&self, table: &Table<'_>) -> Vec<String> {
        let graded = table.trials.iter().flatten().flatten().filter(|it| it.score.is_some()).count();
        let gaps = table.arms.len() * table.tasks.len() * table.repeats - graded;

        let mut warnings = Vec::new();
        if gaps > 0 {
            warnings.push(format!(
                "The results lack a verdict for {}. Those count for neither side.",
                text::count(gaps, "trial")
            ));
        }
        if self.has_evoscores && self.metric != RaceMetric::Evoscore {
            warnings.push(
                "A sweep would compare these arms by EvoScore. To rehearse that, give --metric evoscore."
                    .into(),
            );
        }
        warnings
    }
}

impl Table<'_> {
    pub(super) fn ids(&self) -> Vec<&str> {
        self.tasks.iter().map(|id| id.as_str()).collect()
    }

    /// An arm's mean score on each task.
    pub(super) fn scores(&self, arm: usize) -> Vec<Option<f64>> {
        let of_task = |repeats: &Vec<Played>| mean(&Vec::from_iter(repeats.iter().filter_map(|it| it.score)));
        self.trials[arm].iter().map(of_task).collect()
    }

    /// An arm's mean over its tasks, as a report has it.
    pub(super) fn mean(&self, arm: usize) -> f64 {
        let mean = mean(&Vec::from_iter(self.scores(arm).into_iter().flatten())).unwrap_or_default();
        // The same terms in another order must not break a tie.
        (mean * 1e9).round() / 1e9
    }

    /// The cost of all an arm's trials, if each one's is known.
    pub(super) fn cost(&self, arm: usize) -> Option<f64> {
        self.trials[arm].iter().flatten().map(|it| it.cost).sum()
    }

    pub(super) fn history(&self, earlier: &[EarlierResults]) -> Result<History, Invalid> {
        let mut history = History::default();
        for results in earlier {
            history.add(
                results
                    .history(&self.ids())
                    .map_err(|error| Invalid(format!("a history cannot be used: {error}")))?,
            );
        }
        Ok(history)
    }
}
