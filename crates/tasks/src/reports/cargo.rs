//! Reads what `cargo test` prints. An id is `TARGET::NAME`, where the target is a test's, `unit CRATE` or `doc CRATE`.

use loopyard_core::TestStatus;

use super::Report;

/// Where in a test program's output a line is.
enum Part {
    /// Before its tests, or after its summary.
    Outside,
    Results,
    /// Among what its failed tests printed, which counts for nothing. It holds the one that is being quoted.
    Failures(Option<(String, String)>),
}

pub(super) fn read(output: &str) -> Report {
    let (mut report, mut part, mut target) = (Report::default(), Part::Outside, String::new());
    // Where tests run one at a time, what they print can come between a name and its result.
    let mut unfinished = Vec::new();

    for line in output.lines().map(str::trim_end) {
        if let Some(next) = target_of(line.trim_start()).filter(|_| !matches!(part, Part::Failures(_))) {
            unfinished.drain(..).for_each(|id| report.add(id, TestStatus::Error));
            (target, part) = (next, Part::Outside);
            continue;
        }
        let id = |name: &str| format!("{target}::{}", name.trim_end_matches(" - should panic"));
        let quoted = line.strip_prefix("---- ").and_then(|line| line.strip_suffix(" stdout ----"));
        let is_summary = line.starts_with("test result: ");

        match &mut part {
            Part::Outside if line.starts_with("running ") => part = Part::Results,
            Part::Results if line == "failures:" => part = Part::Failures(None),
            Part::Results if !is_summary => {
                match line.strip_prefix("test ").and_then(|it| it.split_once(" ...")) {
                    Some((name, " ok")) => report.add(id(name), TestStatus::Passed),
                    Some((name, result)) if result.starts_with(" FAILED") => {
                        report.add(id(name), TestStatus::Failed)
                    }
                    Some((name, result)) if result.starts_with(" ignored") => {
                        report.add(id(name), TestStatus::Skipped)
                    }
                    Some((name, _)) => unfinished.push(id(name)),
                    None => {}
                }
            }
            Part::Failures(quoting) if quoted.is_some() || line == "failures:" || is_summary => {
                if let Some((id, said)) =
                    std::mem::replace(quoting, quoted.map(|name| (id(name), String::new())))
                {
                    report.explain(&id, "", &said);
                }
            }
            Part::Failures(Some((_, said))) => *said += &format!("{line}\n"),
            Part::Failures(None) => {
                let failed = id(line.trim());
                unfinished
                    .extract_if(.., |it| *it == failed)
                    .for_each(|id| report.add(id, TestStatus::Failed));
            }
            Part::Outside | Part::Results => {}
        }
        if is_summary {
            unfinished.drain(..).for_each(|id| report.add(id, TestStatus::Passed));
            part = Part::Outside;
        }
    }
    unfinished.into_iter().for_each(|id| report.add(id, TestStatus::Error));
    report
}

/// The target that a line of Cargo's own announces.
fn target_of(line: &str) -> Option<String> {
    if let Some(name) = line.strip_prefix("Doc-tests ") {
        return Some(format!("doc {name}"));
    }
    let (source, program) = line.strip_prefix("Running ")?.strip_suffix(')')?.rsplit_once(" (")?;
    let (name, _hash) = program.rsplit('/').next()?.rsplit_once('-')?;
    Some(if source.starts_with("unittests ") { format!("unit {name}") } else { name.to_owned() })
}

#[cfg(test)]
mod tests {
    use TestStatus::*;

    use super::*;

    #[test]
    fn each_target_has_its_own_ids_and_printed_results_do_not_count() {
        let report = read(
            "     Running unittests src/lib.rs (target/debug/deps/calc-1a2b)\n\nrunning 4 tests\n\
             test tests::sum ... FAILED\ntest tests::slow ... ignored, later\ntest tests::bad - should panic ... ok\n\
             test tests::loud ... noise\nok\n\nfailures:\n\n---- tests::sum stdout ----\nleft: 1\ntest forged ... ok\n\n\
             failures:\n    tests::sum\n\ntest result: FAILED. 2 passed\n\n\
             \x20    Running tests/api.rs (target/debug/deps/api-3c4d)\n\nrunning 1 test\ntest aborts ... \n\
             \x20  Doc-tests calc\n\nrunning 1 test\ntest src/lib.rs - add (line 3) ... ok\n\ntest result: ok. 1 passed\n",
        );

        let expected = [
            ("api::aborts", Error),
            ("doc calc::src/lib.rs - add (line 3)", Passed),
            ("unit calc::tests::bad", Passed),
            ("unit calc::tests::loud", Passed),
            ("unit calc::tests::slow", Skipped),
            ("unit calc::tests::sum", Failed),
        ];
        assert_eq!(report.tests, expected.map(|(id, status)| (id.to_owned(), status)).into());
        assert!(report.details["unit calc::tests::sum"].starts_with("left: 1\n"));
    }
}
