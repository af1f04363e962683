//! What passes between a coordinator, its workers and its journal.

pub(crate) mod activity;
pub(crate) mod assignment;
pub(crate) mod event;
pub(crate) mod garbage;
pub(crate) mod halt;
pub(crate) mod ids;
pub(crate) mod job;
pub(crate) mod status;
