//! What tests leave behind: JUnit's XML, what runners print, and the logs of SWE-bench's repositories.

use loopyard_core::{ReportFormat, TestStatus};
use loopyard_formats::swe_bench::{Expectation, LogFormat, Rule};
use loopyard_tasks::reports::{self, junit};

pub(crate) fn read(input: &[u8]) {
    if let Ok(report) = junit::read(input) {
        assert!(report.details.keys().all(|id| report.tests[id] != TestStatus::Passed));
        assert!(report.categories.keys().all(|id| report.tests.contains_key(id)));
    }

    for format in [ReportFormat::Cargo, ReportFormat::Go, ReportFormat::Tap] {
        let report = reports::read(format, &String::from_utf8_lossy(input));
        assert!(report.is_err() || report.is_ok_and(|report| !report.tests.is_empty()));
    }

    let log = format!(">>>>> Start Test Output\n{}\n>>>>> End Test Output", String::from_utf8_lossy(input));
    // No log can spell out an id that is longer than itself.
    let fail_to_pass = vec!["never ran".repeat(log.len())];
    for log_format in LogFormat::all() {
        let expectation = Expectation {
            log_format,
            fail_to_pass: fail_to_pass.clone(),
            pass_to_pass: Vec::new(),
            fail_only: false,
            rule: Rule::SweBench,
        };
        assert!(!expectation.judge(&log).is_resolved());
    }
}
