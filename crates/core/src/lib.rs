//! Loopyard's vocabulary as types. Nothing here reads a socket or a clock, and only `source` reads files.

#[macro_use]
mod words;

mod adaptive;
mod archive;
mod arm;
mod arm_traits;
mod assignment;
mod audit;
mod conduct;
mod digest;
mod event;
mod evolution;
mod findings;
mod forecast;
mod fork;
mod garbage;
mod grid;
mod halt;
mod ids;
mod job;
mod key;
mod model;
mod money;
mod outcome;
mod plan;
mod policy;
mod price;
mod procedure;
mod program;
mod query;
mod question;
mod record;
mod refusal;
mod reply_json;
mod rewards;
mod row;
mod rules;
mod schedule;
mod source;
mod status;
mod stored;
mod task;
pub mod text;
mod throttling;
mod transcript;
mod tree;
pub mod units;

pub use adaptive::Adaptive;
pub use archive::{ArchiveError, ArchiveWriter};
pub use arm::{Arm, Limits};
pub use arm_traits::{ArmTraits, Testing};
pub use assignment::{Assignment, QuestionWork, TaskNeeds, TrialWork, Work};
pub use audit::{AnswerKey, AuditRecord, Audited, Case, KeyItem, Marking, Method, Ran, Score};
pub use conduct::Conduct;
pub use digest::{Digest, Hasher};
pub use event::{Change, ControlEvent, Event, Expiry, Grant, Reuse, StoredWork, Ungraded};
pub use evolution::{Decision, Evolution, Regression, Review, Shift};
pub use findings::{Finding, Findings, Point, PointKind, Proof, Requirement, Skipped, place};
pub use forecast::{Basis, Forecast};
pub use fork::{Branch, ControlPoint, Fork, Origin};
pub use garbage::Collected;
pub use grid::{Cell, Grid, Subject, seeded_order};
pub use halt::{Fault, Halt, Suspension};
pub use ids::{LeaseId, SweepId, TrialId};
pub use job::{Allowance, Demand, Exposure, Job, Need, Offer, Prepared, Progress, Update, Wait};
pub use model::{Api, Catalog, Cloud, Listing, Model, ModelSpec, Provider, RateLimits};
pub use money::Money;
pub use outcome::{Call, Ending, Mishaps, Outcome, Resources, RoleTally, Round, Stop, Tally, Verdict};
pub use plan::{Controls, Plan, Resumption, SandboxKind, Setting};
pub use policy::{Category, Count, Policy};
pub use price::{OffPeak, Price, Rates, Tier, Usage, WeekSpan};
pub use procedure::{Artifact, Build, Grading, Procedure, Retries, Script};
pub use program::Program;
pub use query::{Dimension, Extras, Filter, Metric, Query};
pub use question::{Choice, Letter, Question};
pub use record::{Grade, Record, RoundRecord, StageRecord, StoredConversation, TestRun, TestStatus};
pub use refusal::Refusal;
pub use reply_json::json_in;
pub use rewards::{RewardRule, Rewards};
pub use row::{ModelUse, Role, Row};
pub use rules::Rules;
pub use schedule::{
    Alert, ArmTrend, Assessment, Conclusion, GitSource, Run, Schedule, ScheduleStatus, SweepSource,
};
pub use source::{Source, decoder, read_at_most};
pub use status::{News, Phase, SweepStatus, TrialEnd, TrialName, TrialRound, WorkerStatus};
pub use stored::{Piece, StoredChanges, StoredFile, StoredNode, StoredTree, TreeId};
pub use task::{Course, Environment, ReportFormat, Slice, Stage, Task, Tests};
pub use throttling::{CallEnd, CallReport, Load, Quota};
pub use transcript::{Conversation, Heading, Message, Reply, ToolCall, ToolSpec, Transcript};
pub use tree::{Changes, FileContent, MAX_TREE_PATHS, Node, Tree, TreePath};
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
