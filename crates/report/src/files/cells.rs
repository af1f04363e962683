//! Reads a row's fields, as programs, people and spreadsheets write them.

use std::sync::LazyLock;

use loopyard_core::{JsonMap, Row};
use serde_json::Value;

/// What is wrong with a row, and the remedy.
pub(super) type Flaw = (String, &'static str);

/// Every field of a row, in order, with its empty value.
pub(super) static FIELDS: LazyLock<JsonMap> = LazyLock::new(|| to_fields(&Row::default()));

const WORDS: [&str; 5] = ["setting", "role", "verdict", "stop", "sandbox"];
const AMOUNTS: [&str; 3] = ["cost_usd", "billed_usd", "duration_seconds"];
const COUNTS: [&str; 16] = [
    "silent_decisions",
    "dropped_requirements",
    "initial_passed",
    "target_passed",
    "max_rounds",
    "regressions",
    "tests_set_aside",
    "forked_at_round",
    "repeat",
    "unpriced_calls",
    "attempts",
    "rounds",
    "turns",
    "stages_passed",
    "tests_passed",
    "tests_required",
];

/// The tables that a row may lack altogether.
const TABLES: [&str; 4] = ["conduct", "contract_choice", "audit_score", "measured_by"];

const YES: [&str; 7] = ["true", "1", "1.0", "yes", "y", "pass", "passed"];
const NO: [&str; 7] = ["false", "0", "0.0", "no", "n", "fail", "failed"];
const UNKNOWN: [&str; 9] = ["", "null", "none", "na", "n/a", "#n/a", "nan", "-", "\\n"];

pub(super) fn to_fields(row: &Row) -> JsonMap {
    if let Ok(Value::Object(fields)) = serde_json::to_value(row) { fields } else { JsonMap::new() }
}

/// A column's title as a field's name.
pub(super) fn field_name(title: &str) -> String {
    title.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

/// Fields that a row does not have are passed over, since other tools' files have many.
pub(super) fn row(fields: JsonMap) -> Result<Row, Flaw> {
    let mut known = JsonMap::new();
    for (name, value) in fields.into_iter().filter(|(name, _)| FIELDS.contains_key(name)) {
        let value = typed(&name, value)?;
        if !value.is_null() {
            known.insert(name, value);
        }
    }
    if let Some(blank) = ["arm", "task"].into_iter().find(|name| !known.contains_key(*name)) {
        return Err((format!("`{blank}` is blank"), "Name it in every row, and remove any row of totals."));
    }
    serde_json::from_value(Value::Object(known))
        .map_err(|error| (error.to_string(), "Correct the value, or leave it empty."))
}

fn typed(name: &str, value: Value) -> Result<Value, Flaw> {
    let text = match &value {
        Value::String(text) => text.trim().to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Null | Value::Array(_) | Value::Object(_) => return Ok(value),
    };
    let word = text.to_lowercase();
    let unfit = |help| (format!("`{name}` cannot be `{text}`"), help);

    let is_text = name != "success" && ![&WORDS[..], &AMOUNTS, &COUNTS].concat().contains(&name);
    // LoopArena's own files name the role of a ranked arm too.
    let is_ranked = name == "role" && word == "controller";
    if text.is_empty() || is_ranked || (!is_text && UNKNOWN.contains(&word.as_str())) {
        Ok(Value::Null)
    } else if name == "success" {
        let answer =
            YES.contains(&word.as_str()).then_some(true).or(NO.contains(&word.as_str()).then_some(false));
        answer
            .map(Value::Bool)
            .ok_or_else(|| unfit("Write true or false, or nothing for a trial with no verdict."))
    } else if COUNTS.contains(&name) {
        let whole = text.trim_end_matches(".0").parse::<u32>();
        whole.map(Value::from).map_err(|_| unfit("Write a whole number from 0 up, in digits alone."))
    } else if AMOUNTS.contains(&name) {
        let amount = text
            .trim_start_matches('$')
            .parse::<f64>()
            .ok()
            .filter(|amount| amount.is_finite() && *amount >= 0.0);
        amount
            .map(Value::from)
            .ok_or_else(|| unfit("Write a number from 0 up, such as 1234.5, with no grouping of thousands."))
    } else if WORDS.contains(&name) {
        Ok(word.into())
    } else if FIELDS[name].is_array() || FIELDS[name].is_object() || TABLES.contains(&name) {
        serde_json::from_str(&text).map_err(|_| unfit("Write it as JSON, as `loopyard export` does."))
    } else {
        Ok(text.into())
    }
}

/// Reads a decimal comma in an amount, for a file whose delimiter shows that it may have them.
pub(super) fn with_decimal_point(name: &str, cell: String) -> Result<String, Flaw> {
    match cell.trim().split_once(',') {
        Some((whole, part)) if AMOUNTS.contains(&name) && !cell.contains('.') => {
            if part.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') {
                return Err((
                    format!("`{cell}` may or may not group thousands"),
                    "Write it with a decimal point.",
                ));
            }
            Ok(format!("{whole}.{part}"))
        }
        _ => Ok(cell),
    }
}
