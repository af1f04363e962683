//! The shape of a sweep file, with the place of each value that may need pointing at.

use std::{collections::BTreeMap, num::NonZeroU32};

use loopyard_core::units::Dollars;
use loopyard_formats::McpTable;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use toml::Spanned;

use crate::{
    adaptive::AdaptiveTable,
    additions::McpTables,
    audit::AuditTable,
    catalog::{ModelTable, ProviderTable},
    limits::LimitsTable,
    programs::{ProgramTable, ProgramTables},
    schema,
};

// The catalog's tables are read apart, by `CatalogFile`. The comments on fields are what an editor shows.
/// A sweep: arms × tasks × settings × repeats.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Loopyard sweep")]
pub(crate) struct SweepFile {
    /// By default, the file's.
    #[schemars(with = "Option<String>")]
    pub(crate) name: Option<Spanned<String>>,
    /// Globs of tasks' folders, relative to this file, and published sets, as `NAME@VERSION`.
    #[schemars(with = "Option<Vec<String>>")]
    pub(crate) tasks: Option<Spanned<Vec<Spanned<String>>>>,
    /// How much of each task is run. By default, `["full"]`.
    #[schemars(with = "Option<Vec<String>>", inner(regex(pattern = "^(choice|slice|full)$")))]
    pub(crate) settings: Option<Spanned<Vec<Spanned<String>>>>,
    /// The files of questions that the setting `choice` asks.
    #[schemars(with = "Option<schema::Several<String>>")]
    pub(crate) questions: Option<Spanned<toml::Value>>,
    /// Holds every arm to LoopArena's own rules: one tool call a reply, and no summaries.
    #[schemars(with = "Option<bool>")]
    pub(crate) strict: Option<Spanned<bool>>,
    /// A conversation that outgrows its context window goes on in a fresh one.
    #[serde(default)]
    pub(crate) summarise: bool,
    /// The work is graded after each round. No loop learns of it.
    #[serde(default)]
    pub(crate) grade_rounds: bool,
    /// Audits each trial's final work for silent decisions.
    #[schemars(with = "Option<AuditTable>")]
    pub(crate) audit: Option<Spanned<AuditTable>>,
    /// Stops the arms that cannot be among the best.
    #[schemars(with = "Option<AdaptiveTable>")]
    pub(crate) adaptive: Option<Spanned<AdaptiveTable>>,
    /// How often each arm meets each task. By default, once.
    pub(crate) repeats: Option<NonZeroU32>,
    /// The seed of every random choice.
    #[serde(default)]
    pub(crate) seed: u64,
    /// Trials at once.
    pub(crate) concurrency: Option<NonZeroU32>,
    /// Where commands run.
    #[schemars(with = "Option<loopyard_core::SandboxKind>")]
    pub(crate) sandbox: Option<Spanned<String>>,
    /// Where `task build --push` has put the tasks' images, so that they are pulled and not built.
    #[schemars(with = "Option<String>")]
    pub(crate) registry: Option<Spanned<String>>,
    /// The most that the sweep may be billed.
    pub(crate) budget_usd: Option<Dollars>,
    /// A sweep with a higher one gets workers and providers first.
    #[serde(default)]
    pub(crate) priority: i32,
    /// Takes the finished trials that are the same from these sweeps, or if true, from the earlier ones of this name.
    #[schemars(with = "Option<schema::Reuse>")]
    pub(crate) reuse: Option<Spanned<toml::Value>>,
    /// Runs the tasks that fail their controls too, as to match a published figure.
    #[serde(default)]
    pub(crate) keep_unsound: bool,
    /// Goes on without the tasks that cannot be run. The report says so.
    #[serde(default)]
    pub(crate) skip_unsupported: bool,
    /// Gives each agent at most the package mirrors, and cuts the history of the repositories in its task's image.
    #[serde(default)]
    pub(crate) sealed: bool,
    /// The model that answers when a task's verifier calls one.
    #[schemars(with = "Option<String>")]
    pub(crate) judge: Option<Spanned<String>>,
    /// Which of a Harbor task's rewards decides its verdict. By default, `reward`, or its only one.
    pub(crate) reward: Option<String>,
    /// The least value of that reward which passes. By default, 1.
    #[schemars(with = "Option<f64>")]
    pub(crate) pass_at: Option<Spanned<f64>>,
    /// Your own tags, which every result carries.
    #[serde(default)]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) limits: LimitsTable,
    /// Outside agents, by the name that an arm's `program` gives.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, ProgramTable>")]
    pub(crate) programs: ProgramTables,
    /// MCP servers, by the name that an arm's `mcp` gives.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, McpTable>")]
    pub(crate) mcp_servers: McpTables,
    /// Each is a loop with its models. Lists cross, so that one table may make many arms.
    #[serde(default)]
    #[schemars(schema_with = "schema::arms")]
    pub(crate) arms: Vec<Spanned<ArmTable>>,
    /// A price list in LiteLLM's format.
    #[serde(rename = "prices")]
    #[schemars(with = "Option<String>")]
    _prices: Option<IgnoredAny>,
    /// Providers beside the built-in ones, by name.
    #[serde(rename = "providers")]
    #[schemars(with = "Option<BTreeMap<String, ProviderTable>>")]
    _providers: Option<IgnoredAny>,
    /// Prices and parameters, by `PROVIDER/ID` or by an alias.
    #[serde(rename = "models")]
    #[schemars(with = "Option<BTreeMap<String, ModelTable>>")]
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
    #[serde(default)]
    pub(crate) roles: Keys,
    #[serde(default)]
    pub(crate) options: Keys,
}

/// Every key of every arm. Which are allowed depends on the loop, so they are read apart from the rest.
#[derive(Deserialize)]
pub(crate) struct ArmKeys {
    #[serde(default)]
    pub(crate) arms: Vec<Keys>,
}

pub(crate) type Keys = BTreeMap<Spanned<String>, toml::Value>;

/// The JSON Schema of a sweep file, for editors.
pub fn sweep_schema() -> Value {
    loopyard_formats::schema_of::<SweepFile>()
}
