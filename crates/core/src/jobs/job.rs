//! What passes between a coordinator and a worker: offers, allowances and updates.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{Call, Digest, Fault, LeaseId, Money, Outcome, Round, SandboxKind, Suspension, SweepId};

/// A piece of a sweep that a worker can lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Job {
    /// Run `setup` and find the required tests, for the task at this index of the plan.
    Prepare(u32),
    /// Run the trial at this index of the grid.
    Trial(u64),
    /// Grade the stored work of the trial at this index of the grid, calling no model.
    Grade(u64),
}

impl Job {
    /// The index of the trial that the job is about, if it is about one.
    pub fn trial(self) -> Option<u64> {
        match self {
            Self::Prepare(_) => None,
            Self::Trial(index) | Self::Grade(index) => Some(index),
        }
    }
}

/// What a worker can do, and how much more of it.
#[derive(Debug, Clone, PartialEq)]
pub struct Offer {
    /// The worker's name, which is new each time that it starts.
    pub worker: String,
    /// Its kind of sandbox.
    pub sandbox: SandboxKind,
    /// The version of each loop that it has.
    pub loops: BTreeMap<String, u32>,
    /// The [keys](crate::Environment::key) of the environments that it has ready.
    pub environments: BTreeSet<Digest>,
    /// The only sweep that it serves, if it is embedded in a `run`.
    pub sweep: Option<SweepId>,
    /// How many more jobs it can take.
    pub slots: u32,
}

/// The work that there is for a fleet of workers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Demand {
    /// The jobs that are leased, or could be if there were workers enough.
    pub jobs: u64,
    /// How many jobs each busy worker holds, by its name.
    pub held: BTreeMap<String, u32>,
}

/// What all the trials of a task share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    /// A hash of the programs that it was made with. A worker that has others must make its own.
    pub system: Digest,
    /// The layers of `/env`, as `setup` left it.
    pub env: Vec<Digest>,
    /// The layer of what `setup` changed in the workspace.
    pub workspace: Option<Digest>,
    /// The required tests of each stage that has a solution, by the names of the setting and the stage.
    pub references: BTreeMap<String, Digest>,
    /// The same for the stages that arms evolve toward.
    pub targets: BTreeMap<String, Digest>,
    /// Whether its own verifier rewarded its solution, which shows that the verifier works.
    pub is_proven: bool,
    /// Why it failed its controls, in a sweep that keeps such tasks.
    pub unsound: Option<String>,
}

impl Prepared {
    /// How the fault of a task that fails its controls starts.
    pub const UNSOUND: &str = "it is unsound: ";

    /// The exception of a trial of such a task, in a sweep that keeps them.
    pub const UNSOUND_EXCEPTION: &str = "unsound task";
}

/// The most that a call may cost, with each of three caps on its reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Need {
    /// With the model's own cap.
    pub full: Money,
    /// With a cap that nearly every reply stays under.
    pub usual: Money,
    /// With the lowest cap that is worth a call.
    pub least: Money,
    /// What the call may cost if its worker is lost.
    pub exposure: Exposure,
}

/// A bound on what a call that is under way has cost so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exposure {
    /// For its prompt, and for the moments that a provider takes to notice that the caller has gone.
    pub fixed: Money,
    /// For each second of its reply.
    pub per_second: Money,
    /// However long it takes.
    pub most: Money,
}

impl Exposure {
    /// The bound after some time.
    pub fn after(self, time: Duration) -> Money {
        self.most.min(self.fixed + self.per_second * (time.as_secs() + 1))
    }

    /// Whether it is nowhere below another.
    pub fn covers(self, other: Self) -> bool {
        self.fixed >= other.fixed && self.per_second >= other.per_second && self.most >= other.most
    }
}

/// The answer to a worker that needs money for its next call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Allowance {
    /// All that the lease may spend, from its start.
    pub total: Money,
    /// If that is too little: whether there may be room once other leases' calls have ended.
    pub wait: bool,
}

/// A lease whose next call waits for a provider that is throttled or failing.
#[derive(Debug, Clone, PartialEq)]
pub struct Wait {
    /// The lease.
    pub lease: LeaseId,
    /// The model, as `PROVIDER/ID`.
    pub model: String,
    /// How long it has waited.
    pub time: Duration,
}

/// One message from the holder of a lease.
#[derive(Debug, Clone, PartialEq)]
pub struct Update {
    /// The lease.
    pub lease: LeaseId,
    /// Its place among that lease's updates, from 1, so that one sent twice counts once.
    pub number: u64,
    /// What happened.
    pub progress: Progress,
}

/// What a worker tells of its job. The first three keep the lease, and the others end it.
#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    /// A model was called.
    Call(Call),
    /// A round ended.
    Round(Round),
    /// The trial's record was stored inside a round.
    Checkpoint(Digest),
    /// The task is ready for its trials.
    Prepared(Prepared),
    /// The trial was graded.
    Outcome(Box<Outcome>),
    /// The job is handed back, through no fault.
    Suspended(Suspension),
    /// The infrastructure failed.
    Fault(Fault),
    /// This control of an audit failed, so the trial has no verdict.
    Invalid(String),
}

impl Progress {
    /// Whether this is the last update of its lease.
    pub fn is_last(&self) -> bool {
        !matches!(self, Self::Call(_) | Self::Round(_) | Self::Checkpoint(_))
    }
}
