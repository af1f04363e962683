//! The `loopyard` binary, as its users run it. Only the model is scripted.

#![allow(clippy::unwrap_used)]

mod access;
mod api;
mod audit;
mod checkpoints;
mod cluster;
mod commands;
mod crashes;
mod evolve;
mod faults;
mod kubernetes;
mod looparena;
mod loops;
mod project;
mod secrets;
mod storage;
mod telemetry;
