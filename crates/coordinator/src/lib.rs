//! The coordinator: it shards trials over workers, journals what they tell, and answers queries.
//!
//! `state` folds the journal, and `scheduler` decides what to add to it. Both are pure. `leader` is the
//! shell that makes the scheduler's decisions durable, and `views` answers queries from the journal alone.
//! `reports` keeps large sweeps' reports up to date.
//! `schedule_runner` does for schedules what takes I/O, and `permits` holds calls to their providers' limits.

mod access;
mod backlog;
mod entries;
mod follower;
mod kept;
mod leader;
mod leader_handle;
mod live_views;
mod observer;
mod permits;
mod readiness;
mod recent;
mod reports;
mod schedule_runner;
mod scheduler;
mod server;
mod services;
mod snapshots;
mod state;
mod sweep_loader;
mod takeover;
mod timetable;
mod uploads;
mod views;

pub use access::{Rights, Tokens};
pub use leader_handle::LeaderHandle;
pub use readiness::check_stores;
pub use schedule_runner::{ScheduleOptions, Webhooks};
pub use scheduler::check_schedule;
pub use server::{Coordinator, Mode};
pub use state::EMBEDDED_WORKER;
pub use sweep_loader::{LoadedSweep, SweepLoader, Upload};
pub use uploads::grpc_server;
