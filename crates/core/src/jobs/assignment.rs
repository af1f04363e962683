//! A leased job, with all that a worker needs to do it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Arm, Digest, Job, LeaseId, Model, Origin, Prepared, Provider, Question, Review, Setting, Task};

/// A leased job.
#[derive(Clone, PartialEq)]
pub struct Assignment {
    /// The lease.
    pub lease: LeaseId,
    /// The job's place in its sweep.
    pub job: Job,
    /// What there is to do.
    pub work: Work,
    /// How to reach the arm's providers.
    pub providers: BTreeMap<String, Provider>,
    /// The model that the task's verifier calls, if it calls one.
    pub judge: Option<Model>,
    /// Whether calls must be paid for from an allowance.
    pub budgeted: bool,
    /// The sweep's priority.
    pub priority: i32,
}

/// What a job consists of.
#[derive(Clone, PartialEq)]
pub enum Work {
    /// Run a task's `setup` and its controls.
    Prepare {
        /// The task.
        task: Box<Task>,
        /// What the sweep needs of the task.
        needs: TaskNeeds,
    },
    /// Run a trial, or the rest of one.
    Trial(Box<TrialWork>),
    /// Grade a trial's stored work again, and call no model.
    Regrade(Box<TrialWork>),
    /// Ask a model one question, with no sandbox.
    Question(Box<QuestionWork>),
}

impl Work {
    /// The task, unless the job is a question.
    pub fn task(&self) -> Option<&Task> {
        match self {
            Self::Prepare { task, .. } => Some(task),
            Self::Trial(trial) | Self::Regrade(trial) => Some(&trial.task),
            Self::Question(_) => None,
        }
    }

    /// The id of the task or the question.
    pub fn subject(&self) -> &str {
        match self {
            Self::Prepare { task, .. } => &task.id,
            Self::Trial(trial) | Self::Regrade(trial) => &trial.task.id,
            Self::Question(asked) => &asked.question.id,
        }
    }
}

/// One trial of a task.
#[derive(Clone, PartialEq)]
pub struct TrialWork {
    /// The task.
    pub task: Task,
    /// The arm.
    pub arm: Arm,
    /// The setting.
    pub setting: Setting,
    /// The repeat.
    pub repeat: u32,
    /// The sweep's seed.
    pub seed: u64,
    /// The result of preparing the task.
    pub prepared: Prepared,
    /// What to prepare again, on a worker that cannot use that result.
    pub needs: TaskNeeds,
    /// Where a forked trial starts, until it has a record of its own.
    pub origin: Option<Origin>,
    /// The record to go on from, or to grade.
    pub record: Option<Digest>,
    /// A person's review, which the record waits for.
    pub review: Option<Review>,
    /// The ids of the tests that the task's trials have found to be flaky.
    pub flaky: BTreeSet<String>,
    /// The [`GRADER_VERSION`](crate::GRADER_VERSION) that the sweep began with.
    pub grader_version: u32,
}

/// One trial of a question.
#[derive(Clone, PartialEq)]
pub struct QuestionWork {
    /// The question.
    pub question: Question,
    /// The arm whose controller answers.
    pub arm: Arm,
    /// The setting, which tells what kind of question it is.
    pub setting: Setting,
}

/// What a sweep needs of a task.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TaskNeeds {
    /// The settings that the task is run in.
    pub settings: Vec<Setting>,
    /// Whether some arm is tested after each stage.
    pub tests_each_stage: bool,
    /// Whether some arm is tested after each round, against the last stage's tests.
    pub tests_each_round: bool,
    /// Whether the task is run even if it fails its controls.
    pub keep_unsound: bool,
}

impl TaskNeeds {
    /// The needs of a sweep whose arms are all tested after each stage.
    pub fn usual(settings: &[Setting]) -> Self {
        Self {
            settings: settings.into(),
            tests_each_stage: true,
            tests_each_round: false,
            keep_unsound: false,
        }
    }
}
