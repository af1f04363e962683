//! What one audit is given.

use loopyard_core::{Arm, Digest, Method};

use crate::{PlanText, Project};

/// One audit.
#[derive(Clone, Copy)]
pub struct Audit<'a> {
    /// Its method.
    pub method: Method,
    /// The arm whose prompts it uses.
    pub arm: &'a Arm,
    /// The code.
    pub project: &'a Project,
    /// What the code was written from.
    pub plan: &'a PlanText,
    /// Whether the conversation in which it was written is at hand.
    pub has_author: bool,
    /// The seed of its random choices.
    pub seed: Digest,
}
