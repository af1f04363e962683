//! What a schedule's run is held against: one sweep, or its recent runs pooled.

use std::collections::{HashMap, HashSet};

use loopyard_core::{Query, Row};

use crate::{Aggregator, Comparison};

/// Some earlier runs. The latest says which arms and tasks there are, and the others only add trials to those, so an
/// arm or a task that has gone or changed is news once, and two versions of a task are never pooled.
pub struct Baseline {
    aggregator: Aggregator,
    has_latest: bool,
    /// The arms and the tasks in each setting, and each task's hash when it last had a verdict.
    arms: HashSet<(String, String)>,
    tasks: HashSet<(String, String)>,
    versions: HashMap<(String, String), Option<String>>,
    /// The trials that did the work so far, each with an arm that has its result. Reused work is no new evidence.
    works: HashSet<(String, String)>,
}

impl Baseline {
    /// An empty one, which a comparison calls by this name.
    pub fn new(name: String) -> Self {
        Self {
            aggregator: Aggregator::new(named(name)),
            has_latest: false,
            arms: HashSet::new(),
            tasks: HashSet::new(),
            versions: HashMap::new(),
            works: HashSet::new(),
        }
    }

    /// Adds a run that is older than those so far.
    pub fn add(&mut self, rows: impl Iterator<Item = Row>) {
        for mut row in rows {
            let [arm, task] = [&row.arm, &row.task].map(|name| (row.setting_name().to_owned(), name.clone()));
            if self.has_latest {
                row.prompts_hash = None;
            } else {
                self.arms.insert(arm.clone());
                self.tasks.insert(task.clone());
            }
            if !self.arms.contains(&arm) || !self.tasks.contains(&task) {
                continue;
            }

            if row.success.is_none() {
                row.task_hash = None;
            } else if *self.versions.entry(task).or_insert_with(|| row.task_hash.clone()) != row.task_hash {
                continue;
            }
            let work = row.reused_from.clone().or(row.trial.clone());
            if work.is_none_or(|work| self.works.insert((work, row.arm.clone()))) {
                self.aggregator.add(row, "");
            }
        }
        self.has_latest = true;
    }

    /// How a run differs from it.
    pub fn compare(mut self, name: String, rows: impl Iterator<Item = Row>) -> Comparison {
        self.aggregator.turn_to(named(name));
        rows.for_each(|row| self.aggregator.add(row, ""));
        self.aggregator.comparison()
    }
}

fn named(name: String) -> Query {
    Query { sweeps: vec![name], ..Query::default() }
}
