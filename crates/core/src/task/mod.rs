//! A task, with its stages and the rules that judge it.

pub(crate) mod definition;
pub(crate) mod policy;
pub(crate) mod rewards;
pub(crate) mod scripts;
