//! What a test command shows of how it would take a failing test.

use std::sync::LazyLock;

use loopyard_core::Tree;
use regex::Regex;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (^|[\s/']) (
            py\.?test | unittest | xmlrunner | jest(\.js)? | vitest(\.mjs)? | _?mocha(\.js)? | gotestsum | ava | tape? |
            (go|cargo)(\s+\+\S+)?\s+(test|nextest) | (node|tsx)\s(.*\s)?--test\S*
        ) ([\s']|$)",
    )
});

static STEP_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"&&|\|\|?|;|\n"));
static PACKAGE_SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:npm|yarn|pnpm)\s+(?:run\s+)?([\w:-]+)"));

static FAIL_FAST_OPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(pytest|unittest|mocha)\s(.*\s)?-[qvs]*[xfb][qvs]*(\s|$)"));
static FAIL_FAST_WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b(bail|failfast|maxfail|exitfirst|stepwise)\b|--fail-fast|addopts.*[\s'\x22]-x\b")
});

static FILTER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\s--?(k|t|g|run|f?grep|testNamePattern|test-name-pattern)[\s=]"));

/// How many scripts deep a command is followed.
const MAX_DEPTH: usize = 3;

/// Whether a command or a file of settings may have the runner stop at a failure.
pub(in crate::grading) fn may_stop_early(text: &str) -> bool {
    FAIL_FAST_OPTION.is_match(text) || FAIL_FAST_WORD.is_match(text)
}

/// Whether a command selects tests by their names.
pub(super) fn filters_by_name(command: &str) -> bool {
    FILTER.is_match(command)
}

/// Whether a command calls a runner once, and as its last step. Then a failing test keeps nothing else from running.
/// `scripts` are the files that it may call.
pub(in crate::grading) fn ends_with_its_runner(command: &str, scripts: &Tree) -> bool {
    let steps = steps_of(command, scripts, MAX_DEPTH);
    let Some(runner) = steps.iter().position(|step| RUNNER.is_match(step) && !step.contains("--no-run"))
    else {
        return false;
    };
    match &steps[runner + 1..] {
        [] => true,
        [only] => only == "fi",
        // The other branch of an `if` is not run after it.
        [next, .., last] if next.starts_with("else") => last == "fi",
        [next, between @ .., last] => next.strip_suffix("=$?").is_some_and(|status| {
            last.replace('"', "") == format!("exit ${status}")
                && !between.iter().any(|it| it.contains("exit"))
        }),
    }
}

fn steps_of(command: &str, scripts: &Tree, depth: usize) -> Vec<String> {
    let mut steps = Vec::new();
    for step in STEP_END.split(&command.replace("\\\n", " ")).map(str::trim) {
        match script_of(step, scripts).filter(|_| depth > 0) {
            _ if step.is_empty() || step.starts_with('#') => {}
            Some(script) => steps.extend(steps_of(&script, scripts, depth - 1)),
            None => steps.push(step.to_owned()),
        }
    }
    steps
}

/// The text of the shell script or the package's script that a step calls.
fn script_of(step: &str, scripts: &Tree) -> Option<String> {
    if let Some(call) = PACKAGE_SCRIPT.captures(step) {
        let package: serde_json::Value =
            serde_json::from_slice(scripts.at("package.json")?.content()?).ok()?;
        let script = |prefix: &str| package["scripts"][format!("{prefix}{}", &call[1])].as_str();
        return Some(
            [script("pre").unwrap_or_default(), script("")?, script("post").unwrap_or_default()].join("\n"),
        );
    }
    let file = step.split_whitespace().find(|word| word.ends_with(".sh"))?;
    Some(String::from_utf8_lossy(scripts.at(file.trim_start_matches("./"))?.content()?).into_owned())
}

#[cfg(test)]
mod tests {
    use loopyard_testkit::tree;

    use super::*;

    #[test]
    fn a_command_is_followed_through_its_scripts_to_its_last_step() {
        let scripts = tree(&[
            ("run.sh", "set -e\n# Test.\nexec python3 -m pytest \\\n  tests\n"),
            ("both.sh", "set -e\npytest\nmypy .\n"),
            ("package.json", r#"{"scripts": {"test": "tsc && jest", "all": "jest", "postall": "eslint ."}}"#),
        ]);

        for command in [
            "sh run.sh",
            "pytest; status=$?; rm -r out; exit $status",
            "npm test -- --ci",
            "npm run build\nnode_modules/.bin/vitest run",
            "go test ./... 2>&1",
            "if cargo test --no-run; then cargo test; else cargo test --lib; fi",
        ] {
            assert!(ends_with_its_runner(command, &scripts), "{command}");
        }
        for command in
            ["sh both.sh", "npm run all", "make test", "pytest a && pytest b", "cargo test | tee log"]
        {
            assert!(!ends_with_its_runner(command, &scripts), "{command}");
        }
    }

    #[test]
    fn the_options_that_stop_a_runner_at_a_failure_are_known() {
        for command in
            ["pytest -xq", "python3 -m unittest -f", "go test -failfast", "jest --bail", "addopts = -q -x"]
        {
            assert!(may_stop_early(command), "{command}");
        }
        for command in ["set -x; pytest -q", "cargo test --no-fail-fast"] {
            assert!(!may_stop_early(command), "{command}");
        }
    }
}
