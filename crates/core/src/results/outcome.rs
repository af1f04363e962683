//! What comes of a trial: its calls, its rounds and its outcome.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    Audited, Conduct, Digest, Evolution, Letter, Money, Policy, Record, Rewards, SandboxKind, Shift, Usage,
};

words! {
    /// What the tests said.
    Verdict {
        /// Every required test passed.
        Passed = "passed",
        /// One did not.
        Failed = "failed",
    }
}

impl Verdict {
    /// `Passed` if a condition holds.
    pub fn passed_if(condition: bool) -> Self {
        if condition { Self::Passed } else { Self::Failed }
    }
}

words! {
    /// Why the work ended.
    Stop {
        /// The loop came to its own end.
        Finished = "finished",
        /// It reached a limit.
        Limit = "limit",
        /// A model broke the loop's protocol, or destroyed its sandbox.
        Violation = "violation",
        /// A conversation outgrew its model's context window.
        Context = "context",
        /// A model refused, or its provider's filter stopped a request or a reply.
        Filtered = "filtered",
        /// Faults of the infrastructure used up the attempts.
        Error = "error",
        /// The user cancelled it.
        Cancelled = "cancelled",
        /// One of an audit's controls failed, so it is not scored.
        Invalid = "invalid",
        /// It was never run, since its arm was ruled out of the best.
        Dropped = "dropped",
    }
}

/// A stop reason with its particulars.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// The reason.
    pub stop: Stop,
    /// Which limit, which violation or which error.
    pub detail: Option<String>,
}

impl Ending {
    /// The loop's own end.
    pub const FINISHED: Self = Self { stop: Stop::Finished, detail: None };

    /// Any other end.
    pub fn new(stop: Stop, detail: impl Into<String>) -> Self {
        Self { stop, detail: Some(detail.into()) }
    }
}

/// One request that a provider may have charged for.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// The role that made it.
    pub role: String,
    /// The model's id, as the provider returned it.
    pub returned_model: Option<String>,
    /// Its tokens, if the provider told them.
    pub usage: Option<Usage>,
    /// What those tokens are charged, if their price is known.
    pub billed: Option<Money>,
    /// The most that it can have been charged, which is what a budget counts. For a whole reply whose
    /// tokens were told, that is `billed`.
    pub max_cost: Money,
    /// Why its reply ended, in the provider's own words.
    pub stop_reason: Option<String>,
}

impl Call {
    /// Whether its whole charge is known.
    pub fn is_priced(&self) -> bool {
        self.billed == Some(self.max_cost)
    }
}

/// The result of one cycle of a loop.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Round {
    /// Its number in the trial, from 1.
    #[serde(rename = "round")]
    pub number: u32,
    /// The stage that it is in.
    pub stage: String,
    /// What the loop did at its end, such as `advance` or `stop`.
    pub action: String,
    /// The reason that was given for that, shortened.
    pub note: String,
    /// The agent's model calls in it.
    pub turns: u32,
    /// The cost of all its calls at list price, if that is known.
    #[serde(rename = "cost_usd", with = "crate::model::money::as_usd")]
    pub cost: Option<Money>,
    /// How many required tests passed, if the round was graded.
    pub tests_passed: Option<u32>,
    /// How many tests are required, if the round was graded.
    pub tests_required: Option<u32>,
    /// The trial's [`Record`](crate::Record) as it stood when the round ended.
    pub record: Digest,
    /// What it changed among the tests, if its arm evolves.
    pub shift: Option<Shift>,
    /// The record at the round's [control point](crate::ControlPoint), if it reached one.
    pub control_point: Option<Digest>,
}

/// The counted work of one role.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RoleTally {
    /// The model's ids, as the provider returned them.
    pub returned_models: BTreeSet<String>,
    /// Model calls.
    pub turns: u32,
    /// Tokens, as far as the provider told them.
    pub usage: Usage,
    /// The cost at list price. It is unknown once one call's is.
    pub cost: Option<Money>,
    /// The same, with an estimate for each call whose tokens were not told. A limit on cost is held to it.
    #[serde(rename = "reckoned")]
    pub estimated_cost: Money,
}

impl Default for RoleTally {
    fn default() -> Self {
        Self {
            returned_models: BTreeSet::new(),
            turns: 0,
            usage: Usage::default(),
            cost: Some(Money::ZERO),
            estimated_cost: Money::ZERO,
        }
    }
}

/// The counted work of a trial, by role.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally(pub BTreeMap<String, RoleTally>);

impl Tally {
    /// The cost of every role at list price, if it is known.
    pub fn cost(&self) -> Option<Money> {
        self.0.values().map(|role| role.cost).sum()
    }

    /// The cost of every role at list price, estimated where it is not known.
    pub fn estimated_cost(&self) -> Money {
        self.0.values().map(|role| role.estimated_cost).sum()
    }

