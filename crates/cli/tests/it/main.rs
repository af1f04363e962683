//! The `loopyard` binary, as its users run it. Only the model is scripted.

#![allow(clippy::unwrap_used)]

mod api;
mod cluster;
mod commands;
mod crashes;
mod faults;
mod loops;
mod project;
