//! Where the pages get what they show.

use loopyard_api::Client;

/// Where the pages get what they show.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) client: Client,
    /// Whether its readers sign in.
    pub(crate) has_gate: bool,
}
