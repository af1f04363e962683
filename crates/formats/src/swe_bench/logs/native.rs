//! The logs of C++'s and Rust's test runners. Where SWE-smith finds no names, it makes up tests from the totals.

use super::{Reader, Reading, Status, Statuses, filled_lines, numbers};

pub(super) const READERS: &[Reader] = &[
    ("smith_airsim", airsim),
    ("smith_boost_test", boost),
    ("smith_cargo", cargo),
    ("smith_catch2", catch2),
    ("smith_ctest", ctest),
    ("smith_gtest", gtest),
    ("rebench_cpp", pytest_cpp),
    ("rebench_cpp_v3", any_verdict),
];

fn cargo(log: &str, found: &mut Statuses) -> Reading {
    for line in log.lines().filter(|line| line.contains("... ok") || line.contains("... FAILED")) {
        let line = line.strip_prefix("test ").unwrap_or(line);
        let id = line.rsplit_once(" ... ").map_or(line, |(id, _)| id);
        found.set(id.trim(), Status::passed_if(line.contains("... ok")));
    }
    Ok(())
}

fn ctest(log: &str, found: &mut Statuses) -> Reading {
    for test in
        regex!(r"(?i)\d/\d+\s+Test\s+#\d+:\s+([\w/.-]+)\s+\.+\s+(?:(Passed)|Failed)").captures_iter(log)
    {
        found.set(&test[1], Status::passed_if(test.get(2).is_some()));
    }
    if let Some(list) = regex!(r"The following tests FAILED:\n((?:\s+\d+\s+-\s+[\w/.-].*\n?)+)").captures(log)
    {
        for test in list[1].lines().filter_map(|line| regex!(r"\d\s+-\s+([\w/.-]+)").captures(line)) {
            found.set(&test[1], Status::Failed);
        }
    }

    let totals = regex!(r"(?i)\d%\s+tests\s+passed,\s+(\d+)\s+tests\s+failed\s+out\s+of\s+(\d+)");
    if found.0.is_empty()
        && let Some([failed, all]) = numbers(totals, log)
    {
        found.set_counted("synthetic_pass_", 0, all.saturating_sub(failed), Status::Passed);
        found.set_counted("synthetic_fail_", 0, failed, Status::Failed);
    }
    Ok(())
}

fn gtest(log: &str, found: &mut Statuses) -> Reading {
    let results = [
        (regex!(r"^\[\s*(?:OK|PASSED)\s*\]\s+([\w:/.]+)"), Status::Passed),
        (regex!(r"^\[\s*FAILED\s*\]\s+([\w:/.]+)(?:\s+\(|$)"), Status::Failed),
        (regex!(r"^\[\s*(?:SKIPPED|DISABLED)\s*\]\s+([\w:/.]+)"), Status::Skipped),
    ];
    for line in filled_lines(log).filter(|line| !regex!(r"\d\s+tests?[.,]").is_match(line)) {
        if let Some((test, status)) =
            results.iter().find_map(|(it, status)| Some((it.captures(line)?, *status)))
            && !test[1].chars().all(char::is_numeric)
        {
            found.set(&test[1], status);
        }
    }

    if found.0.is_empty() && regex!(r"\[\s*=+\s*\]\s*\d+\s+tests?\s+from").is_match(log) {
        let [passed] = numbers(regex!(r"\[\s*PASSED\s*\]\s*(\d+)\s+test"), log).unwrap_or_default();
        let [failed] = numbers(regex!(r"\[\s*FAILED\s*\]\s*(\d+)\s+test"), log).unwrap_or_default();
        make_up(found, passed, failed);
    }
    Ok(())
}

