//! Reads records one at a time, from JSON, from Parquet, or from task folders.

mod folders;
mod json;
mod table;

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use loopyard_core::{InputError, text};
use serde_json::Value;

use super::record::Record;

const HELP: &str = "Name a file of SWE-bench's instance records, as JSON Lines, a JSON list or Parquet.";

/// The most of a message that is shown, in bytes. One may quote a whole field.
const MAX_MESSAGE_BYTES: usize = 300;

type Visit<'a> = &'a mut dyn FnMut(Record) -> Result<(), InputError>;

pub(super) fn for_each(path: &Path, visit: Visit<'_>) -> Result<(), InputError> {
    if path.is_dir() {
        return folders::for_each(path, visit);
    }
    // Opening a pipe may wait for ever, and one cannot be read twice.
    if path.exists() && !path.is_file() {
        return Err(InputError::of(path, "this is not a plain file").help("Save the records in one first."));
    }
    let file = File::open(path).map_err(|error| {
        InputError::of(path, format!("cannot read the file: {error}"))
            .help("Check the path and its permissions.")
    })?;

    let mut is_empty = true;
    let mut counted = |record| {
        is_empty = false;
        visit(record)
    };
    let mut magic = [0; 4];
    if file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"PAR1" {
        table::for_each(path, file, &mut counted)?;
    } else {
        json::for_each(path, file, &mut counted)?;
    }
    if is_empty { Err(InputError::of(path, "the file holds no record").help(HELP)) } else { Ok(()) }
}

fn record(value: Value) -> Result<Record, String> {
    Record::new(value).map_err(|message| text::shorten(&message, MAX_MESSAGE_BYTES))
}
