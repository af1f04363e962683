//! Decides a verdict from a test run.

use std::collections::BTreeSet;

use loopyard_core::{Digest, Grade, TestRun, TestStatus, Verdict};

/// How many test ids or paths a grade lists. The run that it names has every test.
const LISTED: usize = 20;

/// The ids of the tests that passed in a run.
pub(crate) fn passing(run: &TestRun) -> BTreeSet<&str> {
    let passed = run.tests.iter().filter(|(_, status)| **status == TestStatus::Passed);
    passed.map(|(id, _)| id.as_str()).collect()
}

/// Grades a run, stored as `stored`, against the run of the stage's solution if it has one.
pub(crate) fn judge(
    run: &TestRun,
    stored: Digest,
    reference: Option<&TestRun>,
    mut tampered: Vec<String>,
) -> Grade {
    let required = reference.map_or_else(|| run.tests.keys().map(String::as_str).collect(), passing);
    let passed = passing(run);
    let not_passed: Vec<_> = required.difference(&passed).collect();

    let reason = match &run.trouble {
        Some(trouble) => Some(trouble.clone()),
        None if required.is_empty() => Some("no test was reported".into()),
        None => contradiction(run, reference),
    };
    tampered.truncate(LISTED);

    Grade {
        verdict: if not_passed.is_empty() && reason.is_none() { Verdict::Passed } else { Verdict::Failed },
        passed: (required.len() - not_passed.len()) as u32,
        required: required.len() as u32,
        reason,
        not_passed: not_passed.into_iter().take(LISTED).map(|id| (*id).to_owned()).collect(),
        tampered,
        run: stored,
    }
}

/// A report with no failure, from a command that failed, is not believed, unless the solution's is alike.
fn contradiction(run: &TestRun, reference: Option<&TestRun>) -> Option<String> {
    let status = run.exit_status.filter(|status| *status != 0)?;
    let is_explained = run.tests.values().any(|status| *status >= TestStatus::Failed);
    let is_usual = reference.is_some_and(|reference| reference.exit_status == Some(status));
    (!is_explained && !is_usual)
        .then(|| format!("the report shows no failure, but the command exited with {status}"))
}
