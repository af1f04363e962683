//! SWE-bench: its records as tasks, its rule, its predictions and its reports. `scripts/ecosystem` compares these with its own harness.

use std::process::Command;

use loopyard_testkit::{DOCKER_IMAGE, Folder, ModelServer, Say, docker_host, output_of};
use serde_json::{Value, json};

use crate::project::{Project, SOLO, fields};

const ID: &str = "pallets__flask-1";

pub(crate) const FIX: &str = "\
diff --git a/words.py b/words.py
--- a/words.py
+++ b/words.py
@@ -1,2 +1,2 @@
 def count(text):
-    return 1
+    return len(text.split())
";

const TEST_PATCH: &str = "\
diff --git a/test_words.py b/test_words.py
new file mode 100644
--- /dev/null
+++ b/test_words.py
@@ -0,0 +1,4 @@
+import pytest, words
+@pytest.mark.parametrize('text', ['a b', 'a c'])
+def test_two(text): assert words.count(text) == 2
+def test_one(): assert words.count('a') == 1
";

/// An older record, with no script of its own. One of its ids is cut at a space.
fn record(image: &str, base_commit: &str) -> Value {
    json!({
        "instance_id": ID, "repo": "pallets/flask", "version": "2.3", "base_commit": base_commit, "image": image,
        "problem_statement": "Count the words.", "patch": FIX, "test_patch": TEST_PATCH,
        "FAIL_TO_PASS": r#"["test_words.py::test_two[a"]"#, "PASS_TO_PASS": ["test_words.py::test_one"],
    })
}

/// A project with that instance imported. Its image's repository has the fix on a branch, and a build that git ignores.
pub(crate) fn project(server: &ModelServer, arms: &str) -> Project {
    let repository =
        Folder::with(&[("words.py", "def count(text):\n    return 1\n"), (".gitignore", "*.built\n")]);
    let base = repository.commit();
    let git =
        |line: &str| output_of(Command::new("git").args(line.split(' ')).current_dir(repository.path()));
    git("tag 1.0");
    repository.write("words.py", "secret fix");
    repository.commit();
    git("tag 2.0");
    git("branch fixed");
    git(&format!("reset --quiet --hard {base}"));

    let pytest =
        r"printf '#!/bin/sh\nexec python3 -m pytest $*\n' >/usr/bin/pytest && chmod +x /usr/bin/pytest";
    let dockerfile = format!(
        "FROM {DOCKER_IMAGE}\nCOPY . /testbed\nRUN {pytest} && touch /testbed/native.built && rm /testbed/Dockerfile\n"
    );
    repository.write("Dockerfile", dockerfile);
    let mut build = Command::new("docker");
    build
        .env("DOCKER_HOST", docker_host())
        .env("DOCKER_BUILDKIT", "0")
        .args(["build", "--quiet"])
        .arg(repository.path());

    let project = Project(Folder::with(&[(
        "records.json",
        &json!([record(output_of(&mut build).trim(), &base)]).to_string(),
    )]));
    project.run("task import swe-bench records.json").expect(0).says("Wrote 1 task");
    project.set_sweep(&server.url(), "", arms);
    project
}

fn outcomes(project: &Project) -> Vec<String> {
    project.rows("").iter().map(|row| fields(row, "arm verdict stop tests_passed")).collect()
}

#[test]
#[ignore = "needs Docker"]
fn an_instance_is_graded_in_a_fresh_container_and_its_agent_sees_neither_history_nor_network() {
    let look = "git log --all --oneline | wc -l; \
                git tag; \
                git status --short; \
                ls; \
                git cat-file --batch-all-objects --batch | grep -ac secret; \
                grep -c eth0 /proc/net/dev";
    let mend = format!(
        "git apply <<'END'\n{FIX}END\necho 'assert False' >test_words.py; rm /usr/bin/pytest; touch new.built"
    );
    let server = ModelServer::start(move |asked| {
        [Say::bash(look), Say::bash(&mend), Say::text("Done.")][asked.turn()].clone()
    });
    let project = project(&server, &format!("{SOLO}[[arms]]\nloop = ['reference', 'idle']"));

    project.run("run sweep.toml --keep-unsound").expect(0).says("network in grading (3 trials)");

    assert_eq!(
        outcomes(&project),
        ["solo passed finished 2", "reference passed finished 2", "idle failed finished 1"]
    );
    assert_eq!(server.asked()[1].last(), "1\n1.0\nnative.built\nwords.py\n0\n0\n[exit status 1]");

    let exported = project.run("export test --format predictions --arm solo").expect(0).json();
    let patch = exported["model_patch"].as_str().unwrap();
    assert_eq!(fields(&exported, "instance_id model_name_or_path"), format!("{ID} solo"));
    assert!(patch.contains("+    return len(text.split())") && !patch.contains("built"), "{patch}");

    project.0.write(
        &format!("tasks/{ID}/task.toml"),
        project.0.read(&format!("tasks/{ID}/task.toml")).replace("test_one", "test_gone"),
    );
    project.run("regrade test").expect(0);
    assert_eq!(outcomes(&project)[0], "solo failed finished 1");
    project.assert_clean();
}

