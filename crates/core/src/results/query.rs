//! Questions about results: which trials count, how they are scored, and how they are grouped.

use std::{collections::BTreeMap, fmt, str::FromStr};

use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use crate::{Arm, Cause, Invalid, RaceMetric, Row, Rules, Setting};

/// Which trials count. Each list that is not empty must hold the trial's value.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    /// Arms' names.
    pub arms: Vec<String>,
    /// Models or aliases, in any role or as `ROLE=MODEL`.
    pub models: Vec<String>,
    /// Loops.
    pub loops: Vec<String>,
    /// Settings.
    pub settings: Vec<String>,
    /// Tasks' ids.
    pub tasks: Vec<String>,
    /// Tasks' sources.
    pub sources: Vec<String>,
    /// Labels, all of which it must have.
    pub labels: BTreeMap<String, String>,
    /// The earliest that it may have ended.
    pub since: Option<Timestamp>,
    /// The time that it must have ended before.
    pub until: Option<Timestamp>,
    /// Flags, of which it must have one. An empty name stands for any flag.
    pub flags: Vec<String>,
    /// Causes of failure, of which it must have one.
    pub causes: Vec<Cause>,
}

impl Filter {
    /// Each value of its lists, in words and as a filter of its own.
    pub fn parts(&self) -> Vec<(String, Self)> {
        type List = fn(&mut Filter) -> &mut Vec<String>;
        let lists: [(&str, List); 6] = [
            ("arm", |it| &mut it.arms),
            ("model", |it| &mut it.models),
            ("loop", |it| &mut it.loops),
            ("setting", |it| &mut it.settings),
            ("task", |it| &mut it.tasks),
            ("source", |it| &mut it.sources),
        ];

        let (mut whole, mut parts) = (self.clone(), Vec::new());
        for (kind, list) in lists {
            for value in list(&mut whole).drain(..) {
                let (words, mut part) = (format!("the {kind} `{value}`"), Self::default());
                list(&mut part).push(value);
                parts.push((words, part));
            }
        }
        parts
    }

    /// Whether a trial counts.
    pub fn keeps(&self, row: &Row) -> bool {
        let has = |list: &[String], value: Option<&str>| {
            list.is_empty() || list.iter().any(|it| Some(it.as_str()) == value)
        };
        let has_model = |wanted: &String| {
            let (role, name) =
                wanted.split_once('=').map_or((None, wanted.as_str()), |(role, name)| (Some(role), name));
            let mut roles = row.models.iter().filter(|(it, _)| role.is_none_or(|role| role == *it));
            roles.any(|(role, used)| {
                used.model == name || row.arm_keys.get(role).is_some_and(|alias| alias == name)
            })
        };

        has(&self.arms, Some(&row.arm))
            && has(&self.loops, row.loop_name.as_deref())
            && has(&self.settings, Some(row.setting_name()))
            && has(&self.tasks, Some(&row.task))
            && has(&self.sources, row.source.as_deref())
            && (self.models.is_empty() || self.models.iter().any(has_model))
            && (self.flags.is_empty()
                || row.flags.iter().any(|flag| self.flags.iter().any(|it| it.is_empty() || it == flag)))
            && (self.causes.is_empty() || row.causes.iter().any(|cause| self.causes.contains(cause)))
            && self.labels.iter().all(|(key, value)| row.labels.get(key) == Some(value))
            && self.since.is_none_or(|since| row.ended_at.is_some_and(|at| at >= since))
            && self.until.is_none_or(|until| row.ended_at.is_some_and(|at| at < until))
    }
}

/// Something that trials can be grouped by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dimension {
    /// `arm`.
    Arm,
    /// `model:ROLE`, or `model`, which is the controller if there is one, and else the agent.
    Model(Option<String>),
    /// `loop`.
    Loop,
    /// `setting`.
    Setting,
    /// `task`.
    Task,
    /// `source`.
    Source,
    /// `sweep`.
    Sweep,
    /// `label:KEY`.
    Label(String),
    /// `day`: when it ended, in UTC.
    Day,
    /// `week`.
    Week,
    /// `month`.
    Month,
}

static PLAIN: [(&str, Dimension); 10] = [
    ("arm", Dimension::Arm),
    ("model", Dimension::Model(None)),
    ("loop", Dimension::Loop),
    ("setting", Dimension::Setting),
    ("task", Dimension::Task),
    ("source", Dimension::Source),
    ("sweep", Dimension::Sweep),
    ("day", Dimension::Day),
    ("week", Dimension::Week),
    ("month", Dimension::Month),
];

