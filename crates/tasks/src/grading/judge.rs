//! Decides a verdict from a test run.

use std::collections::BTreeMap;

use loopyard_core::{Category, Count, Digest, Grade, Policy, TestRun, TestStatus, Verdict, text};

use crate::QUOTED_BYTES;

/// How many test ids or paths a grade lists. The run that it names has every test.
pub const MAX_LISTED: usize = 20;

/// Whether a run has core tests and passes none, so that as a reference it would leave `core` nothing to ask.
fn fails_every_core_test(run: &TestRun) -> bool {
    let mut core = run.categories.iter().filter(|(_, category)| **category == Category::Core).peekable();
    core.peek().is_some() && core.all(|(id, _)| run.tests.get(id) != Some(&TestStatus::Passed))
}

/// Why the run of a solution cannot set the required tests, if it cannot.
pub(crate) fn flaw_of_solution(run: &TestRun) -> Option<String> {
    let flaw = match &run.trouble {
        Some(trouble) => format!("cannot be tested: {trouble}"),
        None if run.passed_ids().is_empty() && run.repeated.is_empty() => "passes no test".into(),
        None if fails_every_core_test(run) => "passes none of its core tests".into(),
        None => return None,
    };
    Some(format!("{flaw}\n{}", text::abridge(run.log.trim(), QUOTED_BYTES)).trim_end().to_owned())
}

/// Grades a run, stored as `stored`, against the run of the stage's solution if it has one.
///
/// The categories are that run's too, so the work has no say in them. A test with none is a core test.
pub(crate) fn judge(
    run: &TestRun,
    stored: Digest,
    reference: Option<&TestRun>,
    policy: Option<Policy>,
    mut tampered: Vec<String>,
) -> Grade {
    let required =
        reference.map_or_else(|| run.tests.keys().map(String::as_str).collect(), TestRun::passed_ids);
    let passed = run.passed_ids();
    let category = |id: &str| reference.unwrap_or(run).categories.get(id).copied().unwrap_or(Category::Core);
    let counts = |id: &str| policy.is_none_or(|policy| policy.counts(category(id)));

    // The tests that decide the verdict are listed first.
    let mut not_passed: Vec<_> = required.difference(&passed).collect();
    not_passed.sort_by_key(|id| !counts(id));

    let mut categories = BTreeMap::<_, Count>::new();
    for id in required.iter().filter(|_| policy.is_some()) {
        let count = categories.entry(category(id)).or_default();
        count.required += 1;
        count.passed += u32::from(passed.contains(id));
    }

    let reason = match &run.trouble {
        Some(trouble) => Some(trouble.clone()),
        None if required.is_empty() => Some("no test was reported".into()),
        None => contradiction(run, reference),
    };
    tampered.truncate(MAX_LISTED);

    Grade {
        verdict: Verdict::passed_if(reason.is_none() && !not_passed.iter().any(|id| counts(id))),
        passed: (required.len() - not_passed.len()) as u32,
        required: required.len() as u32,
        reason,
        not_passed: not_passed.into_iter().take(MAX_LISTED).map(|id| (*id).to_owned()).collect(),
        tampered,
        run: stored,
        crashed: run.trouble.is_some(),
        categories,
        rewards: Default::default(),
        set_aside: reference.map_or(0, |reference| reference.set_aside.len() as u32),
        found_flaky: Vec::new(),
        is_forged: run.is_forged,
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
