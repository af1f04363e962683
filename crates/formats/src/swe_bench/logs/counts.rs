//! The logs whose tests are made up from totals, or judged by how often they are named.

use super::{Reader, Reading, Status, Statuses, filled_lines, numbers, patterns};

pub(super) const READERS: &[Reader] = &[
    ("smith_cppunit", cppunit),
    ("smith_jasmine", jasmine),
    ("smith_karma", karma),
    ("smith_mocha_or_totals", mocha),
    ("smith_turbo", turbo),
    ("rebench_dart_v2", melos),
];

fn cppunit(log: &str, found: &mut Statuses) -> Reading {
    if let Some([passed]) = numbers(regex!(r"OK \((\d+)\)"), log) {
        found.set_counted("test_", 0, passed, Status::Passed);
    }
    if let Some([all, failed]) =
        numbers(regex!(r"(?s)FAILURES!!!.*?Tests run: (\d+),\s+Failures: (\d+)"), log)
    {
        found.set_counted("test_", 0, all.saturating_sub(failed), Status::Passed);
        found.set_counted("test_fail_", 0, failed, Status::Failed);
    }
    Ok(())
}

fn jasmine(log: &str, found: &mut Statuses) -> Reading {
    let totals = regex!(r"(\d+)\s+specs?,\s+(\d+)\s+failures?(?:,\s+(\d+)\s+pending\s+spec)?");
    if let Some([all, failed, pending]) = log.lines().find_map(|line| numbers(totals, line)) {
        found.set_counted(
            "jasmine_spec_",
            1,
            all.saturating_sub(failed).saturating_sub(pending),
            Status::Passed,
        );
        found.set_counted("jasmine_spec_failed_", 1, failed, Status::Failed);
        found.set_counted("jasmine_spec_pending_", 1, pending, Status::Skipped);
    }
    Ok(())
}

fn karma(log: &str, found: &mut Statuses) -> Reading {
    let totals = [
        (regex!(r"Executed\s+(\d+)\s+of\s+\d+\s+SUCCESS"), "karma_unit_test_", Status::Passed),
        (
            regex!(r"Executed\s+\d+\s+of\s+\d+\s+\((\d+)\s+FAILED\)"),
            "karma_unit_test_failed_",
            Status::Failed,
        ),
        (
            regex!(r"Executed\s+\d+\s+of\s+\d+\s+\((\d+)\s+skipped\)"),
            "karma_unit_test_skipped_",
            Status::Skipped,
        ),
    ];
    for (pattern, prefix, status) in totals {
        let [most] = log.lines().filter_map(|line| numbers(pattern, line)).max().unwrap_or_default();
        found.set_counted(prefix, 1, most, status);
    }
    Ok(())
}

fn mocha(log: &str, found: &mut Statuses) -> Reading {
    patterns::read("smith_mocha", log, found);
    if found.0.is_empty() {
        let [passed] = numbers(regex!(r"(\d+)\s+passing"), log).unwrap_or_default();
        let [failed] = numbers(regex!(r"(\d+)\s+failing"), log).unwrap_or_default();
        found.set_counted("test_", 0, passed, Status::Passed);
        found.set_counted("test_failed_", 0, failed, Status::Failed);
    }
    Ok(())
}

/// Each of Turborepo's tasks is a test.
fn turbo(log: &str, found: &mut Statuses) -> Reading {
    for line in filled_lines(log) {
        if let Some(task) = regex!(r"^(\S+?:test\S*)\s*:").captures(line) {
            found.set_if_new(&task[1], Status::Passed);
        }
        if let Some((package, _)) = line.split_once(':')
            && line.contains("ERROR")
            && package.to_lowercase().contains("test")
        {
            found.set(package.trim(), Status::Failed);
        }
    }
    if found.0.is_empty()
        && let Some([passed, all]) = numbers(regex!(r"Tasks:\s+(\d+)\s+successful,\s+(\d+)\s+total"), log)
    {
        found.set_counted("turbo_task_", 0, passed, Status::Passed);
        found.set_counted("turbo_task_failed_", 0, all.saturating_sub(passed), Status::Failed);
    }
    Ok(())
}

/// Dart's progress under Melos names a test as it starts, and again once it has passed.
fn melos(log: &str, found: &mut Statuses) -> Reading {
    let progress = regex!(r"^\[\w+\]:\s+\d\d:\d\d\s+\+\d+:\s+(/[^:]+\.dart):\s+(.+)");
    let lines = filled_lines(log).filter(|line| !line.to_lowercase().contains("loading"));
    for test in lines.filter_map(|line| progress.captures(line)) {
        let id = format!("{}: {}", &test[1], &test[2]);
        found.set(&id, if found.get(&id).is_some() { Status::Passed } else { Status::Error });
    }
    Ok(())
}
