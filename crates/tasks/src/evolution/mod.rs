//! What a task needs when its tests are in view, and are run after every round.

mod dependents;
mod failures;
mod guard;
mod regressions;

pub use self::{
    dependents::dependents,
    failures::{FAILURES_FOLDER, failure_files},
    guard::{Guard, REQUIREMENT_FILE},
    regressions::{regressions, shift, shifts},
};
