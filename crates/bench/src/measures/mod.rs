//! One file a measure. `docs/performance.md` has each one's method.

pub(crate) mod checkpoint;
pub(crate) mod commands;
pub(crate) mod crowd;
pub(crate) mod finished;
pub(crate) mod harbor;
pub(crate) mod million;
pub(crate) mod python_loops;
pub(crate) mod rounds;
pub(crate) mod search;
pub(crate) mod soak;
pub(crate) mod speed_up;
pub(crate) mod start_up;
pub(crate) mod turns;
pub(crate) mod workspace;
