//! Results as JSON Lines.

use std::{
    borrow::Cow,
    fmt,
    io::{self, Write},
};

use loopyard_core::{InputError, Row};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    NEEDED, Rows, Text,
    cells::{self, Field, Kind, RowError},
    looparena,
};
use crate::files::cells::NEEDED_HELP;

/// Writes rows as JSON Lines.
pub fn write_json_lines(rows: &[impl serde::Serialize], mut out: impl Write) -> io::Result<()> {
    for row in rows {
        serde_json::to_writer(&mut out, row)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}

pub(super) fn read(mut text: Text<'_>, rows: &mut Rows<'_>) -> Result<(), InputError> {
    // Each line's keys are most often the last one's, in the same order.
    let mut known = Vec::new();
    for number in 1.. {
        let Some(line) = text.line()? else { break };
        if !line.trim().is_empty() {
            let added = row(number, line, &mut known, rows).and_then(|row| rows.add(number, row));
            added.map_err(|flaw| rows.refuse(number, line, flaw))?;
        }
    }
    Ok(())
}

fn row(
    number: usize,
    line: &str,
    known: &mut Vec<(String, Option<Field>)>,
    rows: &mut Rows<'_>,
) -> Result<Row, RowError> {
    let unfit = |error: serde_json::Error| {
        (format!("this line is not a JSON object (at column {})", error.column()), NEEDED_HELP)
    };
    let Entries(entries) = serde_json::from_str(line.trim_end()).map_err(unfit)?;

    if !entries.iter().map(|(key, _)| &*key.0).eq(known.iter().map(|(key, _)| key.as_str())) {
        if looparena::is_outcome(|name| entries.iter().any(|(key, _)| key.0 == name)) {
            return looparena::as_row(line);
        }
        *known = entries
            .iter()
            .map(|(key, _)| (key.0.to_string(), Field::named(&cells::field_name(&key.0))))
            .collect();
        if let Some(missing) =
            NEEDED.iter().find(|name| !known.iter().any(|(_, it)| it.is_some_and(|it| it.name == **name)))
        {
            return Err((format!("the row has no `{missing}`"), NEEDED_HELP));
        }
        known.iter().filter(|(_, field)| field.is_none()).for_each(|(key, _)| rows.pass_over(key));
    }

    let mut row = Row::default();
    for (field, json) in
        known.iter().zip(entries).filter_map(|((_, field), (_, value))| Some(((*field)?, value.get())))
    {
        match json.as_bytes()[0] {
            b'n' => {}
            b'"' => rows.set(
                number,
                &mut row,
                field,
                &serde_json::from_str::<Borrowed<'_>>(json).map_err(unfit)?.0,
            )?,
            b'[' | b'{' if field.kind == Kind::Text => {
                return Err((format!("`{}` is not text", field.name), "Write it in quotes."));
            }
            _ => rows.set(number, &mut row, field, json)?,
        }
    }
    Ok(row)
}

/// Text that is copied only if it has escapes.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's entries in their order, with their values unread.
struct Entries<'a>(Vec<(Borrowed<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::with_capacity(64)))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
