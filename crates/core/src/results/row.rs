//! One row of results: all that a report needs to know of a trial.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AgentErrorCounts, Cause, Choice, Conduct, Limits, Money, NetworkUse, Outcome, Policy, RaceMetric,
    Resources, Rewards, Ruling, SandboxKind, Score, Stop, Suspicion, Usage, Verdict, model::money::as_usd,
};

words! {
    /// An arm's part in a ranking.
    Role {
        /// It is shown but not ranked: it has no controller, in a sweep that has controllers.
        Reference = "reference",
    }
}

/// A trial's result, as `export` writes it. What is not known is `None`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    /// The trial's id.
    pub trial: Option<String>,
    /// The arm's name.
    pub arm: String,
    /// The task's id.
    pub task: String,
    /// A hash of the task as this setting runs it, tests included.
    pub task_hash: Option<String>,
    /// The setting. It is text, since other people's results have settings of their own.
    pub setting: Option<String>,
    /// The repeat, from 0.
    pub repeat: Option<u32>,
    /// The task's group.
    pub source: Option<String>,
    /// Set if the arm is not ranked.
    pub role: Option<Role>,
    /// What the tests said.
    pub verdict: Option<Verdict>,
    /// Why the work ended. It is `None` until it has.
    pub stop: Option<Stop>,
    /// Which limit, violation or error.
    pub stop_detail: Option<String>,
    /// Strict success. It is `None` without a verdict.
    pub success: Option<bool>,
    /// The counted work at list price, with no caching.
    #[serde(rename = "cost_usd", with = "as_usd")]
    pub cost: Option<Money>,
    /// What was really spent, with cache prices applied and lost attempts included.
    #[serde(rename = "billed_usd", with = "as_usd")]
    pub billed: Option<Money>,
    /// Calls that may have been charged, and that `billed_usd` leaves out because their charge is unknown.
    pub unpriced_calls: Option<u32>,
    /// How often the trial was begun, not counting pauses.
    pub attempts: Option<u32>,
    /// Cycles of the loop.
    pub rounds: Option<u32>,
    /// Model calls, in all roles.
    pub turns: Option<u32>,
    /// How many stages passed.
    pub stages_passed: Option<u32>,
    /// How many required tests passed in the last stage that was run.
    pub tests_passed: Option<u32>,
    /// How many tests that stage requires.
    pub tests_required: Option<u32>,
    /// The time that it took, in seconds.
    pub duration_seconds: Option<f64>,
    /// The arm's loop.
    #[serde(rename = "loop")]
    pub loop_name: Option<String>,
    /// The kind of sandbox that it ran in.
    pub sandbox: Option<SandboxKind>,
    /// A hash of all that can change the work.
    pub trial_key: Option<String>,
    /// Each role's model and what it used.
    pub models: BTreeMap<String, ModelUse>,
    /// The sweep's labels.
    pub labels: BTreeMap<String, String>,
    /// Protected paths that the agent changed.
    pub tampered: Vec<String>,
    /// Ways in which the trial was not sealed or not run in one piece.
    pub exceptions: Vec<String>,
    /// What the sweep file gave each of the arm's keys.
    pub arm_keys: BTreeMap<String, String>,
    /// The verdict under each pass policy, if the task's tests have categories.
    pub policy_verdicts: BTreeMap<Policy, Verdict>,
    /// How its controller behaved.
    pub conduct: Option<Conduct>,
    /// Its question's answers.
    pub contract_choice: Option<Choice>,
    /// The trial that it was forked from.
    pub forked_from: Option<String>,
    /// The round at whose control point it was forked.
    pub forked_at_round: Option<u32>,
    /// The arm's options that are true, a preset's included.
    pub arm_options: Vec<String>,
    /// In an arm that evolves: how many required tests passed at the start.
    pub initial_passed: Option<u32>,
    /// How many pass at the target.
    pub target_passed: Option<u32>,
    /// How many passed after each round.
    pub passed_by_round: Vec<u32>,
    /// The rounds that it could have had.
    pub max_rounds: Option<u32>,
    /// How often a test that had passed failed in the next round. Results that hold only counts cannot tell.
    pub regressions: Option<u32>,
    /// How many tests were set aside, since they are flaky on the solution.
    pub tests_set_aside: Option<u32>,
    /// How many silent decisions its audit put forward.
    pub silent_decisions: Option<u32>,
    /// How many dropped requirements.
    pub dropped_requirements: Option<u32>,
    /// How those compare with the task's answer key.
    pub audit_score: Option<Score>,
    /// Its auditor or its judge, whose work is in `billed_usd` and not in `cost_usd`.
    pub measured_by: Option<ModelUse>,
    /// How many regressions each round had.
    pub regressions_by_round: Vec<u32>,
    /// What went wrong on the way.
    #[serde(rename = "mishaps")]
    pub agent_errors: Option<AgentErrorCounts>,
    /// When it first ended.
    pub ended_at: Option<Timestamp>,
    /// The trial of an earlier sweep whose work it took, and so was not billed for.
    pub reused_from: Option<String>,
    /// A hash of its arm's prompts.
    pub prompts_hash: Option<String>,
    /// The reward that decides its verdict, if its task gives rewards.
    pub reward: Option<f64>,
    /// All its rewards, by name.
    pub rewards: Rewards,
    /// Its limits, and the most that it used.
    pub resources: Option<Resources>,
    /// The network that it had, and the hosts that it asked for.
    pub network: Option<NetworkUse>,
    /// The model that its task's verifier called, whose work is in `billed_usd` and not in `cost_usd`.
    pub judged_by: Option<ModelUse>,
    /// The published set that its task is from, with its version and commit.
    pub dataset: Option<String>,
    /// How many tasks its sweep left out, since they cannot be run.
    pub skipped_tasks: Option<u32>,
    /// Its task's rate in the history that ordered its sweep.
    pub history_rate: Option<f64>,
    /// What its adaptive sweep compared the arms by, unless that is their success rate.
    pub raced_on: Option<RaceMetric>,
    /// The kinds of what is suspect in it. It is empty for honest work, and once a person has ruled it honest.
    pub flags: Vec<String>,
    /// What is behind those.
    pub suspicions: Vec<Suspicion>,
    /// The latest ruling on it. One of cheating has already failed it.
    pub ruling: Option<Ruling>,
    /// Why it was no success.
    pub causes: Vec<Cause>,
}

