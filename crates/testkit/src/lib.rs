//! For Loopyard's tests only: fixtures, real services, and a scripted model behind real HTTP.

#![allow(clippy::unwrap_used, reason = "a fixture that cannot be set up should fail its test")]

mod fixtures;
mod model_server;
mod process;
mod script;
mod services;

pub use fixtures::{Folder, tree};
pub use model_server::{Asked, ModelServer};
pub use process::{Process, eventually, processes_mentioning};
pub use script::{Answer, Say};
pub use services::{DOCKER_IMAGE, RedisServer, docker_host, free_port};
