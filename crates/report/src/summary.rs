//! A report's figures, from rows of results.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use loopyard_core::{Arm, Money, Role, Row, Setting, Stop};
use loopyard_stats::{Cluster, mean_rate, rate_interval};
use serde::Serialize;

use crate::{
    AgentCorrelation, AuditSummary, Behaviour, Correlation, Effect, Missed, Pairing, Rules, Upkeep, agents,
    upkeep::{self, Runs},
};

/// What a sweep, or a file of results, shows. Rates run from 0 to 1, and what is unknown is `None`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    /// The sweep's id, or the file's path.
    pub sweep: String,
    /// The sweep's name.
    pub name: Option<String>,
    /// How many tasks there are.
    pub tasks: usize,
    /// How many questions there are.
    pub questions: usize,
    /// The rules that its results were scored again by.
    pub rules: Rules,
    /// Each arm in each setting, the best first within a setting.
    pub arms: Vec<ArmSummary>,
    /// How each two settings agree.
    pub correlations: Vec<Correlation>,
    /// How each two agents agree on the controllers.
    pub agent_correlations: Vec<AgentCorrelation>,
    /// What answering the questions with no evidence scores, the best first.
    pub shortcuts: Vec<Shortcut>,
    /// What each support changes in the arms that evolve.
    pub effects: Vec<Effect>,
    /// What the answer keys hold and no audit found.
    pub missed_by_all: Vec<Missed>,
}

/// A way to answer questions that reads no evidence.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Shortcut {
    /// Its name.
    pub shortcut: String,
    /// Its expected accuracy.
    pub accuracy: f64,
}

/// One arm in one setting.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ArmSummary {
    /// The arm's name.
    pub arm: String,
    /// The setting.
    pub setting: String,
    /// Set if the arm is not ranked.
    pub role: Option<Role>,
    /// Whether it is a baseline, if the results tell.
    pub calls_model: Option<bool>,
    /// All its trials.
    pub trials: u64,
    /// Those with a verdict. The rate and the costs are of these alone.
    pub graded: u64,
    /// The share that is graded.
    pub coverage: f64,
    /// Strict successes.
    pub successes: u64,
    /// The strict success rate: the mean over tasks of each task's rate. In `choice`, the accuracy.
    pub ssr: Option<f64>,
    /// The lower end of its 95% interval.
    pub ssr_low: Option<f64>,
    /// The upper end.
    pub ssr_high: Option<f64>,
    /// The rate if every ungraded trial had failed.
    pub ssr_worst: f64,
    /// The rate if every ungraded trial had succeeded.
    pub ssr_best: f64,
    /// How many trials ended for each reason.
    pub stops: BTreeMap<Stop, u64>,
    /// In `choice`, the share of the graded answers that cannot be read.
    pub invalid_rate: Option<f64>,
    /// How many tasks were solved 0, 1, … K times, of those with a verdict for all K repeats.
    pub stability: Vec<u64>,
    /// How it kept its code, if it evolves.
    #[serde(flatten)]
    pub upkeep: Upkeep,
    /// Whether its loop is `audit`, which no test judges. Its success is to miss nothing in a key.
    pub is_audit: bool,
    /// What its trials' audits found.
    pub audit: Option<AuditSummary>,
    /// How its controller behaved.
    pub behaviour: Option<Behaviour>,
    /// Its place among controllers and agents, if there are several agents.
    pub pairing: Option<Pairing>,
    /// The mean cost of a trial at list price, by role.
    pub cost_by_role_usd: BTreeMap<String, Option<f64>>,
    /// The mean cost of a trial at list price.
    pub cost_per_trial_usd: Option<f64>,
    /// The whole cost at list price, over the successes.
    pub cost_per_success_usd: Option<f64>,
    /// What was really spent, on ungraded trials too.
    pub billed_usd: Option<f64>,
    /// Calls that `billed_usd` leaves out, because their charge is unknown.
    pub unpriced_calls: u64,
    /// Trials whose agent changed a protected path.
    pub tampered: u64,
    /// How many trials had each exception.
    pub exceptions: BTreeMap<String, u64>,
}

/// One arm's rows in one setting.
pub(crate) struct Group<'a> {
    pub(crate) arm: &'a str,
    pub(crate) setting: &'a str,
    pub(crate) rows: Vec<&'a Row>,
    /// By the task's id.
    pub(crate) tasks: BTreeMap<&'a str, TaskScore>,
}

