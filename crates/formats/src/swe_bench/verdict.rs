//! Whether a log shows an instance resolved.

use std::collections::HashSet;

use loopyard_core::{Digest, Grade, TestRun, TestStatus, Verdict, text};
use loopyard_tasks::MAX_LISTED;
use serde::{Deserialize, Serialize};

use super::{
    logs::{LogFormat, Status, Statuses},
    rule::{Rule, without_timing},
};

/// What an instance's log must show.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    /// How the log is read.
    pub log_format: LogFormat,
    /// The tests that must pass, or fail as expected.
    pub fail_to_pass: Vec<String>,
    /// Those that may also be skipped.
    pub pass_to_pass: Vec<String>,
    /// Whether the log names only the tests that fail, so that any other has passed.
    pub fail_only: bool,
    /// Whose rule applies. SWE-bench's is not written, so that stored expectations keep their digests.
    #[serde(default, skip_serializing_if = "Rule::is_default")]
    pub rule: Rule,
}

/// What a log shows.
#[derive(Debug, Clone)]
pub struct Judgement {
    /// Every test that it names, or why it does not count.
    pub run: TestRun,
    required: usize,
    not_passed: Vec<String>,
    /// What the rule holds against the log, apart from the listed tests.
    objection: Option<String>,
}

impl Expectation {
    /// Judges the whole output of an instance's script.
    pub fn judge(&self, log: &str) -> Judgement {
        let required = self.fail_to_pass.len() + self.pass_to_pass.len();
        let statuses = match self.rule.read(self.log_format, &log.replace("\r\n", "\n").replace('\r', "\n")) {
            Ok(statuses) => statuses,
            Err(trouble) => {
                let run = TestRun { trouble: Some(trouble), ..TestRun::default() };
                let not_passed = [&self.fail_to_pass[..], &self.pass_to_pass].concat();
                return Judgement { run, required, not_passed, objection: None };
            }
        };
        let not_passed = self.not_passed(&statuses);
        let objection = self.objection(&statuses);

        let shown = |status| match status {
            Status::Passed => TestStatus::Passed,
            Status::Skipped | Status::ExpectedFailure | Status::Other => TestStatus::Skipped,
            Status::Failed => TestStatus::Failed,
            Status::Error => TestStatus::Error,
        };
        let tests = statuses.0.into_iter().map(|(id, (_, status))| (id, shown(status))).collect();
        Judgement { run: TestRun { tests, ..TestRun::default() }, required, not_passed, objection }
    }

    /// The listed tests that do not meet the rule.
    fn not_passed(&self, statuses: &Statuses) -> Vec<String> {
        let holds = |id: &str, may_skip: bool| match self.rule {
            _ if self.fail_only => statuses.get(id) != Some(Status::Failed),
            Rule::SweBench => status_of(id, statuses)
                .is_some_and(|status| is_passing(status) || (may_skip && status == Status::Skipped)),
            Rule::Smith | Rule::Rebench => statuses.get(id).is_some_and(|status| !status.is_failure()),
            Rule::Pro => statuses.get(id) == Some(Status::Passed),
            Rule::RebenchV2 => statuses.get(&without_timing(id)) == Some(Status::Passed),
        };
        let to_fix = self.fail_to_pass.iter().filter(|id| !holds(id, false));
        let to_keep = self.pass_to_pass.iter().filter(|id| !holds(id, true));
        to_fix.chain(to_keep).cloned().collect()
    }

    /// What else keeps an instance from being resolved.
    fn objection(&self, statuses: &Statuses) -> Option<String> {
        if self.rule != Rule::RebenchV2 {
            return None;
        }
        let mut listed = HashSet::new();
        for id in self.fail_to_pass.iter().chain(&self.pass_to_pass) {
            if !listed.insert(without_timing(id)) {
                return Some(format!(
                    "`{id}` is listed twice, so the tests that pass cannot be those listed"
                ));
            }
        }

        let passed = statuses.0.iter().filter(|(_, (_, status))| *status == Status::Passed);
        let unlisted: Vec<_> = passed.map(|(id, _)| id).filter(|id| !listed.contains(*id)).collect();
        let first = unlisted.iter().min()?;
        Some(format!("{} passed, such as `{first}`", text::count(unlisted.len(), "unlisted test")))
    }
}

fn is_passing(status: Status) -> bool {
    matches!(status, Status::Passed | Status::ExpectedFailure)
}

/// An id that was cut inside its brackets stands for all that begin with it, provided that they agree.
fn status_of(id: &str, statuses: &Statuses) -> Option<Status> {
    if let Some(status) = statuses.get(id) {
        return Some(status);
    }
    if id.matches('[').count() <= id.matches(']').count() {
        return None;
    }
    let longer = || statuses.0.iter().filter(|(whole, _)| whole.starts_with(id)).map(|(_, found)| *found);
    let (_, first) = longer().min_by_key(|(place, _)| *place)?;
    longer().all(|(_, status)| is_passing(status) == is_passing(first)).then_some(first)
}

impl Judgement {
    /// Whether the instance is resolved.
    pub fn is_resolved(&self) -> bool {
        self.run.trouble.is_none() && self.not_passed.is_empty() && self.objection.is_none()
    }

    pub(crate) fn grade(self, stored: Digest) -> Grade {
        Grade {
            verdict: Verdict::passed_if(self.is_resolved()),
            passed: (self.required - self.not_passed.len()) as u32,
            required: self.required as u32,
            crashed: self.run.trouble.is_some(),
            reason: self.run.trouble.or(self.objection),
            not_passed: self.not_passed.into_iter().take(MAX_LISTED).collect(),
            tampered: Vec::new(),
            run: stored,
            categories: Default::default(),
            rewards: Default::default(),
            set_aside: 0,
            found_flaky: Vec::new(),
            is_forged: false,
        }
    }
}
