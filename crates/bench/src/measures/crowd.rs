//! One worker's memory, with a thousand trials that are all waiting for the model.

use std::{sync::Arc, time::Duration};

use tokio::sync::Barrier;

use crate::{
    figure::Figure,
    model::{Model, Reply, printing},
    project::{Project, SOLO, stop},
    usage,
};

const TRIALS: usize = 1000;
const TURNS: usize = 10;
const OUTPUT_BYTES: usize = 4096;
const FILES: usize = 200;
const LATENCY: Duration = Duration::from_secs(1);

pub(crate) fn measure() -> Vec<Figure> {
    // No trial ends until all have come to their last turn, so all are live at once.
    let barrier = Arc::new(Barrier::new(TRIALS));
    let model = Model::start(move |request| {
        let barrier = Arc::clone(&barrier);
        async move {
            if request.turn == TURNS {
                barrier.wait().await;
                return Reply::Done;
            }
            tokio::time::sleep(LATENCY).await;
            Reply::Run(printing(OUTPUT_BYTES))
        }
    });
    let project = Project::new(&model, 1);
    project.add_files(FILES);
    project.set_sweep(&format!("repeats = {TRIALS}\n{SOLO}"));

    let cluster = project.serve();
    let worker = project.worker(&cluster, "only", &format!("--slots {TRIALS}"));
    project.ask(&cluster, "run sweep.toml");

    let peak = usage::peak_megabytes(worker.id()).unwrap();
    stop([worker]);
    vec![Figure::new("The worker's peak memory", peak, "MB").at_most(500.0)]
}