#[test]
#[ignore = "needs Docker"]
fn predictions_are_graded_with_no_model_and_applied_as_leniently_as_swe_bench_does() {
    let server = ModelServer::start(|_| Say::text("Unused."));
    let project = project(
        &server,
        "[[arms]]\nloop = 'predictions'\nfile = ['exact.json', 'fuzzy.json', 'alien.json', 'empty.json']",
    );
    let patches = [
        json!(FIX),
        json!(FIX.replace("def count(text)", "def count(words)")),
        json!(FIX.replace("return 1", "return 7")),
        Value::Null,
    ];
    for (name, patch) in ["exact", "fuzzy", "alien", "empty"].into_iter().zip(patches) {
        project.0.write(
            &format!("{name}.json"),
            json!({ID: {"instance_id": ID, "model_name_or_path": name, "model_patch": patch}}).to_string(),
        );
    }

    project.run("run sweep.toml").expect(0);

    assert_eq!(
        outcomes(&project),
        [
            "exact passed finished 2",
            "fuzzy passed finished 2",
            "alien failed violation 1",
            "empty failed finished 1"
        ]
    );
    assert!(server.asked().is_empty());
}

#[test]
fn records_that_cannot_be_run_are_named_and_a_malformed_file_writes_nothing() {
    let with = |key: &str, value: &str| {
        let mut record = record("image", "0a");
        (record["instance_id"], record[key]) = (json!(key), json!(value));
        format!("{record}\n")
    };
    let project = Project(Folder::with(&[
        (
            "mixed.jsonl",
            &[with("repo", "some/other"), with("log_parser", "parse_log_novel"), with("hints_text", "")]
                .concat(),
        ),
        ("broken.jsonl", &[with("first", ""), with("FAIL_TO_PASS", "one, two")].concat()),
        ("escaping.jsonl", &with("instance_id", "../up")),
        ("data.parquet", "PAR1"),
    ]));

    project
        .run("task import swe-bench broken.jsonl")
        .expect(2)
        .says("broken.jsonl:2: FAIL_TO_PASS and PASS_TO_PASS must be lists");
    project.run("task import swe-bench escaping.jsonl").expect(2).says("cannot be a folder's name");
    project.run("task import swe-bench data.parquet").expect(2).says("Parquet");
    assert!(!project.0.join("tasks").exists());
    project
        .run("task import swe-bench mixed.jsonl")
        .expect(0)
        .says("Wrote 1 task")
        .says("some/other 2.3 is not among")
        .says("`parse_log_novel`");
}

#[test]
fn a_runs_report_is_read_with_its_own_rule_for_what_is_unsolved() {
    let run = |resolved: &[&str], unresolved: &[&str]| {
        let report = json!({
            "total_instances": 6, "resolved_ids": resolved, "unresolved_ids": unresolved, "empty_patch_ids": ["a__b-3"],
            "error_ids": ["a__b-4", "a__b-5"], "infra_failure_ids": ["a__b-5"], "incomplete_ids": ["a__b-6"],
        });
        format!("{report:#}")
    };
    let project = Project(Folder::with(&[
        ("old.run.json", &run(&["a__b-1"], &["a__b-2"])),
        ("new.run.json", &run(&["a__b-1", "a__b-2"], &[])),
    ]));

    let report = project.run("report old.run.json --json").says("1 instance had no prediction").json();
    let comparison = project.run("compare old.run.json new.run.json --json").expect(0).json();

    assert_eq!(fields(&report["arms"][0], "arm trials graded successes"), "old.run 6 5 1");
    assert_eq!(comparison["arms"][0]["difference"], 0.2, "{comparison}");
}
