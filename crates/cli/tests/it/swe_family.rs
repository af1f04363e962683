//! The sets that grew from SWE-bench, and LoopArena's LoopsBench: each is imported, and run in Docker.

use std::process::Command;

use loopyard_testkit::{DOCKER_IMAGE, Folder, ModelServer, Say, docker_host, output_of};
use serde_json::json;

use crate::{
    project::{Project, SOLO, fields},
    swe_bench::FIX,
};

const BROKEN: &str = "def count(text):\n    return 1\n";
const SOUND: &str = "def count(text):\n    return len(text.split())\n";
const TEST: &str = "import words\ndef test_two(): assert words.count('a b') == 2\n";
const MEND: &str = "sed -i 's/return 1/return len(text.split())/' words.py";

const TEST_PATCH: &str = "\
diff --git a/test_words.py b/test_words.py
new file mode 100644
--- /dev/null
+++ b/test_words.py
@@ -0,0 +1,2 @@
+import words
+def test_two(): assert words.count('a b') == 2
";

/// What real images have and the scripts use, and the test image lacks. It has their libraries.
const PROGRAMS: [&str; 7] = ["basename", "cmp", "cp", "dirname", "sed", "timeout", "xargs"];

/// An image with a repository in a folder, and with `pytest` and `python` as commands.
fn image(tag: &str, repository: &Folder, place: &str) -> String {
    for name in PROGRAMS {
        repository.write(&format!("programs/{name}"), std::fs::read(format!("/usr/bin/{name}")).unwrap());
    }
    let tools = r"printf '#!/bin/sh\nexec python3 -m pytest $*\n' >/usr/bin/pytest && chmod +x /usr/bin/pytest \
        && ln -sf $(command -v python3) /usr/bin/python";
    repository.write(
        "Dockerfile",
        format!(
            "FROM {DOCKER_IMAGE}\nCOPY . {place}\nRUN {tools} && cd {place} \
                 && chmod +x programs/* && mv programs/* /usr/bin && rm -r programs Dockerfile\n"
        ),
    );

    let name = format!("localhost/loopyard-test-{tag}:1");
    let mut build = Command::new("docker");
    build.env("DOCKER_HOST", docker_host()).env("DOCKER_BUILDKIT", "0");
    output_of(build.args(["build", "--quiet", "--tag", &name]).arg(repository.path()));
    name
}

/// Runs an agent that looks around and then mends the code, beside the baselines. Returns what it saw.
fn mend(project: &Project, look: &'static str, work: &'static str) -> String {
    let server = ModelServer::start(move |asked| {
        [Say::bash(look), Say::bash(work), Say::text("Done.")][asked.turn()].clone()
    });
    project.set_sweep(&server.url(), "", &format!("{SOLO}[[arms]]\nloop = ['reference', 'idle']"));
    project.run("run sweep.toml --keep-unsound").expect(0);

    let verdicts: Vec<_> = project.rows("").iter().map(|row| fields(row, "arm verdict")).collect();
    assert_eq!(verdicts, ["solo passed", "reference passed", "idle failed"]);
    server.asked()[1].last().to_owned()
}

