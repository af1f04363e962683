//! Calls to models: three wire formats, streamed, retried and priced.

mod endpoint;
mod events;
mod exchange;
mod failure;
mod gateway;
mod meter;
mod models;
mod retry;
mod span;
mod window;
mod wire;

pub use endpoint::{Endpoint, Endpoints};
#[doc(hidden)]
pub use exchange::reply_in;
pub use gateway::{Denial, Relay, Said, Verbatim};
pub use meter::{Meter, Permit, Waiting, least_reservation};
pub use models::{Answer, ModelError, Models};
pub use wire::{request_body, written_reply};
