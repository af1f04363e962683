//! Reads the Test Anything Protocol. An id is a test's description, after the comment above it if there is one.

use loopyard_core::TestStatus;

use super::Report;

pub(super) fn read(output: &str) -> Report {
    let (mut report, mut group) = (Report::default(), "");
    for line in output.lines().map(str::trim) {
        let (status, rest) =
            match (line.strip_prefix("ok"), line.strip_prefix("not ok"), line.strip_prefix("# ")) {
                (Some(rest), ..) => (TestStatus::Passed, rest),
                (_, Some(rest), _) => (TestStatus::Failed, rest),
                (.., Some(comment)) => {
                    group = if comment.starts_with("Subtest") { "" } else { comment };
                    continue;
                }
                _ => continue,
            };
        if !rest.is_empty() && !rest.starts_with(' ') {
            continue;
        }

        let (rest, directive) = rest.split_once(" # ").unwrap_or((rest, ""));
        let is_skipped = ["SKIP", "TODO"].iter().any(|word| directive.to_uppercase().starts_with(word));
        let name = rest
            .trim_start()
            .trim_start_matches(|it: char| it.is_ascii_digit())
            .trim_start_matches([' ', '-']);
        let name = if name.is_empty() { rest.trim() } else { name };
        let id = if group.is_empty() { name.to_owned() } else { format!("{group}::{name}") };
        report.add(id, if is_skipped { TestStatus::Skipped } else { status });
    }
    report
}

#[cfg(test)]
mod tests {
    use TestStatus::*;

    use super::*;

    #[test]
    fn a_test_is_known_by_its_description_and_not_by_its_number() {
        let report = read(
            "TAP version 13\nok 1 - adds\nokay then\nok 2 later # SKIP\n# sums\nnot ok 3 equal # time=1ms\n1..3\n",
        );

        assert_eq!(
            report.tests,
            [("adds".into(), Passed), ("later".into(), Skipped), ("sums::equal".into(), Failed)].into()
        );
    }
}
