//! Reads a Harbor task's Compose file: what it changes in the agent's container, `main`, and the services beside that.

mod context;
mod file;
mod mounts;
mod reader;
mod settings;

pub(super) use self::reader::{COMPOSE_FILE, add_to};
