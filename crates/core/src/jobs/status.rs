//! How far a sweep has come.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    Money, Round, SandboxKind, Setting, Stop, SweepId, TrialId, Verdict,
    model::money::{as_usd, dollars},
};

words! {
    /// Where a sweep stands.
    Phase {
        /// It has trials left, and they can run.
        Running = "running",
        /// The user paused it, or its budget ran out.
        Paused = "paused",
        /// All that is left of it waits for a provider that is failing.
        Blocked = "blocked",
        /// All that is left of it waits for people to review it.
        Review = "review",
        /// It has trials left, and no coordinator is running it.
        Interrupted = "interrupted",
        /// Every trial has a result.
        Finished = "finished",
        /// Every trial has a result, and the user cancelled some.
        Cancelled = "cancelled",
    }
}

impl Phase {
    /// Whether every trial has a result.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Finished | Self::Cancelled)
    }
}

/// A sweep's progress and spending.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SweepStatus {
    /// Its id.
    #[serde(rename = "sweep")]
    pub id: SweepId,
    /// Its name.
    pub name: String,
    /// Where it stands.
    pub phase: Phase,
    /// What holds it up or has gone wrong, in words.
    pub notices: Vec<String>,
    /// All its trials.
    pub trials: u64,
    /// Those with a verdict.
    pub graded: u64,
    /// Those that are strict successes.
    pub successes: u64,
    /// Those that ended without a verdict.
    pub ungraded: u64,
    /// Those that are not needed, since their arms were ruled out of the best.
    pub dropped: u64,
    /// Those that a worker holds.
    pub running: u64,
    /// Those that wait for a person to review them.
    pub in_review: u64,
    /// The tasks that a worker is preparing.
    pub preparing: u64,
    /// The sum of the charges that are known.
    #[serde(rename = "billed_usd", serialize_with = "dollars")]
    pub billed: Money,
    /// The calls whose charge is not known.
    pub unpriced_calls: u64,
    /// What a budget counts: the most that its calls, and its lost workers, can have cost.
    #[serde(rename = "charged_usd", serialize_with = "dollars")]
    pub charged: Money,
    /// The most that it may be billed.
    #[serde(rename = "budget_usd", with = "as_usd")]
    pub budget: Option<Money>,
    /// The most trials at once.
    pub concurrency: Option<u32>,
    /// Its priority.
    pub priority: i32,
    /// The user's own tags.
    pub labels: BTreeMap<String, String>,
    /// When it was accepted.
    pub started_at: Timestamp,
    /// When its last trial ended.
    pub finished_at: Option<Timestamp>,
}

impl SweepStatus {
    /// How many of its trials are over, in whatever way.
    pub fn done(&self) -> u64 {
        self.graded + self.ungraded + self.dropped
    }

    /// How many should have a verdict, and have none.
    pub fn lacking(&self) -> u64 {
        self.trials.saturating_sub(self.graded + self.dropped)
    }

    /// What it has been billed, as far as that is known, and of what budget.
    pub fn spending(&self) -> String {
        let billed = match (self.billed, self.unpriced_calls) {
            (billed, 0) => billed.to_string(),
            (Money::ZERO, _) => "unknown".into(),
            (billed, _) => format!("at least {billed}"),
        };
        self.budget.map_or(billed.clone(), |budget| format!("{billed} of {budget}"))
    }
}

/// A worker, and what it is doing.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct WorkerStatus {
    /// Its name, which is new each time that it starts.
    pub name: String,
    /// Its kind of sandbox. Only a coordinator that leads knows this and the next two.
    pub sandbox: Option<SandboxKind>,
    /// When it was last heard from.
    pub seen_at: Option<Timestamp>,
    /// What it is waiting for.
    #[serde(rename = "holdups")]
    pub wait_reasons: Vec<String>,
    /// The trials that it holds.
    pub trials: Vec<TrialName>,
    /// The ids of the tasks that it is preparing.
    pub preparing: Vec<String>,
    /// Whether it has missed several heartbeats in a row.
    pub is_silent: bool,
}

/// What a watcher of a sweep is told.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum News {
    /// The sweep's progress changed.
    Status(SweepStatus),
    /// A round ended.
    Round(TrialRound),
    /// A trial ended.
    Result(TrialEnd),
}

/// Which trial something is about.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TrialName {
    /// Its id.
    pub trial: TrialId,
    /// Its arm's name.
    pub arm: String,
    /// Its task's id.
    pub task: String,
    /// Its setting.
    pub setting: Setting,
    /// Its repeat, from 0.
    pub repeat: u32,
}

/// A round, with the trial that it is in.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TrialRound {
    /// The trial.
    #[serde(flatten)]
    pub name: TrialName,
    /// The round.
    #[serde(flatten)]
    pub round: Round,
}

/// The end of a trial, in short.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TrialEnd {
    /// The trial.
    #[serde(flatten)]
    pub name: TrialName,
    /// What the tests said.
    pub verdict: Option<Verdict>,
    /// Why the work ended.
    pub stop: Stop,
    /// Which limit, violation or error.
    pub stop_detail: Option<String>,
}
