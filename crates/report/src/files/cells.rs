//! Reads a row's fields, as programs, people and spreadsheets write them.

use std::str::FromStr;

use jiff::Timestamp;
use loopyard_core::{JsonMap, Money, Role, Row};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) const NEEDED_HELP: &str = "A results file is JSON Lines or CSV, with the fields arm, task and success in each row. `loopyard export` writes one.";

/// What is wrong with a row, and the remedy.
pub(super) type RowError = (String, &'static str);

/// A field of a row, with the way to set it from some text that is not blank. That fails with the remedy.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    set: fn(&mut Row, &str) -> Result<(), &'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Any text is its value.
    Text,
    /// One of some words, or a whole number.
    Plain,
    Amount,
    /// A list or a table, as JSON.
    Nested,
}

const YES: [&str; 7] = ["true", "1", "1.0", "yes", "y", "pass", "passed"];
const NO: [&str; 7] = ["false", "0", "0.0", "no", "n", "fail", "failed"];
const UNKNOWN: [&str; 8] = ["null", "none", "na", "n/a", "#n/a", "nan", "-", "\\n"];

/// Declares [`Field::named`], from each field's kind, the function that reads it, and its name if that is not its own.
macro_rules! fields {
    ($($kind:ident $read:ident: $($field:ident $(as $name:literal)?),+;)+) => {
        impl Field {
            /// The field that `export` gives this name.
            pub(super) fn named(name: &str) -> Option<Self> {
                $($(
                    let own = [$($name,)? stringify!($field)][0];
                    if name == own {
                        let set = |row: &mut Row, text: &str| $read(text).map(|value| row.$field = value);
                        return Some(Self { name: own, kind: Kind::$kind, set });
                    }
                )+)+
                None
            }
        }
    };
}

fields! {
    Text words: arm, task;
    Text some_words: trial, task_hash, source, stop_detail, loop_name as "loop", trial_key, forked_from,
        reused_from, prompts_hash, dataset;
    Plain answer: success;
    Plain word: setting, verdict, stop, sandbox, raced_on;
    Plain role: role;
    Plain time: ended_at;
    Plain count: repeat, unpriced_calls, attempts, rounds, turns, stages_passed, tests_passed, tests_required,
        forked_at_round, initial_passed, target_passed, max_rounds, regressions, tests_set_aside, silent_decisions,
        dropped_requirements, skipped_tasks;
    Amount dollars: cost as "cost_usd", billed as "billed_usd";
    Amount amount: duration_seconds;
    Amount number: reward, history_rate;
    Nested json: models, labels, tampered, exceptions, arm_keys, policy_verdicts, conduct, contract_choice,
        arm_options, passed_by_round, audit_score, measured_by, regressions_by_round,
        agent_errors as "mishaps", rewards, resources, network, judged_by, flags, suspicions, ruling, causes;
}

impl Field {
    /// Sets it from a cell's text. A blank, or a word for nothing, leaves it unknown.
    pub(super) fn set(self, row: &mut Row, text: &str) -> Result<(), RowError> {
        let text = text.trim();
        if text.is_empty() || (self.kind != Kind::Text && is_among(text, &UNKNOWN)) {
            return Ok(());
        }
        (self.set)(row, text).map_err(|help| {
            (format!("`{}` cannot be `{}`", self.name, loopyard_core::text::shorten(text, 80)), help)
        })
    }
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

type Read<T> = Result<T, &'static str>;

fn words(text: &str) -> Read<String> {
    Ok(text.into())
}

fn some_words(text: &str) -> Read<Option<String>> {
    Ok(Some(text.into()))
}

fn answer(text: &str) -> Read<Option<bool>> {
    let answer = is_among(text, &YES).then_some(true).or_else(|| is_among(text, &NO).then_some(false));
    answer.map(Some).ok_or("Write true or false, or nothing for a trial with no verdict.")
}

fn word<T: FromStr>(text: &str) -> Read<Option<T>> {
    text.to_lowercase()
        .parse()
        .map(Some)
        .map_err(|_| "Write one of the words that `loopyard export` does, or leave it empty.")
}

/// LoopArena's own files name the role of a ranked arm too.
fn role(text: &str) -> Read<Option<Role>> {
    if text.eq_ignore_ascii_case("controller") { Ok(None) } else { word(text) }
}

fn time(text: &str) -> Read<Option<Timestamp>> {
    loopyard_core::units::moment(text).map(Some).ok_or("Write a time such as 2026-03-01T12:00:00Z.")
}

fn count(text: &str) -> Read<Option<u32>> {
    text.trim_end_matches(".0")
        .parse()
        .map(Some)
        .map_err(|_| "Write a whole number from 0 up, in digits alone.")
}

fn amount(text: &str) -> Read<Option<f64>> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.0);
    amount.map(Some).ok_or("Write a number from 0 up, such as 1234.5, with no grouping of thousands.")
}

fn number(text: &str) -> Read<Option<f64>> {
    text.parse::<f64>().ok().filter(|it| it.is_finite()).map(Some).ok_or("Write a number, such as 0.5.")
}

fn dollars(text: &str) -> Read<Option<Money>> {
    amount(text)?
        .map(Money::from_usd)
        .transpose()
        .map_err(|_| "Write an amount of dollars from 0 to 18 million.")
}

fn json<T: DeserializeOwned>(text: &str) -> Read<T> {
    serde_json::from_str(text).map_err(|_| "Write it as JSON, as `loopyard export` does.")
}

pub(super) fn to_fields(value: &impl serde::Serialize) -> JsonMap {
    if let Ok(Value::Object(fields)) = serde_json::to_value(value) { fields } else { JsonMap::new() }
}

/// A column's title as a field's name.
pub(super) fn field_name(title: &str) -> String {
    title.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

/// An amount with a decimal point for its decimal comma, if it has one, in a file whose delimiter allows that.
pub(super) fn with_decimal_point(cell: &str) -> Result<Option<String>, RowError> {
    let Some((whole, part)) = cell.split_once(',').filter(|_| !cell.contains('.')) else { return Ok(None) };
    if part.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') {
        return Err((format!("`{cell}` may or may not group thousands"), "Write it with a decimal point."));
    }
    Ok(Some(format!("{whole}.{part}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_that_is_written_can_be_read() {
        let unread: Vec<_> =
            to_fields(&Row::default()).into_iter().filter(|(name, _)| Field::named(name).is_none()).collect();

        assert_eq!(unread, []);
    }
}
