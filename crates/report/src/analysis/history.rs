//! Makes a history of earlier results, and orders tasks by it.

use std::collections::BTreeMap;

use loopyard_core::{History, Row, TaskHistory, seeded_draw};
use loopyard_stats::{Cluster, order_by_history};

use crate::analysis::group::{is_audit, setting_order};

/// The arms of a new sweep are more like the best of the earlier ones than like the rest.
const BEST_ARMS: usize = 20;

/// The results of one sweep or file, as they are gathered for a history.
#[derive(Default)]
pub struct EarlierResults {
    /// By setting, arm and task.
    scores: BTreeMap<String, BTreeMap<String, BTreeMap<String, Cluster>>>,
}

impl EarlierResults {
    /// Adds a trial, if it is a model's and has a verdict.
    pub fn add(&mut self, row: Row) {
        let is_baseline = row.loop_name.is_some() && row.models.is_empty();
        if let Some(success) = row.success.filter(|_| !is_baseline && !is_audit(&row)) {
            let arms = self.scores.entry(row.setting_name().into()).or_default();
            let score = arms.entry(row.arm).or_default().entry(row.task).or_default();
            score.successes += u32::from(success);
            score.trials += 1;
        }
    }

    /// How the best arms did on each of the tasks that are wanted, in the setting that runs most of a task.
    pub fn of_best_arms(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, TaskHistory)> {
        let last = self.scores.iter().max_by_key(|(setting, _)| setting_order(setting));
        let rates = |tasks: &BTreeMap<String, Cluster>| {
            let wanted = tasks.iter().filter(|(id, _)| is_wanted(id));
            wanted
                .map(|(id, it)| (id.clone(), f64::from(it.successes) / f64::from(it.trials)))
                .collect::<Vec<_>>()
        };
        let mut arms: Vec<_> = last.into_iter().flat_map(|(_, arms)| arms.values()).map(rates).collect();

        // By the tasks solved, since an arm that was stopped early has a rate on only some.
        let solved = |rates: &[(String, f64)]| rates.iter().map(|(_, rate)| rate).sum::<f64>();
        arms.sort_by(|a, b| solved(b).total_cmp(&solved(a)));
        arms.into_iter()
            .take(BEST_ARMS)
            .flatten()
            .map(|(id, solved)| (id, TaskHistory { arms: 1, solved }))
            .collect()
    }
}

/// The indices of some tasks' ids, in the order that a sweep with this history and seed meets them.
pub fn order_of_tasks<'a>(history: &History, seed: u64, ids: impl Iterator<Item = &'a String>) -> Vec<usize> {
    order_by_history(&ids.map(|id| (history.rate(id), seeded_draw(seed, id).fraction())).collect::<Vec<_>>())
}
