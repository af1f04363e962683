//! Reads and checks a sweep file, and freezes it into a plan.

mod arms;
mod catalog;
mod file;
mod litellm;
mod names;
mod sweep;
mod tasks;

pub use catalog::{builtin_catalog, catalog_of_sweep, read_catalog};
pub use sweep::{Operator, Overrides, Sweep, read};
pub use tasks::reread_tasks;
