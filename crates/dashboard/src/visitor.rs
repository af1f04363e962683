//! Who is looking at a page, and what they may do.

use std::{sync::Arc, time::Instant};

/// Tells what a token is good for, if it may read results. It is asked on every request, so a token can be revoked.
pub type Admit = Arc<dyn Fn(&str) -> Option<Access> + Send + Sync>;

/// What a token that may read results is good for.
#[derive(Debug, Clone)]
pub struct Access {
    /// Whether it may change sweeps too.
    pub may_steer: bool,
    /// It tells tokens apart, and is too short to give one away.
    pub fingerprint: String,
    /// Since when the token has been valid without a break. A sign-in from before then has ended.
    pub since: Instant,
}

/// The sender of a request that the gate has let in.
#[derive(Clone)]
pub(crate) struct Visitor {
    /// There is none where no token is needed.
    pub(crate) access: Option<Access>,
    /// Each of their forms carries this. Another site cannot read it, and so cannot forge a form.
    pub(crate) form_secret: String,
}

impl Visitor {
    pub(crate) fn may_steer(&self) -> bool {
        self.access.as_ref().is_none_or(|access| access.may_steer)
    }
}
