//! Results into reports, and results files in and out.

mod correlation;
mod document;
mod files;
mod layout;
mod summary;

pub use correlation::Correlation;
pub use document::{Document, Grid};
pub use files::{look_alikes, read_rows, write_csv, write_json_lines};
pub use summary::{ArmSummary, Report};
