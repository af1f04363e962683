//! The events of the journal. All other state is a fold of them.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    Controls, Digest, Ending, Exposure, Job, Money, Outcome, Plan, Review, Round, Row, Ruling, Run, Schedule,
    Setting, Suspicion, SweepId, Task, TrialId, Update,
};

/// One entry of a sweep's stream.
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    /// When the coordinator accepted it.
    pub at: Timestamp,
    /// The index of the trial that it is about, so that a reader need not know the leases.
    pub trial: Option<u64>,
    /// What happened.
    pub change: Change,
}

/// Something that happened to a sweep.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// It was accepted. This is the first event of its stream.
    Submitted(Arc<Plan>),
    /// Its controls were set. This is the second, and may come again.
    Adjusted(Controls),
    /// A worker took a job.
    Leased(Grant),
    /// A lease's allowance was set.
    Allowed {
        /// The lease's number.
        lease: u64,
        /// All that it may now spend, from its start.
        total: Money,
        /// The bound on its calls that are under way.
        exposure: Option<Exposure>,
    },
    /// A worker told of its job.
    Delivered(Update),
    /// A lease was taken back.
    Expired(Expiry),
    /// A trial ended without a verdict.
    Ungraded(Ungraded),
    /// A task could not be prepared. Each of its trials ends in an event of its own.
    TaskFailed {
        /// Its index in the plan.
        task: u32,
        /// The last fault.
        reason: String,
    },
    /// The user paused it.
    Paused,
    /// The user resumed it.
    Resumed,
    /// The user dropped the unfinished trials of the arms at these indices.
    Cancelled(Vec<u32>),
    /// The user raised its repeats to this number, which adds trials.
    Extended(u32),
    /// The user put its ungraded trials back in the queue.
    Retried,
    /// The user asked for its stored work to be graded again.
    Regraded {
        /// The tasks whose tests have changed.
        tasks: Vec<Task>,
        /// The trials to grade.
        work: Vec<StoredWork>,
    },
    /// A person reviewed the round of a trial that was waiting for that.
    Reviewed {
        /// Its index in the grid.
        trial: u64,
        /// What they said.
        review: Review,
    },
    /// A person ruled on whether a trial cheated.
    Ruled {
        /// Its index.
        trial: u64,
        /// The ruling, which replaces any earlier one.
        ruling: Ruling,
    },
    /// A trial was scanned after it had ended.
    Scanned {
        /// Its index.
        trial: u64,
        /// The model, with any question of the user's own. The rules have none.
        scanned_by: Option<String>,
        /// What was found, which replaces all that the same scanner found before.
        suspicions: Vec<Suspicion>,
    },
    /// Results that were made elsewhere were added. A sweep of those has nothing to run.
    Imported {
        /// Some of them.
        rows: Vec<Row>,
    },
    /// A trial took an earlier one's work, and calls no model for it.
    Reused(Box<Reuse>),
    /// An arm was ruled out of the best in a setting, and its trials there that had not begun were dropped.
    Dropped {
        /// Its index in the plan.
        arm: u32,
        /// The setting.
        setting: Setting,
        /// Why.
        reason: String,
    },
    /// The funnel's setting is over, and the arms that were not dropped go on to the later ones.
    Screened,
    /// Its trials' records were let go, and only their figures are kept.
    Pruned,
    /// No trial is left to run.
    Finished,
}

/// A lease as it was granted.
#[derive(Debug, Clone, PartialEq)]
pub struct Grant {
    /// The lease's number.
    pub lease: u64,
    /// The job.
    pub job: Job,
    /// The worker's name.
    pub worker: String,
    /// The [token](crate::LeaseId::token) that its worker must show.
    pub token: u64,
}

/// A lease as it was taken back.
#[derive(Debug, Clone, PartialEq)]
pub struct Expiry {
    /// The lease's number.
    pub lease: u64,
    /// Whether its worker vanished, which costs an attempt. If not, the worker never received it.
    pub vanished: bool,
    /// The most that it can have spent and not reported. With none, that is all the rest of its allowance.
    pub written_off: Option<Money>,
}

