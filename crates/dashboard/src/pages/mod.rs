//! The pages, one a file.

pub(crate) mod compare;
pub(crate) mod round;
pub(crate) mod schedules;
pub(crate) mod search;
pub(crate) mod side_by_side;
pub(crate) mod sweep;
pub(crate) mod sweeps;
pub(crate) mod tests_run;
pub(crate) mod transcript;
pub(crate) mod trial;
pub(crate) mod trials;
pub(crate) mod workers;
