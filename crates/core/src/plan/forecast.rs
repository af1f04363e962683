//! What a plan would take, going by earlier trials.

use std::collections::BTreeMap;

use crate::{Grid, Money, Plan, Setting};

/// What one arm's trials in one setting would take.
#[derive(Debug, Clone, PartialEq)]
pub struct Forecast {
    /// The arm's name.
    pub arm: String,
    /// The setting.
    pub setting: Setting,
    /// How many trials it has there.
    pub trials: u64,
    /// Those whose work would be taken from earlier sweeps.
    pub reused: u64,
    /// What the rest would take, unless no earlier trial is like them.
    pub basis: Option<Basis>,
}

impl Forecast {
    /// Those of a plan of which nothing is known but its trials.
    pub fn unknown(plan: &Plan) -> Vec<Self> {
        let (grid, mut counts) = (Grid::new(plan), BTreeMap::<_, u64>::new());
        for cell in (0..grid.places()).filter(|trial| grid.has(*trial)).map(|trial| grid.cell(trial)) {
            *counts.entry((cell.arm, cell.setting)).or_default() += 1;
        }
        let unknown = |((arm, setting), trials): ((usize, _), _)| Self {
            arm: plan.arms[arm].name.clone(),
            setting,
            trials,
            reused: 0,
            basis: None,
        };
        counts.into_iter().map(unknown).collect()
    }
}

/// What some trials would take in all, going by earlier ones of the same loop, models and setting.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Basis {
    /// How many earlier trials there are.
    pub trials: u64,
    /// On how many tasks.
    pub tasks: u64,
    /// The cost at the plan's list prices, if it has them.
    pub cost: Option<Money>,
    /// The time, one after another.
    pub seconds: f64,
    /// The calls to each provider.
    pub calls: BTreeMap<String, f64>,
    /// Their tokens.
    pub tokens: BTreeMap<String, f64>,
    /// The factor by which these may be off, either way.
    pub margin: f64,
}
