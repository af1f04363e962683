//! Reads and checks a sweep file, and freezes it into a plan. Plans of forks are made here too.

mod adaptive;
mod additions;
mod arms;
mod audit;
mod bounds;
mod catalog;
mod draft;
mod file;
mod fit;
mod limits;
mod litellm;
mod loop_file;
mod names;
mod overrides;
mod predictions;
mod prices;
mod program_files;
mod programs;
mod questions;
mod reader;
mod roles;
mod schedules;
mod schema;
mod sweep;
mod tasks;
mod unsupported;

pub use audit::{audit_arm, remove_audit};
pub use catalog::{builtin_catalog, catalog_of_sweep, read_catalog};
pub use file::sweep_schema;
pub use overrides::Overrides;
pub use schedules::{read_schedules, repository_address};
pub use sweep::{Operator, Sweep, read, read_within};
pub use tasks::reread_tasks;
