//! The coordinator: it shards trials over workers, journals what they tell, and answers queries.
//!
//! `state` folds the journal, and `scheduler` decides what to add to it. Both are pure. `leader` is the
//! shell that makes the scheduler's decisions durable, and `views` answers queries from the journal alone.
//! `keeper` does for schedules what takes I/O, and `permits` holds calls to their providers' limits.

mod access;
mod entries;
mod follower;
mod keeper;
mod leader;
mod observer;
mod permits;
mod readiness;
mod recent;
mod scheduler;
mod server;
mod services;
mod snapshots;
mod state;
mod steward;
mod sweep_loader;
mod timetable;
mod uploads;
mod views;

pub use access::Tokens;
pub use keeper::{Duties, Webhooks};
pub use readiness::check_stores;
pub use scheduler::{EMBEDDED_WORKER, check_schedule};
pub use server::{Coordinator, Mode};
pub use steward::Steward;
pub use sweep_loader::{LoadedSweep, SweepLoader};
pub use uploads::grpc_server;
