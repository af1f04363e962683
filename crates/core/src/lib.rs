//! Loopyard's vocabulary as types. Nothing here reads a socket or a clock, and only `input` reads files.

#[macro_use]
mod words;

mod content;
mod input;
mod jobs;
mod model;
mod plan;
mod results;
mod task;
pub mod text;
pub mod units;

pub use content::archive::{ArchiveError, ArchiveWriter};
pub use content::digest::{Digest, Hasher};
pub use content::stored::{Piece, StoredChanges, StoredFile, StoredNode, StoredTree, TreeId};
pub use content::tree::{Changes, FileContent, MAX_TREE_PATHS, Node, Tree, TreePath};
pub use input::error::InputError;
pub use input::source::{Source, decoder, read_at_most};
pub use jobs::activity::{Activity, LiveTurn, LiveView, TrialPhase};
pub use jobs::assignment::{Assignment, QuestionWork, TaskNeeds, TrialWork, Work};
pub use jobs::event::{Change, ClosedSweep, ControlEvent, Event, Expiry, Grant, Reuse, StoredWork, Ungraded};
pub use jobs::garbage::Collected;
pub use jobs::halt::{Fault, Halt, Suspension};
pub use jobs::ids::{LeaseId, SweepId, TrialId};
pub use jobs::job::{Allowance, Demand, Exposure, Job, Need, Offer, Prepared, Progress, Update, Wait};
pub use jobs::status::{News, Phase, SweepStatus, TrialEnd, TrialName, TrialRound, WorkerStatus};
pub use model::catalog::{Api, Catalog, Cloud, Listing, Model, ModelSpec, Provider, RateLimits};
pub use model::money::Money;
pub use model::price::{OffPeak, Price, Rates, Tier, Usage, WeekSpan};
pub use model::reply_json::json_in;
pub use model::throttling::{CallEnd, CallReport, Load, Quota};
pub use model::transcript::{
    Conversation, ConversationConfig, Image, Message, Reply, ToolCall, ToolSpec, Transcript,
};
pub use plan::adaptive::{Adaptive, RaceMetric};
pub use plan::additions::Additions;
pub use plan::arm::{Arm, Limits};
pub use plan::arm_traits::{ArmTraits, Testing};
pub use plan::forecast::{Basis, Forecast};
pub use plan::fork::{Branch, ControlPoint, Fork, Origin};
pub use plan::grid::{Cell, Grid, Subject, seeded_draw, seeded_order};
pub use plan::history::{History, TaskHistory};
pub use plan::key::TrialKeys;
pub use plan::leaderboard::{BoardArm, Leaderboard};
pub use plan::loop_file::LoopFile;
pub use plan::program::Program;
pub use plan::question::{Choice, Letter, Question};
pub use plan::schedule::{
    Alert, ArmTrend, Assessment, Conclusion, GitSource, Run, Schedule, ScheduleStatus, SweepSource,
};
pub use plan::{
    setting::Setting,
    sweep::{Controls, Plan, Resumption},
};
pub use results::audit::{AnswerKey, AuditRecord, Audited, KeyItem, Marking, Method, Ran, Score};
pub use results::conduct::Conduct;
pub use results::evidence::{Evidence, GradedStage, ProgramOutput};
pub use results::evolution::{Decision, Evolution, Regression, Review, Shift};
pub use results::findings::{Finding, Findings, Point, PointKind, Proof, Requirement, Skipped, place};
pub use results::query::{Dimension, Extras, Filter, Metric, Query, TranscriptMatch};
pub use results::record::{
    Grade, LoopBlobs, Record, RoundRecord, StageRecord, StoredConversation, TestRun, TestStatus,
};
pub use results::round_row::RoundRow;
pub use results::row::{ModelUse, Role, Row};
pub use results::rules::Rules;
pub use results::suspicion::{Cause, Ruling, Suspicion};
pub use results::traffic::{NetworkUse, Traffic};
pub use results::window::{TrialOrder, TrialResult, TrialWindow};
pub use results::{
    ending::{Ending, Stop, Verdict},
    outcome::{Outcome, Resources, Round},
    tally::{AgentErrorCounts, Call, RoleTally, Tally},
};
pub use task::case::Case;
pub use task::container::{CommandLine, Container, Readiness, Restart, Volume};
pub use task::mcp::{McpServer, McpTransport};
pub use task::network::{Network, NetworkMode};
pub use task::placeholder::Placeholder;
pub use task::policy::{Category, Count, Policy};
pub use task::rewards::{RewardRule, Rewards};
pub use task::sandbox_kind::SandboxKind;
pub use task::{
    definition::{ReportFormat, Slice, Stage, StageSelection, Task, Tests},
    environment::{Environment, Service},
};
pub use task::{
    environment::Build,
    script::{Retries, Script},
    scripts::{Artifact, Grading, StageScripts},
};
pub use words::Invalid;

/// A JSON object that keeps its keys in the order that they were written.
pub type JsonMap = serde_json::Map<String, serde_json::Value>;

/// The version of the layout of entries, records and archives.
///
/// It rises only when an older Loopyard could misread what a newer one writes.
pub const FORMAT_VERSION: u32 = 1;

/// The version of what a journal's events may hold, to which each leader raises its journal.
///
/// It rises when an older Loopyard would pass over part of an event.
pub const JOURNAL_VERSION: u32 = 6;

/// This release. A coordinator gives jobs only to workers of its own release, and takes sweeps only from such clients.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The version of the rules that turn stored work into a verdict. Work that older rules graded is graded
/// again before it is reused.
pub const GRADER_VERSION: u32 = 1;
