//! Results into reports, and results files in and out.

mod agents;
mod audits;
mod behaviour;
mod cards;
mod correlation;
mod document;
mod effects;
mod files;
mod layout;
mod rules;
mod sarif;
mod summary;
mod upkeep;

pub use agents::{AgentCorrelation, Pairing};
pub use audits::{AuditSummary, ByKey, Figure, Missed};
pub use behaviour::Behaviour;
pub use cards::{card, cards};
pub use correlation::Correlation;
pub use document::{Document, Grid};
pub use effects::{Difference, Effect};
pub use files::{
    ITERATIONS_FILE, is_looparenas, look_alikes, pair_cases, read_iterations, read_rows, write_csv,
    write_json_lines,
};
pub use rules::Rules;
pub use sarif::sarif;
pub use summary::{ArmSummary, Report, Shortcut};
pub use upkeep::{AtGamma, Upkeep};