#[test]
#[ignore = "needs Docker"]
fn a_swe_smith_agent_starts_with_the_bug_and_can_find_neither_the_fix_nor_the_failing_tests() {
    let repository = Folder::with(&[
        ("words.py", SOUND),
        ("test_words.py", TEST),
        ("test_kept.py", "def test_kept(): pass\n"),
    ]);
    repository.commit();
    let bug = FIX.replace(
        "-    return 1\n+    return len(text.split())",
        "-    return len(text.split())\n+    return 1",
    );
    let record = json!({
        "instance_id": "own__words.0123abcd.bug", "repo": "swesmith/own__words.0123abcd", "patch": bug,
        "image_name": image("smith", &repository, "/testbed"), "problem_statement": "Count the words.",
        "FAIL_TO_PASS": ["test_words.py::test_two"], "PASS_TO_PASS": ["test_kept.py::test_kept"],
    });
    let project = Project(Folder::with(&[("records.json", &record.to_string())]));
    project.run("task import swe-bench records.json").expect(0);

    let look = "ls; git status --short; ls /tmp | grep -c bug; \
                git cat-file --batch-all-objects --batch | grep -ac -e split -e test_two; tail -1 words.py";
    let work = "sed -i 's/return 1/return len(text.split())/' words.py; echo broken >test_kept.py";
    assert_eq!(mend(&project, look, work), "test_kept.py\nwords.py\n0\n0\n    return 1\n[exit status 0]");

    let exported = project.run("export test --format predictions --arm reference").expect(0).json();
    assert!(
        exported["model_patch"].as_str().unwrap().ends_with("-    return 1\n+    return len(text.split())\n")
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_pro_instance_takes_its_tests_from_a_commit_that_the_agent_cannot_see() {
    let repository = Folder::with(&[("words.py", BROKEN)]);
    let base = repository.commit();
    repository.write("test_words.py", TEST);
    let fixed = repository.commit();
    for line in ["branch fixed".into(), format!("reset --quiet --hard {base}")] {
        output_of(Command::new("git").args(line.split(' ')).current_dir(repository.path()));
    }

    let record = json!({
        "instance_id": "instance_1", "repo": "own/words", "base_commit": base, "patch": FIX,
        "image": image("pro", &repository, "/app"),
        "problem_statement": "\"Count\\nthe words.\"", "requirements": "Split.", "interface": "None.",
        "before_repo_set_cmd": format!("git reset --hard {base}\ngit checkout {fixed} -- test_words.py"),
        "selected_test_files_to_run": "['test_words.py']", "fail_to_pass": "['two']", "pass_to_pass": "[]",
    });
    let parser = "import json, sys\nstatus = 'PASSED' if '1 passed' in open(sys.argv[1]).read() else 'FAILED'\n\
                  json.dump({'tests': [{'name': 'two', 'status': status}]}, open(sys.argv[3], 'w'))\n";
    let project = Project(Folder::with(&[
        ("records.json", &record.to_string()),
        ("pro/run_scripts/instance_1/run_script.sh", "$RUNNER $1"),
        ("pro/run_scripts/instance_1/parser.py", parser),
        ("pro/dockerfiles/base_dockerfile/instance_1/Dockerfile", "ENV RUNNER=pytest"),
        ("pro/dockerfiles/instance_dockerfile/instance_1/Dockerfile", ""),
    ]));
    project
        .run("task import swe-bench records.json")
        .expect(2)
        .says("no task was imported")
        .says("needs --scripts");
    project.run("task import swe-bench records.json --scripts pro").expect(0);

    assert!(
        project
            .0
            .read("tasks/instance_1/instruction.md")
            .starts_with("Count\nthe words.\n\nRequirements:\nSplit.")
    );
    let look = "git cat-file --batch-all-objects --batch | grep -ac test_two; pwd";
    assert_eq!(mend(&project, look, MEND), "0\n/app\n[exit status 0]");
}

#[test]
#[ignore = "needs Docker"]
fn a_swe_rebench_v2_instance_runs_its_own_commands_in_its_own_folder() {
    let repository = Folder::with(&[("words.py", BROKEN)]);
    repository.commit();
    repository.write("words.py", "changed by the build");
    let record = json!({
        "instance_id": "own__words-1", "repo": "own/words", "patch": FIX, "test_patch": TEST_PATCH,
        "image_name": image("rebench", &repository, "/words"), "problem_statement": "Count the words.",
        "install_config": {"test_cmd": ["export FLAG=-rA", "pytest $FLAG"], "log_parser": "parse_log_pytest"},
        "FAIL_TO_PASS": ["test_words.py::test_two"], "PASS_TO_PASS": [],
    });
    let project = Project(Folder::with(&[("records.json", &record.to_string())]));
    project.run("task import swe-bench records.json").expect(0);

    assert_eq!(mend(&project, "tail -1 words.py; pwd", MEND), "    return 1\n/words\n[exit status 0]");
}

#[test]
#[ignore = "needs Docker"]
fn a_multimodal_task_shows_the_problems_pictures_to_the_agent_and_the_tests_pictures_to_the_tests() {
    let repository = Folder::with(&[("words.py", BROKEN)]);
    repository.commit();
    let metadata = format!(
        "instance_id: own-1\nrepo: own/words\nimage: {}\nlog_parser: parse_log_marked\neval_type: fail_only\n\
         image_assets:\n  test_patch:\n  - path: new folder/expected.png\n",
        image("multimodal", &repository, "/testbed")
    );
    let script = "cd /testbed\n: '>>>>> Start Test Output'\n\
                  cmp words.py new*/expected.png && echo 1 passing || echo '1) draws'\n: '>>>>> End Test Output'\n";
    let project = Project(Folder::with(&[
        ("set/tasks/own-1/task.yaml", &metadata),
        ("set/tasks/own-1/tests.json", r#"{"FAIL_TO_PASS": ["draws"], "PASS_TO_PASS": []}"#),
        ("set/tasks/own-1/problem_statement.md", "See the picture."),
        ("set/tasks/own-1/eval.sh", script),
        ("set/tasks/own-1/gold.patch", FIX),
        ("set/tasks/own-1/test_assets/new folder/expected.png", SOUND),
        ("set/tasks/own-1/problem_assets/0-shot.png", "a picture"),
    ]));
    project.run("task import swe-bench set").expect(0);

    assert!(project.0.read("tasks/own-1/instruction.md").contains("`/problem_assets`"));
    let look = "ls /problem_assets; find / -xdev -name expected.png";
    assert_eq!(mend(&project, look, MEND), "0-shot.png\n[exit status 0]");
}

#[test]
#[ignore = "needs Docker"]
fn a_loopsbench_case_runs_in_full_and_as_its_generated_slice() {
    let image = image("loopsbench", &Folder::with(&[("stale", "")]), "/workspace");
    let plan = |tests: u32| {
        let assets = "/opt/looparena/evaluator_assets";
        let plan = json!({
            "adapter_config": {
                "task_dir": format!("{assets}/tasks/words"), "runtime_assets_dir": format!("{assets}/evaluator_runtime"),
                "result_protocol": "source_run_tests", "expected_test_count": tests, "expected_unit_ids": ["words"],
            },
            "runtime_identity": {"image_reference": image}, "network": "none", "solve_network": "none",
        });
        plan.to_string()
    };
    let runner = "echo '[test] Testing: words'; PYTHONPATH=/workspace pytest $TEST_DIR";
    let project = Project(Folder::with(&[
        (
            "arena/benchmarks/type3/cases/1/case.json",
            r#"{"case_id": "1", "official_task_id": "loopsbench:words"}"#,
        ),
        ("arena/benchmarks/type3/cases/1/evaluator_plans/task.json", &plan(1)),
        ("arena/benchmarks/type3/cases/1/tasks/task.md", "Count the words."),
        (
            "arena/benchmarks/type2/CASE_INDEX.json",
            r#"{"cases": [{"case_id": "cp2", "source_type3_case_id": "1"}]}"#,
        ),
        ("arena/benchmarks/type2/cases/cp2/task.txt", "Go on."),
        ("arena/benchmarks/type2/cases/cp2/workspace_recipe.json", "{}"),
        ("arena/benchmarks/type2/cases/cp2/evaluator_plan.json", &plan(2)),
        ("assets/evaluator_runtime/bin/uv", ""),
        ("assets/tasks/words/base/words.py", BROKEN),
        ("assets/tasks/words/tests/test_words.py", TEST),
        ("assets/tasks/words/run-tests.sh", runner),
        ("assets/tasks/words/task.yaml", "max_test_timeout_sec: 60"),
        ("assets/tasks/words/solution.sh", "git apply $GOLD_PATCHES_DIR/words.diff"),
        ("assets/tasks/words/gold_patches/words.diff", FIX),
        ("assets/tasks/words/requirements/words.yaml", ""),
        ("assets/tasks/words/unit_dag.json", ""),
        ("assets/tasks/words/module_dag.yaml", ""),
        ("assets/type2/workspaces/cp2/workspace.tar.gz", ""),
    ]));
    let start = Folder::with(&[("words.py", BROKEN), ("begun", "")]);
    let archive = project.0.join("assets/type2/workspaces/cp2/workspace.tar.gz");
    output_of(Command::new("tar").arg("-czf").arg(archive).arg("-C").arg(start.path()).arg("."));

    project.run("task import looparena arena").expect(2).says("needs --assets");
    project.run("task import looparena arena --assets assets").expect(0).says("cp2");
    assert_eq!(
        mend(&project, "echo *", MEND),
        "module_dag.yaml requirements run-tests.sh task.yaml tests unit_dag.json words.py\n[exit status 0]"
    );

    // The slice's plan expects a second test, so its runner's exit status of 0 is not enough.
    let server = ModelServer::start(|asked| {
        [Say::bash(&format!("{MEND}; echo *")), Say::text("Done.")][asked.turn()].clone()
    });
    project.set_sweep(&server.url(), "settings = ['slice']\nkeep_unsound = true", SOLO);
    project.run("run sweep.toml").expect(0);
    assert_eq!(server.asked()[1].last(), "begun words.py\n[exit status 0]");
    assert_eq!(fields(&project.rows("")[0], "setting verdict"), "slice failed");
}
