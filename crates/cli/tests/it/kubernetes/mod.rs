//! The binary and the Helm chart, on the real cluster of two nodes that `scripts/testbed` starts.

mod crowding;
mod fault_run;
mod install;
mod nightly;
mod release;
