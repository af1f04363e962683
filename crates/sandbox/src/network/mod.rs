//! The network of a sandbox that has none of its own. Its programs find a proxy on a loopback port, and the worker
//! makes each connection for them. So the rules hold in every backend, and no program can get around them.

pub(crate) mod bridge;
pub(crate) mod connector;
pub(crate) mod gate;
mod outside;
pub(crate) mod proxy;
mod screening;
