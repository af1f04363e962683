//! The order of a sweep's trials, so that any one can be found from its index without listing the rest.

use std::sync::Arc;

use serde_json::json;

use crate::{Digest, Plan, Setting};

/// A sweep's trials, ordered by repeat, seeded subject, setting and arm.
///
/// Arms vary fastest, so a sweep that is stopped early has still compared like with like. Where an arm
/// does not take a subject, its place holds no trial. Trial ids rest on this order, which is therefore
/// part of the stored format.
#[derive(Debug, Clone, Default)]
pub struct Grid {
    /// The blocks of one repeat.
    blocks: Vec<Block>,
    arms: u64,
    repeats: u64,
}

#[derive(Debug, Clone)]
struct Block {
    subject: Subject,
    setting: Setting,
    /// The indices of the arms that take it, if not all do.
    only: Option<Arc<[usize]>>,
}

/// What a trial is run on, by its index in the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// A task, from its start.
    Task(usize),
    /// A question.
    Question(usize),
    /// A task, from a control point of another trial.
    Fork {
        /// The fork.
        fork: usize,
        /// Its task.
        task: usize,
    },
}

impl Subject {
    /// The index of its task, unless it is a question.
    pub fn task(self) -> Option<usize> {
        match self {
            Self::Task(task) | Self::Fork { task, .. } => Some(task),
            Self::Question(_) => None,
        }
    }
}

/// Which trial an index stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    /// The repeat, from 0.
    pub repeat: u32,
    /// What it is run on.
    pub subject: Subject,
    /// The setting.
    pub setting: Setting,
    /// An index into the plan's arms.
    pub arm: usize,
}

impl Grid {
    /// Lays out a plan's trials. A plan with forks runs its tasks only from those.
    pub fn new(plan: &Plan) -> Self {
        let mut blocks = of_questions(plan);
        blocks.extend(if plan.forks.is_empty() { of_tasks(plan) } else { of_forks(plan) });
        Self { blocks, arms: plan.arms.len() as u64, repeats: plan.repeats.into() }
    }

    /// How many trials there are.
    pub fn trials(&self) -> u64 {
        let arms = |block: &Block| block.only.as_ref().map_or(self.arms, |only| only.len() as u64);
        self.blocks.iter().map(arms).sum::<u64>().saturating_mul(self.repeats)
    }

    /// How many indices there are, those that hold no trial included.
    pub fn places(&self) -> u64 {
        self.blocks().saturating_mul(self.arms)
    }

    /// How many blocks there are. A block is every arm on one subject, setting and repeat.
    pub fn blocks(&self) -> u64 {
        self.repeats.saturating_mul(self.blocks.len() as u64)
    }

    /// The block that a trial is in.
    pub fn block_of(&self, index: u64) -> u64 {
        index / self.arms
    }

    /// The index of an arm's trial in a block.
    pub fn index(&self, block: u64, arm: usize) -> u64 {
        block * self.arms + arm as u64
    }

    fn block(&self, index: u64) -> &Block {
        &self.blocks[(self.block_of(index) % self.blocks.len() as u64) as usize]
    }

    /// Whether an index holds a trial.
    pub fn has(&self, index: u64) -> bool {
        let arm = || (index % self.arms) as usize;
        index < self.places() && self.block(index).only.as_ref().is_none_or(|only| only.contains(&arm()))
    }

    /// The trial at an index below [`Self::places`].
    pub fn cell(&self, index: u64) -> Cell {
        let Block { subject, setting, .. } = *self.block(index);
        let repeat = (self.block_of(index) / self.blocks.len() as u64) as u32;
        Cell { repeat, subject, setting, arm: (index % self.arms) as usize }
    }

    /// The blocks of one setting, in order.
    pub fn blocks_in(&self, setting: Setting) -> impl Iterator<Item = u64> {
        (0..self.blocks()).filter(move |block| self.block(self.index(*block, 0)).setting == setting)
    }

    /// The indices of one task's trials.
    pub fn trials_of(&self, task: usize) -> impl Iterator<Item = u64> {
        let is_of_task = move |block: &u64| self.block(self.index(*block, 0)).subject.task() == Some(task);
        let places = (0..self.blocks()).filter(is_of_task);
        places
            .flat_map(|block| self.index(block, 0)..self.index(block + 1, 0))
            .filter(|index| self.has(*index))
    }
}

/// The indices of some tasks' or questions' ids, in the order that a sweep with this seed meets them.
pub fn seeded_order<'a>(seed: u64, ids: impl Iterator<Item = &'a String>) -> impl Iterator<Item = usize> {
    let mut ids: Vec<_> = ids.enumerate().collect();
    ids.sort_by_cached_key(|(_, id)| seeded_draw(seed, id));
    ids.into_iter().map(|(index, _)| index)
}

/// The random number of a task or a question, in a sweep with this seed.
pub fn seeded_draw(seed: u64, id: &str) -> Digest {
    Digest::of_json(json!([seed, id]))
}

fn of_questions(plan: &Plan) -> Vec<Block> {
    let controllers = Arc::<[usize]>::from(plan.answerers());
    let block = |index: usize| Block {
        subject: Subject::Question(index),
        setting: match plan.questions[index].ideal {
            Some(_) => Setting::Choice,
            None if plan.settings == [Setting::Scan] => Setting::Scan,
            None => Setting::Draft,
        },
        only: Some(controllers.clone()),
    };
    seeded_order(plan.seed, plan.questions.iter().map(|question| &question.id)).map(block).collect()
}

fn of_tasks(plan: &Plan) -> Vec<Block> {
    let order: Vec<_> = match plan.history.as_ref().filter(|history| !history.order.is_empty()) {
        Some(history) => history.order.iter().map(|task| *task as usize).collect(),
        None => seeded_order(plan.seed, plan.tasks.iter().map(|task| &task.id)).collect(),
    };
    let mut blocks = Vec::new();
    for index in order {
        let settings =
            plan.settings.iter().filter(|setting| plan.tasks[index].select_stages(**setting).is_some());
        blocks.extend(settings.map(|&setting| Block { subject: Subject::Task(index), setting, only: None }));
    }
    blocks
}

fn of_forks(plan: &Plan) -> Vec<Block> {
    let block = |(index, fork): (usize, &crate::Fork)| Block {
        subject: Subject::Fork { fork: index, task: fork.task as usize },
        setting: fork.setting,
        only: Some(fork.branches.iter().map(|branch| branch.arm as usize).collect()),
    };
    plan.forks.iter().enumerate().map(block).collect()
}

impl Plan {
    /// The id of a subject's task or question.
    pub fn id_of(&self, subject: Subject) -> &str {
        match subject {
            Subject::Task(task) | Subject::Fork { task, .. } => &self.tasks[task].id,
            Subject::Question(question) => &self.questions[question].id,
        }
    }
}
