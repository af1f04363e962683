//! For Loopyard's tests and benchmarks: fixtures, real services, and a scripted model behind real HTTP.

#![allow(clippy::unwrap_used, reason = "a fixture that cannot be set up should fail its test")]

mod asked;
mod browser;
mod cluster;
mod collector;
mod command;
mod file_server;
mod fixtures;
mod http;
mod model_server;
mod policies;
mod process;
mod proxy;
mod registry;
mod s3;
mod script;
mod services;
mod webhook;

pub use asked::Asked;
pub use browser::Browser;
pub use cluster::{Cut, NODE_ADDRESS, Namespace, OUTSIDE_ADDRESS, testbed};
pub use collector::{Collector, Span};
pub use command::output_of;
pub use file_server::FileServer;
pub use fixtures::{Folder, tree};
pub use http::HttpServer;
pub use model_server::ModelServer;
pub use policies::{Enforcement, PolicyPlugin};
pub use process::{Process, eventually, processes_mentioning};
pub use proxy::Proxy;
pub use registry::Registry;
pub use s3::{BUCKET, S3Server};
pub use script::{Answer, Say};
pub use services::{DOCKER_IMAGE, RedisServer, certify, docker_host, free_port};
pub use webhook::Webhook;
