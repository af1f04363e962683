//! The records in SWE-bench's files, of instances or of predictions.

use std::collections::BTreeMap;

use loopyard_core::{InputError, Source};
use serde_json::Value;

/// A record's line is seldom short enough to quote.
pub fn refuse(source: &Source, line: usize, message: impl std::fmt::Display) -> InputError {
    InputError::at(source.path(), line, "", message)
}

/// The records of one of SWE-bench's files, each with its line: JSON Lines, a JSON list, or a JSON object by `instance_id`.
pub fn records<T: serde::de::DeserializeOwned>(source: &Source) -> Result<Vec<(usize, T)>, InputError> {
    type Raw<'a> = &'a serde_json::value::RawValue;
    let text = source.text();
    let whole = match serde_json::from_str::<Value>(text) {
        Ok(Value::Object(object))
            if !object.contains_key("instance_id") && object.values().all(Value::is_object) =>
        {
            serde_json::from_str::<BTreeMap<String, Raw<'_>>>(text).map(|by_id| by_id.into_values().collect())
        }
        Ok(Value::Object(_)) => serde_json::from_str(text).map(|only| vec![only]),
        _ if text.trim_start().starts_with('[') => serde_json::from_str::<Vec<Raw<'_>>>(text),
        _ => serde_json::Deserializer::from_str(text).into_iter().collect(),
    };
    let whole = whole
        .map_err(|error| refuse(source, error.line().max(1), format!("this is not valid JSON: {error}")))?;
    if whole.is_empty() {
        return Err(InputError::of(source.path(), "the file holds no record"));
    }

    let breaks: Vec<_> = text.match_indices('\n').map(|(place, _)| place).collect();
    let read = |raw: Raw<'_>| {
        let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
        let line = 1 + breaks.partition_point(|place| *place < start);
        let record = serde_json::from_str(raw.get()).and_then(serde_json::from_value::<T>);
        Ok((
            line,
            record.map_err(|error| {
                refuse(source, line, loopyard_core::text::shorten(&error.to_string(), 300))
            })?,
        ))
    };
    whole.into_iter().map(read).collect()
}
