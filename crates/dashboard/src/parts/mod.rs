//! The parts that pages are made of, one a file.

pub(crate) mod activity;
pub(crate) mod diff;
pub(crate) mod findings;
pub(crate) mod flips;
pub(crate) mod forms;
pub(crate) mod replies;
pub(crate) mod small;
pub(crate) mod tests_run;
pub(crate) mod trail;
pub(crate) mod turn_list;
