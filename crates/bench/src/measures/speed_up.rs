//! How much faster more workers finish one sweep, when the model is slow.

use std::time::{Duration, Instant};

use crate::{
    figure::Figure,
    model::{Model, Reply},
    project::{Project, SOLO, stop},
};

const TRIALS: u32 = 64;
const SLOTS: u32 = 4;
const COMMANDS: usize = 3;

pub(crate) fn measure(latency: Duration) -> Vec<Figure> {
    let model = Model::start(move |request| async move {
        tokio::time::sleep(latency).await;
        if request.turn == COMMANDS { Reply::Done } else { Reply::Run("true".into()) }
    });

    let alone = seconds(&model, 1);
    let share = |workers: u32| {
        let share = 100.0 * alone / seconds(&model, workers) / f64::from(workers);
        Figure::new(format!("{workers} workers, of the ideal speed-up"), share, "%").at_least(90.0)
    };
    [Figure::new("1 worker", alone, "s")].into_iter().chain([2, 4, 8].map(share)).collect()
}

fn seconds(model: &Model, workers: u32) -> f64 {
    let project = Project::new(model, 1);
    project.set_sweep(&format!("repeats = {TRIALS}\n{SOLO}"));
    let cluster = project.serve();
    let worker = |number: u32| project.worker(&cluster, &number.to_string(), &format!("--slots {SLOTS}"));
    let workers: Vec<_> = (0..workers).map(worker).collect();

    let started = Instant::now();
    project.ask(&cluster, "run sweep.toml");
    let seconds = started.elapsed().as_secs_f64();
    stop(workers);
    seconds
}
