//! The `loopyard` binary, as its users run it. Only the model is scripted.

#![allow(clippy::unwrap_used)]

mod access;
mod adaptive;
mod api;
mod audit;
mod cheating;
mod checkpoints;
mod cluster;
mod commands;
mod controls;
mod crashes;
mod damage;
mod dashboard;
mod datasets;
mod deleting;
mod documents;
mod evolve;
mod exports;
mod failover;
mod faults;
mod fleet;
mod frozen;
mod habits;
mod harbor;
mod images;
mod kubernetes;
mod limits;
mod looparena;
mod loops;
mod messages;
mod outside;
mod project;
mod providers;
mod queries;
mod reports;
mod reuse;
mod saves;
mod schedules;
mod secrets;
mod shortages;
mod storage;
mod swe_bench;
mod telemetry;
mod uploads;
