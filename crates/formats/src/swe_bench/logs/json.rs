//! The logs that hold JSON.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Reader, Reading, Status, Statuses, filled_lines};

pub(super) const READERS: &[Reader] =
    &[("lighthouse_json", lighthouse), ("prismjs", prism), ("pro", pro), ("rebench_dart", dart)];

/// What an instance's own `parser.py` wrote. A test that passes once has passed.
fn pro(log: &str, found: &mut Statuses) -> Reading {
    #[derive(Deserialize)]
    struct Report {
        tests: Vec<Test>,
    }
    #[derive(Deserialize)]
    struct Test {
        name: String,
        status: String,
    }

    let report: Report =
        serde_json::from_str(log).map_err(|error| format!("parser.py left no report: {error}"))?;
    for Test { name, status } in report.tests {
        match status.as_str() {
            "PASSED" => found.set(&name, Status::Passed),
            "SKIPPED" => found.set_if_new(&name, Status::Skipped),
            "ERROR" => found.set_if_new(&name, Status::Error),
            _ => found.set_if_new(&name, Status::Failed),
        }
    }
    Ok(())
}

fn prism(log: &str, found: &mut Statuses) -> Reading {
    #[derive(Deserialize)]
    struct Report {
        failures: Vec<Test>,
        passes: Vec<Test>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Test {
        full_title: String,
    }

    for run in log.split("./node_modules/.bin/mocha tests/run.js --reporter json").skip(1) {
        let inside = before_last(run.split_once('{').map_or(run, |(_, rest)| rest), "}");
        let report: Report = serde_json::from_str(&format!("{{{inside}}}"))
            .map_err(|error| format!("Mocha's report is not valid: {error}"))?;
        report.failures.iter().for_each(|test| found.set(&test.full_title, Status::Failed));
        report.passes.iter().for_each(|test| found.set(&test.full_title, Status::Passed));
    }
    Ok(())
}

/// Mocha's report, read as text, so that titles keep their escapes.
fn lighthouse(log: &str, found: &mut Statuses) -> Reading {
    let lists = [(r#""passes": ["#, "]", Status::Passed), (r#""failures": ["#, "],", Status::Failed)];
    for run in log.split("./node_modules/.bin/mocha --reporter json").skip(1) {
        for (opening, closing, status) in lists {
            let list = before_last(run.rsplit(opening).next().unwrap_or_default(), closing);
            for title in regex!(r#""fullTitle":\s"(.*)",\n"#).captures_iter(list) {
                found.set(&title[1], status);
            }
        }
    }
    Ok(())
}

fn before_last<'a>(text: &'a str, ending: &str) -> &'a str {
    text.rsplit_once(ending).map_or(text, |(head, _)| head)
}

/// Dart's events. A skipped test's result is `success`, so it counts as passed.
fn dart(log: &str, found: &mut Statuses) -> Reading {
    let events = filled_lines(log).flat_map(|line| match serde_json::from_str(line) {
        Ok(Value::Array(events)) => events,
        other => other.into_iter().collect(),
    });

    let mut names = HashMap::new();
    for event in events {
        if event["type"] == "testStart"
            && let Some((id, name)) = event["test"]["id"].as_u64().zip(event["test"]["name"].as_str())
            && !name.is_empty()
            && !name.starts_with("loading ")
        {
            names.insert(id, name.to_owned());
        }
        if event["type"] == "testDone"
            && event["hidden"] != true
            && let Some(name) = event["testID"].as_u64().and_then(|id| names.get(&id))
        {
            match event["result"].as_str() {
                Some("success") => found.set(name, Status::Passed),
                Some("failure") => found.set(name, Status::Failed),
                Some("error") => found.set(name, Status::Error),
                _ if event["skipped"] == true => found.set(name, Status::Skipped),
                _ => {}
            }
        }
    }
    Ok(())
}
