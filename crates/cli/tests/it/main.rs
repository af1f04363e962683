//! The `loopyard` binary, as its users run it. Only the model is scripted.

#![allow(clippy::unwrap_used)]

mod access;
mod api;
mod audit;
mod checkpoints;
mod cluster;
mod commands;
mod crashes;
mod dashboard;
mod evolve;
mod faults;
mod kubernetes;
mod looparena;
mod loops;
mod project;
mod queries;
mod reports;
mod secrets;
mod storage;
mod telemetry;