/// One arm's trials of one task.
#[derive(Clone, Copy)]
pub(crate) struct TaskScore {
    pub(crate) graded: Cluster,
    ungraded: u32,
    /// Of the graded trials.
    pub(crate) cost: Option<Money>,
}

impl Report {
    /// Sums up some results.
    pub fn new(sweep: String, name: Option<String>, rows: &[Row]) -> Self {
        Self::of(Rules::default(), sweep, name, rows)
    }

    fn of(rules: Rules, sweep: String, name: Option<String>, rows: &[Row]) -> Self {
        let (groups, gamma) = (groups(rows), rules.gamma.unwrap_or(1.0));
        let pairings = agents::pairings(&groups);
        let mut arms: Vec<_> =
            groups.iter().map(|group| group.summary(pairings.get(group.arm).cloned(), gamma)).collect();
        arms.sort_by(|a, b| {
            let rate = |arm: &ArmSummary| arm.ssr.unwrap_or(-1.0);
            let by_kind = (setting_order(&a.setting), a.is_audit, a.role).cmp(&(
                setting_order(&b.setting),
                b.is_audit,
                b.role,
            ));
            let score = |arm: &ArmSummary| {
                let recall = arm.audit.as_ref().and_then(|audit| Some(audit.by_key.as_ref()?.recall?.mean));
                arm.upkeep.evoscore.or(recall).unwrap_or(f64::MIN)
            };
            let by_merit = score(b).total_cmp(&score(a)).then(rate(b).total_cmp(&rate(a)));
            by_kind.then(by_merit).then(a.arm.cmp(&b.arm))
        });
        arms.chunk_by_mut(|a, b| a.setting == b.setting).for_each(upkeep::rank);

        let count = |is_choice: bool| {
            let alike = groups.iter().filter(|group| group.is_choice() == is_choice);
            alike.flat_map(|group| group.tasks.keys()).collect::<BTreeSet<_>>().len()
        };
        Self {
            sweep,
            name,
            tasks: count(false),
            questions: count(true),
            rules,
            arms,
            correlations: Correlation::all(&groups),
            agent_correlations: AgentCorrelation::all(&groups, &pairings),
            shortcuts: shortcuts(rows),
            effects: Effect::all(&groups, gamma),
            missed_by_all: Missed::all(rows),
        }
    }

    /// Sums up some results, scored again by other rules.
    pub fn under(rules: Rules, sweep: String, name: Option<String>, mut rows: Vec<Row>) -> Self {
        rows.iter_mut().for_each(|row| rules.apply(row));
        Self::of(rules, sweep, name, &rows)
    }

    /// Whether every trial has a verdict.
    pub fn is_complete(&self) -> bool {
        self.arms.iter().all(|arm| arm.graded == arm.trials)
    }
}

/// Settings go from the cheapest to `full`.
pub(crate) fn setting_order(setting: &str) -> (bool, &str) {
    (setting == Setting::Full.as_str(), setting)
}

/// Each shortcut's mean over the questions.
fn shortcuts(rows: &[Row]) -> Vec<Shortcut> {
    let questions: BTreeMap<_, _> =
        rows.iter().filter_map(|row| Some((&row.task, &row.contract_choice.as_ref()?.shortcuts))).collect();

    let mut sums = BTreeMap::<&str, f64>::new();
    for (name, chance) in questions.values().copied().flatten() {
        *sums.entry(name).or_default() += chance;
    }
    let mean =
        |(name, sum): (&str, f64)| Shortcut { shortcut: name.into(), accuracy: sum / questions.len() as f64 };
    let mut all: Vec<_> = sums.into_iter().map(mean).collect();
    all.sort_by(|a, b| b.accuracy.total_cmp(&a.accuracy));
    all
}

/// Sorted by name, so that the order of the rows changes nothing.
fn groups(rows: &[Row]) -> Vec<Group<'_>> {
    let mut groups = HashMap::new();
    for row in rows {
        let (arm, setting) = (row.arm.as_str(), row.setting.as_deref().unwrap_or(Setting::Full.as_str()));
        groups
            .entry((arm, setting))
            .or_insert_with(|| Group { arm, setting, rows: Vec::new(), tasks: BTreeMap::new() })
            .add(row);
    }

    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| (group.arm, group.setting));
    groups
}

impl<'a> Group<'a> {
    fn add(&mut self, row: &'a Row) {
        self.rows.push(row);
        let task = self.tasks.entry(&row.task).or_insert(TaskScore {
            graded: Cluster::default(),
            ungraded: 0,
            cost: Some(Money::ZERO),
        });

        let Some(success) = row.success else {
            task.ungraded += 1;
            return;
        };
        task.graded.trials += 1;
        task.graded.successes += u32::from(success);
        task.cost = task.cost.zip(row.cost).map(|(sum, cost)| sum + cost);
    }

