//! Two coordinators that have run few sweeps and many: their memory, and how long each one's successor takes to lead.

use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use loopyard_api::{
    Wire,
    pb::{self, worker_service_client::WorkerServiceClient},
};
use loopyard_core::{Controls, Plan, VERSION};
use tokio::time::sleep;

use crate::{
    figure::{Figure, median, millis},
    fleet::{self, Fleet, Habits},
    model::{Model, Reply},
    project::{Cluster, Project},
    usage,
};

const SWEEPS: [u64; 2] = [50, 5000];
const TASKS: usize = 20;
const REPEATS: usize = 2;
const TRIALS: u64 = (TASKS * REPEATS) as u64;

/// How many sweeps are unfinished at once, at most.
const AT_ONCE: u64 = 4;

/// The workers' requests for jobs end after ten seconds, and so do the coordinator's idle threads.
const REST: Duration = Duration::from_secs(15);

const FAILOVERS: usize = 41;

/// Within a fifth.
const TARGET: f64 = 1.2;

const HABITS: Habits = Habits { workers: 4, slots: 32, rounds_a_trial: 1, rounds_a_second: f64::INFINITY };

/// A coordinator with one sweep that waits for workers.
struct Subject {
    cluster: Cluster,
    plan: Plan,
    _project: Project,
}

#[tokio::main]
pub(crate) async fn measure() -> Vec<Figure> {
    let mut subjects = [after_sweeps(SWEEPS[0]).await, after_sweeps(SWEEPS[1]).await];
    let memory = |subjects: &[Subject; 2]| {
        subjects.each_ref().map(|it| usage::megabytes(it.cluster.coordinator.id()).unwrap())
    };
    let after_running = memory(&subjects);

    // They take turns, so that the machine's moods fall on both.
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..FAILOVERS {
        for (subject, times) in subjects.iter_mut().zip(&mut times) {
            times.push(millis(fail_over(subject).await));
        }
    }
    let after_failover = memory(&subjects);

    let mut figures = Vec::new();
    for (name, [few, many], unit) in [
        ("Memory after running them", after_running, "MB"),
        ("Memory after a failover", after_failover, "MB"),
        ("Failover", times.map(median), "ms"),
    ] {
        figures.push(Figure::new(format!("{name}: {} sweeps", SWEEPS[0]), few, unit));
        figures.push(Figure::new(format!("{name}: {} sweeps", SWEEPS[1]), many, unit));
        figures.push(Figure::new(format!("{name}: the ratio"), many / few, "times").at_most(TARGET));
    }
    for name in ["The first list of them all after a failover", "The second"] {
        let started = Instant::now();
        let listed = subjects[1].cluster.client().list().await.unwrap();
        figures.push(Figure::new(name, started.elapsed().as_secs_f64(), "s"));
        assert_eq!(listed.iter().filter(|sweep| sweep.graded == TRIALS).count() as u64, SWEEPS[1]);
    }
    figures
}

async fn after_sweeps(sweeps: u64) -> Subject {
    let project = Project::new(&Model::start(|_| async { Reply::Done }), TASKS);
    project.set_sweep(&format!("repeats = {REPEATS}\n{}", crate::project::SOLO));
    let cluster = project.serve();
    let client = cluster.client();
    let plan = client.plan(&project.ask(&cluster, "run sweep.toml --detach")).await.unwrap();
    let submit = async || {
        let request = format!("{:032x}", rand::random::<u128>());
        client.submit(request, "bench".into(), plan.clone(), Controls::default(), false).await.unwrap();
    };

    let fleet = Fleet::start(&cluster, &plan, HABITS);
    let finish = async |sweeps: u64| {
        while fleet.counts.results.load(Relaxed) < sweeps * TRIALS {
            sleep(Duration::from_millis(1)).await;
        }
    };
    for submitted in 1..sweeps {
        finish((submitted + 1).saturating_sub(AT_ONCE)).await;
        submit().await;
    }
    finish(sweeps).await;
    drop(fleet);

    sleep(REST).await;
    submit().await;
    Subject { cluster, plan, _project: project }
}

/// The time from `kill -9` until the next coordinator has journalled a worker's lease.
async fn fail_over(Subject { cluster, plan, .. }: &mut Subject) -> Duration {
    let offer = fleet::offer(plan, "probe".into(), 1);
    let request = pb::TakeJobsRequest { version: VERSION.into(), offer: offer.to_wire() };

    let started = Instant::now();
    cluster.crash();
    while std::net::TcpStream::connect(cluster.address.trim_start_matches("http://")).is_err() {
        std::thread::sleep(Duration::from_micros(200));
    }
    let mut service = WorkerServiceClient::new(cluster.client().transport());
    let taken = service.take_jobs(request).await.unwrap().into_inner();
    let time = started.elapsed();

    assert_eq!(taken.assignments.len(), 1);
    service.leave(pb::LeaveRequest { worker: "probe".into() }).await.unwrap();
    cluster.client().workers().await.unwrap();
    time
}
