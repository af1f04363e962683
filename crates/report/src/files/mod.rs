//! Results files: one row a trial, as JSON Lines or CSV.

mod cells;
mod looparena;
mod names;
mod spreadsheet;
mod swe_ci;

use std::{
    collections::HashMap,
    io::{self, Write},
};

use loopyard_core::{JsonMap, Refusal, Row, Source, Stop, Verdict};

pub use self::{
    looparena::{is_looparenas, pair_cases},
    names::look_alikes,
    spreadsheet::write_csv,
    swe_ci::{ITERATIONS_FILE, read_iterations},
};

/// The fields that every row must have.
const NEEDED: [&str; 3] = ["arm", "task", "success"];

/// A report draws a point for each round, and no study comes near so many.
const MAX_ROUNDS: u32 = 10_000;

const NEEDED_HELP: &str =
    "A results file is JSON Lines or CSV, with the fields arm, task and success in each row.";

/// Writes rows as JSON Lines.
pub fn write_json_lines(rows: &[Row], mut out: impl Write) -> io::Result<()> {
    for row in rows {
        serde_json::to_writer(&mut out, row)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}

/// Reads a results file of either kind.
pub fn read_rows(source: &Source) -> Result<Vec<Row>, Refusal> {
    let mut rows = Rows { source, rows: Vec::new(), seen: HashMap::new() };
    match source.text().trim_start().chars().next() {
        Some('{') => read_json_lines(&mut rows)?,
        Some('[') => {
            return Err(source
                .refuse_line(1, "this is one JSON list")
                .help("Write one object a line, as `jq -c '.[]'` does."));
        }
        _ => spreadsheet::read(&mut rows)?,
    }

    if rows.rows.is_empty() {
        return Err(Refusal::of(source.path(), "the file holds no results").help(NEEDED_HELP));
    }
    Ok(rows.rows)
}

fn read_json_lines(rows: &mut Rows<'_>) -> Result<(), Refusal> {
    let source = rows.source;
    for (line, text) in (1..).zip(source.text().lines()).filter(|(_, text)| !text.trim().is_empty()) {
        let fields: JsonMap = serde_json::from_str(text).map_err(|error| {
            source
                .refuse_line(line, format!("this line is not a JSON object (at column {})", error.column()))
                .help(NEEDED_HELP)
        })?;
        rows.add(line, fields.into_iter().map(|(name, value)| (cells::field_name(&name), value)).collect())?;
    }
    Ok(())
}

/// The rows that have been read.
struct Rows<'a> {
    source: &'a Source,
    rows: Vec<Row>,
    /// The line of each trial that says which it is.
    seen: HashMap<String, usize>,
}

impl Rows<'_> {
    fn add(&mut self, line: usize, fields: JsonMap) -> Result<(), Refusal> {
        let refuse = |message: String, help: &str| self.source.refuse_line(line, message).help(help);

        let fields = match looparena::is_outcome(&fields) {
            true => looparena::as_row(fields).map_err(|(message, help)| refuse(message, help))?,
            false => fields,
        };
        if let Some(missing) = NEEDED.iter().find(|name| !fields.contains_key(**name)) {
            return Err(refuse(format!("the row has no `{missing}`"), NEEDED_HELP));
        }
        let row = cells::row(fields).map_err(|(message, help)| refuse(message, help))?;

        let is_ruled_out =
            row.verdict == Some(Verdict::Failed) || row.stop.is_some_and(|stop| stop != Stop::Finished);
        if row.success == Some(true) && is_ruled_out {
            return Err(refuse(
                "a success must have passed and finished".into(),
                "Correct `success`, `verdict` or `stop`.",
            ));
        }

        if let Some(flaw) = flaw_of_counts(&row) {
            return Err(refuse(
                flaw,
                "Correct `initial_passed`, `target_passed`, `passed_by_round` or `max_rounds`.",
            ));
        }

        let cell = || Some(format!("{:?}", (&row.arm, &row.task, &row.setting, row.repeat?)));
        if let Some(first) =
            row.trial.clone().or_else(cell).and_then(|identity| self.seen.insert(identity, line))
        {
            return Err(refuse(
                format!("this trial is also on line {first}"),
                "Remove one, or give them different `repeat`s.",
            ));
        }
        self.rows.push(row);
        Ok(())
    }
}

/// Why a row's counts of passing tests cannot be scored, if they cannot.
fn flaw_of_counts(row: &Row) -> Option<String> {
    let rounds = row.passed_by_round.len();
    match (row.initial_passed, row.target_passed, row.max_rounds) {
        (None, None, _) if rounds == 0 => None,
        (None, ..) | (_, None, _) => Some("EvoScore needs both `initial_passed` and `target_passed`".into()),
        (Some(initial), Some(target), _) if initial > target => {
            Some(format!("{initial} tests pass at the start, and only {target} at the target"))
        }
        (.., Some(most)) if most > MAX_ROUNDS => Some(format!("`max_rounds` is above {MAX_ROUNDS}")),
        (.., Some(most)) if rounds > most as usize => {
            Some(format!("there are {rounds} rounds, of at most {most}"))
        }
        _ => None,
    }
}