impl Row {
    /// A row with only the figures that studies add to an outcome.
    pub fn of_studies(outcome: &Outcome) -> Self {
        let mut row = Self::default();
        if outcome.tests_set_aside > 0 {
            row.tests_set_aside = Some(outcome.tests_set_aside);
        }
        if let Some(evolution) = &outcome.evolution {
            row.initial_passed = Some(evolution.initial_passed);
            row.target_passed = Some(evolution.target_passed);
            row.passed_by_round.clone_from(&evolution.passed_by_round);
            row.max_rounds = Some(evolution.max_rounds);
            row.regressions = Some(evolution.regressions);
            row.regressions_by_round.clone_from(&evolution.regressions_by_round);
            row.tests_set_aside = Some(evolution.tests_set_aside);
        }
        if let Some(audit) = &outcome.audit {
            row.silent_decisions = audit.silent_decisions;
            row.dropped_requirements = audit.dropped_requirements;
            row.audit_score.clone_from(&audit.score);
        }
        row
    }

    /// Why its counts of passing tests cannot be scored, if they cannot.
    pub fn flaw_of_counts(&self) -> Option<String> {
        let rounds = self.passed_by_round.len();
        match (self.initial_passed, self.target_passed, self.max_rounds) {
            (None, None, _) if rounds == 0 => None,
            (None, ..) | (_, None, _) => {
                Some("EvoScore needs both `initial_passed` and `target_passed`".into())
            }
            (Some(initial), Some(target), _) if initial > target => {
                Some(format!("{initial} tests pass at the start, and only {target} at the target"))
            }
            (.., most) if most.map_or(rounds, |most| most as usize) > Limits::MAX_ROUNDS as usize => {
                Some(format!("`max_rounds` is above {}", Limits::MAX_ROUNDS))
            }
            (.., Some(most)) if rounds > most as usize => {
                Some(format!("there are {rounds} rounds, of at most {most}"))
            }
            _ => None,
        }
    }

    /// Whether its loop is known to call no model.
    pub fn is_baseline(&self) -> bool {
        self.loop_name.is_some() && self.models.is_empty()
    }

    /// Whether its trial has ended. A row that was made elsewhere may state no stop, and then no attempts either.
    pub fn has_ended(&self) -> bool {
        self.stop.is_some() || self.success.is_some() || self.attempts.is_none()
    }

    /// Whether it ended in an error, and so has no verdict.
    pub fn is_lost(&self) -> bool {
        self.success.is_none() && matches!(self.stop, Some(Stop::Error | Stop::Invalid))
    }

    /// Why it ended, if that is known, with so many bytes of the particulars.
    pub fn stop_in_words(&self, detail_bytes: usize) -> Option<String> {
        let detail = self
            .stop_detail
            .as_ref()
            .map(|detail| format!(": {}", crate::text::shorten(detail, detail_bytes)));
        Some(format!("{}{}", self.stop?, detail.unwrap_or_default()))
    }
}

/// One role's model in one trial.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelUse {
    /// The `PROVIDER/ID` that was asked for.
    pub model: String,
    /// The ids that the provider returned.
    pub returned: Vec<String>,
    /// Model calls.
    pub turns: u32,
    /// Tokens.
    pub tokens: Usage,
    /// The cost at list price.
    #[serde(rename = "cost_usd", with = "as_usd")]
    pub cost: Option<Money>,
}
