//! Results into reports, and results files in and out.
//!
//! Rows go into a [`Ledger`] one at a time. It gives a [`Report`], a [`Comparison`] or a [`Correlation`], and each of
//! those lays itself out as a [`Document`], for a terminal, as Markdown or as a page.

mod agents;
mod arm;
mod audits;
mod baseline;
mod behaviour;
mod cards;
mod comparison;
mod correlation;
mod document;
mod effects;
mod figure;
mod files;
mod grid;
mod group;
pub mod html;
mod layout;
mod ledger;
mod makeup;
mod pairs;
mod rehearsal;
mod sarif;
mod savings;
mod setting;
mod summary;
mod upkeep;

pub use agents::{AgentCorrelation, Pairing};
pub use arm::{ArmSummary, Tries};
pub use audits::{AuditSummary, ByKey, Missed};
pub use baseline::Baseline;
pub use behaviour::Behaviour;
pub use cards::{card, cards};
pub use comparison::{Comparison, Movement};
pub use correlation::{Correlation, Position};
pub use document::Document;
pub use effects::{Difference, Effect};
pub use figure::Figure;
pub use files::{
    HARBOR_RESULT_FILE, ITERATIONS_FILE, Scanned, fail_missing_rewards, is_looparenas, is_swe_benchs,
    look_alikes, pair_cases, read_harbor_trial, read_iterations, read_rows, read_swe_bench_run, scan,
    write_csv, write_figures, write_json_lines,
};
pub use grid::{Grid, Lead};
pub use layout::Trend;
pub use ledger::Ledger;
pub use loopyard_core::Rules;
pub use pairs::Pair;
pub use rehearsal::{Rehearsal, Rehearsed, Script};
pub use sarif::sarif;
pub use savings::Savings;
pub use setting::{Separating, SettingSummary, TaskGrid};
pub use summary::{Report, Shortcut};
pub use upkeep::{AtGamma, Upkeep};

/// A difference is shown if its corrected p-value is below this.
const LEVEL: f64 = 0.05;

/// Figures that differ by less than this differ by rounding, and are tied.
const TIE: f64 = 1e-9;
