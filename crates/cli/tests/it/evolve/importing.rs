//! SWE-CI's own data set and results.

use std::{fs, process::Command};

use loopyard_testkit::{DOCKER_IMAGE, docker_host, output_of};

use super::{
    mining::{commit, commit_functions},
    *,
};
use crate::project::fields;

/// A data set of one task, whose functions grow from two to five, and one that was not downloaded.
fn data_set() -> Project {
    let project = Project(Folder::with(&[("set/data/a__lib/image.tar.gz", "Not an image.")]));
    commit(&project, &[(".gitignore", "*.log")]);
    let commits: Vec<_> = (2..=5).map(|count| commit_functions(&project, count)).collect();
    let span = format!("{},{},3", commits[0], commits[3]);
    project.0.write(
        "set/metadata/default.csv",
        format!("task_id,current_sha,target_sha,test_gap\na__lib,{span}\nb__lib,{span}\n"),
    );
    shell(&project, "cd repo && python3 -m zipfile -c ../set/data/a__lib/code.zip .git src tests");
    project
}

fn shell(project: &Project, script: &str) {
    output_of(Command::new("sh").args(["-c", script]).current_dir(project.0.path()));
}

#[test]
#[ignore = "needs Docker"]
fn an_imported_task_runs_in_its_own_image_and_a_failure_of_pytest_undoes_the_round() {
    let host = docker_host();
    let project = data_set();
    shell(
        &project,
        &format!("docker --host {host} save {DOCKER_IMAGE} | gzip -1 > set/data/a__lib/image.tar.gz"),
    );

    project
        .run("task import swe-ci set")
        .expect(0)
        .says("Wrote 1 task")
        .says("b__lib: it has not been downloaded");

    let server = team(|round| Say::write(if round == 1 { "src/lib.py" } else { "notes" }, "("));
    let arms = format!("[[arms]]\nloop = 'history'\n{EVOLVE}");
    project.set_sweep(&server.url(), "sandbox = 'docker'\nlimits.rounds = 3", &arms);
    project.run("run sweep.toml").expect(0);
    let rows: Vec<_> = project
        .rows("")
        .iter()
        .map(|row| fields(row, "initial_passed passed_by_round regressions"))
        .collect();
    assert_eq!(rows, ["2 [3,4,5] 0", "2 [0,2,2] 1"]);
}

#[test]
fn a_damaged_archive_is_named_and_a_registry_needs_no_docker() {
    let project = data_set();
    project.run("task import swe-ci set").expect(2).says("image.tar.gz").says("the archive is damaged");
    project.run("task import swe-ci set --split lite").expect(2).says("lite.csv");
    assert!(!project.0.join("tasks/a__lib").exists());

    project.run("task import swe-ci set --registry registry.invalid/team").expect(0).says("skopeo copy");
    assert!(project.0.read("tasks/a__lib/task.toml").contains("registry.invalid/team/swe-ci:a__lib"));
    let workspace = fs::read_dir(project.0.join("tasks/a__lib/workspace")).unwrap();
    assert_eq!(workspace.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["src"]);

    let code = project.0.join("set/data/a__lib/code.zip");
    fs::write(&code, &fs::read(&code).unwrap()[..2000]).unwrap();
    project
        .run("task import swe-ci set --out other")
        .expect(2)
        .says("code.zip")
        .says("the archive is damaged");
}

#[test]
fn imported_results_rank_by_gamma_and_tell_regressions_only_by_count() {
    let project = Project(Folder::with(&[]));
    let line = |passed: &i32| match passed {
        -1 => "{\"gap\": -1}\n".to_owned(),
        _ => format!("{{\"gap\": {}, \"pytest\": {{\"passed\": {passed}}}}}\n", 20 - passed),
    };
    for (arm, passed) in [("quick", [10, 18, 18, 18, -1]), ("slow", [10, 10, 10, 11, 20])] {
        project.0.write(
            &format!("experiments/{arm}/lib/iteration.jsonl"),
            passed.iter().map(line).collect::<String>(),
        );
    }

    project.run("import experiments --rounds 3").expect(2).says("has 4 rounds");
    project.run("import experiments --rounds 4 --name theirs").expect(0).says("2 trials");

    let report = project.run("report theirs --json").expect(0).json();
    assert_eq!(report["arms"], project.run("report experiments --rounds 4 --json").json()["arms"]);
    let (quick, slow) = (arm(&report, "quick"), arm(&report, "slow"));
    assert_near(&quick["evoscore"], 0.35);
    assert_near(&slow["evoscore"], 0.275);
    let rates = "solved_rate zero_regression_rate zero_regression_rate_by_count";
    assert_eq!([fields(quick, rates), fields(slow, rates)], ["0.0 null 0.0", "1.0 null 1.0"]);
    let ranks = quick["by_gamma"].as_array().unwrap().iter().map(|at| fields(at, "gamma rank"));
    assert_eq!(ranks.collect::<Vec<_>>(), ["0.5 1", "0.8 1", "1.0 1", "1.2 2", "1.5 2", "2.0 2"]);

    project.run("trials theirs --arm quick").expect(0).says("failed");
    assert_eq!(project.run("export theirs").out.lines().count(), 2);
    for command in ["resume theirs", "regrade theirs", &format!("show {}-0", fields(&report, "sweep"))] {
        project.run(command).expect(2).says("was imported");
    }
    project.0.write("experiments/slow/lib/iteration.jsonl", "{\"gap\": 3}");
    project.run("import experiments").expect(2).says("no count of passing tests");
}
