//! Reads and checks a sweep file, and freezes it into a plan. Plans of forks are made here too.

mod adaptive;
mod arms;
mod audit;
mod bounds;
mod catalog;
mod file;
mod fit;
mod fork;
mod litellm;
mod names;
mod predictions;
mod prices;
mod programs;
mod questions;
mod reader;
mod schedules;
mod schema;
mod sweep;
mod tasks;

pub use audit::audit_arm;
pub use catalog::{builtin_catalog, catalog_of_sweep, read_catalog};
pub use fork::{Forker, Variation};
pub use schedules::{read_schedules, repository_address};
pub use schema::sweep_schema;
pub use sweep::{Operator, Overrides, Sweep, read, read_within};
pub use tasks::reread_tasks;
