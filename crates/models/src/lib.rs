//! Calls to models: three wire formats, streamed, retried and priced.

mod endpoint;
mod exchange;
mod failure;
mod gateway;
mod models;
mod span;
mod window;
mod wire;

pub use endpoint::{Endpoint, Endpoints};
pub use gateway::{Denial, Relay, Said, Verbatim};
pub use models::{Answer, Meter, ModelError, Models, Permit, Waiting};
pub use wire::{request_body, written_reply};
