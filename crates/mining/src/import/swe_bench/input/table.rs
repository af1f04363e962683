//! Records as the rows of a Parquet file.

use std::{
    fs::File,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use loopyard_core::InputError;
use parquet::{
    errors::ParquetError,
    file::reader::{FileReader, SerializedFileReader},
    record::{Field, Row, reader::RowIter},
    schema::types::Type,
};
use serde_json::Value;

use super::{HELP, Visit, record};
use crate::import::swe_bench::record::FIELDS;

/// How many values of a column are decoded at once. One may be a patch of megabytes.
const BATCH: usize = 64;

pub(super) fn for_each(path: &Path, file: File, visit: Visit<'_>) -> Result<(), InputError> {
    let mut rows = guarded(path, || open(file))?;
    let mut number = 0;
    while let Some(row) = guarded(path, || rows.next().transpose())? {
        number += 1;
        let refuse = |message| InputError::of(path, format!("row {number}: {message}")).help(HELP);
        visit(record(object(&row)).map_err(refuse)?)?;
    }
    Ok(())
}

fn open(file: File) -> Result<RowIter<'static>, ParquetError> {
    let reader = SerializedFileReader::new(file)?;
    let schema = reader.metadata().file_metadata().schema();
    let wanted: Vec<_> =
        schema.get_fields().iter().filter(|it| FIELDS.contains(&it.name())).cloned().collect();
    if !wanted.iter().any(|column| column.name() == "instance_id") {
        return Err(ParquetError::General("it has no column `instance_id`".into()));
    }
    let projection = Type::group_type_builder(schema.name()).with_fields(wanted).build()?;
    Ok(RowIter::from_file_into(Box::new(reader)).project(Some(projection))?.with_batch_size(BATCH))
}

/// The library's row reader panics on some damaged files, and on types that it lacks.
fn guarded<T>(path: &Path, read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, InputError> {
    let cause = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string().replace("Parquet error: ", ""),
        Err(_) => "it is damaged, or has a column of an unknown type".into(),
    };
    Err(InputError::of(path, format!("cannot read this Parquet file: {cause}"))
        .help("Check that it is whole, and compressed with Snappy, with Zstandard or not at all."))
}

fn object(row: &Row) -> Value {
    row.get_column_iter().map(|(name, field)| (name.clone(), value(field))).collect()
}

fn value(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Bool(flag) => (*flag).into(),
        Field::Double(number) => (*number).into(),
        Field::Str(text) => text.as_str().into(),
        Field::Bytes(bytes) => String::from_utf8_lossy(bytes.data()).into(),
        Field::Group(row) => object(row),
        Field::ListInternal(list) => list.elements().iter().map(value).collect(),
        Field::MapInternal(map) => {
            let name = |key| value(key).as_str().unwrap_or_default().to_owned();
            map.entries().iter().map(|(key, field)| (name(key), value(field))).collect()
        }
        other => other.to_string().into(),
    }
}
