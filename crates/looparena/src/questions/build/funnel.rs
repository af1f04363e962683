//! What became of the control points.

use loopyard_core::{ControlPoint, TrialId};
use serde::{Deserialize, Serialize};

/// How many control points there were, and why each that was tried and not kept fell.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Funnel {
    /// The control points of the recorded trials.
    pub recorded: usize,
    /// Those that were tried.
    pub sampled: usize,
    /// Those that became questions.
    pub kept: usize,
    /// The others. None is repaired or tried again.
    pub rejected: Vec<Rejection>,
}

/// A control point that did not become a question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// Its trial.
    pub trial: TrialId,
    /// Its round.
    pub round: u32,
    /// The step that it fell at.
    pub reason: Reason,
    /// The particulars.
    pub detail: String,
}

/// Why a control point can fall, in the order of the steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The recorded controller gave no valid contract there.
    NoContract,
    /// There are not three more valid contracts.
    NoCandidates,
    /// Two candidates would tell the agent the same.
    Alike,
    /// A model would see something that it may not.
    Leak,
    /// A replay has no verdict.
    Ungraded,
    /// Under a plan, no candidate succeeded.
    NoSuccess,
    /// Under a plan, the best candidates were level.
    Tie,
    /// The plans named different winners.
    Disagreement,
}

impl Reason {
    /// Each, with what is true of the control points that get past it.
    pub const STEPS: [(Self, &str); 8] = [
        (Self::NoContract, "have a valid recorded contract"),
        (Self::NoCandidates, "have three more valid contracts"),
        (Self::Alike, "have four that differ"),
        (Self::Leak, "show no leak"),
        (Self::Ungraded, "have a verdict for every replay"),
        (Self::NoSuccess, "have a success under each plan"),
        (Self::Tie, "have one winner under each plan"),
        (Self::Disagreement, "have the same winner under both"),
    ];

    /// The rejection of a control point for this reason.
    pub fn of(self, point: ControlPoint, detail: impl Into<String>) -> Rejection {
        Rejection { trial: point.trial, round: point.round, reason: self, detail: detail.into() }
    }
}