impl Dimension {
    /// The value of a trial of some sweep, if it has one.
    pub fn of(&self, row: &Row, sweep: &str) -> Option<String> {
        let model =
            |role: &str| row.arm_keys.get(role).or(row.models.get(role).map(|used| &used.model)).cloned();
        let when = |form| Some(row.ended_at?.to_zoned_datetime(TimeZone::UTC).strftime(form).to_string());
        match self {
            Self::Arm => Some(row.arm.clone()),
            Self::Model(Some(role)) => model(role),
            Self::Model(None) => model(Arm::CONTROLLER).or_else(|| model(Arm::AGENT)),
            Self::Loop => row.loop_name.clone(),
            Self::Setting => Some(row.setting_name().into()),
            Self::Task => Some(row.task.clone()),
            Self::Source => row.source.clone(),
            Self::Sweep => Some(sweep.into()),
            Self::Label(key) => row.labels.get(key).cloned(),
            Self::Day => when("%F"),
            Self::Week => when("%G-W%V"),
            Self::Month => when("%Y-%m"),
        }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model(Some(role)) => write!(formatter, "model:{role}"),
            Self::Label(key) => write!(formatter, "label:{key}"),
            _ => formatter.write_str(PLAIN.iter().find(|(_, it)| it == self).map_or("", |(word, _)| word)),
        }
    }
}

impl FromStr for Dimension {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let found = match text.split_once(':').filter(|(_, rest)| !rest.is_empty()) {
            Some(("model", role)) => Some(Self::Model(Some(role.into()))),
            Some(("label", key)) => Some(Self::Label(key.into())),
            _ => PLAIN.iter().find(|(word, _)| *word == text).map(|(_, dimension)| dimension.clone()),
        };
        let words = || PLAIN.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        found.ok_or_else(|| Invalid(format!("`{text}` is not one of: {}, model:ROLE, label:KEY", words())))
    }
}

words! {
    /// A figure that arms can be put in order by.
    Metric {
        /// The strict success rate.
        Ssr = "ssr",
        /// EvoScore.
        Evoscore = "evoscore",
        /// The cost of a trial at list price.
        Cost = "cost",
        /// Model calls a trial.
        Turns = "turns",
        /// The time of a trial.
        Seconds = "seconds",
        /// Silent decisions a trial.
        SilentDecisions = "silent_decisions",
        /// The mean reward.
        Reward = "reward",
    }
}

impl From<RaceMetric> for Metric {
    fn from(metric: RaceMetric) -> Self {
        match metric {
            RaceMetric::Ssr => Self::Ssr,
            RaceMetric::Reward => Self::Reward,
            RaceMetric::Evoscore => Self::Evoscore,
        }
    }
}

/// Some results, and how to sum them up.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query {
    /// The sweeps: ids, unique prefixes of ids, or names.
    pub sweeps: Vec<String>,
    /// Which of their trials count.
    pub filter: Filter,
    /// What makes a group, in place of the arm. Two settings are never in one group.
    pub group_by: Vec<Dimension>,
    /// How they are scored.
    pub rules: Rules,
}

/// What a report is to hold beside its usual figures.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Extras {
    /// The difference in a rate for which it tells how many tasks it would take. It is 0.05 unless given.
    pub detect: Option<f64>,
    /// Whether it has each arm's result on each task, as a page draws them.
    pub grid: bool,
}

impl Extras {
    /// Checks those that came from a user.
    pub fn validate(&self) -> Result<(), Invalid> {
        match self.detect {
            Some(difference) if !(0.001..=1.0).contains(&difference) => Err(Invalid(format!(
                "the difference to detect is a rate from 0.001 to 1, and not {difference}"
            ))),
            _ => Ok(()),
        }
    }
}

impl Row {
    /// Its setting, which is `full` unless it names another.
    pub fn setting_name(&self) -> &str {
        self.setting.as_deref().unwrap_or(Setting::Full.as_str())
    }
}

/// A line of a transcript that a search found.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TranscriptMatch {
    /// The trial's id.
    pub trial: String,
    /// Its arm's name.
    pub arm: String,
    /// Its task's id.
    pub task: String,
    /// The [turn](crate::Transcript::turns).
    pub turn: u32,
    /// Who wrote the line: a model's role, `user` or `tool`.
    pub role: String,
    /// The line, cut down around the match if it is long.
    pub line: String,
}
