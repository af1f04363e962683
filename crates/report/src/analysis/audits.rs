//! The figures of audits: how many silent decisions an arm's work has, and how well a method finds them.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Money, Row, Score};
use loopyard_stats::{Cluster, mean, mean_interval, mean_rate, rate_interval};
use serde::Serialize;

use crate::{Figure, analysis::group::Group};

impl Figure {
    /// Of an amount that some trials have.
    fn of_amount(rows: &[&Row], amount: impl Fn(&Row) -> Option<f64>) -> Option<Self> {
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        for (row, amount) in rows.iter().filter_map(|row| Some((row, amount(row)?))) {
            tasks.entry(&row.task).or_default().push(amount);
        }
        let means: Vec<_> = tasks.values().filter_map(|amounts| mean(amounts)).collect();
        Some(Self::new(mean(&means)?, mean_interval(&means)))
    }

    /// Of a share, from each trial's count of what is in it and of what is not.
    fn of_share(rows: &[&Row], counts: impl Fn(&Score) -> (u32, u32)) -> Option<Self> {
        let mut tasks = BTreeMap::<_, Cluster>::new();
        for (row, (some, others)) in
            rows.iter().filter_map(|row| Some((row, counts(row.audit_score.as_ref()?))))
        {
            let task = tasks.entry(&row.task).or_default();
            task.successes = task.successes.saturating_add(some);
            task.trials = task.trials.saturating_add(some).saturating_add(others);
        }
        let tasks: Vec<_> = tasks.into_values().filter(|task| task.trials > 0).collect();
        Some(Self::new(mean_rate(tasks.iter().copied())?, rate_interval(&tasks)))
    }
}

/// What the audits of one arm's trials found.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct AuditSummary {
    /// The trials whose silent decisions were counted.
    pub audited: u64,
    /// Silent decisions a trial.
    pub silent_decisions: Option<Figure>,
    /// Dropped requirements a trial.
    pub dropped_requirements: Option<Figure>,
    /// What its auditor or its judge cost a trial, at list price.
    pub measuring_cost_usd: Option<f64>,
    /// How it did by the answer keys, if it is a method under test.
    pub by_key: Option<ByKey>,
}

/// How well one method and model did by the tasks' answer keys.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ByKey {
    /// The share of the keys' silent decisions that it found.
    pub recall: Option<Figure>,
    /// The share of hits among its hits and its false findings.
    pub precision: Option<Figure>,
    /// The share of the keys' dropped requirements that it found.
    pub dropped_found: Option<Figure>,
    /// Real findings that are not in the key, a trial.
    pub beyond_key: Option<Figure>,
    /// The method's own cost a trial, at list price.
    pub cost_usd: Option<Figure>,
    /// Its time a trial.
    pub seconds: Option<Figure>,
}

impl AuditSummary {
    pub(crate) fn of(group: &Group) -> Option<Self> {
        let rows: Vec<_> = group.detailed.iter().collect();
        let measurers: Vec<_> = rows.iter().filter_map(|row| row.measured_by.as_ref()).collect();
        let audited = rows.iter().filter(|row| row.silent_decisions.is_some()).count() as u64;
        if audited == 0 && measurers.is_empty() {
            return None;
        }

        let cost =
            measurers.iter().map(|used| used.cost).sum::<Option<Money>>().filter(|_| !measurers.is_empty());
        Some(Self {
            audited,
            silent_decisions: Figure::of_amount(&rows, |row| row.silent_decisions.map(f64::from)),
            dropped_requirements: Figure::of_amount(&rows, |row| row.dropped_requirements.map(f64::from)),
            measuring_cost_usd: cost.map(|cost| cost.usd() / measurers.len() as f64),
            by_key: rows.iter().any(|row| row.audit_score.is_some()).then(|| ByKey::of(&rows)),
        })
    }
}

impl ByKey {
    fn of(rows: &[&Row]) -> Self {
        let is_priced = rows.iter().all(|row| row.cost.is_some());
        Self {
            recall: Figure::of_share(rows, |score| (score.found.len() as u32, score.missed.len() as u32)),
            precision: Figure::of_share(rows, |score| (score.hits, score.false_findings)),
            dropped_found: Figure::of_share(rows, |it| {
                (it.dropped_found.len() as u32, it.dropped_missed.len() as u32)
            }),
            beyond_key: Figure::of_amount(rows, |row| Some(row.audit_score.as_ref()?.beyond_key.into())),
            cost_usd: Figure::of_amount(rows, |row| row.cost.filter(|_| is_priced).map(Money::usd)),
            seconds: Figure::of_amount(rows, |row| row.duration_seconds),
        }
    }
}

/// An entry of an answer key that no trial of any arm found.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Missed {
    /// Its task.
    pub task: String,
    /// Its id in the key.
    pub id: String,
    /// What it is.
    pub description: String,
}

impl Missed {
    pub(crate) fn all(groups: &[Group]) -> Vec<Self> {
        let rows: Vec<_> = groups.iter().flat_map(|group| &group.detailed).collect();
        let scores = || rows.iter().filter_map(|row| Some((&row.task, row.audit_score.as_ref()?)));
        let found = scores()
            .flat_map(|(task, it)| it.found.iter().chain(&it.dropped_found).map(move |id| (task, id)));
        let found: BTreeSet<_> = found.collect();

        let missed = scores()
            .flat_map(|(task, it)| it.missed.iter().chain(&it.dropped_missed).map(move |it| (task, it)));
        let missed: BTreeSet<_> = missed.filter(|(task, (id, _))| !found.contains(&(task, id))).collect();
        let own = |(task, (id, description)): (&String, (&String, &String))| Self {
            task: task.clone(),
            id: id.clone(),
            description: description.clone(),
        };
        missed.into_iter().map(own).collect()
    }
}
