//! SWE-CI asks how well a model maintains a codebase over many rounds of continuous integration.
//!
//! [`EvolutionRunner`] tests the workspace after every round, and undoes an edit that the tests cannot run on. In each
//! round of the loop [`EVOLVE`], an architect turns the failing tests into requirements, and a programmer meets them.
//! [`HISTORY`] is the baseline that replays what the project's maintainers did.

mod dependents;
mod evolve;
mod failures;
mod guard;
mod history;
mod pending;
mod round;
mod runner;

pub use evolve::EVOLVE;
pub use evolve::requirements::{RequirementField, requirements_in};
pub use guard::{Guard, REQUIREMENT_FILE};
pub use history::HISTORY;
pub use pending::PendingEdit;
pub use runner::EvolutionRunner;
