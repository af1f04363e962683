//! Imported problems under real pytest, their pass policies, and LoopArena's own results.

use std::{collections::BTreeMap, process::Command};

use loopyard_testkit::{Folder, ModelServer, Say};
use serde_json::{Value, json};

use crate::project::{Project, SOLO, fields};

const CONFIG: &str = "\
entry_file: shout
timeout: 20
static_assets:
  words:
    path: data
checkpoints:
  checkpoint_1:
    order: 1
  checkpoint_2:
    order: 2
";

const CONFTEST: &str = "
import shlex, subprocess, pytest

def pytest_addoption(parser):
    parser.addoption('--entrypoint', required=True)
    parser.addoption('--checkpoint', required=True)

@pytest.fixture
def knows(request):
    said = subprocess.check_output(shlex.split(request.config.getoption('--entrypoint')), text=True)
    return said.split()
";

fn tests(number: u32) -> String {
    let test = |marker: &str, name: &str| {
        format!("{marker}\ndef test_{name}(knows):\n    assert '{name}{number}' in knows\n")
    };
    let asset =
        "import os, pytest\nassert open(os.environ['SCBENCH_ASSET_WORDS'] + '/list').read() == 'words'\n";
    [
        asset.into(),
        test("", "core"),
        test("@pytest.mark.functionality", "more"),
        test("@pytest.mark.error", "error"),
    ]
    .concat()
}

/// A made-up problem in SCBench's layout, whose program prints the names of the tests that it passes.
fn write_problem(folder: &Folder) {
    let write = |path: &str, text: &str| folder.write(&format!("problems/shout/{path}"), text);
    write("config.yaml", CONFIG);
    write("data/list", "words");
    write("tests/conftest.py", CONFTEST);
    for (number, knows) in [(1, "core1 more1 error1"), (2, "core1 more1 error1 core2 more2 error2")] {
        let text = format!("<!-- canary GUID 1 -->\nPart {number}: `%%%ENTRYPOINT:entry_command%%%`.");
        write(&format!("checkpoint_{number}.md"), &text);
        write(&format!("tests/test_checkpoint_{number}.py"), &tests(number));
        write(&format!("solutions/checkpoint_{number}/shout.py"), &format!("print('{knows}')"));
    }
}

#[test]
fn an_imported_problem_is_sound_and_a_report_switches_policy_with_no_rerun() {
    let known = BTreeMap::from([
        ("core", "core"),
        ("most", "core more"),
        ("all", "core more error"),
        ("rest", "more error"),
    ]);
    let server = ModelServer::start(move |asked| {
        let names = known[asked.model()].split(' ').flat_map(|name| [format!("{name}1"), format!("{name}2")]);
        let program = format!("print('{}')", names.collect::<Vec<_>>().join(" "));
        if asked.turn() == 0 { Say::write("shout.py", &program) } else { Say::text("Done.") }
    });
    let project = Project::new(
        &server,
        "",
        &SOLO.replace("'lab/agent'", "['lab/core', 'lab/most', 'lab/all', 'lab/rest']"),
    );
    std::fs::remove_dir_all(project.0.join("tasks")).unwrap();
    write_problem(&project.0);

    project.run("task import scbench problems").expect(0).says("Wrote 1 task");

    let stages = project.run("task check tasks --runs 1 --json").expect(0).json()[0]["stages"].clone();
    assert_eq!(fields(&stages[1], "stage required passed_at_start"), "checkpoint_2 6 3");
    let count = |passed, required| json!({"passed": passed, "required": required});
    let categories = json!({"core": count(0, 1), "functionality": count(0, 1), "regression": count(3, 3), "error": count(0, 1)});
    assert_eq!(stages[1]["categories"], categories);

    project.run("run sweep.toml").expect(0);
    let calls = server.calls();
    let solved = |flags: &str| {
        let report = project.run(&format!("report test --json {flags}")).expect(0).json();
        let arms = report["arms"].as_array().unwrap().iter().filter(|arm| arm["ssr"] == 1.0);
        arms.map(|arm| fields(arm, "arm").replace("solo:lab/", "")).collect::<Vec<_>>().join(" ")
    };

    // The first stage's error test is a regression test in the second, where `non-error` counts it.
    assert_eq!(
        ["", "--policy core", "--policy non-error", "--policy all"].map(solved),
        ["all core most", "all core most", "all", "all"]
    );
    assert_eq!(server.calls(), calls);
    assert!(
        server.asked().iter().all(|asked| asked.mentions("`python shout.py`") && !asked.mentions("canary"))
    );

    // Under a stricter policy of its own, a trial still goes on while the core tests pass.
    project.0.write(
        "tasks/shout/task.toml",
        project.0.read("tasks/shout/task.toml").replace("\"core\"", "\"all\""),
    );
    project.0.write("problems/shout/config.yaml", format!("{CONFIG}    include_prior_tests: false\n"));
    project.run("run sweep.toml").expect(0);
    assert_eq!(["", "--policy core"].map(solved), ["all", "all core most"]);

    std::fs::remove_dir_all(project.0.join("tasks")).unwrap();
    project.run("task import scbench problems/shout").expect(0);
    project.run("run sweep.toml").expect(0);
    assert_eq!(solved("--policy non-error"), "all most");
}

