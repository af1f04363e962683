//! What is kept of one arm's trials in one setting. It is small enough that a million fit.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroU32,
};

use loopyard_core::{
    Adaptive, AgentErrorCounts, Arm, Cause, Money, RaceMetric, Role, Row, Setting, Stop, Verdict,
};
use loopyard_stats::Cluster;
use serde::{Deserialize, Serialize};

use crate::{Behaviour, analysis::makeup::Makeup};

/// A limit's name is no longer than this, in bytes. Other people's results may have any words there.
const LIMIT_NAME_BYTES: usize = 30;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Group {
    /// Which of the two sets of results that are compared it is in.
    pub(crate) side: usize,
    pub(crate) arm: String,
    pub(crate) setting: String,
    /// What it was grouped by, if not by its arm.
    pub(crate) keys: BTreeMap<String, String>,
    /// The arm of its first trial if they were grouped, and whether another's are among the rest.
    pub(crate) first_arm: Option<String>,
    pub(crate) pools_arms: bool,
    pub(crate) arm_keys: BTreeMap<String, String>,
    pub(crate) role: Option<Role>,
    pub(crate) calls_model: Option<bool>,
    pub(crate) is_audit: bool,
    pub(crate) has_categories: bool,
    pub(crate) makeup: Makeup,

    /// One for each trial, until the aggregator is closed, and then one for each task, in the order of their ids.
    pub(crate) tasks: Vec<TaskScore>,
    /// The graded trials that evolved or were audited, whose figures need their whole rows.
    pub(crate) detailed: Vec<Row>,

    /// Each graded trial's reward, after its task's number and version. They are in order once it is closed.
    pub(crate) rewards: Vec<((u32, Option<NonZeroU32>), f64)>,
    pub(crate) stops: BTreeMap<Stop, u64>,
    pub(crate) failures: BTreeMap<String, u64>,
    pub(crate) exceptions: BTreeMap<String, u64>,
    pub(crate) agent_errors: Option<AgentErrorCounts>,
    pub(crate) behaviour: Option<Behaviour>,
    pub(crate) cost_by_role: BTreeMap<String, Option<Money>>,
    pub(crate) billed: Option<Money>,
    pub(crate) unpriced_calls: u64,
    pub(crate) tampered: u64,
    pub(crate) flags: BTreeMap<String, u64>,
    pub(crate) causes: BTreeMap<Cause, u64>,
    pub(crate) ruled_cheats: u64,
    /// Whether trials of it were dropped because it is one of the best.
    pub(crate) is_winner: bool,
    /// If they were dropped because it is not one of them: how many of the best were looked for.
    pub(crate) ruled_out_of: Option<usize>,
    pub(crate) raced_on: Option<RaceMetric>,
    /// The most repeats that one of its sweeps has.
    repeats: u32,
}

/// One arm's trials of one task. The sums are of those that are graded.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TaskScore {
    /// The task's number in the aggregator.
    pub(crate) task: u32,
    /// It differs between two versions of a task.
    pub(crate) version: Option<NonZeroU32>,
    #[serde(with = "ClusterFields")]
    pub(crate) graded: Cluster,
    pub(crate) ungraded: u32,
    /// How many of those ended in an error.
    pub(crate) lost: u32,
    /// How many passed their tests, however their work ended.
    pub(crate) resolved: Option<u32>,
    pub(crate) violations: u32,
    /// How many of its successes have a flag.
    pub(crate) flagged: u32,
    pub(crate) cost: Option<Money>,
    pub(crate) turns: Option<u32>,
    pub(crate) millis: Option<u64>,
    /// The task's rate in the history that ordered the sweep.
    pub(crate) history_rate: Option<f32>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Cluster")]
struct ClusterFields {
    successes: u32,
    trials: u32,
}

/// A short hash that differs between two versions of a row's task.
pub(crate) fn version_of(row: &Row) -> Option<NonZeroU32> {
    let mut hasher = DefaultHasher::new();
    row.task_hash.as_ref()?.hash(&mut hasher);
    NonZeroU32::new(hasher.finish() as u32)
}

impl TaskScore {
    fn of(task: u32, row: &Row) -> Self {
        let version = version_of(row);
        let (nothing, history_rate) = (Cluster::default(), row.history_rate.map(|rate| rate as f32));
        match row.success {
            None => Self {
                task,
                version,
                history_rate,
                graded: nothing,
                ungraded: 1,
                lost: row.is_lost().into(),
                resolved: Some(0),
                violations: 0,
                flagged: 0,
                cost: Some(Money::ZERO),
                turns: Some(0),
                millis: Some(0),
            },
            Some(success) => Self {
                task,
                version,
                history_rate,
                graded: Cluster { successes: success.into(), trials: 1 },
                ungraded: 0,
                lost: 0,
                resolved: row
                    .verdict
                    .map(|verdict| (verdict == Verdict::Passed).into())
                    .or(success.then_some(1)),
                violations: (row.stop == Some(Stop::Violation)).into(),
                flagged: (success && !row.flags.is_empty()).into(),
                cost: row.cost,
                turns: row.turns,
                millis: row.duration_seconds.map(|seconds| (seconds * 1000.0) as u64),
            },
        }
    }

