//! Prepares tasks in sandboxes, proves them sound, and grades work on them. It knows no task format.

mod checks;
mod environment;
pub mod globs;
pub mod grading;
pub mod reports;
mod scripts;

pub use checks::controls::stage_key;
pub use checks::{
    check::{Earlier, check, check_with},
    findings::{StageCheck, TaskCheck},
};
pub use environment::prepared_task::PreparedTask;
pub use environment::programs::ProgramSandbox;
pub use environment::task_runtime::{LOG_BYTES, TaskRuntime, VerifierFor};
pub use grading::visible::visible_command;
pub use grading::{Grader, REPORT, Required, judge::MAX_LISTED};
pub use scripts::patch::patch_script;
pub use scripts::reward;
pub use scripts::script;
pub use scripts::script::{LoadedScript, QUOTED_BYTES};
pub use scripts::stage::CollectedWork;
pub use scripts::verifier;
