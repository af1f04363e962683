//! What Loopyard asks of Kubernetes: a client, a leader's election, and the fleet of worker pods.

mod client;
mod election;
mod fleet;
mod orphans;
mod registry;
mod trouble;

pub use client::{ClusterError, connect, delete_pod};
pub use election::{Election, Holder};
pub use fleet::{Fleet, FleetSettings, NO_EVICTION};
pub use orphans::WORKER_LABEL;
pub use registry::pull_patience;
pub use trouble::PodProblem;
