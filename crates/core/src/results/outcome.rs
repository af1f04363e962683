//! What comes of a trial: its calls, its rounds and its outcome.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Audited, Cause, Conduct, Digest, Evolution, Letter, Money, NetworkUse, Policy, Record, Rewards,
    SandboxKind, Shift, Suspicion,
    results::{
        ending::{Ending, Stop, Verdict},
        tally::{AgentErrorCounts, Tally},
    },
};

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
    /// The network that it had, if it had a sandbox.
    pub network: Option<NetworkUse>,
    /// The calls that its task's verifier made.
    pub judging: Tally,
    /// What the rules of scanning found in it.
    pub suspicions: Vec<Suspicion>,
    /// What its work shows of why the tests failed.
    pub causes: Vec<Cause>,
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
            network: None,
            judging: record.judging.clone(),
            suspicions: Vec::new(),
            causes: Vec::new(),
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
