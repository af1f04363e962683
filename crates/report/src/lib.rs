//! Results into reports, and results files in and out.
//!
//! Rows go into a [`Aggregator`] one at a time. It gives a [`Report`], a [`Comparison`] or a [`Correlation`], and each of
//! those lays itself out as a [`Document`], for a terminal, as Markdown or as a page.

mod analysis;
mod files;
mod render;
mod wire;

pub use analysis::additions::AdditionEffect;
pub use analysis::aggregator::Aggregator;
pub use analysis::arm::{ArmSummary, Tries};
pub use analysis::audits::{AuditSummary, ByKey, Missed};
pub use analysis::baseline::Baseline;
pub use analysis::behaviour::Behaviour;
pub use analysis::comparison::{Comparison, Movement};
pub use analysis::correlation::{Correlation, Position};
pub use analysis::effects::{Difference, Effect};
pub use analysis::evolution::{AtGamma, EvolutionMetrics};
pub use analysis::figure::Figure;
pub use analysis::history::{EarlierResults, history_of_board, order_of_tasks};
pub use analysis::pairs::Pair;
pub use analysis::rehearsal::{PlaceRehearsal, Rehearsal, Rehearsed, RehearsedPlace, Script};
pub use analysis::savings::Savings;
pub use analysis::score::score_of;
pub use analysis::setting::{Separating, SettingSummary, TaskGrid};
pub use analysis::standings::{BoardEntry, Placement, Standings, board_of};
pub use analysis::summary::{Report, Shortcut};
pub use analysis::totals::Totals;
pub use analysis::{agents::AgentCorrelation, pairing::Pairing};
pub use files::{
    HARBOR_RESULT_FILE, HarborTrial, ITERATIONS_FILE, Scanned, fail_missing_rewards, has_results_ending,
    is_looparenas, is_swe_benchs, look_alikes, pair_cases, read_harbor_trial, read_iterations, read_rows,
    read_swe_bench_run, scan, split_by_job, write_csv, write_figures, write_json_lines,
};
pub use loopyard_core::Rules;
use loopyard_stats::TIE;
pub use render::cards::{card, cards};
pub use render::document::Document;
pub use render::grid::{Grid, Lead, Subset};
pub use render::layout::{Trend, provenance};
pub use render::sarif::sarif;
pub use render::{atif, harbor_job, html};

/// A difference is shown if its corrected p-value is below this.
const LEVEL: f64 = 0.05;
