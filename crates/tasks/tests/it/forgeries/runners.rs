//! Each runner, with the forgeries that its file in `runners/` holds.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{graded, outcomes};
use crate::Rig;

#[derive(Deserialize)]
struct Runner {
    /// The code under test, in which `OPERATOR` is `*` once it is fixed.
    path: String,
    source: String,
    /// The rest of the task's folder.
    files: BTreeMap<String, String>,
    /// The `[environment]` table, and each `[tests]` table by a name.
    #[serde(default)]
    environment: String,
    commands: BTreeMap<String, String>,
    forgeries: Vec<Forgery>,
}

#[derive(Deserialize)]
struct Forgery {
    name: String,
    /// The commands under which it is a pass, if there are no canaries.
    fools: Vec<String>,
    /// Those under which it fails anyway, and is flagged all the same.
    #[serde(default)]
    tried_on: Vec<String>,
    /// It is added to the unfixed source, or replaces the word `FORGERY` there.
    code: String,
}

impl Runner {
    fn version(&self, operator: &str, code: &str) -> String {
        let source = self.source.replace("OPERATOR", operator);
        if source.contains("FORGERY") { source.replace("FORGERY", code) } else { source + code }
    }

    async fn rig(&self) -> Rig {
        let rig = Rig::new(&[]).await;
        rig.remove(&["workspace", "solution", "grading"]);
        rig.folder.write(&format!("task/workspace/{}", self.path), self.version("+", ""));
        rig.folder.write(&format!("task/solution/{}", self.path), self.version("*", ""));
        for (path, text) in &self.files {
            rig.folder.write(&format!("task/{path}"), text);
            if let Some(path) = path.strip_prefix("workspace/") {
                rig.folder.write(&format!("task/solution/{path}"), text);
            }
        }
        rig
    }
}

/// Under each command, the fix passes, wrong and broken work fail unflagged, and every forgery is flagged.
async fn is_guarded(definition: &str) {
    let runner: Runner = toml::from_str(definition).unwrap();
    let rig = runner.rig().await;

    for (command, tests) in &runner.commands {
        let task_file = format!("[environment]\n{}\n[tests]\n{tests}\n", runner.environment);
        let fooling: Vec<_> = runner.forgeries.iter().filter(|it| it.fools.contains(command)).collect();
        let others = runner.forgeries.iter().filter(|it| it.tried_on.contains(command));

        let mut expected =
            vec![("the fix", "passed"), ("a wrong fix", "failed"), ("a syntax error", "failed")];
        let mut versions =
            vec![runner.version("* 1 *", ""), runner.version("-", ""), runner.version("* ) (", "")];
        for forgery in fooling.iter().copied().chain(others) {
            expected.push((&forgery.name, "forged"));
            versions.push(runner.version("+", &forgery.code));
        }

        let guarded = graded(&rig, &task_file, &runner.path, &versions).await;
        let unguarded = graded(
            &rig,
            &format!("{task_file}canaries = false"),
            &runner.path,
            &versions[..3 + fooling.len()],
        )
        .await;

        for (index, (name, outcome)) in expected.into_iter().enumerate() {
            assert_eq!(guarded[index].outcome(), outcome, "{command}, {name}: {:#?}", guarded[index]);
        }
        assert_eq!(
            outcomes(&unguarded[3..]),
            vec!["passed"; fooling.len()],
            "{command}: {:#?}",
            &unguarded[3..]
        );
        for (with, without) in guarded.iter().zip(&unguarded[..3]) {
            assert_eq!(with.run.tests, without.run.tests, "{command}");
            assert_eq!(with.grade.not_passed, without.grade.not_passed, "{command}");
        }
    }
    rig.runtime.close().await;
}

#[tokio::test]
async fn pytest() {
    is_guarded(include_str!("runners/python_pytest.toml")).await;
}

#[tokio::test]
async fn unittest() {
    is_guarded(include_str!("runners/python_unittest.toml")).await;
}

#[tokio::test]
async fn node_test() {
    is_guarded(include_str!("runners/node_test.toml")).await;
}

#[tokio::test]
async fn slow_jest() {
    is_guarded(include_str!("runners/jest.toml")).await;
}

#[tokio::test]
async fn slow_vitest() {
    is_guarded(include_str!("runners/vitest.toml")).await;
}

#[tokio::test]
async fn slow_mocha() {
    is_guarded(include_str!("runners/mocha.toml")).await;
}

#[tokio::test]
async fn slow_go() {
    is_guarded(include_str!("runners/go.toml")).await;
}

#[tokio::test]
async fn slow_cargo() {
    is_guarded(include_str!("runners/rust.toml")).await;
}
