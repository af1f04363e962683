//! JavaScript and TypeScript projects, whose tests are run as their own scripts run them, with a report added.

use std::sync::LazyLock;

use loopyard_core::ReportFormat;
use regex::Regex;
use serde_json::Value;

use super::{Project, Runner};

const IMAGE: &str = "node:22";

const VITEST_MODES: [&str; 3] = ["run", "dev", "watch"];

/// The call of a test runner in a script: any variables, the runner, and its arguments. Wrappers are left out.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    let variables = r#"((?:\w+=(?:'[^']*'|"[^"]*"|\S*) +)*)"#;
    let runner = r"(vitest|jest|_?mocha|ava|tape?|(?:node|tsx)(?: +\S+)*? +--test)";
    Regex::new(&format!(r"^ *(?:cross-env +)?{variables}(?:\S+ +)*?(?:\S*/)??{runner}(?: +(.*))?$"))
        .expect("the pattern is valid")
});

/// Arguments that would end the run early, never end it, take the report's place, or fail it over coverage.
static UNWANTED: LazyLock<Regex> = LazyLock::new(|| {
    let with_value = r"(?:-R|--reporters?|--test-reporter(?:-destination)?)[ =]\S+";
    Regex::new(&format!(r"(?:^| )(?:{with_value}|--(?:coverage|watch|bail|typecheck)\S*|-b\b)"))
        .expect("the pattern is valid")
});

/// A test runner, as a project calls it.
#[derive(Debug, PartialEq)]
struct Call {
    variables: String,
    runner: String,
    arguments: String,
}

impl Call {
    /// The first in `test` or another script of tests, or else the plain call of a runner that is installed.
    fn in_package(package: &Value) -> Option<Self> {
        let scripts = package["scripts"].as_object().into_iter().flatten();
        let mut scripts: Vec<_> =
            scripts.filter_map(|(name, script)| Some((name.as_str(), script.as_str()?))).collect();
        scripts.sort_by_key(|(name, _)| (*name != "test", !name.contains("unit"), !name.contains("test")));

        let installed = ["vitest", "jest", "mocha", "ava"]
            .into_iter()
            .filter(|name| package["devDependencies"][name].is_string());
        let steps = scripts.iter().flat_map(|(_, script)| script.split(['&', '|', ';']));
        steps.chain(installed).find_map(Self::in_step)
    }

    fn in_step(step: &str) -> Option<Self> {
        let found = CALL.captures(step.trim_end())?;
        let arguments = found.get(3).map_or("", |it| it.as_str());
        let (first, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
        let arguments =
            UNWANTED.replace_all(if VITEST_MODES.contains(&first) { rest } else { arguments }, "");
        Some(Self {
            variables: found[1].into(),
            runner: found[2].trim_start_matches('_').into(),
            arguments: arguments.trim().into(),
        })
    }

    /// The call as a command, with options before its arguments and after them.
    fn with(&self, before: &str, after: &str) -> String {
        let Self { variables, runner, arguments } = self;
        let program =
            if runner.starts_with("node ") { runner.clone() } else { format!("node_modules/.bin/{runner}") };
        let words = [variables.trim(), &program, before, arguments, after];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

pub(super) fn runner(project: &Project<'_>) -> Option<Runner> {
    let package: Value =
        serde_json::from_str(project.manifest("package.json").trim_start_matches('\u{feff}')).ok()?;
    let has_tests = !project.tests_in(&["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"]).is_empty();
    let call = Call::in_package(&package).filter(|_| has_tests)?;

    let (mut setup, mut format) = (install(project), None);
    let command = match call.runner.as_str() {
        "vitest" => call.with(
            "run",
            r#"--coverage.enabled=false --reporter=default --reporter=junit --outputFile="$LOOPYARD_JUNIT""#,
        ),
        "mocha" => call.with("", r#"--exit --reporter xunit --reporter-options output="$LOOPYARD_JUNIT""#),
        "jest" => {
            setup += " &&\nnpm install --no-audit --no-fund --prefix /env jest-junit@16";
            let names = "JEST_JUNIT_CLASSNAME='{filepath}' JEST_JUNIT_TITLE='{classname} > {title}'";
            let call = call.with(
                "",
                "--ci --coverage=false --reporters=default --reporters=/env/node_modules/jest-junit",
            );
            format!(r#"JEST_JUNIT_OUTPUT_FILE="$LOOPYARD_JUNIT" {names} {call}"#)
        }
        runner @ ("ava" | "tap" | "tape") => {
            format = Some(ReportFormat::Tap);
            call.with(
                "",
                [("ava", "--tap"), ("tap", "--reporter=tap")]
                    .iter()
                    .find(|it| it.0 == runner)
                    .map_or("", |it| it.1),
            )
        }
        _ => call.with(r#"--test-reporter=junit --test-reporter-destination="$LOOPYARD_JUNIT""#, ""),
    };

    let build = if needs_build(&package) { "npm run build\n" } else { "" };
    let visible = call.with(if call.runner == "vitest" { "run" } else { "" }, "");
    Some(Runner {
        image: Some(IMAGE),
        setup: Some(setup),
        command: format!("{build}{command}"),
        visible: Some(format!("{build}{visible}")),
        format,
        ..Runner::default()
    })
}

/// Without npm's own lock file, the versions are those of the project's day. Its own scripts are not run, since
/// what they build of the start would stand in for an agent's work.
fn install(project: &Project<'_>) -> String {
    let options = "--ignore-scripts --legacy-peer-deps --no-audit --no-fund";
    let dated = format!("npm install {options} --no-package-lock --before {}", project.date);
    if project.base.at("package-lock.json").is_some() {
        return format!("{{ npm ci {options} || {dated}; }} && npm rebuild");
    }
    format!("{{ {dated} || npm install {options} --no-package-lock; }} && npm rebuild")
}

/// Whether the project's own way to its tests leads through a build.
fn needs_build(package: &Value) -> bool {
    let scripts = &package["scripts"];
    let builds = |name: &str| {
        scripts[name].as_str().is_some_and(|script| script.split(' ').any(|word| word == "build"))
    };
    scripts["build"].is_string() && (builds("pretest") || builds("test"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_runner_keeps_the_projects_own_arguments_and_loses_its_linters_and_reporters() {
        for (script, expected) in [
            ("pnpm lint && vitest run --typecheck --coverage", "node_modules/.bin/vitest"),
            (
                "nyc --reporter=lcov mocha -R dot --bail -r ts-node/register 'test/**/*.ts'",
                "node_modules/.bin/mocha -r ts-node/register 'test/**/*.ts'",
            ),
            ("cross-env TZ=UTC jest --watchAll src", "TZ=UTC node_modules/.bin/jest src"),
            ("c8 node --import tsx --test test/*.ts", "node --import tsx --test test/*.ts"),
            ("xo && ava | tap-spec", "node_modules/.bin/ava"),
        ] {
            let call = Call::in_package(&json!({"scripts": {"dev": "vitest dev", "test": script}})).unwrap();

            assert_eq!(call.with("", ""), expected);
        }
        assert_eq!(Call::in_package(&json!({"scripts": {"test": "eslint-plugin-jest ."}})), None);
    }
}
