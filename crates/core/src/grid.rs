//! The order of a sweep's trials, so that any one can be found from its index without listing the rest.

use serde_json::json;

use crate::{Digest, Plan, Setting};

/// A sweep's trials, ordered by repeat, seeded task, setting and arm.
///
/// Arms vary fastest, so a sweep that is stopped early has still compared like with like. Trial ids
/// rest on this order, which is therefore part of the stored format.
#[derive(Debug, Clone, Default)]
pub struct Grid {
    /// Each task, in its seeded order, with each setting that it has.
    courses: Vec<(usize, Setting)>,
    arms: u64,
    repeats: u64,
}

/// Which trial an index stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    /// The repeat, from 0.
    pub repeat: u32,
    /// An index into the plan's tasks.
    pub task: usize,
    /// The setting.
    pub setting: Setting,
    /// An index into the plan's arms.
    pub arm: usize,
}

impl Grid {
    /// Lays out a plan's trials.
    pub fn new(plan: &Plan) -> Self {
        let mut tasks: Vec<_> = plan.tasks.iter().enumerate().collect();
        tasks.sort_by_cached_key(|(_, task)| Digest::of_json(json!([plan.seed, task.id])));

        let mut courses = Vec::new();
        for (index, task) in tasks {
            let settings = plan.settings.iter().filter(|setting| task.course(**setting).is_some());
            courses.extend(settings.map(|setting| (index, *setting)));
        }
        Self { courses, arms: plan.arms.len() as u64, repeats: plan.repeats.into() }
    }

    /// How many trials there are.
    pub fn trials(&self) -> u64 {
        self.heats().saturating_mul(self.arms)
    }

    /// How many heats there are. A heat is every arm on one task, setting and repeat.
    pub fn heats(&self) -> u64 {
        self.repeats.saturating_mul(self.courses.len() as u64)
    }

    /// The heat that a trial is in.
    pub fn heat_of(&self, index: u64) -> u64 {
        index / self.arms
    }

    /// The index of an arm's trial in a heat.
    pub fn index(&self, heat: u64, arm: usize) -> u64 {
        heat * self.arms + arm as u64
    }

    /// The trial at an index below [`Self::trials`].
    pub fn cell(&self, index: u64) -> Cell {
        let heat = self.heat_of(index);
        let per_repeat = self.courses.len() as u64;
        let (task, setting) = self.courses[(heat % per_repeat) as usize];
        Cell { repeat: (heat / per_repeat) as u32, task, setting, arm: (index % self.arms) as usize }
    }

    /// The indices of one task's trials.
    pub fn trials_of(&self, task: usize) -> impl Iterator<Item = u64> {
        let heats = (0..self.heats()).filter(move |heat| self.cell(self.index(*heat, 0)).task == task);
        heats.flat_map(|heat| self.index(heat, 0)..self.index(heat + 1, 0))
    }
}
