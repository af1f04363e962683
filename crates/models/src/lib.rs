//! Calls to models: three wire formats, streamed, retried and priced.

mod answer;
mod attempt;
mod call;
mod cloud;
mod cost;
mod ending;
mod endpoint;
mod events;
mod exchange;
mod failure;
mod gateway;
mod meter;
mod models;
mod outgoing;
mod overflow;
mod prompt_size;
mod quota;
mod retry;
mod span;
mod wire;

pub use answer::{Answer, Filtered, ModelError};
pub use cost::least_reservation;
pub use endpoint::{Endpoint, Endpoints};
pub use events::Events;
#[doc(hidden)]
pub use exchange::reply_in;
pub use gateway::{GatewayError, Relay, Said, Verbatim};
pub use meter::{Meter, Permit, Waiting};
pub use models::Models;
pub use wire::{RequestCache, request_body, written_reply};
