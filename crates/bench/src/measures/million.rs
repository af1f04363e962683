//! A sweep of a million trials: its submission, a crash of its coordinator when it is half finished, and its reports.

use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use crate::{
    figure::Figure,
    fleet::{Fleet, Habits},
    model::{Model, Reply},
    project::{Cluster, Project},
    usage,
};

const TASKS: usize = 1000;
const ARMS: usize = 100;
const REPEATS: usize = 10;
const TRIALS: u64 = (TASKS * ARMS * REPEATS) as u64;

const HABITS: Habits = Habits { workers: 16, slots: 128, rounds_a_trial: 1, rounds_a_second: f64::INFINITY };

#[tokio::main]
pub(crate) async fn measure() -> Vec<Figure> {
    let project = Project::new(&Model::start(|_| async { Reply::Done }), TASKS);
    let arm = |arm| {
        format!(
            "[[arms]]\nname = 'arm-{arm}'\nloop = 'solo'\nagent = 'scripted/model'\nlimits.turns = {arm}\n"
        )
    };
    project.set_sweep(&format!("repeats = {REPEATS}\n{}", (1..=ARMS).map(arm).collect::<String>()));
    let mut cluster = project.serve();
    let peak = |cluster: &Cluster| usage::peak_megabytes(cluster.coordinator.id()).unwrap();

    let started = Instant::now();
    let sweep = project.ask(&cluster, "run sweep.toml --detach");
    let accepting = started.elapsed();

    let fleet = Fleet::start(&cluster, &cluster.client().plan(&sweep).await.unwrap(), HABITS);
    wait_for_results(&fleet, TRIALS / 2).await;
    let (running, peak_before) = (fleet.counts.start.elapsed(), peak(&cluster));

    let started = Instant::now();
    cluster.crash();
    // More than the workers can hold, so the new coordinator must have leased some of them.
    let acknowledged = fleet.counts.results.load(Relaxed) + 2 * u64::from(HABITS.workers * HABITS.slots);
    wait_for_results(&fleet, acknowledged).await;
    let status = cluster.client().sweep(&sweep).await.unwrap();
    let recovering = started.elapsed();
    assert!(status.trials == TRIALS && status.graded >= acknowledged, "results were lost: {status:?}");

    let report = |cluster: &Cluster| {
        let started = Instant::now();
        let report = project.ask(cluster, &format!("report {sweep} --json"));
        (started.elapsed().as_secs_f64(), report)
    };
    let (half_way, _) = report(&cluster);
    while !cluster.client().sweep(&sweep).await.unwrap().phase.is_over() {
        sleep(Duration::from_millis(100)).await;
    }
    drop(fleet);
    let (at_the_end, whole) = report(&cluster);
    let peak_at_the_end = peak(&cluster);

    cluster.crash();
    cluster.coordinator.wait_to_say("listening on ");
    let (after_a_crash, restored) = report(&cluster);

    // A filter that keeps every trial has the sweep's whole stream replayed.
    let started = Instant::now();
    let replayed = project.ask(&cluster, &format!("report {sweep} --json --setting full"));
    let replaying = started.elapsed().as_secs_f64();
    assert!(whole == replayed && restored == replayed, "the reports differ from a replay's");

    vec![
        Figure::new("Accepted, from the command's start to its end", accepting.as_secs_f64(), "s")
            .at_most(2.0),
        Figure::new("Trials finished a second", (TRIALS / 2) as f64 / running.as_secs_f64(), ""),
        Figure::new("Recovered, until trials finish again", recovering.as_secs_f64(), "s").at_most(15.0),
        Figure::new("The first report after that, as the sweep runs flat out", half_way, "s"),
        Figure::new("The first report once all have finished", at_the_end, "s").at_most(3.0),
        Figure::new("The first report after another crash", after_a_crash, "s").at_most(3.0),
        Figure::new("The coordinator's peak memory", peak_before.max(peak_at_the_end), "MB").at_most(1000.0),
        Figure::new("The first report with a filter", replaying, "s"),
        Figure::new("The coordinator's peak memory with that", peak(&cluster), "MB").at_most(1000.0),
        Figure::new("Redis's memory", usage::megabytes(cluster.redis.id()).unwrap(), "MB"),
    ]
}

async fn wait_for_results(fleet: &Fleet, results: u64) {
    while fleet.counts.results.load(Relaxed) < results {
        sleep(Duration::from_millis(10)).await;
    }
}
