//! A workspace that starts from a template cannot be told from one that is written whole.

use std::{fs, os::unix::fs::MetadataExt, sync::Arc, time::Duration};

use loopyard_core::{Setting, StoredTree, TaskNeeds, TestRun};
use loopyard_sandbox::{Command, Exit};

use crate::{Rig, attempts::attempts};

/// It edits, removes and adds files.
const SETUP: &str = "echo built >> edited.txt; rm -r removed; mkdir -p node_modules/x out; \
    touch node_modules/x/index.js out/made.txt; echo same > made.txt";

/// Every path with its kind, mode, age in hours and content, how many times the old files have, and what git says.
const DESCRIBE: &str = r#"
    find . -name .git -prune -o -type d -printf '%p/\n' -o -type l -printf '%p -> %l\n' -o -printf '%p %m ' -exec sh -c \
        'echo $(( ($(date +%s) - $(stat -c %Y "$1") + 1800) / 3600 )) $(md5sum < "$1")' - {} \; | sort
    find . -name .git -prune -o -type f -mmin +30 -printf '%T@\n' | sort -u | wc -l
    git ls-files --stage; git status --short; git log --format=%H; ls .git; cat .git/info/exclude"#;

const SCRIPTS: [&str; 7] = [
    "true",
    "git mv package renamed && python3 -c 'import os; os.rename(\"docs/deep\", \"deep\")'",
    "mv package swap && mv docs package && mv swap docs",
    "rm -r package && mkdir package && echo new > package/a.py && rm calc.py && ln -s docs calc.py",
    "echo mine > edited.txt; echo 'odd name' > ':(glob) *.py'; chmod +x calc.py; rm -r docs; touch docs",
    "mkdir removed && echo back > removed/new.txt && echo changed > out/made.txt && touch made.txt",
    "test -z \"$(git status --short)\" && git diff-index --quiet HEAD -- calc.py && ln package/a.py b.py",
];

async fn rig(templates: bool, attributes: &str) -> Rig {
    let task = format!("[environment]\nsetup = {SETUP:?}\n[tests]\ncommand = {DESCRIBE:?}\n");
    let files = [
        ("task.toml", task.as_str()),
        ("workspace/.gitattributes", attributes),
        ("workspace/edited.txt", "source\n"),
        ("workspace/removed/old.txt", "old"),
        ("workspace/package/a.py", "a"),
        ("workspace/package/inner/same.txt", "one"),
        ("workspace/docs/inner/same.txt", "two"),
        ("workspace/docs/deep/page.md", "page"),
    ];
    let rig = Rig::with_options(&files, |options| options.templates = templates).await;
    let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
    assert_eq!(rig.runtime.sandboxes.has_templates().await.unwrap(), templates && is_root);
    rig
}

/// For each script, the files that were stored as changed, and the workspace as the tests saw it.
async fn seen<const N: usize>(
    templates: bool,
    attributes: &str,
    scripts: [&str; N],
) -> Vec<(Vec<String>, String)> {
    let rig = rig(templates, attributes).await;
    let (blobs, mut seen) = (rig.runtime.blobs.clone(), Vec::new());
    for attempt in attempts(rig, scripts).await {
        let run: TestRun = blobs.get_json(attempt.grade.run).await.unwrap();
        seen.push((attempt.changed, run.log));
    }
    seen
}

#[tokio::test]
async fn the_agent_and_the_tests_find_the_same_workspace_with_a_template_as_without() {
    let (overlaid, copied) = tokio::join!(seen(true, "", SCRIPTS), seen(false, "", SCRIPTS));

    for ((script, overlaid), copied) in SCRIPTS.iter().zip(&overlaid).zip(&copied) {
        assert_eq!(overlaid, copied, "{script}");
    }
    let (changed, listing) = &overlaid[2];
    assert!(changed.contains(&"docs/inner/same.txt".into()), "{changed:?}");
    for line in
        ["./calc.py 644 3 ", "./edited.txt 644 2 ", "./docs/a.py 644 1 ", " A docs/a.py", "/node_modules"]
    {
        assert!(listing.contains(line), "{line} is not in {listing}");
    }
}

#[tokio::test]
async fn a_workspace_that_git_can_list_but_not_commit_is_the_same_too() {
    // Git refuses the content of such a file, since it has no byte-order mark.
    let (attributes, scripts) = ("page.md working-tree-encoding=UTF-16", ["test ! -e .git && touch new.py"]);

    let (overlaid, copied) = tokio::join!(seen(true, attributes, scripts), seen(false, attributes, scripts));

    assert_eq!(overlaid, copied);
    assert!(overlaid[0].1.contains(" A new.py"), "{overlaid:?}");
}

/// Each changes the work. Most hide or move a folder that no write has touched.
const STEPS: [&str; 10] = [
    "echo b > package/b.py",
    "echo deeper >> docs/deep/page.md",
    "mv package swap && mv docs package && mv swap docs",
    "mv package swap && mv docs package && mv swap docs",
    "mv docs/inner swap && mv package/inner docs/inner && mv swap package/inner",
    "mv docs node_modules/hidden",
    "mv node_modules/hidden docs",
    "rm -r package && mkdir -p package/inner && echo other > package/inner/other.txt",
    "echo changed > out/made.txt",
    "rm -r docs && ln -s package docs",
];

/// The work after each of those steps, in one workspace.
async fn looks(templates: bool) -> Vec<StoredTree> {
    let rig = rig(templates, "").await;
    let (task, runtime) = (rig.load().await.unwrap(), &rig.runtime);
    let needs = TaskNeeds { keep_unsound: true, ..TaskNeeds::usual(&[Setting::Full]) };
    let prepared = runtime.prepare(&task, &needs, None).await.unwrap();
    let prepared_task = runtime.open_task(&task, &prepared).await.unwrap();
    let start = runtime.tree(task.workspace.blob).await.unwrap();
    let selection = task.select_stages(Setting::Full).unwrap();
    let rules = prepared_task.ignore_rules(selection, Arc::clone(&start), &[]).await.unwrap();
    let mut workspace =
        prepared_task.workspace(Arc::clone(&start), StoredTree::clone(&start), Some(rules)).await.unwrap();

    let mut looks = vec![workspace.look().await.unwrap().clone()];
    for script in STEPS {
        let command = Command { script, timeout: Duration::from_secs(300), keep: 2000, env: &[] };
        let output = workspace.sandbox.run(command).await.unwrap().unwrap();
        assert_eq!(output.exit, Exit::Status(0), "{script}: {}", output.text);
        looks.push(workspace.look().await.unwrap().clone());
    }
    drop(workspace);
    runtime.close().await;
    looks
}

#[tokio::test]
async fn each_look_finds_the_same_changes_with_a_template_as_without() {
    let (overlaid, copied) = tokio::join!(looks(true), looks(false));

    assert_eq!(overlaid[0], copied[0]);
    for (index, step) in STEPS.iter().enumerate() {
        assert_ne!(copied[index + 1], copied[index], "{step}");
        assert_eq!(overlaid[index + 1], copied[index + 1], "{step}");
    }
}
