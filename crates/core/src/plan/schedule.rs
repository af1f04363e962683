//! A sweep that is run again and again, and what came of each run.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Serialize, Serializer, ser::SerializeMap};

use crate::{Controls, Money, Plan, SweepId, model::money::as_usd};

/// A sweep, and when to run it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Schedule {
    /// Its name, which is also that of each run's sweep.
    pub name: String,
    /// A cron expression of five fields.
    pub cron: String,
    /// The IANA time zone of that expression, and of its months.
    pub time_zone: String,
    /// Where its sweep comes from.
    pub source: SweepSource,
    /// The most that one run may be billed, in place of the sweep's own budget.
    #[serde(rename = "budget_usd", with = "as_usd")]
    pub budget: Option<Money>,
    /// The most that the runs of one calendar month may be billed.
    #[serde(rename = "monthly_budget_usd", with = "as_usd")]
    pub monthly_budget: Option<Money>,
    /// The sweep that each run is compared with, in place of the recent runs.
    pub baseline: Option<String>,
    /// How many runs those are, if not [the usual number](Self::USUAL_RECENT).
    pub recent: Option<u32>,
    /// The name of the operator's webhook that is told, if not the default one.
    pub webhook: Option<String>,
    /// How long a run's transcripts and workspaces are kept, if not for ever.
    #[serde(rename = "keep_transcripts_seconds", serialize_with = "seconds")]
    pub keep_transcripts: Option<Duration>,
    /// Whether a run takes the trials of earlier runs that are the same.
    pub reuse: bool,
}

impl Schedule {
    /// A week of nights.
    pub const USUAL_RECENT: u32 = 7;
}

/// Where a schedule's sweep comes from.
#[derive(Debug, Clone, PartialEq)]
pub enum SweepSource {
    /// It was read once, and every run is the same.
    Uploaded {
        /// What it runs.
        plan: Arc<Plan>,
        /// How.
        controls: Controls,
    },
    /// It is read afresh for each run.
    Git(GitSource),
}

/// A sweep file in a git repository.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GitSource {
    /// The repository's address, as the coordinator's `git` takes it.
    pub repository: String,
    /// The branch, if not the repository's default one.
    pub branch: Option<String>,
    /// The file's path in the repository.
    pub file: String,
}

impl Serialize for SweepSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1))?;
        match self {
            Self::Uploaded { plan, .. } => map.serialize_entry("uploaded", &plan.file)?,
            Self::Git(source) => map.serialize_entry("git", source)?,
        }
        map.end()
    }
}

impl std::fmt::Display for SweepSource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Uploaded { plan, .. } => write!(formatter, "{}, as it was uploaded", plan.file),
            Self::Git(GitSource { repository, branch, file }) => {
                write!(
                    formatter,
                    "{file}, on {} of {repository}",
                    branch.as_deref().unwrap_or("the default branch")
                )
            }
        }
    }
}

/// A schedule, with its next slots and its latest runs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ScheduleStatus {
    /// The schedule. An uploaded plan is [emptied](Plan::emptied), since it can be large.
    #[serde(flatten)]
    pub schedule: Schedule,
    /// Whether the operator's file declares it, so that only that file changes it.
    pub is_declared: bool,
    /// Its next three slots.
    pub next: Vec<Timestamp>,
    /// What its budget counts of this month's runs.
    #[serde(rename = "month_charged_usd", serialize_with = "crate::model::money::dollars")]
    pub month_charged: Money,
    /// Its latest runs, the latest first.
    pub runs: Vec<Run>,
}

/// One firing of a schedule.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Run {
    /// Its number in the schedule, from 1.
    #[serde(rename = "run")]
    pub number: u32,
    /// The slot that it is for, or when it was triggered.
    pub slot: Timestamp,
    /// Whether someone triggered it.
    pub is_triggered: bool,
    /// That person's id for the request, which makes it safe to repeat.
    #[serde(skip)]
    pub request: String,
    /// How many slots before its own passed with no coordinator to fire them.
    pub missed: u32,
    /// Its sweep, once that has begun.
    pub sweep: Option<SweepId>,
    /// The commit that the sweep was read from.
    pub commit: Option<String>,
    /// What came of it.
    pub assessment: Option<Assessment>,
}

words! {
    /// What came of a run, in a word.
    Conclusion {
        /// It had nothing to be compared with.
        First = "first",
        /// No fall in success or rise in cost is shown.
        Passed = "passed",
        /// A rate fell by ten points or more, or on too few trials, and the fall is not shown to be more than chance.
        Inconclusive = "inconclusive",
        /// A fall in success or a rise in cost is shown.
        Regression = "regression",
        /// Too much of it lacks a verdict, or could not be compared.
        Incomplete = "incomplete",
        /// It could not begin, or could not go on.
        Unfinished = "unfinished",
        /// It was not begun, since the run before was still going or the month's budget was spent.
        Skipped = "skipped",
    }
}

impl Conclusion {
    /// Whether someone should be told.
    pub fn is_alarm(self) -> bool {
        !matches!(self, Self::First | Self::Passed | Self::Inconclusive)
    }
}

words! {
    /// Where the news of an alarm stands.
    Alert {
        /// It is being sent.
        Pending = "pending",
        /// The webhook took it.
        Sent = "sent",
        /// It was given up.
        Failed = "failed",
        /// There was no webhook to tell.
        Unaddressed = "unaddressed",
    }
}

/// What came of a run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Assessment {
    /// In a word.
    pub conclusion: Conclusion,
    /// In sentences.
    pub findings: Vec<String>,
    /// The sweeps that it was compared with.
    pub against: Vec<SweepId>,
    /// Each arm's figures in each setting.
    pub arms: Vec<ArmTrend>,
    /// When it was made.
    pub at: Timestamp,
    /// The end of the sweep that it is of. A retry or a regrade gives the sweep another end, and the run another assessment.
    #[serde(skip)]
    pub sweep_ended_at: Option<Timestamp>,
    /// Where its news stands, if it is news.
    pub alert: Option<Alert>,
    /// Why that was given up.
    pub alert_error: Option<String>,
}

impl Assessment {
    /// One with no figures.
    pub fn new(conclusion: Conclusion, findings: Vec<String>, at: Timestamp) -> Self {
        Self {
            conclusion,
            findings,
            against: Vec::new(),
            arms: Vec::new(),
            at,
            sweep_ended_at: None,
            alert: None,
            alert_error: None,
        }
    }
}

/// One arm's figures in one run and setting.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct ArmTrend {
    /// Its name.
    pub arm: String,
    /// The setting.
    pub setting: String,
    /// Its strict success rate, unless it was stopped early.
    pub ssr: Option<f64>,
    /// The mean cost of a trial at list price.
    pub cost_per_trial_usd: Option<f64>,
    /// Whether its rate is shown to have fallen.
    pub is_regression: bool,
    /// Whether its cost is shown to have risen.
    pub is_costlier: bool,
    /// In a regression, the tasks whose rate fell.
    pub lost: Vec<String>,
    /// And those whose rate rose.
    pub gained: Vec<String>,
    /// The tasks that are left out, since they themselves have changed.
    pub changed_tasks: Vec<String>,
}

fn seconds<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_secs_f64()).serialize(serializer)
}
