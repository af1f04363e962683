//! What each support changes, from pairs of evolving arms that differ in nothing else.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Money, Row};
use loopyard_stats::{mean, mean_interval};
use serde::Serialize;

use crate::analysis::{
    evolution::{Run, Runs},
    group::Group,
};

/// The keys of an arm that only name it, choose its supports, or staff one of them.
const SUPPORT_KEYS: [&str; 4] = ["name", "autonomy", "reviewer", "surveyor"];

/// How an arm with some supports did, less how its twin without them did, on the tasks that both ran.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Effect {
    /// The setting.
    pub setting: String,
    /// The options that only the first arm has.
    pub options: Vec<String>,
    /// The arm that has them.
    pub with: String,
    /// The arm that lacks them.
    pub without: String,
    /// How many tasks both have a verdict on.
    pub tasks: usize,
    /// The change in EvoScore.
    pub evoscore: Difference,
    /// The change in regressions a trial.
    pub regressions: Option<Difference>,
    /// The change in a trial's cost at list price.
    pub cost_usd: Option<Difference>,
}

/// The mean over tasks of a difference.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Difference {
    /// That mean.
    pub difference: f64,
    /// The lower end of its 95% interval.
    pub low: Option<f64>,
    /// The upper end.
    pub high: Option<f64>,
}

impl Effect {
    /// Every pair that differs in one option, and every arm with several against its twin with none.
    pub(crate) fn all(groups: &[Group], gamma: f64) -> Vec<Self> {
        let whole = groups.iter().filter(|group| !group.stopped_early());
        let arms: Vec<_> = whole.map(Runs::of).filter(|runs| runs.first().is_some()).collect();
        let pairs = arms.iter().flat_map(|with| arms.iter().map(move |without| (with, without)));
        let mut all: Vec<_> =
            pairs.filter_map(|(with, without)| Self::between(with, without, &arms, gamma)).collect();
        all.sort_by_key(|effect| (effect.setting.clone(), effect.options.len(), effect.options.clone()));
        all
    }

    fn between(with: &Runs<'_>, without: &Runs<'_>, all: &[Runs<'_>], gamma: f64) -> Option<Self> {
        let (a, b) = (with.first()?, without.first()?);
        let (more, fewer) = (options(a), options(b));
        let added: Vec<_> = more.difference(&fewer).map(|option| (*option).clone()).collect();

        let mut twins = all.iter().filter_map(Runs::first).filter(|other| are_twins(b, other));
        let mut is_barest = || twins.all(|other| fewer.is_subset(&options(other)));
        if !are_twins(a, b)
            || !fewer.is_subset(&more)
            || added.is_empty()
            || (added.len() > 1 && !is_barest())
        {
            return None;
        }

        let differences = |figure: &dyn Fn(&Run<'_>) -> Option<f64>| {
            let (with, without) = (with.by_task(figure)?, without.by_task(figure)?);
            Some(with.iter().filter_map(|(task, value)| Some(value - without.get(task)?)).collect::<Vec<_>>())
        };
        let scores = differences(&|run| run.evoscore(gamma))?;
        Some(Self {
            setting: a.setting.clone().unwrap_or_default(),
            options: added,
            with: a.arm.clone(),
            without: b.arm.clone(),
            tasks: scores.len(),
            evoscore: Difference::of(&scores)?,
            regressions: differences(&|run| run.row.regressions.map(f64::from))
                .and_then(|it| Difference::of(&it)),
            cost_usd: differences(&|run| run.row.cost.map(Money::usd)).and_then(|it| Difference::of(&it)),
        })
    }
}

impl Difference {
    pub(crate) fn of(values: &[f64]) -> Option<Self> {
        let (low, high) = mean_interval(values).map(|interval| (interval.low, interval.high)).unzip();
        Some(Self { difference: mean(values)?, low, high })
    }
}

fn options(row: &Row) -> BTreeSet<&String> {
    row.arm_options.iter().collect()
}

/// Whether two arms are alike in all but their options.
fn are_twins(a: &Row, b: &Row) -> bool {
    let keys = |row: &Row| -> BTreeMap<String, String> {
        let is_option = |value: &str| ["true", "false"].contains(&value);
        let mut keys = row.arm_keys.clone();
        keys.retain(|key, value| !SUPPORT_KEYS.contains(&key.as_str()) && !is_option(value));
        keys
    };
    let is_known = !a.arm_keys.is_empty();
    is_known
        && (&a.setting, &a.loop_name, a.max_rounds, keys(a))
            == (&b.setting, &b.loop_name, b.max_rounds, keys(b))
}
