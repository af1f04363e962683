//! A user's files, and the errors that point into them.

pub(crate) mod error;
pub(crate) mod source;
