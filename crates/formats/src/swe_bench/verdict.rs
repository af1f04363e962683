//! SWE-bench's rule for whether a log shows an instance resolved.

use loopyard_core::{Digest, Grade, TestRun, TestStatus, Verdict};
use loopyard_tasks::MAX_LISTED;
use serde::{Deserialize, Serialize};

use super::logs::{LogFormat, Status, Statuses};

/// The line before the tests' output.
pub const START: &str = ">>>>> Start Test Output";
/// The line after it.
pub const END: &str = ">>>>> End Test Output";
/// The words before the tests' exit status.
pub const EXIT_STATUS: &str = ">>>>> Test Exit Code:";

/// A script that prints one of these did not get to test the work.
const GIVING_UP: [&str; 4] =
    [">>>>> Patch Apply Failed", ">>>>> Reset Failed", ">>>>> Tests Errored", ">>>>> Tests Timed Out"];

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
}

/// What a log shows.
#[derive(Debug, Clone)]
pub struct Judgement {
    /// Every test that it names, or why it does not count.
    pub run: TestRun,
    required: usize,
    not_passed: Vec<String>,
}

impl Expectation {
    /// Judges the whole output of an instance's script.
    pub fn judge(&self, log: &str) -> Judgement {
        let (statuses, trouble) = match self.read(&log.replace("\r\n", "\n").replace('\r', "\n")) {
            Ok(statuses) => (statuses, None),
            Err(trouble) => (Statuses::default(), Some(trouble)),
        };
        let holds = |id: &str, may_skip: bool| match (self.fail_only, status_of(id, &statuses)) {
            _ if trouble.is_some() => false,
            (true, _) => statuses.0.get(id).is_none_or(|(_, status)| *status != Status::Failed),
            (false, Some(Status::Skipped)) => may_skip,
            (false, status) => status.is_some_and(is_passing),
        };
        let wanted = self
            .fail_to_pass
            .iter()
            .map(|id| (id, false))
            .chain(self.pass_to_pass.iter().map(|id| (id, true)));
        let not_passed =
            wanted.filter(|(id, may_skip)| !holds(id, *may_skip)).map(|(id, _)| id.clone()).collect();

        let shown = |status| match status {
            Status::Passed => TestStatus::Passed,
            Status::Skipped | Status::ExpectedFailure => TestStatus::Skipped,
            Status::Failed => TestStatus::Failed,
            Status::Error => TestStatus::Error,
        };
        let tests = statuses.0.into_iter().map(|(id, (_, status))| (id, shown(status))).collect();
        let required = self.fail_to_pass.len() + self.pass_to_pass.len();
        Judgement { run: TestRun { tests, trouble, ..TestRun::default() }, required, not_passed }
    }

    fn read(&self, log: &str) -> Result<Statuses, String> {
        if let Some(words) = GIVING_UP.iter().find(|words| log.contains(*words)) {
            return Err(format!("the test script gave up: {}", words.trim_start_matches(['>', ' '])));
        }
        let output =
            log.split(START).nth(1).filter(|_| log.contains(END)).and_then(|rest| rest.split(END).next());
        let mut statuses =
            self.log_format.read(output.ok_or("the test script did not get through its tests")?);
        if statuses.0.is_empty() {
            statuses = self.log_format.read(log);
        }

        let has_failure =
            statuses.0.values().any(|(_, status)| matches!(status, Status::Failed | Status::Error));
        match exit_status(log) {
            _ if statuses.0.is_empty() => Err("no test was reported".into()),
            Some(status) if status != 0 && !has_failure => {
                Err(format!("the log shows no failure, but the tests exited with {status}"))
            }
            _ => Ok(statuses),
        }
    }
}

fn exit_status(log: &str) -> Option<i32> {
    log.split(EXIT_STATUS).skip(1).find_map(|rest| {
        rest.trim_start().split(|letter: char| !letter.is_ascii_digit() && letter != '-').next()?.parse().ok()
    })
}

fn is_passing(status: Status) -> bool {
    matches!(status, Status::Passed | Status::ExpectedFailure)
}

/// An id that was cut inside its brackets stands for all that begin with it, provided that they agree.
fn status_of(id: &str, statuses: &Statuses) -> Option<Status> {
    if let Some((_, status)) = statuses.0.get(id) {
        return Some(*status);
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
        self.run.trouble.is_none() && self.not_passed.is_empty()
    }

    pub(crate) fn grade(self, stored: Digest) -> Grade {
        Grade {
            verdict: Verdict::passed_if(self.is_resolved()),
            passed: (self.required - self.not_passed.len()) as u32,
            required: self.required as u32,
            crashed: self.run.trouble.is_some(),
            reason: self.run.trouble,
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
