//! A trial's record: the stored document that is both its checkpoint and its evidence.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    AgentErrorCounts, AuditRecord, Category, Count, Digest, Ending, FORMAT_VERSION, Policy, Review, Rewards,
    Tally, Traffic, Verdict,
};

/// All that a trial has done so far. Any worker can go on from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The [`FORMAT_VERSION`] that wrote it.
    pub format: u32,
    /// The tree that the trial started from.
    pub start: Digest,
    /// The [grading key](crate::Task::grading_key) of the tests behind its grades.
    pub graded_by: Digest,
    /// The stages that were begun.
    pub stages: Vec<StageRecord>,
    /// Every conversation, in the order that they were opened.
    pub conversations: Vec<StoredConversation>,
    /// The loop's own state, while a stage is under way.
    pub loop_state: Option<serde_json::Value>,
    /// The rounds that have ended.
    pub rounds: u32,
    /// The counted work.
    pub tally: Tally,
    /// The counted work when the last round ended.
    pub tally_at_round: Tally,
    /// The time that has been spent.
    pub elapsed: Duration,
    /// Whether an agent went on in a new sandbox, where only its workspace was restored.
    pub resumed: bool,
    /// Whether earlier work was thrown away with its sandbox, as the task asks.
    pub restarted: bool,
    /// How often it was, since the trial was last given up.
    pub restarts: u32,
    /// Whether a sandbox that should have been sealed had a network.
    pub unsealed: bool,
    /// Whether a conversation outgrew its model's context window, and went on in a fresh one.
    pub summarised: bool,
    /// The record at the control point of the round that is under way, once it has reached that.
    pub control_point: Option<Digest>,
    /// What people have said of its rounds, in order.
    pub reviews: Vec<Review>,
    /// What has gone wrong on the way, unless it was begun before that was counted.
    #[serde(rename = "mishaps")]
    pub agent_errors: Option<AgentErrorCounts>,
    /// The rules of its loop that an outside agent was not held to, as its result names them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub waived: BTreeSet<String>,
    /// The first of the files and folders that were too large to be stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// Its audit, once that has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<AuditRecord>,
    /// The hosts that its sandboxes have asked for.
    #[serde(default, skip_serializing_if = "Traffic::is_empty")]
    pub traffic: Traffic,
    /// The calls that its task's verifier has made.
    #[serde(default, skip_serializing_if = "Tally::is_empty")]
    pub judging: Tally,
    /// The image that holds its agent's container as this record left it, on the engine that ran it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// The blobs that its loop's state names.
    #[serde(default, skip_serializing_if = "LoopBlobs::is_empty")]
    pub loop_blobs: LoopBlobs,
    /// The blobs of what its [programs printed](crate::ProgramOutput), in the order that they ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Digest>,
}

/// What a loop needs to go on, beside its state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LoopBlobs {
    /// Blobs that name no others.
    pub plain: Vec<Digest>,
    /// Layers of changes to the workspace.
    pub layers: Vec<Digest>,
}

impl LoopBlobs {
    fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.layers.is_empty()
    }
}

impl Record {
    /// The record of a trial that has done nothing yet.
    pub fn new(start: Digest, graded_by: Digest) -> Self {
        Self {
            format: FORMAT_VERSION,
            start,
            graded_by,
            stages: Vec::new(),
            conversations: Vec::new(),
            loop_state: None,
            rounds: 0,
            tally: Tally::default(),
            tally_at_round: Tally::default(),
            elapsed: Duration::ZERO,
            resumed: false,
            restarted: false,
            restarts: 0,
            unsealed: false,
            summarised: false,
            control_point: None,
            reviews: Vec::new(),
            agent_errors: Some(AgentErrorCounts::default()),
            waived: BTreeSet::new(),
            left_out: Vec::new(),
            audit: None,
            traffic: Traffic::default(),
            judging: Tally::default(),
            container: None,
            loop_blobs: LoopBlobs::default(),
            outputs: Vec::new(),
        }
    }

    /// Every blob that it names, but for its [trees](Self::trees).
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let grades = self
            .stages
            .iter()
            .flat_map(|stage| stage.history.iter().map(|it| &it.grade).chain([&stage.initial, &stage.grade]));
        let runs =
            grades.flatten().map(|grade| grade.run).chain(self.stages.iter().flat_map(|stage| stage.target));
        let talk = self.conversations.iter().flat_map(|it| it.chunks.iter().copied().chain([it.config]));
        let findings = self.audit.as_ref().and_then(|audit| audit.findings);
        let others = self.loop_blobs.plain.iter().chain(&self.outputs).copied();
        runs.chain(talk).chain(self.control_point).chain(findings).chain(others)
    }

    /// The blobs of its trees and layers, which may name others.
    pub fn trees(&self) -> impl Iterator<Item = Digest> {
        let artifacts = self.stages.iter().filter_map(|stage| stage.artifacts);
        self.layers().chain(artifacts).chain(self.loop_blobs.layers.iter().copied())
    }

    /// The layers that make the workspace as it stands, from the bottom up.
    pub fn layers(&self) -> impl Iterator<Item = Digest> {
        [self.start].into_iter().chain(self.stages.iter().flat_map(|stage| stage.layers.iter().copied()))
    }
}

