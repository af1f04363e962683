//! Models, their prices, and the conversations with them.

pub(crate) mod catalog;
pub(crate) mod money;
pub(crate) mod price;
pub(crate) mod reply_json;
pub(crate) mod throttling;
pub(crate) mod transcript;
