//! How many round results one coordinator makes durable each second, and how soon a watcher sees them.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use futures::StreamExt;
use loopyard_core::News;
use tokio::time::{Instant, sleep};

use crate::{
    figure::{Figure, median, millis, quantile},
    fleet::{Fleet, Habits},
    model::{Model, Reply},
    project::{Cluster, Project, SOLO},
    usage,
};

/// In rounds a second.
const TARGET: f64 = 10_000.0;

/// For the workers to connect, and to be given their first trials.
const WARM_UP: Duration = Duration::from_secs(10);
const WINDOW: Duration = Duration::from_secs(30);

#[tokio::main]
pub(crate) async fn measure() -> Vec<Figure> {
    let mut figures = throughput().await;
    figures.extend(latency().await);
    figures
}

/// The fleet comes first, so that it stops before its coordinator does.
async fn start(rounds_a_second: f64) -> (Fleet, Cluster, Project) {
    let project = Project::new(&Model::start(|_| async { Reply::Done }), 1);
    project.set_sweep(&format!("name = 'rounds'\nrepeats = 1000000\n{SOLO}"));
    let cluster = project.serve();
    project.ask(&cluster, "run sweep.toml --detach");

    let plan = cluster.client().plan("rounds").await.unwrap();
    let habits = Habits { workers: 2000, slots: 8, rounds_a_trial: 10, rounds_a_second };
    (Fleet::start(&cluster, &plan, habits), cluster, project)
}

/// The fleet offers twice the target, so that it is not what bounds the figure.
async fn throughput() -> Vec<Figure> {
    let (fleet, cluster, _project) = start(2.0 * TARGET).await;
    let look = || {
        let cpu = [cluster.coordinator.id(), cluster.redis.id(), std::process::id()].map(usage::cpu_seconds);
        (Instant::now(), fleet.counts.rounds.load(Relaxed) as f64, cpu)
    };
    sleep(WARM_UP).await;
    let before = look();
    sleep(WINDOW).await;
    let after = look();

    let rounds = after.1 - before.1;
    let cpu = |index: usize| 1e6 * (after.2[index] - before.2[index]) / rounds;
    let figures = vec![
        Figure::new("Durable round results a second", rounds / (after.0 - before.0).as_secs_f64(), "")
            .at_least(TARGET),
        Figure::new("CPU a round: the coordinator", cpu(0), "µs"),
        Figure::new("CPU a round: Redis", cpu(1), "µs"),
        Figure::new("CPU a round: the simulated workers", cpu(2), "µs"),
        Figure::new(
            "The coordinator's peak memory",
            usage::peak_megabytes(cluster.coordinator.id()).unwrap(),
            "MB",
        ),
    ];
    drop(fleet);
    figures
}

/// From the end of each round in the window, on its worker, until a watcher has it.
async fn latency() -> Vec<Figure> {
    let (fleet, cluster, _project) = start(TARGET / 2.0).await;
    let mut news = std::pin::pin!(cluster.client().watch("rounds", None).await.unwrap());

    // Rounds come out of order, so it reads on for a while after the window.
    let (window, mut delays) = (WARM_UP..WARM_UP + WINDOW, Vec::new());
    while fleet.counts.start.elapsed() < window.end + WARM_UP {
        let News::Round(told) = news.next().await.unwrap().unwrap().1 else { continue };
        let ended = Duration::from_micros(told.round.note.parse().unwrap());
        if window.contains(&ended) {
            delays.push(millis(fleet.counts.start.elapsed() - ended));
        }
    }
    drop(fleet);

    let seen = delays.len() as f64 / WINDOW.as_secs_f64();
    vec![
        Figure::new("At half the target: rounds that a watcher saw a second", seen, "")
            .at_least(0.98 * TARGET / 2.0),
        Figure::new("Its median delay", median(delays.iter().copied()), "ms"),
        Figure::new("Its delay at the 99th percentile", quantile(delays, 0.99), "ms").at_most(250.0),
    ]
}
