//! A model as a scanner: what it is shown of a transcript, and how its answer is checked.

mod excerpt;
mod findings;

pub(crate) use self::findings::read_findings;
pub use self::{excerpt::Excerpt, findings::Checked};
