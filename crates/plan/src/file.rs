//! The shape of a sweep file, with the place of each value that may need pointing at.

use std::{collections::BTreeMap, num::NonZeroU32};

use loopyard_core::{
    Limits,
    units::{Dollars, Time},
};
use serde::{Deserialize, de::IgnoredAny};
use toml::Spanned;

use crate::{adaptive::AdaptiveTable, audit::AuditTable};

/// A sweep file, but for the tables that [`CatalogFile`](crate::catalog::CatalogFile) reads.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SweepFile {
    pub(crate) name: Option<Spanned<String>>,
    pub(crate) tasks: Option<Spanned<Vec<Spanned<String>>>>,
    pub(crate) settings: Option<Spanned<Vec<Spanned<String>>>>,
    pub(crate) questions: Option<Spanned<toml::Value>>,
    pub(crate) strict: Option<Spanned<bool>>,
    #[serde(default)]
    pub(crate) summarise: bool,
    #[serde(default)]
    pub(crate) grade_rounds: bool,
    pub(crate) audit: Option<Spanned<AuditTable>>,
    pub(crate) adaptive: Option<Spanned<AdaptiveTable>>,
    pub(crate) repeats: Option<NonZeroU32>,
    #[serde(default)]
    pub(crate) seed: u64,
    pub(crate) concurrency: Option<NonZeroU32>,
    pub(crate) sandbox: Option<Spanned<String>>,
    pub(crate) budget_usd: Option<Dollars>,
    #[serde(default)]
    pub(crate) priority: i32,
    pub(crate) reuse: Option<Spanned<toml::Value>>,
    #[serde(default)]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) limits: LimitsTable,
    #[serde(default)]
    pub(crate) arms: Vec<Spanned<ArmTable>>,
    #[serde(rename = "prices")]
    _prices: Option<IgnoredAny>,
    #[serde(rename = "providers")]
    _providers: Option<IgnoredAny>,
    #[serde(rename = "models")]
    _models: Option<IgnoredAny>,
}

/// The keys that an arm has whatever its loop.
#[derive(Deserialize)]
pub(crate) struct ArmTable {
    pub(crate) name: Option<Spanned<String>>,
    #[serde(default)]
    pub(crate) limits: LimitsTable,
    #[serde(default)]
    pub(crate) prompts: Keys,
}

/// Every key of every arm. Which are allowed depends on the loop, so they are read apart from the rest.
#[derive(Deserialize)]
pub(crate) struct ArmKeys {
    #[serde(default)]
    pub(crate) arms: Vec<Keys>,
}

pub(crate) type Keys = BTreeMap<Spanned<String>, toml::Value>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LimitsTable {
    turns: Option<NonZeroU32>,
    rounds: Option<NonZeroU32>,
    time: Option<Time>,
    command: Option<Time>,
    reporter_turns: Option<NonZeroU32>,
    reporter_time: Option<Time>,
    cost_usd: Option<Dollars>,
}

impl LimitsTable {
    pub(crate) fn over(&self, base: &Limits) -> Limits {
        Limits {
            turns: self.turns.map_or(base.turns, NonZeroU32::get),
            rounds: self.rounds.map_or(base.rounds, NonZeroU32::get),
            time: self.time.map_or(base.time, |time| time.0),
            command: self.command.map_or(base.command, |time| time.0),
            reporter_turns: self.reporter_turns.map_or(base.reporter_turns, NonZeroU32::get),
            reporter_time: self.reporter_time.map_or(base.reporter_time, |time| time.0),
            cost: self.cost_usd.map(|dollars| dollars.0).or(base.cost),
        }
    }
}
