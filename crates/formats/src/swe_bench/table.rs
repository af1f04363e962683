//! The `[swe_bench]` table of a `task.toml`.

use loopyard_core::units::Time;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{logs::LogFormat, rule::Rule};

/// In place of `[tests]`: what the log of `eval.sh` must show, by SWE-bench's rule.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SweBenchTable {
    /// Whose rule judges the log. By default, SWE-bench's.
    #[serde(default)]
    pub(super) rule: Rule,
    /// How the log is read.
    pub(super) log_format: LogFormat,
    /// The tests that must pass, or fail as expected.
    pub(super) fail_to_pass: Vec<String>,
    /// Those that may also be skipped.
    pub(super) pass_to_pass: Vec<String>,
    /// Whether the log names only the tests that fail.
    #[serde(default)]
    pub(super) fail_only: bool,
    /// How long the script may take. By default, 30 minutes.
    pub(super) timeout: Option<Time>,
    /// Whether the script has the network, as it does in SWE-bench. The agent's is set in `[environment]`.
    #[serde(default)]
    pub(super) network: bool,
}