    pub(crate) fn role(&self) -> Option<Role> {
        self.rows.iter().find_map(|row| row.role)
    }

    fn is_choice(&self) -> bool {
        self.setting == Setting::Choice.as_str()
    }

    fn summary(&self, pairing: Option<Pairing>, gamma: f64) -> ArmSummary {
        let clusters: Vec<_> =
            self.tasks.values().map(|task| task.graded).filter(|graded| graded.trials > 0).collect();
        let graded: u64 = clusters.iter().map(|cluster| u64::from(cluster.trials)).sum();
        let successes = clusters.iter().map(|cluster| u64::from(cluster.successes)).sum();

        let interval = rate_interval(&clusters);
        let cost: Option<Money> = self.tasks.values().map(|task| task.cost).sum();
        let cost_per = |count: u64| cost.filter(|_| count > 0).map(|cost| cost.usd() / count as f64);

        ArmSummary {
            arm: self.arm.to_owned(),
            setting: self.setting.to_owned(),
            role: self.role(),
            calls_model: self
                .rows
                .iter()
                .find(|row| row.loop_name.is_some())
                .map(|row| !row.models.is_empty()),
            trials: self.rows.len() as u64,
            graded,
            coverage: graded as f64 / self.rows.len() as f64,
            successes,
            ssr: mean_rate(clusters.iter().copied()),
            ssr_low: interval.map(|interval| interval.low),
            ssr_high: interval.map(|interval| interval.high),
            ssr_worst: self.rate_if_ungraded(false),
            ssr_best: self.rate_if_ungraded(true),
            stops: tally(self.rows.iter().filter_map(|row| row.stop)),
            invalid_rate: (self.is_choice() && graded > 0 && self.rows.iter().any(|row| row.stop.is_some()))
                .then(|| {
                    self.graded().filter(|row| row.stop == Some(Stop::Violation)).count() as f64
                        / graded as f64
                }),
            stability: self.stability(),
            upkeep: Upkeep::of(&Runs::of(self), gamma),
            is_audit: self
                .rows
                .iter()
                .any(|row| row.loop_name.as_deref() == Some(Arm::AUDIT) || row.audit_score.is_some()),
            audit: AuditSummary::of(self),
            behaviour: Behaviour::of(&self.rows),
            pairing,
            cost_by_role_usd: self.cost_by_role(graded),
            cost_per_trial_usd: cost_per(graded),
            cost_per_success_usd: cost_per(successes),
            billed_usd: self.rows.iter().map(|row| row.billed).sum::<Option<Money>>().map(Money::usd),
            unpriced_calls: self.rows.iter().filter_map(|row| row.unpriced_calls).map(u64::from).sum(),
            tampered: self.rows.iter().filter(|row| !row.tampered.is_empty()).count() as u64,
            exceptions: tally(self.rows.iter().flat_map(|row| row.exceptions.iter().cloned())),
        }
    }

    fn graded(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().copied().filter(|row| row.success.is_some())
    }

    fn stability(&self) -> Vec<u64> {
        let repeats =
            self.tasks.values().map(|task| task.graded.trials + task.ungraded).max().unwrap_or_default();
        let mut counts = vec![0; repeats as usize + 1];
        for task in self.tasks.values().filter(|task| task.graded.trials == repeats) {
            counts[task.graded.successes as usize] += 1;
        }
        counts
    }

    fn cost_by_role(&self, graded: u64) -> BTreeMap<String, Option<f64>> {
        let roles: BTreeSet<_> = self.graded().flat_map(|row| row.models.keys()).collect();
        let mean = |role: &String| {
            let cost: Option<Money> =
                self.graded().filter_map(|row| row.models.get(role)).map(|it| it.cost).sum();
            (role.clone(), cost.map(|cost| cost.usd() / graded as f64))
        };
        roles.into_iter().map(mean).collect()
    }

    fn rate_if_ungraded(&self, succeeded: bool) -> f64 {
        let filled = self.tasks.values().map(|TaskScore { graded, ungraded, .. }| Cluster {
            successes: graded.successes + if succeeded { *ungraded } else { 0 },
            trials: graded.trials + ungraded,
        });
        mean_rate(filled).unwrap_or_default()
    }
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, u64> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}
