//! A workspace that starts from a template cannot be told from one that is written whole.

use std::{fs, os::unix::fs::MetadataExt};

use loopyard_core::TestRun;

use crate::{Rig, attempts::attempts};

/// It edits, removes and adds files.
const SETUP: &str = "echo built >> edited.txt; rm -r removed; mkdir -p node_modules/x out; \
    touch node_modules/x/index.js out/made.txt; echo same > made.txt";

/// Every path with its kind, mode, age in hours and content, and what git says of them.
const DESCRIBE: &str = r#"
    find . -name .git -prune -o -type d -printf '%p/\n' -o -type l -printf '%p -> %l\n' -o -printf '%p %m ' -exec sh -c \
        'echo $(( ($(date +%s) - $(stat -c %Y "$1") + 1800) / 3600 )) $(md5sum < "$1")' - {} \; | sort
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

/// For each script, the files that were stored as changed, and the workspace as the tests saw it.
async fn seen(templates: bool) -> Vec<(Vec<String>, String)> {
    let task = format!("[environment]\nsetup = {SETUP:?}\n[tests]\ncommand = {DESCRIBE:?}\n");
    let files = [
        ("task.toml", task.as_str()),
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

    let (blobs, mut seen) = (rig.runtime.blobs.clone(), Vec::new());
    for attempt in attempts(rig, SCRIPTS).await {
        let run: TestRun = blobs.get_json(attempt.grade.run).await.unwrap();
        seen.push((attempt.changed, run.log));
    }
    seen
}

#[tokio::test]
async fn the_agent_and_the_tests_find_the_same_workspace_with_a_template_as_without() {
    let (overlaid, copied) = tokio::join!(seen(true), seen(false));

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
