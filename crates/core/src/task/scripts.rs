//! How a stage is run and graded when its task lives in an image and brings its own scripts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Digest, Environment, Network, Rewards, Script};

/// The scripts around an agent's work in one stage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StageScripts {
    /// Who the agent is. By default, the image's user.
    pub user: Option<String>,
    /// The time that the agent gets, unless its arm sets less.
    pub time: Option<Duration>,
    /// What must succeed before the agent starts, in order.
    pub opening: Vec<Script>,
    /// The reference solution.
    pub solution: Option<Script>,
    /// What is run once the agent is done. It may fail.
    pub closing: Vec<Script>,
    /// The tests.
    pub verifier: Script,
    /// The fresh sandbox that they run in. With none, they run in the agent's own.
    pub verifier_environment: Option<Environment>,
    /// What that sandbox gets of the agent's, if the tests leave a reward.
    pub artifacts: Vec<Artifact>,
    /// The least rewards with which the next stage is run.
    pub min_rewards: Rewards,
    /// Whether its rewards replace those of the stages before it. Otherwise they are averaged.
    pub supersedes: bool,
    /// How the tests give a grade.
    pub grading: Grading,
    /// What the agent reaches, if that is not the environment's [usual network](Environment::usual_network).
    pub agent_network: Option<Network>,
    /// The same for tests that run in the agent's own sandbox.
    pub verifier_network: Option<Network>,
}

/// How a stage's own tests give a grade.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Grading {
    /// They leave rewards in a file.
    Reward,
    /// They run on a copy of the workspace, and their log must show what this blob lists.
    Log(Digest),
}

impl Grading {
    /// The blob that it needs.
    pub fn blob(self) -> Option<Digest> {
        match self {
            Self::Reward => None,
            Self::Log(expectation) => Some(expectation),
        }
    }
}

/// A file or folder that is carried from the agent's sandbox to the verifier's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// Its absolute path, in both.
    pub path: String,
    /// Globs of what is left out of it.
    pub exclude: Vec<String>,
    /// The [service](Environment::services) that has it, if the agent's container does not.
    pub service: Option<String>,
}

impl StageScripts {
    /// A verifier in the agent's own sandbox, and nothing else.
    pub fn new(verifier: Script) -> Self {
        Self {
            user: None,
            time: None,
            opening: Vec::new(),
            solution: None,
            closing: Vec::new(),
            verifier,
            verifier_environment: None,
            artifacts: Vec::new(),
            min_rewards: Rewards::default(),
            supersedes: false,
            grading: Grading::Reward,
            agent_network: None,
            verifier_network: None,
        }
    }

    /// Whether the work is graded in the agent's own sandbox, and so only once.
    pub fn is_in_place(&self) -> bool {
        self.verifier_environment.is_none()
    }

    /// Whether its tests leave a reward.
    pub fn is_rewarded(&self) -> bool {
        self.grading == Grading::Reward
    }

    /// All its scripts.
    pub fn scripts(&self) -> impl Iterator<Item = &Script> {
        self.opening.iter().chain(&self.solution).chain(&self.closing).chain([&self.verifier])
    }
}
