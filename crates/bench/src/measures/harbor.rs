//! Short trials in Docker, run by Loopyard and by Harbor on the same tasks and the same private engine.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use loopyard_testkit::{DOCKER_IMAGE, Process, docker_host, output_of};
use serde_json::Value;
use walkdir::WalkDir;

use crate::{
    figure::Figure,
    model::{Model, Reply},
    project::{Project, SCRIPTS},
    usage,
};

const TASKS: usize = 10;
const CONCURRENCY: usize = 8;
const IMAGE: &str = "localhost/loopyard-bench:1";

/// Reading the memory of every process takes time from what is measured.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

/// A harness's trials a minute, and the peak megabytes of its own process and of all its processes.
type Usage = [f64; 3];

pub(crate) fn measure(trials: usize) -> Vec<Figure> {
    let mut command = Command::new(format!("{SCRIPTS}/docker-engine"));
    command.arg(env::current_exe().unwrap()).args([
        "--run-harnesses",
        "--docker-trials",
        &trials.to_string(),
    ]);
    let printed = output_of(command.stderr(Stdio::inherit()));
    let [ours, theirs]: [Usage; 2] = serde_json::from_str(printed.lines().last().unwrap()).unwrap();

    let mut figures = Vec::new();
    for (name, [speed, own, all]) in [("loopyard", ours), ("harbor", theirs)] {
        figures.push(Figure::new(format!("{name}: trials a minute"), speed, ""));
        figures.push(Figure::new(format!("{name}: peak memory of its own process"), own, "MB"));
        figures.push(Figure::new(format!("{name}: peak memory with the programs that it starts"), all, "MB"));
    }
    figures.extend([
        Figure::new("Loopyard's trials a minute over Harbor's", ours[0] / theirs[0], "times").at_least(3.0),
        Figure::new("Loopyard's memory over Harbor's, with those programs", ours[2] / theirs[2], "times")
            .at_most(0.2),
    ]);
    figures
}

/// Runs each task's solution and tests under both harnesses. An engine must be running.
pub(crate) fn run_harnesses(trials: usize) -> [Usage; 2] {
    let repeats = trials.div_ceil(TASKS);
    let project = Project::new(&Model::start(|_| async { Reply::Done }), 0);
    (0..TASKS).for_each(|task| write_task(&project, task));

    let mut build = Command::new("docker");
    build.args(["--host", &docker_host(), "build", "--network", "none", "--tag", IMAGE]);
    output_of(build.arg(project.folder.join("tasks/0/environment")).env("DOCKER_BUILDKIT", "0"));

    project.set_sweep(&format!(
        "repeats = {repeats}\nconcurrency = {CONCURRENCY}\narms = [{{ loop = 'reference' }}]"
    ));
    let ours = run(&mut project.command("run sweep.toml --sandbox docker"), repeats * TASKS);
    let rows = output_of(&mut project.command("export sweep"));
    assert_eq!(rows.matches(r#""success":true"#).count(), repeats * TASKS, "not all trials passed");

    let theirs = run(&mut harbor(&project, repeats), repeats * TASKS);
    assert_eq!(harbors_passes(&project), repeats * TASKS, "not all of Harbor's trials passed");
    [ours, theirs]
}

/// Its image is there already and it has no network, so neither harness builds an image or makes a network.
fn write_task(project: &Project, task: usize) {
    let write = |file: &str, text: &str| project.folder.write(&format!("tasks/{task}/{file}"), text);
    write("task.toml", &format!("[environment]\ndocker_image = '{IMAGE}'\nnetwork_mode = 'no-network'\n"));
    write("environment/Dockerfile", &format!("FROM {DOCKER_IMAGE}\nRUN mkdir -p /tmp /app\nWORKDIR /app\n"));
    write("instruction.md", &format!("Write {task} to the file `answer`."));
    write("solution/solve.sh", &format!("#!/bin/bash\necho {task} >answer\n"));
    write(
        "tests/test.sh",
        &format!("#!/bin/bash\ngrep -qx {task} answer\necho $(($? == 0)) >/logs/verifier/reward.txt\n"),
    );
}

fn harbor(project: &Project, repeats: usize) -> Command {
    let plugins = project.folder.join("docker/cli-plugins");
    fs::create_dir_all(&plugins).unwrap();
    symlink(env::var_os("LOOPYARD_BENCH_COMPOSE").unwrap(), plugins.join("docker-compose")).unwrap();

    // It gets a network with nothing in it, whatever it would like to report or fetch.
    let environments = PathBuf::from(env::var_os("LOOPYARD_BENCH_PYTHONS").unwrap());
    let mut command = Command::new("unshare");
    command.arg("--net").arg(environments.join("harbor/bin/harbor")).current_dir(project.folder.path());
    command.args(["run", "--quiet", "--yes", "--agent", "oracle", "--path", "tasks", "--jobs-dir", "jobs"]);
    command.args(["--no-delete", "--env", "offline_docker:OfflineDocker"]);
    command.args(["--n-attempts", &repeats.to_string(), "--n-concurrent", &CONCURRENCY.to_string()]);
    command.env("DOCKER_CONFIG", project.folder.join("docker"));
    command.env("PYTHONPATH", format!("{SCRIPTS}/lib/ecosystem")).env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("HARBOR_TELEMETRY", "0").env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    command
}

fn harbors_passes(project: &Project) -> usize {
    let files = WalkDir::new(project.folder.join("jobs")).min_depth(3).max_depth(3).into_iter().flatten();
    let results = files.filter(|file| file.file_name() == "result.json");
    let results =
        results.map(|file| serde_json::from_slice::<Value>(&fs::read(file.path()).unwrap()).unwrap());
    results.filter(|result| result["verifier_result"]["rewards"]["reward"] == 1.0).count()
}

fn run(command: &mut Command, trials: usize) -> Usage {
    let started = Instant::now();
    let mut process = Process::start(command.env("DOCKER_HOST", docker_host()));
    let (mut own, mut all) = (0.0, 0.0_f64);
    usage::sample_until_it_ends(process.id(), SAMPLE_INTERVAL, |pid| {
        own = usage::peak_megabytes(pid).unwrap_or(own);
        all = all.max(usage::shared_megabytes_below(pid));
    });
    let minutes = started.elapsed().as_secs_f64() / 60.0;
    assert_eq!(process.wait(), 0, "it did not finish");
    [trials as f64 / minutes, own, all.max(own)]
}