/// What was done in one stage.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StageRecord {
    /// The stage's name.
    pub name: String,
    /// The changes to the workspace, one layer a snapshot.
    pub layers: Vec<Digest>,
    /// The rounds that have ended in it.
    pub rounds: u32,
    /// What came of each of those.
    pub history: Vec<RoundRecord>,
    /// In an arm that evolves: the [`TestRun`] that sets the required tests.
    pub target: Option<Digest>,
    /// In an arm that evolves: how the workspace was graded before any round.
    pub initial: Option<Grade>,
    /// How many of its layers the round that is under way began with.
    pub settled: usize,
    /// The action and note of its latest round, if that is told only once the work is graded.
    pub closing: Option<(String, String)>,
    /// Why the work ended, once it has.
    pub ending: Option<Ending>,
    /// The tree of what a separate verifier gets, with each artifact under its index, once that has been collected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<Digest>,
    /// How it was graded, once it has been.
    pub grade: Option<Grade>,
}

/// How one round ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RoundRecord {
    /// What the loop did at its end.
    pub action: String,
    /// How many of its stage's layers make the workspace as it began.
    pub from: usize,
    /// Whether its edit was undone afterwards.
    pub rolled_back: bool,
    /// How many make the workspace as it left it.
    pub layers: usize,
    /// How that workspace was graded, if it was.
    pub grade: Option<Grade>,
}

/// A conversation as append-only chunks of messages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredConversation {
    /// Its [`ConversationConfig`](crate::ConversationConfig), which is the same in many trials and so is a blob of its own.
    #[serde(rename = "heading")]
    pub config: Digest,
    /// Blobs that each hold a list of messages.
    pub chunks: Vec<Digest>,
    /// How many of its first messages a fork began with. This trial asked no model for those.
    pub inherited: usize,
}

impl StoredConversation {
    /// A conversation with no stored messages, under the blob of this [`ConversationConfig`](crate::ConversationConfig).
    pub fn new(config: Digest) -> Self {
        Self { config, chunks: Vec::new(), inherited: 0 }
    }
}

/// The judgement of one stage's work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    /// What the tests said.
    pub verdict: Verdict,
    /// How many required tests passed.
    pub passed: u32,
    /// How many tests are required.
    pub required: u32,
    /// Why the work failed, where the list of tests does not tell.
    pub reason: Option<String>,
    /// The first of the required tests that did not pass.
    pub not_passed: Vec<String>,
    /// The first of the protected paths that the agent changed.
    pub tampered: Vec<String>,
    /// The [`TestRun`] behind it.
    pub run: Digest,
    /// Whether the tests hung or left no report.
    pub crashed: bool,
    /// The required tests by category, if the task has a policy.
    pub categories: BTreeMap<Category, Count>,
    /// What the verifier gave, if it gives rewards.
    #[serde(default, skip_serializing_if = "Rewards::is_empty")]
    pub rewards: Rewards,
    /// How many tests were set aside, since they are flaky on the solution.
    #[serde(default)]
    pub set_aside: u32,
    /// The ids of those that this grading found to be flaky.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub found_flaky: Vec<String>,
    /// Whether a test that must fail passed or vanished. The work has then failed, and `reason` says what was seen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_forged: bool,
}

impl Grade {
    /// What the tests that a policy counts said. Where tests have no categories, every policy counts all.
    pub fn verdict_under(&self, policy: Policy) -> Verdict {
        if self.categories.is_empty() {
            return self.verdict;
        }
        let mut counted = self.categories.iter().filter(|(category, _)| policy.counts(**category));
        Verdict::passed_if(self.reason.is_none() && counted.all(|(_, count)| count.passed == count.required))
    }
}

words! {
    /// How one test came out, from best to worst.
    TestStatus {
        /// It passed.
        Passed = "passed",
        /// It was skipped, or was expected to fail.
        Skipped = "skipped",
        /// An assertion failed.
        Failed = "failed",
        /// It could not be run.
        Error = "error",
    }
}

/// One run of a task's test command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestRun {
    /// Each reported test, by id.
    pub tests: BTreeMap<String, TestStatus>,
    /// The category of each test that the report gives one, by id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub categories: BTreeMap<String, Category>,
    /// What the report says of each test that did not pass, by id: a line of its message, and then the rest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, String>,
    /// For each id that is reported more than once and passes the last time: how often it passes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub repeated: BTreeMap<String, u32>,
    /// In the run that sets the required tests: the flaky ones, which it leaves out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<String>,
    /// In a run of a solution: the paths that the command made in the workspace, and that no ignore rule names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    /// The command's exit status, if it came to an end.
    pub exit_status: Option<i32>,
    /// Why there is no usable report, if there is none.
    pub trouble: Option<String>,
    /// Whether that is because the results were forged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_forged: bool,
    /// The head and tail of the command's output.
    pub log: String,
}

impl TestRun {
    /// The ids of the tests that passed.
    pub fn passed_ids(&self) -> BTreeSet<&str> {
        let passed = self.tests.iter().filter(|(_, status)| **status == TestStatus::Passed);
        passed.map(|(id, _)| id.as_str()).collect()
    }
}
