//! The command with which an agent can run the tests that it sees.

use loopyard_core::{StoredTree, Tests, TreePath};

/// Programs that run a project's tests or build it, and whose arguments hold no expected value.
const RUNNERS: [&str; 22] = [
    "pytest",
    "tox",
    "nox",
    "npm",
    "npx",
    "yarn",
    "pnpm",
    "bun",
    "jest",
    "vitest",
    "mocha",
    "cargo",
    "go",
    "gotestsum",
    "mvn",
    "gradle",
    "make",
    "cmake",
    "ctest",
    "rspec",
    "phpunit",
    "cd",
];

/// Programs that run the script or module that they are given.
const INTERPRETERS: [&str; 5] = ["python", "python3", "node", "sh", "bash"];

/// The task's own, or else its test command, if that only calls runners and the workspace's scripts. Any other
/// command may hold an expected value. Arguments that name a hidden test are left out.
pub fn visible_command(tests: &Tests, start: &StoredTree, hidden: &[&StoredTree]) -> Option<String> {
    if let Some(visible) = &tests.visible {
        return Some(visible.clone()).filter(|command| !command.trim().is_empty());
    }
    if tests.command.contains(['|', ';', '\n', '`', '<']) || tests.command.contains("$(") {
        return None;
    }
    let path_of = |word: &str| {
        let path =
            word.trim_matches(['\'', '"']).trim_start_matches("./").split("::").next().unwrap_or_default();
        TreePath::new(path.trim_end_matches('/')).ok()
    };
    let is_visible = |word: &str| path_of(word).is_some_and(|path| start.has(&path));
    let is_hidden = |word: &str| {
        word.contains("::")
            || (!is_visible(word) && path_of(word).is_some_and(|it| hidden.iter().any(|tree| tree.has(&it))))
    };

    let step = |step: &str| {
        let mut words = step.split_whitespace().skip_while(|word| word.contains('='));
        let program = words.next()?;
        let name = program.rsplit('/').next().unwrap_or(program);
        let is_known = match words.next() {
            Some(first) if INTERPRETERS.contains(&name) => {
                ["-m", "--test"].contains(&first) || is_visible(first)
            }
            _ => RUNNERS.contains(&name) || is_visible(program),
        };
        is_known.then(|| Vec::from_iter(step.split_whitespace().filter(|word| !is_hidden(word))).join(" "))
    };
    Some(tests.command.split("&&").map(step).collect::<Option<Vec<_>>>()?.join(" && "))
}

#[cfg(test)]
mod tests {
    use loopyard_testkit::tree;

    use super::*;

    #[test]
    fn a_command_is_told_only_if_it_gives_nothing_away() {
        let start = StoredTree::from(&tree(&[("tests/test_old.py", ""), ("run.sh", ""), ("calc.py", "")]));
        let hidden = StoredTree::from(&tree(&[("tests/test_new.py", ""), ("check.sh", "")]));
        let told = |command: &str| {
            visible_command(&Tests { command: command.into(), ..Tests::NONE }, &start, &[&hidden])
        };

        assert_eq!(
            told("python3 -m pytest tests/test_new.py tests/test_old.py").unwrap(),
            "python3 -m pytest tests/test_old.py"
        );
        assert_eq!(told("CI=1 make && sh run.sh").unwrap(), "CI=1 make && sh run.sh");
        for secret in [
            "sh check.sh",
            "grep -q 'a + b' calc.py",
            "make && ./calc | grep 42",
            "python3 -c 'assert f() == 4'",
        ] {
            assert_eq!(told(secret), None, "{secret}");
        }
    }
}
