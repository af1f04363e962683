//! Whether a log shows an instance resolved.

use loopyard_core::{Digest, Grade, TestRun, TestStatus, Verdict};
use loopyard_tasks::MAX_LISTED;
use serde::{Deserialize, Serialize};

use super::{
    logs::{LogFormat, Status},
    rule::Rule,
};

/// The line before the tests' output.
pub const START: &str = ">>>>> Start Test Output";
/// The line after it.
pub const END: &str = ">>>>> End Test Output";
/// The words before the tests' exit status.
pub const EXIT_STATUS: &str = ">>>>> Test Exit Code:";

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
        let not_passed = self.rule.not_passed(self, &statuses);
        let objection = self.rule.objection(self, &statuses);

        let shown = |status| match status {
            Status::Passed => TestStatus::Passed,
            Status::Skipped | Status::ExpectedFailure | Status::Other => TestStatus::Skipped,
            Status::Failed => TestStatus::Failed,
            Status::Error => TestStatus::Error,
        };
        let tests = statuses.0.into_iter().map(|(id, (_, status))| (id, shown(status))).collect();
        Judgement { run: TestRun { tests, ..TestRun::default() }, required, not_passed, objection }
    }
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
        }
    }
}
