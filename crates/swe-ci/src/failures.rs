//! The files that tell an architect which required tests do not pass, and why.

use loopyard_core::{Invalid, Node, TestRun, TestStatus, Tree, TreePath, text};
use serde_json::json;

/// The folder of the workspace that holds them.
pub(crate) const FAILURES_FOLDER: &str = "non-passed";

/// The one detail file of all the tests that were never run, since they share their cause.
const NOT_RUN: &str = "not-run.txt";

/// How much of a test's id goes into its file's name, and how much that one file holds, in bytes.
const NAME_BYTES: usize = 80;
const NOT_RUN_BYTES: usize = 60_000;

/// `summary.jsonl`, with a line for each required test that did not pass in a run, and their detail files.
pub(crate) fn failure_files(run: &TestRun, target: &TestRun) -> Result<Tree, Invalid> {
    let (mut files, mut summary) = (Tree::default(), String::new());
    let mut add = |name: &str, text: String| {
        files.insert(TreePath::new(format!("{FAILURES_FOLDER}/{name}"))?, Node::file(text));
        Ok::<_, Invalid>(())
    };

    let mut has_not_run = false;
    for (number, id) in (1..).zip(target.passed_ids().difference(&run.passed_ids())) {
        let (what, file) = match run.tests.get(*id) {
            Some(status) => {
                let (detail, file) =
                    (run.details.get(*id).map_or(run.log.as_str(), String::as_str), file_name(number, id));
                add(&file, format!("{id}\n{status}: {}\n", text::abridge(detail, NOT_RUN_BYTES / 10)))?;
                let message = run.details.get(*id).and_then(|detail| detail.lines().next());
                (format!("{status}: {}", message.unwrap_or_default()), file)
            }
            None => {
                has_not_run = true;
                ("not run: it was not collected".into(), NOT_RUN.into())
            }
        };
        summary += &format!(
            "{}\n",
            json!({"test": id, "description": format!("{what} (see {FAILURES_FOLDER}/{file})")})
        );
    }

    if has_not_run {
        add(NOT_RUN, why_not_run(run, target))?;
    }
    add("summary.jsonl", summary)?;
    Ok(files)
}

fn file_name(number: usize, id: &str) -> String {
    let plain: String = id.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
    format!("{number}-{}.txt", &plain[plain.len().saturating_sub(NAME_BYTES)..])
}

/// A module that cannot be imported is reported as an error of its own, under an id that the target lacks.
fn why_not_run(run: &TestRun, target: &TestRun) -> String {
    let errors = run
        .tests
        .iter()
        .filter(|(id, status)| **status >= TestStatus::Failed && !target.tests.contains_key(*id));
    let causes = errors.filter_map(|(id, _)| Some(format!("{id}: {}\n\n", run.details.get(id)?)));

    let said: String = run.trouble.iter().map(|trouble| format!("{trouble}\n\n")).chain(causes).collect();
    text::abridge(&format!("{said}The test command's output:\n{}", run.log), NOT_RUN_BYTES).into_owned()
}
