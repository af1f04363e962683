//! The worker: it takes leases from a coordinator, runs their jobs, and ships what comes of them.

mod account;
mod job;
mod lease;
mod link;
mod outbox;
mod permits;
mod worker;

pub use worker::{CHECKPOINT_INTERVAL, Options, Worker};