#[test]
fn a_malformed_problem_is_refused_with_its_file_and_line_and_nothing_is_written() {
    for (file, text, message) in [
        ("config.yaml", CONFIG.replace("timeout: 20", "timeout: soon"), "config.yaml:2: "),
        ("config.yaml", CONFIG.replace("    order: 2", "    order: [2"), "config.yaml:10: "),
        (
            "config.yaml",
            CONFIG.replace("order: 2", "order: 1"),
            "config.yaml:10: `checkpoint_2` has the same `order`",
        ),
        (
            "config.yaml",
            CONFIG.replace("_2", "_3"),
            "config.yaml:10: the checkpoint `checkpoint_3` has no checkpoint_3.md",
        ),
        ("config.yaml", CONFIG.replace("data", "../shout"), "config.yaml:5: "),
        ("config.yaml", CONFIG.replace("data", "lost"), "config.yaml:5: the problem has no asset `words`"),
        ("config.yaml", CONFIG.replace("entry_file", "entry"), "missing field `entry_file`"),
        ("checkpoint_1.md", " \n".into(), "checkpoint_1.md:1: the instruction is empty"),
        (
            "solutions/checkpoint_2/requirements.txt",
            "# Ours\n--index-url x\n".into(),
            "requirements.txt:2: `--index-url x`",
        ),
    ] {
        let project = Project(Folder::with(&[]));
        write_problem(&project.0);
        project.0.write(&format!("problems/shout/{file}"), text);

        project.run("task import scbench problems").expect(2).says(message);

        assert!(!project.0.join("tasks").exists());
    }
}

fn write_checkout(folder: &Folder) {
    let write = |path: &str, text: String| folder.write(&format!("arena/benchmarks/{path}"), text);
    for (case, task) in [("case008", "scbench:shout"), ("case019", "beyondswe:other")] {
        write(
            &format!("type3/cases/{case}/case.json"),
            format!("{:#}", json!({"case_id": case, "official_task_id": task})),
        );
    }
    let slice =
        json!({"case_id": "shout-cp2", "source_type3_case_id": "case008", "source_checkpoint_target": 2});
    write("type2/CASE_INDEX.json", format!("{:#}", json!({"cases": [slice]})));
    write("type2/cases/shout-cp2/task.txt", "The released text.".into());
}

