//! What a trial's models used, and what went wrong on the way.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Money, Usage};

/// One request that a provider may have charged for.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// The role that made it.
    pub role: String,
    /// The model's id, as the provider returned it.
    pub returned_model: Option<String>,
    /// Its tokens, if the provider told them.
    pub usage: Option<Usage>,
    /// What those tokens are charged, if their price is known.
    pub billed: Option<Money>,
    /// The most that it can have been charged, which is what a budget counts. For a whole reply whose
    /// tokens were told, that is `billed`.
    pub max_cost: Money,
    /// Why its reply ended, in the provider's own words.
    pub stop_reason: Option<String>,
}

impl Call {
    /// Whether its whole charge is known.
    pub fn is_priced(&self) -> bool {
        self.billed == Some(self.max_cost)
    }
}

/// The counted work of one role.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RoleTally {
    /// The model's ids, as the provider returned them.
    pub returned_models: BTreeSet<String>,
    /// Model calls.
    pub turns: u32,
    /// Tokens, as far as the provider told them.
    pub usage: Usage,
    /// The cost at list price. It is unknown once one call's is.
    pub cost: Option<Money>,
    /// The same, with an estimate for each call whose tokens were not told. A limit on cost is held to it.
    #[serde(rename = "reckoned")]
    pub estimated_cost: Money,
}

impl Default for RoleTally {
    fn default() -> Self {
        Self {
            returned_models: BTreeSet::new(),
            turns: 0,
            usage: Usage::default(),
            cost: Some(Money::ZERO),
            estimated_cost: Money::ZERO,
        }
    }
}

/// The counted work of a trial, by role.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally(pub BTreeMap<String, RoleTally>);

impl Tally {
    /// Whether no call is counted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The cost of every role at list price, if it is known.
    pub fn cost(&self) -> Option<Money> {
        self.0.values().map(|role| role.cost).sum()
    }

    /// The cost of every role at list price, estimated where it is not known.
    pub fn estimated_cost(&self) -> Money {
        self.0.values().map(|role| role.estimated_cost).sum()
    }

    /// Adds other work.
    pub fn add(&mut self, other: Self) {
        for (role, more) in other.0 {
            let tally = self.0.entry(role).or_default();
            tally.returned_models.extend(more.returned_models);
            tally.turns += more.turns;
            tally.usage += more.usage;
            tally.cost = tally.cost.zip(more.cost).map(|(cost, more)| cost + more);
            tally.estimated_cost += more.estimated_cost;
        }
    }

    /// The model calls of every role.
    pub fn turns(&self) -> u32 {
        self.0.values().map(|role| role.turns).sum()
    }

    /// The model calls of one role.
    pub fn turns_of(&self, role: &str) -> u32 {
        self.0.get(role).map_or(0, |role| role.turns)
    }
}

/// What went wrong on the way in a trial, whether or not it then succeeded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentErrorCounts {
    /// Replies that were cut at the cap on their length.
    pub cut_replies: u32,
    /// Tool calls with broken arguments, or of a tool that there is not.
    pub malformed_calls: u32,
    /// Commands that were ended for taking too long.
    pub timeouts: u32,
}

impl std::ops::AddAssign for AgentErrorCounts {
    fn add_assign(&mut self, more: Self) {
        self.cut_replies += more.cut_replies;
        self.malformed_calls += more.malformed_calls;
        self.timeouts += more.timeouts;
    }
}
