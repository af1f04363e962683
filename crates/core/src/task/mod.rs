//! A task, with its stages and the rules that judge it.

pub(crate) mod case;
pub(crate) mod container;
pub(crate) mod definition;
pub(crate) mod environment;
pub(crate) mod mcp;
pub(crate) mod network;
pub(crate) mod placeholder;
pub(crate) mod policy;
pub(crate) mod rewards;
pub(crate) mod sandbox_kind;
pub(crate) mod script;
pub(crate) mod scripts;
