//! The log formats and the rules of the sets that grew from SWE-bench.

use loopyard_core::TestStatus;
use loopyard_formats::swe_bench::{END, Expectation, Judgement, LogFormat, Rule, START};

fn judge(rule: Rule, format: &str, output: &str, listed: &[&str], fail_only: bool) -> Judgement {
    let log_format = LogFormat::new(format).unwrap_or_else(|| panic!("there is no {format}"));
    let fail_to_pass = listed.iter().map(|id| id.to_string()).collect();
    let log = match rule {
        Rule::Pro | Rule::RebenchV2 => format!("{START}\n{output}\n{END}"),
        _ => format!("+ : '{START}'\n{output}\n+ : '{END}'"),
    };
    Expectation { rule, log_format, fail_to_pass, pass_to_pass: Vec::new(), fail_only }.judge(&log)
}

/// A format, a log, and what is read from it: `+` before a test that passed, `-` before one that failed, `?` before any other.
const READINGS: &[(&str, &str, &str)] = &[
    ("gotest", "--- PASS: A (0.0s)\n    --- FAIL: A/b_c (0.1s)\n--- SKIP: D (0s)", "+A|-A/b_c|?D"),
    ("cargo", "test a::b ... ok\ntest c ... FAILED\ntest d ... ignored", "+a::b|-c"),
    ("redis", "[ok]: a (3 ms)\n[err]: b in tests/b.tcl", "+a|-b"),
    ("googletest", "[       OK ] S.A (0 ms)\n[  FAILED  ] S.B (1 ms)\n[  FAILED  ] S.C", "+S.A|-S.B"),
    ("phpunit", " ✔ Early\nSums (Maths\\Sums)\n ✘ Adds two", "+None > Early|-Sums > Adds two"),
    ("minitest", "S#test_a. = 0.00 s = .\nS#test_b. = 0.00 s = F", "+S#test_a|-S#test_b"),
    ("maven", "+ mvn -Dtest=A#a\n+ mvn -Dtest=A#b\nBUILD FAILURE\nBUILD SUCCESS", "-A#a|+A#b"),
    ("gradle_custom", "A > a FAILED\nA > b\nWARNING\nPASSED", "-A > a|+A > b"),
    (
        "doctest",
        "<doctest><TestCase name='a &amp; b'><SubCase name='c'/>\
         <SubCase name='d'><Expression success='false'/></SubCase></TestCase></doctest>",
        "+a & b > c|-a & b > d",
    ),
    ("jest", "  ✓ a (3 ms)\n  ✕ b\n  ○ c", "+a|-b|?c"),
    ("jest_files", "PASS a.js (5.2 s)\nFAIL b.js", "+a.js|-b.js"),
    ("karma", "Starting browser\n  A\n    ✔ a\n    B\n      ✖ b\nSUMMARY:\n  ✔ 1 test", "-A > B > b|+A > a"),
    ("calypso", "+ ./node_modules/.bin/jest a\n  A\n    ✓ a (3ms)\n  B\n    ✕ b", "+A - a|-B - b"),
    ("highlightjs", "  A\n    B\n      ✓ a (50ms)\n      1) b\n  1 passing\n  1) c", "+B.a|-B.b"),
    ("p5js", "  1) A\n      b:\n  <p>\n  2) C:\n</p>", "-A:b"),
    ("eslint", "  1) A\n     b:\n   TypeError: no", "-A b:"),
    ("quarto_cli", "[unit] /tmp/x9.qmd ... \x1b[32mok\n[unit] hangs ...", "+[unit] /tmp/0|-[unit] hangs"),
    ("smith_pytest", "a.py::a PASSED [ 5%]\na.py::b[x y] FAILED\na.py::c FAILED", "+a.py::a|-a.py::c"),
    ("smith_jasmine", "3 specs, 1 failure", "+jasmine_spec_1|+jasmine_spec_2|-jasmine_spec_failed_1"),
    ("rebench_js_3", "ok 1 - A {\n  not ok 1 - b # time=3ms\n}\nok 2 - c 12ms", "+A|-A :: b|+c"),
    ("rebench_js_4", "✖ a\n✓ a\n✔ [chrome]: b (12 ms)", "-a|+b"),
    ("rebench_java_mvn", "Running a.B\nTests run: 2, Failures: 1, Errors: 0, Skipped: 0", "-a.B"),
    (
        "rebench_junit",
        r#"<testcase classname="A" name="a"/><testcase name="b"><failure/></testcase>"#,
        "+A a|-b",
    ),
    ("rebench_julia", "Test Summary: | Pass  Fail  Total\na | 3  3\nb | 2 1 3", "+a|-b"),
    ("rebench_haskell_v2", "A.B\n  a\n  c\n    d FAILED [1]", "+A.B.a|-A.B.c.d"),
    ("rebench_elixir", "* test a (1.2ms) [L#3]\n1) test b (B)\n* test b [L#4]", "+a|-b"),
];

