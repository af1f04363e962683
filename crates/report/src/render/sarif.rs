//! An audit's findings as SARIF 2.1.0, which editors and code hosts show beside the code.

use loopyard_core::{Finding, Findings, Method, Requirement};
use serde_json::{Value, json};

const SILENT: &str = "silent-decision";
const DROPPED: &str = "dropped-requirement";
const POINT: &str = "decision-point";

const RULES: [(&str, &str); 3] = [
    (SILENT, "The code decides something that no sentence of the plan calls for."),
    (DROPPED, "The code does not honour a sentence of the plan."),
    (POINT, "The code decides something here, which the plan may or may not call for."),
];

/// The findings that stand. `folder` is put before each path, and ends in `/` unless it is empty.
pub fn sarif(findings: &Findings, folder: &str) -> Value {
    let decisions = findings.standing().map(|finding| decision(finding, findings.method, folder));
    let dropped = findings.dropped.iter().map(|it| dropped(it, findings.files.first(), folder));

    let skipped = findings.skipped.iter().map(|it| format!("{} was not audited: {}.", it.file, it.reason));
    let invalid = findings.invalid.iter().map(|reason| format!("The audit is invalid: {reason}."));
    let notes = invalid.chain(skipped).chain(findings.notes.iter().cloned());

    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "Loopyard",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": RULES.map(|(id, text)| json!({"id": id, "shortDescription": {"text": text}})),
            }},
            "invocations": [{
                "executionSuccessful": findings.invalid.is_none() && findings.cut_short.is_none(),
                "toolExecutionNotifications": notes.map(|note| json!({"message": message(&note)})).collect::<Vec<_>>(),
            }],
            "results": decisions.chain(dropped).collect::<Vec<_>>(),
        }],
    })
}

fn decision(finding: &Finding, method: Method, folder: &str) -> Value {
    let Finding { id, description, file, lines, status, given, when, then, opposite, .. } = finding;
    let (rule, level, text) = match method {
        Method::Static => (POINT, "note", description.clone()),
        _ => (
            SILENT,
            "warning",
            format!("{description}\nGiven: {given}\nWhen: {when}\nThen (A): {then}\nOr (B): {opposite}"),
        ),
    };
    json!({
        "ruleId": rule,
        "level": level,
        "message": message(&text),
        "locations": [location(folder, file, lines.first())],
        "relatedLocations": lines.iter().skip(1).map(|line| location(folder, file, Some(line))).collect::<Vec<_>>(),
        "partialFingerprints": {"card/v1": id},
        "properties": {"status": status},
    })
}

/// A code host shows no result without a file, so one that is wholly missing is put at the first.
fn dropped(requirement: &Requirement, first_file: Option<&String>, folder: &str) -> Value {
    let Requirement { sentence, description, file, status, .. } = requirement;
    let text = if description.contains(sentence) {
        description.clone()
    } else {
        format!("Not honoured: {sentence}\n{description}")
    };
    json!({
        "ruleId": DROPPED,
        "level": "error",
        "message": message(&text),
        "locations": Vec::from_iter(file.as_ref().or(first_file).map(|file| location(folder, file, None))),
        "properties": {"status": status},
    })
}

/// Brackets would make a link, and braces a placeholder.
fn message(text: &str) -> Value {
    let text = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn location(folder: &str, file: &str, line: Option<&u32>) -> Value {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let uri: String = format!("{folder}{file}").bytes().map(escape).collect();
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.unwrap_or(&1)}}})
}