fn catch2(log: &str, found: &mut Statuses) -> Reading {
    let case = regex!(r#"(?s)<TestCase\s+name="([^"]+)"[^>]*>.*?<OverallResult\s+success="(true|false)""#);
    for test in case.captures_iter(log) {
        found.set(&test[1], Status::passed_if(&test[2] == "true"));
    }
    if found.0.is_empty() {
        let tests = regex!(r"(?im)^([^.:\[\]]+?)\s*\.{3}\s*(?:(PASSED)|FAILED)").captures_iter(log);
        for test in tests.filter(|test| !test[1].trim().is_empty()) {
            found.set(test[1].trim(), Status::passed_if(test.get(2).is_some()));
        }
    }
    if found.0.is_empty() {
        let mixed =
            numbers(regex!(r"(?i)test cases:\s*\d+\s*\|\s*(\d+)\s*passed\s*\|\s*(\d+)\s*failed"), log);
        let clean = || numbers(regex!(r"(?i)All tests passed\s*\(.*?(\d+)\s+test cases?\)"), log);
        let [passed, failed] = mixed.or_else(clean).unwrap_or_default();
        make_up(found, passed, failed);
    }
    Ok(())
}

fn boost(log: &str, found: &mut Statuses) -> Reading {
    for test in regex!(r#"(?i)error(?:\s+in)?\s+"([^"]+)""#).captures_iter(log) {
        found.set(&test[1], Status::Failed);
    }
    for test in regex!(r#"Entering test (?:case|suite) "([^"]+)""#).captures_iter(log) {
        found.set_if_new(&test[1], Status::Passed);
    }
    if !found.0.is_empty() {
        return Ok(());
    }

    if log.contains("*** No errors detected") {
        match numbers(regex!(r"(?i)(\d+)\s+test cases?\s+(?:out of \d+ )?passed"), log) {
            Some([passed]) => make_up(found, passed, 0),
            None => found.set("boost_test_suite", Status::Passed),
        }
    } else if let Some([failed]) = numbers(regex!(r"\*{3} (\d+) failures? detected"), log) {
        make_up(found, 0, failed);
    }
    Ok(())
}

fn airsim(log: &str, found: &mut Statuses) -> Reading {
    for test in regex!(r"\[\s+(PASSED|FAILED)\s+\]\s+([\w.]+)").captures_iter(log) {
        found.set_if_worse(&test[2], Status::passed_if(&test[1] == "PASSED"));
    }
    if found.0.is_empty() && regex!(r"Running \d+ test").is_match(log) {
        found.set("AirLibUnitTests.Main", Status::Passed);
    }
    Ok(())
}

fn make_up(found: &mut Statuses, passed: usize, failed: usize) {
    found.set_counted("test_passed_", 1, passed, Status::Passed);
    found.set_counted("test_failed_", 1, failed, Status::Failed);
}

/// pytest's verbose lines, with only the last part of each id.
fn pytest_cpp(log: &str, found: &mut Statuses) -> Reading {
    let results = [
        (regex!(r"^(.*?)\s+PASSED"), Status::Passed),
        (regex!(r"^(.*?)\s+FAILED"), Status::Failed),
        (regex!(r"^(.*?)\s+SKIPPED"), Status::Skipped),
        (regex!(r"^(.*?)\s+ERROR"), Status::Error),
    ];
    let mut lines = filled_lines(log);
    for line in lines.by_ref().take_while(|line| !regex!("^={35} FAILURES ={35}").is_match(line)) {
        if let Some((test, status)) =
            results.iter().find_map(|(it, status)| Some((it.captures(line)?, *status)))
        {
            let id = test[1].split("::").last().unwrap_or_default();
            if status == Status::Passed { found.set_if_new(id, status) } else { found.set(id, status) }
        }
    }
    for heading in lines.filter_map(|line| regex!("^_{27} (.*) _{27}$").captures(line)) {
        found.set(&heading[1], Status::Failed);
    }
    Ok(())
}

/// Botan's totals, `NAME ... WORD`, or any line with a word such as `OK` in it.
fn any_verdict(log: &str, found: &mut Statuses) -> Reading {
    let words = [
        (regex!(r"(?i)\bskipped\b"), Status::Skipped),
        (regex!(r"(?i)\bfail(?:ed|ure)?\b"), Status::Failed),
        (regex!(r"(?i)\b(?:ok|passed)\b"), Status::Passed),
    ];
    for line in filled_lines(log) {
        let status = words.iter().find(|(word, _)| word.is_match(line)).map(|(_, status)| *status);
        if let Some(group) =
            regex!(r"(?i)^(.*?)\s+ran\s+(\d+)\s+tests\s+in\s+[\d.]+\s+m?sec\s+(.+)").captures(line)
        {
            let id = format!("{} ran {} tests {}", &group[1], &group[2], &group[3]);
            found.set(&id, Status::passed_if(!regex!(r"(?i)\bfailed\b").is_match(&group[3])));
        } else if let Some(test) = regex!(r"^(?:\[[0-9]+/[0-9]+\]\s*)?(.*?)\s*\.{3}\s*\w+$").captures(line) {
            found.set(test[1].trim(), status.unwrap_or(Status::Error));
        } else if let Some(status) = status {
            found.set(line, status);
        }
    }
    Ok(())
}