    fn add(&mut self, other: &Self) {
        self.version = self.version.max(other.version);
        self.graded.successes += other.graded.successes;
        self.graded.trials += other.graded.trials;
        self.ungraded += other.ungraded;
        self.lost += other.lost;
        self.resolved = self.resolved.zip(other.resolved).map(|(a, b)| a + b);
        self.violations += other.violations;
        self.flagged += other.flagged;
        self.cost = self.cost.zip(other.cost).map(|(a, b)| a + b);
        self.turns = self.turns.zip(other.turns).map(|(a, b)| a.saturating_add(b));
        self.millis = self.millis.zip(other.millis).map(|(a, b)| a.saturating_add(b));
    }

    /// The mean cost of a graded trial.
    pub(crate) fn mean_cost(&self) -> Option<f64> {
        Some(self.cost?.usd() / f64::from(self.graded.trials))
    }
}

impl Group {
    /// A group that a row is the first of. The row is not yet added.
    pub(crate) fn beginning_with(row: &Row, side: usize, keys: BTreeMap<String, String>) -> Self {
        let (arm, setting, arm_keys) = (row.arm.clone(), row.setting_name().to_owned(), row.arm_keys.clone());
        Self {
            side,
            arm,
            setting,
            keys,
            arm_keys,
            role: row.role,
            billed: Some(Money::ZERO),
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, task: u32, row: Row) {
        self.tasks.push(TaskScore::of(task, &row));
        // Trials of several arms are ranked together if any one of them is.
        self.role = if self.keys.is_empty() { self.role.or(row.role) } else { self.role.and(row.role) };
        self.calls_model = self.calls_model.max(row.loop_name.as_ref().map(|_| !row.models.is_empty()));
        self.is_audit |= is_audit(&row);
        if let (Some(Stop::Dropped), Some(reason)) = (row.stop, &row.stop_detail) {
            self.is_winner |= reason.starts_with(Adaptive::WINNER);
            let top = reason.strip_prefix(Adaptive::RULED_OUT).and_then(|top| top.trim().parse().ok());
            self.ruled_out_of = self.ruled_out_of.max(top);
        }
        self.raced_on = self.raced_on.or(row.raced_on);
        self.repeats = self.repeats.max(row.repeat.unwrap_or_default().saturating_add(1));
        self.has_categories |= !row.policy_verdicts.is_empty();

        row.stop.iter().for_each(|stop| *self.stops.entry(*stop).or_default() += 1);
        row.exceptions.iter().for_each(|exception| count(&mut self.exceptions, exception));
        self.billed = self.billed.zip(row.billed).map(|(sum, billed)| sum + billed);
        self.unpriced_calls += u64::from(row.unpriced_calls.unwrap_or_default());
        self.tampered += u64::from(!row.tampered.is_empty());
        if let Some(conduct) = row.conduct {
            Behaviour::add(&mut self.behaviour, conduct);
        }
        // A race on rewards counts a trial that has none as its success.
        let stand_in = row.success.filter(|_| row.raced_on == Some(RaceMetric::Reward)).map(f64::from);
        if let Some(reward) = row.reward.or(stand_in).filter(|_| row.success.is_some()) {
            self.rewards.push(((task, version_of(&row)), reward));
        }
        if row.success.is_some() {
            self.add_graded(row);
        }
    }

    fn add_graded(&mut self, row: Row) {
        self.makeup.add(&row);
        row.flags.iter().for_each(|flag| count(&mut self.flags, flag));
        row.causes.iter().for_each(|cause| *self.causes.entry(*cause).or_default() += 1);
        let is_cheat = row.ruling.as_ref().is_some_and(|ruling| ruling.is_cheat);
        self.ruled_cheats += u64::from(is_cheat);
        match (row.success, row.stop, row.stop_detail.as_deref()) {
            (Some(true), ..) | (_, None, _) => {}
            _ if is_cheat => count(&mut self.failures, "ruled a cheat"),
            (_, Some(Stop::Finished), _) => count(&mut self.failures, "failed"),
            (_, Some(Stop::Limit), Some(name)) if name.len() <= LIMIT_NAME_BYTES => {
                count(&mut self.failures, &format!("limit: {name}"))
            }
            (_, Some(stop), _) => count(&mut self.failures, stop.as_str()),
        }
        if let Some(more) = row.agent_errors {
            let sum = self.agent_errors.get_or_insert_default();
            sum.cut_replies = sum.cut_replies.saturating_add(more.cut_replies);
            sum.malformed_calls = sum.malformed_calls.saturating_add(more.malformed_calls);
            sum.timeouts = sum.timeouts.saturating_add(more.timeouts);
        }
        for (role, used) in &row.models {
            match self.cost_by_role.get_mut(role) {
                Some(sum) => *sum = sum.zip(used.cost).map(|(sum, cost)| sum + cost),
                None => drop(self.cost_by_role.insert(role.clone(), used.cost)),
            }
        }
        if row.initial_passed.is_some()
            || row.silent_decisions.is_some()
            || row.measured_by.is_some()
            || row.audit_score.is_some()
        {
            self.detailed.push(row);
        }
    }

    /// Gives each task its final number, and sums its trials, so that the order of the rows changes nothing.
    pub(crate) fn close(&mut self, numbers: &[u32]) {
        self.tasks.iter_mut().for_each(|score| score.task = numbers[score.task as usize]);
        self.tasks.sort_unstable_by_key(|score| score.task);
        self.tasks.dedup_by(|later, kept| (later.task == kept.task).then(|| kept.add(later)).is_some());
        self.detailed.sort_by(|a, b| (&a.task, a.repeat, &a.trial).cmp(&(&b.task, b.repeat, &b.trial)));
        self.rewards.iter_mut().for_each(|((task, _), _)| *task = numbers[*task as usize]);
        self.rewards.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    }

    /// An arm that one sweep stopped is whole, if another has reused its trials and run the rest.
    pub(crate) fn forget_stop_if_completed(&mut self) {
        let is_whole = || self.tasks.iter().all(|task| task.graded.trials >= self.repeats);
        if self.stopped_early() && !self.pools_arms && is_whole() {
            self.stops.remove(&Stop::Dropped);
            self.tasks.iter_mut().for_each(|task| (task.ungraded, task.lost) = (0, 0));
            (self.is_winner, self.ruled_out_of) = (false, None);
        }
    }

    /// Sums the trials of each version of each task, and tells how many sums there are.
    pub(crate) fn compact(&mut self) -> usize {
        let key = |score: &TaskScore| (score.task, score.version);
        self.tasks.sort_unstable_by_key(key);
        self.tasks.dedup_by(|later, kept| (key(later) == key(kept)).then(|| kept.add(later)).is_some());
        self.tasks.len()
    }

    /// The mean reward of each task that gives rewards, after its number.
    pub(crate) fn mean_rewards(&self) -> impl Iterator<Item = (u32, f64)> {
        self.rewards.chunk_by(|((a, _), _), ((b, _), _)| a == b).map(|trials| {
            let ((task, _), _) = trials[0];
            (task, trials.iter().map(|(_, reward)| reward).sum::<f64>() / trials.len() as f64)
        })
    }

    /// The tasks that have a verdict.
    pub(crate) fn graded(&self) -> impl Iterator<Item = &TaskScore> {
        self.tasks.iter().filter(|score| score.graded.trials > 0)
    }

    /// The tasks that have a verdict in both of two groups.
    pub(crate) fn shared_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = [&'a TaskScore; 2]> {
        let mut theirs = other.graded().peekable();
        self.graded().filter_map(move |own| {
            while theirs.next_if(|score| score.task < own.task).is_some() {}
            Some([own, theirs.next_if(|score| score.task == own.task)?])
        })
    }

    /// How many of its trials were never run, since its arm was stopped early.
    pub(crate) fn dropped(&self) -> u64 {
        self.stops.get(&Stop::Dropped).copied().unwrap_or_default()
    }

    /// Whether its results end where they looked bad, which makes any test or correlation of them unsound.
    pub(crate) fn stopped_early(&self) -> bool {
        self.dropped() > 0
    }

    pub(crate) fn is_choice(&self) -> bool {
        self.setting == Setting::Choice.as_str()
    }
}

pub(crate) fn is_audit(row: &Row) -> bool {
    row.loop_name.as_deref() == Some(Arm::AUDIT) || row.audit_score.is_some()
}

fn count(counts: &mut BTreeMap<String, u64>, name: &str) {
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => drop(counts.insert(name.to_owned(), 1)),
    }
}

/// Settings go from the cheapest to `full`.
pub(crate) fn setting_order(setting: &str) -> (bool, &str) {
    (setting == Setting::Full.as_str(), setting)
}
