//! The settings in a Harbor task's `task.toml`, up to its schema 1.4.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::McpTable;

pub(super) type Variables = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
pub(super) struct TaskFile {
    #[serde(alias = "version")]
    pub(super) schema_version: Option<Spanned<Value>>,
    pub(super) source: Option<String>,
    #[serde(default)]
    pub(super) agent: AgentTable,
    #[serde(default)]
    pub(super) verifier: VerifierTable,
    #[serde(default)]
    pub(super) environment: EnvironmentTable,
    #[serde(default)]
    pub(super) solution: SolutionTable,
    #[serde(default)]
    pub(super) artifacts: Vec<Spanned<ArtifactEntry>>,
    #[serde(default)]
    pub(super) steps: Vec<StepTable>,
    #[serde(default)]
    pub(super) multi_step_reward_strategy: Strategy,
    #[serde(rename = "task")]
    _package: Option<Value>,
    #[serde(rename = "metadata")]
    _metadata: Option<Value>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Strategy {
    #[default]
    Mean,
    Final,
}

#[derive(Deserialize)]
pub(super) struct StepTable {
    pub(super) name: Spanned<String>,
    #[serde(default)]
    pub(super) agent: AgentTable,
    #[serde(default)]
    pub(super) verifier: VerifierTable,
    pub(super) min_reward: Option<MinReward>,
    pub(super) healthcheck: Option<Healthcheck>,
    #[serde(default)]
    pub(super) artifacts: Vec<Spanned<ArtifactEntry>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`min_reward` must be a number, or a table of numbers")]
pub(super) enum MinReward {
    Main(f64),
    Named(BTreeMap<String, f64>),
}

#[derive(Default, Deserialize)]
pub(super) struct AgentTable {
    pub(super) timeout_sec: Option<Seconds>,
    pub(super) user: Option<User>,
    pub(super) network_mode: Option<Spanned<NetworkMode>>,
    #[serde(default)]
    pub(super) allowed_hosts: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize)]
pub(super) struct VerifierTable {
    pub(super) timeout_sec: Option<Seconds>,
    #[serde(default)]
    pub(super) env: Variables,
    pub(super) user: Option<User>,
    pub(super) environment_mode: Option<Spanned<Mode>>,
    pub(super) environment: Option<EnvironmentTable>,
    #[serde(default)]
    pub(super) collect: Vec<Spanned<Hook>>,
    pub(super) network_mode: Option<Spanned<NetworkMode>>,
    #[serde(default)]
    pub(super) allowed_hosts: Vec<Spanned<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Mode {
    Shared,
    Separate,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum NetworkMode {
    Public,
    NoNetwork,
    Allowlist,
}

#[derive(Default, Deserialize)]
pub(super) struct EnvironmentTable {
    pub(super) docker_image: Option<String>,
    pub(super) build_timeout_sec: Option<Seconds>,
    pub(super) workdir: Option<Spanned<String>>,
    #[serde(default)]
    pub(super) env: Variables,
    pub(super) cpus: Option<Spanned<f64>>,
    pub(super) memory_mb: Option<Spanned<u32>>,
    pub(super) memory: Option<Spanned<String>>,
    pub(super) storage_mb: Option<Spanned<u32>>,
    pub(super) storage: Option<Spanned<String>>,
    pub(super) network_mode: Option<Spanned<NetworkMode>>,
    #[serde(default)]
    pub(super) allowed_hosts: Vec<Spanned<String>>,
    pub(super) allow_internet: Option<bool>,
    pub(super) healthcheck: Option<Healthcheck>,
    pub(super) os: Option<Spanned<String>>,
    pub(super) gpus: Option<u32>,
    #[serde(rename = "gpu_types")]
    _gpu_types: Option<Value>,
    pub(super) tpu: Option<Spanned<Value>>,
    #[serde(default)]
    pub(super) mcp_servers: Vec<Spanned<McpTable>>,
    pub(super) skills_dir: Option<Spanned<String>>,
}

#[derive(Default, Deserialize)]
pub(super) struct SolutionTable {
    #[serde(default)]
    pub(super) env: Variables,
}

#[derive(Deserialize)]
pub(super) struct Healthcheck {
    pub(super) command: String,
    pub(super) interval_sec: Option<Seconds>,
    pub(super) timeout_sec: Option<Seconds>,
    pub(super) start_period_sec: Option<Seconds>,
    pub(super) start_interval_sec: Option<Seconds>,
    pub(super) retries: Option<u32>,
}

/// A command that readies the artifacts.
#[derive(Deserialize)]
pub(super) struct Hook {
    pub(super) command: String,
    pub(super) service: Option<String>,
    pub(super) timeout_sec: Option<Seconds>,
    pub(super) user: Option<User>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an artifact must be a path, or a table with a `source`")]
pub(super) enum ArtifactEntry {
    Path(String),
    Table {
        source: String,
        #[serde(default)]
        exclude: Vec<String>,
        service: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a `user` must be a name or a number")]
pub(super) enum User {
    Name(String),
    Number(u32),
}

impl User {
    pub(super) fn text(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Number(number) => number.to_string(),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Seconds(pub(super) Duration);

impl Seconds {
    /// A year. Longer ones would overflow a deadline, and mean no limit anyway.
    const LONGEST: f64 = 31_536_000.0;

    /// The time, or else so many seconds.
    pub(super) fn or(written: Option<Self>, usual: u64) -> Duration {
        written.map_or(Duration::from_secs(usual), |seconds| seconds.0)
    }
}

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        let time = Duration::try_from_secs_f64(seconds.clamp(f64::MIN, Self::LONGEST));
        time.map(Self).map_err(|_| {
            format!("invalid value: {seconds}, expected a number of seconds that is not negative")
        })
    }
}
