//! One sweep after another under random faults, to see whether anything grows.
//!
//! The coordinator and one worker are frozen and robbed of Redis and sandboxes, but never killed, since that would
//! hide a leak. A second worker is killed.

use std::{
    thread,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use loopyard_testkit::{Process, RedisServer};
use rand::seq::IndexedRandom;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{
    figure::{Figure, median},
    model::{Model, Reply, printing},
    project::{Cluster, Project, stop},
    usage,
};

const SWEEP: &str =
    "repeats = 10\narms = [{ loop = ['solo', 'fixed'], agent = 'scripted/model', limits.rounds = 2 }]";
const TASKS: usize = 2;
const COMMANDS: usize = 5;

const SERVING: &str = "--lease-seconds 5 --archive-after 10s";
const WORKING: &str = "--slots 4 --checkpoint-every 1s";

/// Longer than a lease.
const FREEZE: Duration = Duration::from_secs(6);

/// What is watched, its unit, and how much it may rise beside a tenth of itself.
const GAUGES: [(&str, &str, f64); 7] = [
    ("The coordinator's memory", "MB", 2.0),
    ("The worker's memory", "MB", 2.0),
    ("Redis's memory", "MB", 2.0),
    ("The coordinator's descriptors", "", 4.0),
    ("The worker's descriptors", "", 4.0),
    ("The workers' disk", "MB", 1.0),
    ("Redis's disk", "MB", 4.0),
];

struct Soak {
    steady: Process,
    victim: Process,
    cluster: Cluster,
    project: Project,
}

pub(crate) fn measure(minutes: u64) -> Vec<Figure> {
    let model = flaky_model();
    let mut soak = Soak::start(&model);
    let end = Instant::now() + Duration::from_secs(60 * minutes);

    let (mut samples, mut faults, mut run) = (Vec::new(), 0, soak.run());
    let mut next_fault = Instant::now();
    loop {
        thread::sleep(Duration::from_secs(1));
        samples.push(soak.sample());

        if Instant::now() > next_fault {
            soak.strike();
            faults += 1;
            next_fault = Instant::now() + Duration::from_secs(rand::random_range(3..12));
        }
        match run.has_ended() {
            true if Instant::now() > end => break,
            true => run = soak.run(),
            false => {}
        }
    }

    let mut figures = vec![Figure::new("Faults, beside the model's", faults.into(), "")];
    figures.extend(soak.finish());
    figures.extend(growth(&samples));
    figures
}

/// One call in twenty fails.
fn flaky_model() -> Model {
    Model::start(|request| async move {
        let latency = Duration::from_millis(rand::random_range(20..200));
        tokio::time::sleep(latency).await;
        match (rand::random_range(0..60), request.turn) {
            (0, _) => Reply::Error(StatusCode::INTERNAL_SERVER_ERROR),
            (1, _) => Reply::Error(StatusCode::TOO_MANY_REQUESTS),
            (2, _) => Reply::Cut,
            (_, COMMANDS) => Reply::Done,
            _ => Reply::Run(format!("date +%N >> answer.txt; {}", printing(1024))),
        }
    })
}

/// Each gauge's median in the last quarter of the time, against that in the second.
fn growth(samples: &[[f64; GAUGES.len()]]) -> impl Iterator<Item = Figure> {
    let quarter = samples.len() / 4;
    GAUGES.into_iter().enumerate().flat_map(move |(index, (name, unit, slack))| {
        let [early, late] =
            [1, 3].map(|part| median(samples[part * quarter..][..quarter].iter().map(|it| it[index])));
        [
            Figure::new(format!("{name}, early"), early, unit),
            Figure::new(format!("{name}, late"), late, unit).at_most(1.1 * early + slack),
        ]
    })
}

impl Soak {
    fn start(model: &Model) -> Self {
        let project = Project::new(model, TASKS);
        project.set_sweep(SWEEP);
        // A small floor has Redis rewrite its file as it would in a long life.
        let cluster =
            project.serve_with(RedisServer::start(&["--auto-aof-rewrite-min-size", "4mb"]), SERVING);
        let [steady, victim] = ["steady", "victim"].map(|name| project.worker(&cluster, name, WORKING));
        Self { steady, victim, cluster, project }
    }

    fn run(&self) -> Process {
        Process::start(
            &mut self.project.command(&format!("run sweep.toml --server {}", self.cluster.address)),
        )
    }

    fn sample(&self) -> [f64; GAUGES.len()] {
        let (coordinator, worker) = (self.cluster.coordinator.id(), self.steady.id());
        [
            usage::megabytes(coordinator).unwrap(),
            usage::megabytes(worker).unwrap(),
            usage::megabytes(self.cluster.redis.id()).unwrap(),
            usage::descriptors(coordinator),
            usage::descriptors(worker),
            usage::bytes_in(&self.project.folder.join("workers")) / 1e6,
            usage::bytes_in(self.cluster.redis.folder()) / 1e6,
        ]
    }

    fn strike(&mut self) {
        let freeze = |process: &Process| {
            process.freeze();
            thread::sleep(FREEZE);
            process.thaw();
        };
        match rand::random_range(0..7) {
            0 => freeze(&self.steady),
            1 => freeze(&self.cluster.coordinator),
            2 => {
                self.cluster.redis.freeze();
                thread::sleep(FREEZE);
                self.cluster.redis.thaw();
            }
            3 => {
                self.cluster.redis.kill();
                self.cluster.redis.revive();
            }
            4 => self.kill_a_sandbox(),
            5 => {
                self.victim.terminate();
                self.victim.wait();
                self.replace_victim();
            }
            _ => self.replace_victim(),
        }
    }

    fn replace_victim(&mut self) {
        self.victim.kill();
        self.victim = self.project.worker(&self.cluster, "victim", WORKING);
    }

    /// While the worker is frozen it collects no child, so no id can have gone to another process.
    fn kill_a_sandbox(&self) {
        self.steady.freeze();
        if let Some(&sandbox) = usage::children(self.steady.id()).choose(&mut rand::rng()) {
            kill_process(Pid::from_raw(sandbox as i32).unwrap(), Signal::KILL).unwrap();
        }
        self.steady.thaw();
    }

    fn finish(self) -> [Figure; 4] {
        let sweeps: Vec<Value> =
            serde_json::from_str(&self.project.ask(&self.cluster, "list --json")).unwrap();
        let sum = |field: &str| sweeps.iter().map(|sweep| sweep[field].as_f64().unwrap()).sum::<f64>();
        stop([self.steady, self.victim]);

        let [blobs, left] =
            ["home/blobs", "workers/steady/scratch"].map(|it| usage::bytes_in(&self.project.folder.join(it)));
        [
            Figure::new("Trials", sum("trials"), ""),
            Figure::new("Trials that did not succeed", sum("trials") - sum("successes"), "").at_most(0.0),
            Figure::new("Blobs stored a trial", blobs / 1000.0 / sum("trials"), "KB"),
            Figure::new("Left in the worker's scratch folder", left, "bytes").at_most(0.0),
        ]
    }
}