/// The end of a trial that has no verdict.
#[derive(Debug, Clone, PartialEq)]
pub struct Ungraded {
    /// Its index in the grid.
    pub trial: u64,
    /// Why.
    pub ending: Ending,
}

/// A finished trial of an earlier sweep, as a trial with the same key takes it.
#[derive(Debug, Clone, PartialEq)]
pub struct Reuse {
    /// The index of the trial that takes it.
    pub trial: u64,
    /// The trial that did the work.
    pub origin: TrialId,
    /// How that came out.
    pub outcome: Outcome,
    /// Its rounds.
    pub rounds: Vec<Round>,
    /// Whether the task's tests have changed since, so that only the work is taken, and is graded anew.
    pub needs_grading: bool,
    /// The ruling on that work.
    pub ruling: Option<Ruling>,
    /// What later scans found in it.
    pub scans: Vec<Suspicion>,
}

/// A graded trial's work.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredWork {
    /// The trial's index in the grid.
    pub trial: u64,
    /// Its [`Record`](crate::Record).
    pub record: Digest,
}

/// What a coordinator needs to know of a finished sweep without reading its stream.
#[derive(Debug, Clone, PartialEq)]
pub struct ClosedSweep {
    /// Its id.
    pub id: SweepId,
    /// How many entries its stream has.
    pub length: u64,
    /// When it finished.
    pub finished_at: Timestamp,
    /// Whether some of its trials were cancelled.
    pub is_cancelled: bool,
    /// Whether its trials' records have been let go.
    pub is_pruned: bool,
    /// Whether all of its stream has moved to the blobs.
    pub is_archived: bool,
    /// The most that its calls can have cost.
    pub spent: Money,
    /// The same, with what its lost workers may have spent.
    pub charged: Money,
    /// When the last of its lost workers was last heard from.
    pub lost_at: Option<Timestamp>,
    /// The sweeps that it was forked from.
    pub forked_from: Vec<SweepId>,
    /// A short hash of each arm and setting whose cost its trials help to forecast.
    pub precedents: Vec<u32>,
}

/// One entry of the control stream, which holds what is not about a single sweep's trials.
#[derive(Debug, Clone, PartialEq)]
pub enum ControlEvent {
    /// A sweep was accepted, and has a stream.
    Registered {
        /// Its id.
        sweep: SweepId,
        /// Its name.
        name: String,
        /// The submitter's id for the request, which makes submitting safe to repeat.
        request: String,
        /// Who submitted it, if that is known.
        submitter: String,
    },
    /// No trial that needs this provider or model is to be started for a while.
    ProviderPaused {
        /// The provider's name, or `PROVIDER/ID`.
        name: String,
        /// What is wrong, and how to fix it.
        reason: String,
        /// When it is tried again.
        until: Timestamp,
    },
    /// The provider is worth trying again at once.
    ProviderResumed(String),
    /// A schedule was added or replaced.
    Scheduled {
        /// The schedule.
        schedule: Box<Schedule>,
        /// Whether the operator's file declares it.
        is_declared: bool,
        /// When.
        at: Timestamp,
    },
    /// The schedule of this name was removed. Its runs are kept, and count if the name is used again.
    Unscheduled(String),
    /// A sweep was deleted. Its stream is removed next.
    Deleted(SweepId),
    /// A submission resumed an earlier sweep.
    Resubmitted {
        /// That sweep.
        sweep: SweepId,
        /// The submitter's id for the request.
        request: String,
    },
    /// A finished sweep left the leader's memory. Its stream does not grow until it is reopened.
    Closed(ClosedSweep),
    /// A closed sweep's stream is about to grow.
    Reopened(SweepId),
    /// A run was added, or has moved on.
    Ran {
        /// Its schedule's name.
        schedule: String,
        /// The run as it now stands.
        run: Box<Run>,
    },
}
