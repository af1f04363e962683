//! LoopArena's own outcome files.

use std::collections::BTreeMap;

use loopyard_core::{InputError, JsonMap, Policy, Row, Setting, Source, Verdict};
use serde::Deserialize;
use serde_json::Value;

use super::cells::{Field, RowError};

const HELP: &str = "An outcome has `case_id`, `method`, `setting` (type2 or type3), `repeat_id`, `strict_valid`, and \
                    `policy_pass` with `core-cases`, `all-non-error` and `all-cases`.";

#[derive(Deserialize)]
struct Outcome {
    case_id: String,
    method: String,
    role: Option<String>,
    setting: Kind,
    source: Option<String>,
    repeat_id: u32,
    strict_valid: bool,
    policy_pass: Passes,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Type2,
    Type3,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Passes {
    core_cases: bool,
    all_non_error: bool,
    all_cases: bool,
}

#[derive(Deserialize)]
struct Index {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    case_id: String,
    source_type3_case_id: String,
}

/// Whether a line is an outcome, by the keys that it has.
pub(super) fn is_outcome(has: impl Fn(&str) -> bool) -> bool {
    !has("arm") && has("case_id") && has("method")
}

/// Whether a results file is one of LoopArena's, whose slices have other ids than their full tasks.
pub fn is_looparenas(source: &Source) -> bool {
    let first = source.parse_json_lines::<JsonMap>().next().and_then(Result::ok);
    first.is_some_and(|(_, fields)| is_outcome(|name| fields.contains_key(name)))
}

/// An outcome as a row, scored by the core tests as the paper's table is. A run that is not
/// valid has no verdict, as LoopArena will not count one either.
pub(super) fn as_row(line: &str) -> Result<Row, RowError> {
    let outcome: Outcome = serde_json::from_str::<Value>(line)
        .and_then(serde_json::from_value)
        .map_err(|error| (error.to_string(), HELP))?;
    let Passes { core_cases, all_non_error, all_cases } = outcome.policy_pass;
    let verdicts =
        Policy::EACH.into_iter().zip([core_cases, all_non_error, all_cases].map(Verdict::passed_if));

    let mut row = Row {
        arm: outcome.method,
        task: outcome.case_id,
        setting: Some(
            if let Kind::Type2 = outcome.setting { Setting::Slice } else { Setting::Full }.to_string(),
        ),
        repeat: Some(outcome.repeat_id),
        source: outcome.source,
        success: outcome.strict_valid.then_some(core_cases),
        policy_verdicts: verdicts.filter(|_| outcome.strict_valid).collect(),
        ..Row::default()
    };
    if let Some((field, role)) = Field::named("role").zip(outcome.role) {
        field.set(&mut row, &role)?;
    }
    Ok(row)
}

/// Gives each slice the id of its full task, by LoopArena's `CASE_INDEX.json`.
pub fn pair_cases(rows: &mut [Row], index: &Source) -> Result<(), InputError> {
    let Index { cases } = index.parse_json()?;
    let fulls: BTreeMap<_, _> =
        cases.into_iter().map(|case| (case.case_id, case.source_type3_case_id)).collect();

    for row in rows.iter_mut().filter(|row| row.setting.as_deref() == Some(Setting::Slice.as_str())) {
        if let Some(full) = fulls.get(&row.task) {
            row.task.clone_from(full);
        }
    }
    Ok(())
}
