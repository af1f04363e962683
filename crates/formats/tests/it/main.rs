//! SWE-bench's rule, on logs of each form. `scripts/ecosystem logs` compares thousands more with its own verdicts.

#![allow(clippy::unwrap_used)]

mod swe_family;

use loopyard_formats::swe_bench::{Expectation, LogFormat, Rule};

fn is_resolved(format: &str, output: &str, fail_to_pass: &[&str], pass_to_pass: &[&str]) -> bool {
    let [fail_to_pass, pass_to_pass] =
        [fail_to_pass, pass_to_pass].map(|ids| ids.iter().map(|id| (*id).into()).collect());
    let log = format!("+ : '>>>>> Start Test Output'\n{output}\n+ : '>>>>> End Test Output'\n");
    let log_format = LogFormat::new(format).unwrap();
    Expectation { rule: Rule::SweBench, log_format, fail_to_pass, pass_to_pass, fail_only: false }
        .judge(&log)
        .is_resolved()
}

#[test]
fn each_form_gives_its_ids_as_the_data_set_has_them() {
    let cases = [
        ("pytest", "PASSED a.py::t[x y]\r\nFAILED a.py::u - boom", "a.py::t[x", "a.py::u"),
        ("pytest_options", "PASSED a.py::t[/long/path.py]\nERROR a.py::u", "a.py::t[/path.py]", "a.py::u"),
        (
            "pytest_v2",
            "a.py::t[x y] \x1b[32mPASSED\x1b[0m\nFAILED a.py::u[1 2] - boom",
            "a.py::t[x y]",
            "a.py::u[1 2]",
        ),
        ("matplotlib", "PASSED a.py::t[MouseButton.LEFT]\nFAILED a.py::u", "a.py::t[1]", "a.py::u"),
        ("seaborn", "a.py::t PASSED [ 50%]\nXFAIL a.py::u", "a.py::t", "a.py::u"),
        ("django", "test_t (a.B) ... noise\nok\ntest_u (a.B) ... FAIL", "test_t (a.B)", "test_u (a.B)"),
        ("sympy", "test_t ok\ntest_u F\n____ a/test.py:test_u ____", "test_t", "test_u"),
    ];
    for (format, output, passing, failing) in cases {
        assert_eq!(
            [passing, failing, "absent"].map(|id| is_resolved(format, output, &[id], &[])),
            [true, false, false],
            "{format:?}"
        );
    }
}

#[test]
fn a_skip_keeps_a_test_but_does_not_fix_one_and_an_expected_failure_does_both() {
    let output = "SKIPPED a.py::skipped\nXFAIL a.py::expected";

    assert!(is_resolved("pytest", output, &["a.py::expected"], &["a.py::skipped", "a.py::expected"]));
    assert!(!is_resolved("pytest", output, &["a.py::skipped"], &[]));
}

#[test]
fn a_cut_id_stands_for_all_that_begin_with_it_only_if_they_agree() {
    let output = "PASSED a.py::t[x 1]\nPASSED a.py::t[x 2]\nPASSED a.py::u[x 1]\nFAILED a.py::u[x 2]";

    assert_eq!(
        ["a.py::t[x", "a.py::u[x", "a.py::t"].map(|id| is_resolved("pytest_v2", output, &[id], &[])),
        [true, false, false]
    );
}

#[test]
fn passes_that_the_exit_status_belies_do_not_count() {
    let with =
        |status| is_resolved("pytest", &format!("PASSED t\n>>>>> Test Exit Code: {status}"), &["t"], &[]);

    assert_eq!([with(0), with(2)], [true, false]);
}
