//! What a trial can do: ask a model, run a command, snapshot, checkpoint, end a round and grade.
//!
//! A study implements [`Loop`] to choose a trial's steps, or [`TrialRunner`] to replace the whole course of a trial.
//! Neither knows anything of the cluster. The worker calls [`run_job`].

mod job;
mod judge;
mod lease;
pub mod loops;
mod question;
mod recorder;
mod runner;
mod stages;
mod trial;
mod workspaces;

pub use job::{JobContext, run_job};
pub use lease::{LeaseHandle, ProgressSink};
pub use loops::{
    agents::AgentSource,
    definition::{Loop, LoopDefinition, Restore, Resumable, Step, read_state, restore},
    input::StageInput,
    keys::{LoopOption, Role},
};
pub use question::ask_model;
pub use recorder::Recorder;
pub use runner::{QuestionRunner, Runners, TrialMeasure, TrialRunner};
pub use stages::StageRunner;
pub use trial::Trial;
pub use workspaces::Workspaces;
