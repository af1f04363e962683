//! Results files: one row a trial, as JSON Lines or CSV.

mod cells;
mod harbor;
mod json_lines;
mod looparena;
mod names;
mod rows;
mod spreadsheet;
mod swe_bench;
mod swe_ci;
mod text;

use std::{ffi::OsStr, io::Read, path::Path};

use loopyard_core::{InputError, Row, Source};

use self::{rows::Rows, text::Text};

pub use self::{
    harbor::{HARBOR_RESULT_FILE, HarborTrial, fail_missing_rewards, read_harbor_trial, split_by_job},
    json_lines::write_json_lines,
    looparena::{is_looparenas, pair_cases},
    names::look_alikes,
    spreadsheet::{write_csv, write_figures},
    swe_bench::{is_swe_benchs, read_swe_bench_run},
    swe_ci::{ITERATIONS_FILE, read_iterations},
};

/// The fields that every row must have.
const NEEDED: [&str; 3] = ["arm", "task", "success"];

/// Whether a name is a results file's, by its ending. Any other may be a stored sweep's.
pub fn has_results_ending(path: &Path) -> bool {
    let is_known =
        |own: &OsStr| ["csv", "tsv", "jsonl", "json"].iter().any(|it| own.eq_ignore_ascii_case(it));
    path.extension().is_some_and(is_known)
}

/// What was noticed in a results file, beside its rows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scanned {
    /// What its user should know: all that was passed over or guessed.
    pub warnings: Vec<String>,
    /// Whether it is one of LoopArena's, whose slices have other ids than their full tasks.
    pub is_looparenas: bool,
}

/// Reads a results file of either kind, and hands on each row as it comes.
pub fn scan(path: &Path, bytes: impl Read, each: &mut dyn FnMut(Row)) -> Result<Scanned, InputError> {
    let (mut text, mut rows) = (Text::open(path, bytes), Rows::new(path, each));
    let head = Source::new(path, Ok(text.ahead(spreadsheet::MAX_PREAMBLE_LINES)?.into()))?;

    match head.text().trim_start().chars().next() {
        Some('{') => json_lines::read(text, &mut rows)?,
        Some('[') => {
            return Err(head
                .refuse_line(1, "this is one JSON list")
                .help("Write one object a line, as `jq -c '.[]'` does."));
        }
        _ => spreadsheet::read(&head, text, &mut rows)?,
    }
    Ok(Scanned { warnings: rows.finish()?, is_looparenas: is_looparenas(&head) })
}

/// Reads all of a results file's rows.
pub fn read_rows(source: &Source) -> Result<Vec<Row>, InputError> {
    let mut rows = Vec::new();
    scan(source.path(), source.text().as_bytes(), &mut |row| rows.push(row))?;
    Ok(rows)
}
