//! The facts that the engine needs about an arm, and how a stored arm spells them.
//!
//! The spellings are part of every trial's key, so they cannot change. No other part of the engine reads them.

use crate::Arm;

/// When the tests judge a trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Testing {
    /// After each stage. The tests are hidden.
    EachStage,
    /// After each round. The task counts as one stage, whose tests are in the workspace.
    EachRound,
    /// Never. The trial changes nothing, and its runner gives the verdict.
    Never,
}

/// What the engine needs to know about an arm.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ArmTraits {
    /// When the tests judge its trials.
    pub testing: Testing,
    /// Whether a trial's stored work is still valid when the task's tests change.
    pub can_be_regraded: bool,
    /// The name and version of a second loop that a worker must have, since it measures each trial.
    pub measuring_loop: Option<(&'static str, u64)>,
}

impl Arm {
    /// The option of an arm that is [tested after each round](Testing::EachRound). No sweep file sets it.
    pub const EVOLVES: &str = "evolves";

    /// The name of the loop that audits a task's code. In any other loop, the option that names the method by
    /// which each trial's final work is audited.
    pub const AUDIT: &str = "audit";

    /// The option that holds the version of the loop `audit`, in an arm whose final work is audited.
    pub const AUDIT_VERSION: &str = "audit_version";

    /// The role of the model that audits a trial's final work.
    pub const AUDITOR: &str = "auditor";

    /// The role of the model that marks an audit's findings by an answer key, or that a task's verifier calls.
    pub const JUDGE: &str = "judge";

    /// Its traits.
    pub fn traits(&self) -> ArmTraits {
        let testing = if self.loop_name == Self::AUDIT {
            Testing::Never
        } else if self.is_set(Self::EVOLVES) {
            Testing::EachRound
        } else {
            Testing::EachStage
        };
        let audit_version = self.options.get(Self::AUDIT_VERSION).and_then(|version| version.as_u64());

        ArmTraits {
            testing,
            // A baseline's work may be the solution that has changed, and it costs nothing to do again.
            can_be_regraded: testing == Testing::EachStage
                && audit_version.is_none()
                && !self.models.is_empty(),
            measuring_loop: audit_version.map(|version| (Self::AUDIT, version)),
        }
    }

    /// Whether its trials are [tested after each round](Testing::EachRound).
    pub fn is_tested_each_round(&self) -> bool {
        self.traits().testing == Testing::EachRound
    }

    /// Whether any test judges its trials.
    pub fn is_tested(&self) -> bool {
        self.traits().testing != Testing::Never
    }

    /// Whether a role measures the trials of a loop, so that its calls are no part of their cost.
    pub fn is_measuring_role(role: &str, loop_name: &str) -> bool {
        role == Self::AUDITOR || (role == Self::JUDGE && loop_name == Self::AUDIT)
    }

    /// The options that are true and that a user chose, as results list them.
    pub fn listed_options(&self) -> impl Iterator<Item = &String> {
        self.options.keys().filter(|option| self.is_set(option) && *option != Self::EVOLVES)
    }
}