#[test]
fn each_format_reads_the_ids_that_its_harness_does() {
    for (format, log, expected) in READINGS {
        let tests = judge(Rule::Pro, format, log, &[], false).run.tests;
        let shown = tests.iter().map(|(id, status)| match status {
            TestStatus::Passed => format!("+{id}"),
            TestStatus::Failed => format!("-{id}"),
            _ => format!("?{id}"),
        });
        assert_eq!(shown.collect::<Vec<_>>().join("|"), *expected, "{format}");
    }
}

#[test]
fn every_format_has_a_name_of_its_own_and_copes_with_the_logs_of_all_the_others() {
    let log = READINGS.iter().map(|(_, log, _)| *log).collect::<Vec<_>>().join("\n");
    for format in LogFormat::all() {
        assert_eq!(LogFormat::all().filter(|other| *other == format).count(), 1, "{format:?}");
        assert!(!judge(Rule::SweBench, format.name(), &log, &["never ran"], false).is_resolved());
    }
}

#[test]
fn some_parsers_depend_on_the_instance_or_the_version() {
    let name = |parser, id, version| LogFormat::of_swe_bench(parser, id, version).map(LogFormat::name);
    assert_eq!(name("parse_log_jekyll", "jekyll__jekyll-8761", ""), Some("cucumber"));
    assert_eq!(name("parse_log_jekyll", "jekyll__jekyll-1", ""), None);
    assert_eq!(
        ["2.9", "9.4", "10.0"].map(|version| name("parse_log_lighthouse", "", version)),
        ["lighthouse_json", "jest_files", "lighthouse_mocha"].map(Some)
    );
}

#[test]
fn a_log_of_failures_alone_needs_a_sign_that_the_suite_ran() {
    let logs = ["Executed 9 of 9", "Executed 0 of 0", "", "1) a\n9 specs, 1 failure", "1) b"];
    let resolved = logs.map(|log| judge(Rule::SweBench, "marked", log, &["a"], true).is_resolved());
    assert_eq!(resolved, [true, false, false, false, true]);
}

#[test]
fn a_test_that_must_be_fixed_may_be_skipped_only_under_the_older_rules() {
    let rules = [Rule::SweBench, Rule::Smith, Rule::Rebench, Rule::RebenchV2];
    let resolved = rules.map(|rule| judge(rule, "gotest", "--- SKIP: A (0s)", &["A"], false).is_resolved());
    assert_eq!(resolved, [false, true, true, false]);
}

#[test]
fn swe_rebench_v2_wants_exactly_the_listed_tests_to_pass_whatever_time_they_took() {
    let resolved = |listed| {
        judge(Rule::RebenchV2, "jq", "PASS: a [3 ms]\nPASS: b\nFAIL: c", listed, false).is_resolved()
    };
    assert!(resolved(&["a [9 ms]", "b"]));
    assert!(!resolved(&["a"]) && !resolved(&["a", "b", "b"]) && !resolved(&["a", "b", "c"]));
}

#[test]
fn pro_counts_a_test_that_passed_once_and_nothing_without_a_report() {
    let report = r#"{"tests": [{"name": "a", "status": "PASSED"}, {"name": "a", "status": "FAILED"},
                               {"name": "b", "status": "SKIPPED"}]}"#;
    assert_eq!(
        ["a", "b"].map(|id| judge(Rule::Pro, "pro", report, &[id], false).is_resolved()),
        [true, false]
    );
    assert!(
        judge(Rule::Pro, "pro", "", &["a"], false).run.trouble.is_some_and(|it| it.contains("no report"))
    );
}

#[test]
fn an_expectation_from_before_there_were_rules_is_stored_as_it_was() {
    let stored = r#"{"log_format":"pytest_v2","fail_to_pass":["a"],"pass_to_pass":[],"fail_only":false}"#;
    let expectation: Expectation = serde_json::from_str(stored).unwrap();
    assert_eq!(expectation.rule, Rule::SweBench);
    assert_eq!(serde_json::to_string(&expectation).unwrap(), stored);
}
