//! What a skill, an MCP server or an extra instruction changes, from pairs of arms that differ in nothing else.

use std::collections::BTreeMap;

use loopyard_core::Additions;
use serde::Serialize;

use crate::{Difference, Pair, analysis::group::Group};

/// How an arm did, less how its twin did that has less of one of those, on the tasks that both have a verdict on.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct AdditionEffect {
    /// The setting.
    pub setting: String,
    /// The key that they differ in: `skills`, `mcp` or `instructions`.
    pub key: String,
    /// The first arm's value of it.
    pub value: String,
    /// The second's: `none`, or `task` for only what each task brings.
    pub baseline: String,
    /// The first arm.
    pub with: String,
    /// The second.
    pub without: String,
    /// How many tasks they share.
    pub tasks: usize,
    /// The change in the success rate.
    pub difference: Difference,
    /// The chance of so large a change if there were no effect, corrected for all the report's pairs.
    pub p_adjusted: f64,
    /// The change in a trial's cost at list price.
    pub cost_usd: Option<Difference>,
}

impl AdditionEffect {
    pub(crate) fn all(groups: &[Group], pairs: &[Pair]) -> Vec<Self> {
        if !groups.iter().any(|group| Additions::KEYS.iter().any(|key| group.arm_keys.contains_key(*key))) {
            return Vec::new();
        }
        let by_name: BTreeMap<_, _> =
            groups.iter().map(|group| ((&group.setting, &group.arm), group)).collect();
        let of_pair = |pair: &Pair| {
            let (a, b) = (by_name.get(&(&pair.setting, &pair.a))?, by_name.get(&(&pair.setting, &pair.b))?);
            let forward =
                Difference { difference: pair.difference, low: Some(pair.low), high: Some(pair.high) };
            let backward = Difference {
                difference: 0.0 - pair.difference,
                low: Some(0.0 - pair.high),
                high: Some(0.0 - pair.low),
            };
            Self::between(a, b, pair, forward).or_else(|| Self::between(b, a, pair, backward))
        };

        let mut all: Vec<_> = pairs.iter().filter_map(of_pair).collect();
        all.sort_by_key(|it| (it.setting.clone(), it.key.clone(), it.with.clone(), it.without.clone()));
        all
    }

    fn between(with: &Group, without: &Group, pair: &Pair, difference: Difference) -> Option<Self> {
        let keys = with.arm_keys.keys().chain(without.arm_keys.keys());
        let mut differing = keys.filter(|key| value_of(with, key) != value_of(without, key));
        let key = differing.next().filter(|key| Additions::KEYS.contains(&key.as_str()))?;
        let (value, baseline) = (value_of(with, key)?, value_of(without, key)?);
        let has_less =
            baseline == Additions::NONE || (baseline == Additions::TASK && value != Additions::NONE);
        if !has_less || differing.any(|other| other != key) {
            return None;
        }

        let costs =
            with.shared_with(without).map(|[with, without]| Some(with.mean_cost()? - without.mean_cost()?));
        Some(Self {
            setting: pair.setting.clone(),
            key: key.clone(),
            value: value.into(),
            baseline: baseline.into(),
            with: with.arm.clone(),
            without: without.arm.clone(),
            tasks: pair.tasks,
            difference,
            p_adjusted: pair.p_adjusted,
            cost_usd: costs.collect::<Option<Vec<_>>>().and_then(|costs| Difference::of(&costs)),
        })
    }
}

fn value_of<'a>(group: &'a Group, key: &str) -> Option<&'a str> {
    let usual = Additions::KEYS.contains(&key).then_some(Additions::TASK);
    group.arm_keys.get(key).map(String::as_str).or(usual)
}
