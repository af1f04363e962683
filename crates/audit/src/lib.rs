//! Finds the decisions that code made and its plan never asked for, and proves them by running them.
//!
//! A method is plain code that is run from its start on every lease. Its [`AuditContext`] answers from the trial's record
//! whatever was asked or run before, so nothing is bought twice.

mod answers;
mod checks;
mod code;
mod context;
mod definition;
mod estimate;
mod fence;
mod input;
mod judge;
mod method;
mod prompts;
mod runner;
mod sentences;
mod steps;
mod task;

pub use answers::{Answer, Answered, Choice, Regression, Suite};
pub use checks::{Check, CheckRunner, Setup};
pub use code::Project;
pub use context::{AuditContext, Question, ReplyValidator, Speaker, Version};
pub use definition::{AUDIT, METHOD, is_audit, method_of};
pub use estimate::{Estimate, estimate};
pub use input::Audit;
pub use judge::{judge, score};
pub use prompts::PROMPTS;
pub use runner::AuditRunner;
pub use sentences::PlanText;

/// Raised with any change that can alter what an audit asks, runs or finds.
pub const VERSION: u32 = 1;
pub use task::{AuditTask, CodeInFolder, WorkOfTrial};
