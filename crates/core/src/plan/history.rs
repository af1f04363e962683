//! Earlier results on a sweep's tasks, and the order of tasks that they have set.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What an adaptive sweep knows of its tasks before it begins.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The stored sweeps whose results the coordinator adds, when it accepts the plan.
    pub sweeps: Vec<String>,
    /// How the best earlier arms did, by each task's id.
    pub tasks: BTreeMap<String, TaskHistory>,
    /// The indices of the plan's tasks, in the order that they are run. The coordinator sets it.
    pub order: Vec<u32>,
}

/// How some arms did on one task.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskHistory {
    /// How many have a verdict on it.
    pub arms: u32,
    /// The sum of their rates.
    pub solved: f64,
}

impl History {
    /// Adds the results of more arms.
    pub fn add(&mut self, more: impl IntoIterator<Item = (String, TaskHistory)>) {
        for (id, more) in more {
            let task = self.tasks.entry(id).or_default();
            task.arms = task.arms.saturating_add(more.arms);
            task.solved += more.solved;
        }
    }

    /// A task's rate, if some arm has met it. It is as if one more arm had solved half of it, so it is never 0 or 1.
    pub fn rate(&self, task: &str) -> Option<f64> {
        let TaskHistory { arms, solved } = *self.tasks.get(task)?;
        Some((solved + 0.5) / (f64::from(arms) + 1.0)).filter(|rate| (0.0..=1.0).contains(rate))
    }
}
