//! The Helm chart, on the real cluster of two nodes that `scripts/testbed` starts.

mod fault_run;
mod install;
mod release;
