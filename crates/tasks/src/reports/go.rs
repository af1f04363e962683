//! Reads the events that `go test -json` prints. An id is `PACKAGE::NAME`.

use std::collections::BTreeMap;

use loopyard_core::TestStatus;
use serde::Deserialize;

use super::Report;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: Option<String>,
    output: String,
}

pub(super) fn read(output: &str) -> Report {
    let (mut report, mut running) = (Report::default(), BTreeMap::<String, String>::new());
    for event in output.lines().filter_map(|line| serde_json::from_str::<Event>(line).ok()) {
        let Some(test) = event.test else { continue };
        let id = format!("{}::{test}", event.package);
        let status = match event.action.as_str() {
            "pass" => TestStatus::Passed,
            "fail" => TestStatus::Failed,
            "skip" => TestStatus::Skipped,
            "run" => {
                running.insert(id, String::new());
                continue;
            }
            _ => {
                let is_own =
                    event.output.starts_with("=== ") || event.output.trim_start().starts_with("--- ");
                running
                    .get_mut(&id)
                    .filter(|_| !is_own)
                    .into_iter()
                    .for_each(|said| said.push_str(&event.output));
                continue;
            }
        };
        if let Some(said) = running.remove(&id).filter(|_| status != TestStatus::Passed) {
            report.explain(&id, "", &said);
        }
        report.add(id, status);
    }

    // A panic or a timeout ends the program in the middle of these.
    for (id, said) in running {
        report.explain(&id, "", &said);
        report.add(id, TestStatus::Error);
    }
    report
}

/// What the tests and the compiler printed.
pub(super) fn printed(output: &str) -> String {
    let text =
        |line: &str| serde_json::from_str::<Event>(line).map_or_else(|_| format!("{line}\n"), |it| it.output);
    output.lines().map(text).collect()
}

#[cfg(test)]
mod tests {
    use TestStatus::*;

    use super::*;

    #[test]
    fn a_test_has_the_status_of_its_last_event_and_one_that_never_ends_is_an_error() {
        let events =
            [("run", "A"), ("output", "A"), ("fail", "A"), ("run", "B/x"), ("pass", "B/x"), ("run", "C")];
        let line = |(action, test)| {
            format!(r#"{{"Action":"{action}","Package":"p","Test":"{test}","Output":"no\n"}}"#)
        };

        let report = read(&format!("# a compiler's line\n{}", events.map(line).join("\n")));

        assert_eq!(
            report.tests,
            [("p::A".into(), Failed), ("p::B/x".into(), Passed), ("p::C".into(), Error)].into()
        );
        assert_eq!(report.details["p::A"], "no\nno");
    }
}
