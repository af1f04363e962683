//! Forks: trials that start from a control point of another.

use serde::{Deserialize, Serialize};

use crate::{Digest, Setting, TrialId};

/// The moment in a recorded trial when its controller had a packet, and had not yet answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlPoint {
    /// The trial.
    pub trial: TrialId,
    /// The round that the answer ended.
    pub round: u32,
    /// The trial's [`Record`](crate::Record) as it stood then.
    pub record: Digest,
}

/// A control point, and the ways that a plan goes on from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    /// Where its trials start.
    pub point: ControlPoint,
    /// The index of its task in the plan.
    pub task: u32,
    /// The setting of the trial that it is from.
    pub setting: Setting,
    /// How many of the setting's stages its trials end after, if not all.
    pub stages: Option<u32>,
    /// The arms that take it.
    pub branches: Vec<Branch>,
}

/// One arm's way on from a control point.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    /// The index of the arm in the plan.
    pub arm: u32,
    /// The contract that stands as the controller's answer there. With none, the controller is asked.
    pub contract: Option<String>,
}

/// Where one forked trial starts.
#[derive(Debug, Clone, PartialEq)]
pub struct Origin {
    /// The control point.
    pub point: ControlPoint,
    /// Its fork's [stages](Fork::stages).
    pub stages: Option<u32>,
    /// Its branch's [contract](Branch::contract).
    pub contract: Option<String>,
}

impl Fork {
    /// Where the trials of the arm at this index start, if that arm takes this fork.
    pub fn origin(&self, arm: usize) -> Option<Origin> {
        let branch = self.branches.iter().find(|branch| branch.arm as usize == arm)?;
        Some(Origin { point: self.point, stages: self.stages, contract: branch.contract.clone() })
    }
}
