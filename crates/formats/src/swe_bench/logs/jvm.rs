//! The logs of Maven, Gradle and Leiningen.

use std::collections::VecDeque;

use super::{Reader, Reading, Status, Statuses, filled_lines, numbers, patterns, xml};

pub(super) const READERS: &[Reader] = &[
    ("maven", maven),
    ("gradle_custom", gradle),
    ("smith_maven_surefire", surefire),
    ("rebench_java_mvn", maven_classes),
    ("rebench_java_mvn_v2", maven_modules),
    ("rebench_kotlin_junit", kotlin),
    ("rebench_lein", leiningen),
];

/// Each test has a build of its own. The trace of a command and its output may come in either order.
fn maven(log: &str, found: &mut Statuses) -> Reading {
    let mut waiting = VecDeque::new();
    let mut early = Vec::new();
    for line in filled_lines(log) {
        waiting.extend(regex!(r"^.*-Dtest=(\S+)").captures(line).map(|test| test[1].to_owned()));
        if let Some(result) = regex!("BUILD (SUCCESS|FAILURE)$").captures(line) {
            let status = Status::passed_if(&result[1] == "SUCCESS");
            match waiting.pop_front() {
                Some(id) => found.set(&id, status),
                None => early.push(status),
            }
        }
    }
    waiting.iter().zip(early).for_each(|(id, status)| found.set(id, status));
    Ok(())
}

/// A warning may come between a test and its status.
fn gradle(log: &str, found: &mut Statuses) -> Reading {
    let mut under_way = None;
    for line in filled_lines(log) {
        if let Some(test) = regex!(r"^([^>].+)\s(PASSED|FAILED)$").captures(line) {
            found.set(&test[1], Status::passed_if(&test[2] == "PASSED"));
            under_way = None;
        } else if regex!(r"^[^>]\S*\s+>\s+\S+$").is_match(line) {
            under_way = Some(line);
        } else if let Some(id) = under_way.take_if(|_| matches!(line, "PASSED" | "FAILED")) {
            found.set(id, Status::passed_if(line == "PASSED"));
        }
    }
    Ok(())
}

/// Only a failure in Surefire 3's form is seen as one. Any other test with a time has passed.
fn surefire(log: &str, found: &mut Statuses) -> Reading {
    for line in filled_lines(log) {
        if let Some(test) =
            regex!(r"^\[(INFO|ERROR)\]\s+(.*?)\s+--\s+Time elapsed:\s+[\d.]+\s").captures(line)
        {
            found.set(&test[2], Status::passed_if(&test[1] == "INFO" || !line.ends_with("<<< FAILURE!")));
        } else if let Some(test) =
            regex!(r"^([[:word:]]+)\(([[:word:].]+)\)\s+Time elapsed:\s+[\d.]+\s+sec").captures(line)
        {
            found.set(&format!("{}.{}", &test[2], &test[1]), Status::Passed);
        }
    }
    Ok(())
}

/// How many tests ran, failed, erred and were skipped.
fn totals(line: &str) -> Option<[usize; 4]> {
    numbers(regex!(r"Tests run:\s*(\d+),\s*Failures:\s*(\d+),\s*Errors:\s*(\d+),\s*Skipped:\s*(\d+)"), line)
}

fn class_status(totals: [usize; 4]) -> Status {
    match totals {
        [_, 0, 0, 0] => Status::Passed,
        [_, 0, 0, _] => Status::Skipped,
        _ => Status::Failed,
    }
}

/// Each class is a test, and so are each method that fails, each case of a JUnit report, and the build.
fn maven_classes(log: &str, found: &mut Statuses) -> Reading {
    let mut started = Vec::new();
    let mut under_way = None;
    for line in filled_lines(log) {
        if let Some(running) = regex!(r"^(?:\[INFO\]\s+)?Running\s+([[:word:]$.]+)$").captures(line) {
            let (_, [class]) = running.extract();
            under_way = Some(class);
            started.push(class);
        } else if let Some(method) =
            regex!(r"^\[ERROR\]\s+(([[:word:]$.]+)\.[[:word:]$.]+?)\b").captures(line)
        {
            let is_error = line.contains("Exception") && !line.contains("AssertionError");
            found.set(&method[1], if is_error { Status::Error } else { Status::Failed });
            found.set_if_new(&method[2], Status::Failed);
        } else if let Some(totals) = totals(line) {
            let named =
                line.rsplit_once(" in ").map(|(_, class)| class.trim().trim_end_matches(['.', ':', ';']));
            if let Some(class) = named.or(under_way.take()).filter(|class| !class.is_empty()) {
                found.set_if_new(class, class_status(totals));
            }
        }
    }

    let mut cases = Statuses::default();
    xml::junit_as_text(log, &mut cases)?;
    let mut builds = Statuses::default();
    patterns::read("rebench_maven", log, &mut builds);
    for more in [cases, builds] {
        more.into_ordered().for_each(|(id, status)| found.set_if_new(&id, status));
    }
    if found.0.is_empty() {
        started.into_iter().for_each(|class| found.set(class, Status::Passed));
    }
    Ok(())
}

/// Each module of the reactor is a test, and so is the first total.
fn maven_modules(log: &str, found: &mut Statuses) -> Reading {
    let module = regex!(r"^\[INFO\]\s+(.+?)\s+\.\.+\s+(SUCCESS|FAILURE|SKIPPED)(?:[\s\[]|$)");
    for line in filled_lines(log) {
        match (module.captures(line), totals(line)) {
            (Some(module), _) if &module[2] == "SKIPPED" => found.set(&module[1], Status::Skipped),
            (Some(module), _) => found.set(&module[1], Status::passed_if(&module[2] == "SUCCESS")),
            (None, Some([ran, 0, 0, skipped])) if ran == skipped => {
                found.set_if_new("__suite__", Status::Skipped)
            }
            (None, Some([_, 0, 0, _])) => found.set_if_new("__suite__", Status::Passed),
            (None, Some([_, 0, ..])) => found.set_if_new("__suite__", Status::Error),
            (None, Some(_)) => found.set_if_new("__suite__", Status::Failed),
            (None, None) => {}
        }
    }
    Ok(())
}

fn kotlin(log: &str, found: &mut Statuses) -> Reading {
    let mut under_way = None;
    for line in filled_lines(log) {
        if let Some(class) = regex!(r"^Running\s+(.+)").captures(line) {
            under_way = Some(class[1].to_owned());
        } else if line.starts_with("Tests run:")
            && let Some(totals) = totals(line)
            && let Some(class) = under_way.take()
        {
            found.set(&class, class_status(totals));
        }
    }
    Ok(())
}

/// Each namespace is a test.
fn leiningen(log: &str, found: &mut Statuses) -> Reading {
    let mut under_way = None;
    for line in filled_lines(log) {
        if let Some(selection) = line.strip_prefix("lein test ") {
            let namespaces: Vec<_> = match selection.trim().strip_prefix(":only") {
                Some(test) => test.split('/').take(1).map(str::trim).filter(|it| !it.is_empty()).collect(),
                None => selection.split_whitespace().collect(),
            };
            namespaces.iter().for_each(|namespace| found.set_if_new(namespace, Status::Passed));
            under_way = namespaces.last().copied();
        }
        match under_way {
            Some(namespace) if line.starts_with("FAIL in") => found.set(namespace, Status::Failed),
            Some(namespace) if line.starts_with("ERROR in") => found.set(namespace, Status::Error),
            _ => {}
        }
    }
    Ok(())
}
