//! Reads and checks a sweep file, and freezes it into a plan. Plans of forks are made here too.

mod arms;
mod audit;
mod catalog;
mod file;
mod fork;
mod litellm;
mod names;
mod questions;
mod sweep;
mod tasks;

pub use audit::audit_arm;
pub use catalog::{builtin_catalog, catalog_of_sweep, read_catalog};
pub use fork::{Forker, Variation};
pub use sweep::{Operator, Overrides, Sweep, read};
pub use tasks::reread_tasks;
