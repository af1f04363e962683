//! The logs of Julia's and R's test runners.

use super::{Reader, Reading, Status, Statuses, filled_lines, indent};

/// A count that stands this many characters into a row of Julia's summary is past the column of passes.
const PASS_COLUMN_WIDTH: usize = 10;

pub(super) const READERS: &[Reader] =
    &[("rebench_julia", julia), ("rebench_r", testthat), ("rebench_r_v2", r_check)];

/// Each row of the summary is a test, judged by how many counts it has.
fn julia(log: &str, found: &mut Statuses) -> Reading {
    const HEADING: &str = "Test Summary:";
    let mut only_fails = false;
    for line in log.lines().skip_while(|line| !line.contains(HEADING)) {
        if line.contains(HEADING) {
            if let Some(columns) = line.split('|').nth(1).filter(|_| line.contains("| Pass")) {
                only_fails = columns.contains("Fail") && !columns.contains("Error");
            }
            continue;
        }
        let Some(row) = regex!(r"^\s*(.+?)\s+\|(.+)").captures(line) else { continue };
        let counts: Vec<u64> = row[2].split_whitespace().filter_map(|word| word.parse().ok()).collect();
        let status = match counts[..] {
            [] | [_] => continue,
            [passed, all] if passed == all && indent(&row[2]) < PASS_COLUMN_WIDTH => Status::Passed,
            [_, 0, _] | [_, 0, 0, _, ..] => Status::Passed,
            [_, _, _] if only_fails => Status::Failed,
            [_, _, 0, _, ..] => Status::Failed,
            _ => Status::Error,
        };
        found.set(row[1].trim(), status);
    }
    Ok(())
}

/// Each context is a test, and so is each test in the list of failures.
fn testthat(log: &str, found: &mut Statuses) -> Reading {
    let untimed =
        |name: &str| regex!(r"\[\s*\d+(?:\.\d+)?\s*[a-zA-Z]+\]$").replace(name, "").trim().to_owned();
    for context in filled_lines(log).filter_map(|line| regex!(r"^([✔✖])\s+\|[^|]+\|\s+(.+)").captures(line))
    {
        found.set(&untimed(&context[2]), Status::passed_if(&context[1] == "✔"));
    }

    let failures = filled_lines(log)
        .skip_while(|line| !regex!("^(?:── Failed tests ──|== Failed tests ==)").is_match(line))
        .take_while(|line| !line.starts_with("[ FAIL") && !line.starts_with("══ Results ══"));
    for test in failures.filter_map(|line| regex!(r"^(Failure|Error)\s+\([^)]+\):\s+(.+)").captures(line)) {
        found.set(&untimed(&test[2]), if &test[1] == "Error" { Status::Error } else { Status::Failed });
    }
    Ok(())
}

/// Each step of `R CMD check` is a test. Its verdict may come some lines later.
fn r_check(log: &str, found: &mut Statuses) -> Reading {
    let status = |word: &str| match word.to_uppercase().as_str() {
        "OK" | "NOTE" | "NOTES" => Some(Status::Passed),
        "WARNING" | "WARNINGS" | "FAIL" | "FAILED" => Some(Status::Failed),
        "ERROR" | "ERRORS" => Some(Status::Error),
        "SKIPPED" => Some(Status::Skipped),
        _ => None,
    };

    let mut under_way: Option<String> = None;
    for line in filled_lines(log) {
        if let Some(step) = &under_way {
            let word = line.trim_matches(['.', ':', '!']).split_whitespace().next();
            if let Some(status) = status(word.ok_or_else(|| format!("`{line}` is no verdict on `{step}`"))?) {
                found.set(step, status);
                under_way = None;
            }
        } else if let Some(step) = regex!(r"^\* checking (.+?) \.{3}(?: ([A-Z]+))?$").captures(line) {
            match step.get(2) {
                Some(word) => found.set(&step[1], status(word.as_str()).unwrap_or(Status::Passed)),
                None => under_way = Some(step[1].into()),
            }
        }
    }
    under_way.into_iter().for_each(|step| found.set_if_new(&step, Status::Passed));
    Ok(())
}