    /// Adds other work.
    pub fn add(&mut self, other: Self) {
        for (role, more) in other.0 {
            let tally = self.0.entry(role).or_default();
            tally.returned_models.extend(more.returned_models);
            tally.turns += more.turns;
            tally.usage += more.usage;
            tally.cost = tally.cost.zip(more.cost).map(|(cost, more)| cost + more);
            tally.estimated_cost += more.estimated_cost;
        }
    }

    /// The model calls of every role.
    pub fn turns(&self) -> u32 {
        self.0.values().map(|role| role.turns).sum()
    }

    /// The model calls of one role.
    pub fn turns_of(&self, role: &str) -> u32 {
        self.0.get(role).map_or(0, |role| role.turns)
    }
}

/// What went wrong on the way in a trial, whether or not it then succeeded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentErrorCounts {
    /// Replies that were cut at the cap on their length.
    pub cut_replies: u32,
    /// Tool calls with broken arguments, or of a tool that there is not.
    pub malformed_calls: u32,
    /// Commands that were ended for taking too long.
    pub timeouts: u32,
}

/// A trial's limits, and the most that any one of its sandboxes used since it was last resumed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    /// The task's `memory`.
    pub memory_limit_bytes: u64,
    /// The task's `processes`.
    pub process_limit: u32,
    /// The task's `cpus`, if it sets any.
    pub cpus: Option<f64>,
    /// Memory that the kernel could not have taken back.
    pub peak_memory_bytes: u64,
    /// Processes and threads at once, of those that lived long enough to be counted.
    pub peak_processes: u32,
}

/// How a trial came out, once its work was graded.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    /// Whether the tests of every stage passed.
    pub verdict: Verdict,
    /// Why the work ended.
    pub ending: Ending,
    /// Cycles of the loop, over all stages.
    pub rounds: u32,
    /// The counted work.
    pub tally: Tally,
    /// The time that it took, grading included.
    pub duration: Duration,
    /// How many stages passed.
    pub stages_passed: u32,
    /// How many required tests passed in the last stage that was run.
    pub tests_passed: u32,
    /// How many tests that stage requires.
    pub tests_required: u32,
    /// Protected paths that the agent changed, and that were restored for grading.
    pub tampered: Vec<String>,
    /// How many tests were set aside in the last stage that was run, since they are flaky on the solution.
    pub tests_set_aside: u32,
    /// The ids of the tests that its grading found to be flaky.
    pub found_flaky: Vec<String>,
    /// One of the few tests that it did not pass. If that proves flaky, the trial is graded again.
    pub failed_on: Option<String>,
    /// Ways in which the trial was not sealed or not run in one piece.
    pub exceptions: Vec<String>,
    /// The verdict under each policy, if the tests have categories.
    pub policy_verdicts: BTreeMap<Policy, Verdict>,
    /// What its task's verifier gave it over all stages, if that gives rewards.
    pub rewards: Rewards,
    /// How its controller behaved.
    pub conduct: Option<Conduct>,
    /// How its tests fared from round to round, if its arm evolves.
    pub evolution: Option<Evolution>,
    /// What went wrong on the way.
    pub agent_errors: Option<AgentErrorCounts>,
    /// Its limits and what it used, if it had a sandbox.
    pub resources: Option<Resources>,
    /// What its audit found, if it had one.
    pub audit: Option<Audited>,
    /// The answer to its question, if that can be read.
    pub answer: Option<Letter>,
    /// The kind of sandbox that it ran in, which for a question is `Auto`.
    pub sandbox: SandboxKind,
    /// Its [`Record`](crate::Record).
    pub record: Digest,
}

impl Outcome {
    /// The outcome of a trial that no test judged, and that had no sandbox. `stored` is the blob of its record.
    pub fn untested(record: &Record, verdict: Verdict, ending: Ending, stored: Digest) -> Self {
        Self {
            verdict,
            ending,
            rounds: record.rounds,
            tally: record.tally.clone(),
            duration: record.elapsed,
            stages_passed: 0,
            tests_passed: 0,
            tests_required: 0,
            tests_set_aside: 0,
            found_flaky: Vec::new(),
            failed_on: None,
            tampered: Vec::new(),
            exceptions: Vec::new(),
            policy_verdicts: Default::default(),
            rewards: Default::default(),
            conduct: None,
            evolution: None,
            agent_errors: record.agent_errors,
            resources: None,
            audit: None,
            answer: None,
            sandbox: SandboxKind::Auto,
            record: stored,
        }
    }

    /// The calls of the roles that [measured](crate::Arm::is_measuring_role) the trial.
    pub fn measuring_tally(&self) -> Option<&Tally> {
        self.audit.as_ref().map(|audit| &audit.aside)
    }

    /// Strict success: the tests passed, and the loop came to its own end.
    pub fn success(&self) -> bool {
        self.verdict == Verdict::Passed && self.ending.stop == Stop::Finished
    }
}