#[test]
fn a_released_slice_keeps_its_own_workspace_and_text_and_takes_upstreams_tests() {
    let project = Project(Folder::with(&[("start/shout.py", "print('core1')"), ("start/.venv/python", "")]));
    write_problem(&project.0);
    write_checkout(&project.0);
    let archive = project.0.join("arena/benchmarks/type2/cases/shout-cp2/workspace.tar.gz");
    assert!(
        Command::new("tar")
            .arg("czf")
            .arg(archive)
            .arg("-C")
            .arg(project.0.join("start"))
            .arg(".")
            .status()
            .unwrap()
            .success()
    );

    project
        .run("task import looparena arena --scbench arena")
        .expect(2)
        .says("case008/case.json:3: arena has no problem `shout`");
    project
        .run("task import looparena arena --scbench problems")
        .expect(0)
        .says("other: it is from beyondswe");

    assert!(project.0.read("tasks/shout/slice/instruction.md").ends_with("The released text.\n"));
    assert!(!project.0.join("tasks/shout/slice/workspace/.venv").exists());
    let stages = project.run("task check tasks --runs 1 --json").expect(0).json()[0]["stages"].clone();
    assert_eq!(fields(&stages[2], "stage required passed_at_start"), "slice/ 6 1");
}

#[test]
fn looparenas_outcomes_are_read_and_paired_by_the_index_in_their_checkout() {
    let outcome = |setting, case, repeat, is_valid, passes: [bool; 3]| {
        let policy_pass =
            json!({"core-cases": passes[0], "all-non-error": passes[1], "all-cases": passes[2]});
        let mut fields = json!({"case_id": case, "method": "GLM", "role": "controller", "setting": setting, "source": "SCBench"});
        fields.as_object_mut().unwrap().extend([
            ("repeat_id".into(), Value::from(repeat)),
            ("strict_valid".into(), Value::from(is_valid)),
            ("policy_pass".into(), policy_pass),
        ]);
        format!("{fields}\n")
    };
    let lines = [
        outcome("type2", "shout-cp2", 0, true, [true, true, false]),
        outcome("type2", "shout-cp2", 1, true, [true, false, false]),
        outcome("type3", "case008", 0, true, [true; 3]),
        outcome("type3", "case008", 1, false, [true; 3]),
    ];
    let project = Project(Folder::with(&[
        ("arena/results/0.1.0/outcomes.jsonl", &lines.concat()),
        ("apart.jsonl", &lines.concat()),
    ]));
    write_checkout(&project.0);
    let rates = |flags: &str| {
        let report = project.run(&format!("report {flags} --json")).expect(0).json();
        let [slice, full] = [0, 1].map(|index| fields(&report["arms"][index], "setting ssr graded"));
        format!("{slice}, {full}, {}", report["correlations"][0]["paired"])
    };

    assert_eq!(rates("arena/results/0.1.0/outcomes.jsonl"), "slice 1.0 2, full 1.0 1, true");
    assert_eq!(rates("apart.jsonl --policy non-error"), "slice 0.5 2, full 1.0 1, false");
    assert_eq!(
        rates("apart.jsonl --policy all --cases arena/benchmarks/type2/CASE_INDEX.json"),
        "slice 0.0 2, full 1.0 1, true"
    );

    project.0.write("apart.jsonl", lines.concat().replace("type3", "type4"));
    project.run("report apart.jsonl").expect(2).says("apart.jsonl:3: unknown variant `type4`");
}

#[test]
fn a_report_can_score_as_the_released_code_does() {
    let rows = "arm,task,success,verdict,stop,stop_detail\n\
                a,1,false,passed,limit,turns\na,2,false,passed,limit,time\na,3,false,passed,context,agent\n";
    let project = Project(Folder::with(&[("rows.csv", rows)]));
    let scored = |flags: &str| {
        fields(&project.run(&format!("report rows.csv --json {flags}")).json()["arms"][0], "successes graded")
    };

    assert_eq!(["", "--as-released"].map(scored), ["0 3", "1 2"]);
    project.run("report rows.csv --policy all").expect(2).says("no result here has tests with categories");
}
