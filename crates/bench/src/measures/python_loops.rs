//! What a Python loop adds to the memory of a live trial.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    figure::Figure,
    model::{Model, Reply, printing},
    project::{Project, stop},
    usage,
};

const TURNS: usize = 3;
const OUTPUT_BYTES: usize = 4096;

/// It sends the model what `solo` does.
const LOOP: &str = "def run(trial):\n    return trial.agent().work(trial.instruction)\n";

pub(crate) fn measure(trials: usize) -> Vec<Figure> {
    let [solo, python] = ["solo", "own.py"].map(|name| megabytes(name, trials) / trials as f64);
    vec![
        Figure::new("A live trial of `solo`", solo, "MB"),
        Figure::new("A live trial of the same loop in Python", python, "MB"),
        Figure::new("What Python adds", python - solo, "MB").at_most(25.0),
    ]
}

/// The memory of a worker and all its sandboxes, while every trial waits for its last reply.
fn megabytes(name: &str, trials: usize) -> f64 {
    let waiting = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&waiting);
    let model = Model::start(move |request| {
        let waiting = Arc::clone(&counted);
        async move {
            if request.turn == TURNS {
                waiting.fetch_add(1, Relaxed);
                std::future::pending::<()>().await;
            }
            Reply::Run(printing(OUTPUT_BYTES))
        }
    });
    let project = Project::new(&model, 1);
    project.folder.write("own.py", LOOP);
    project.set_sweep(&format!(
        "name = 'live'\nrepeats = {trials}\narms = [{{ loop = '{name}', agent = 'scripted/model' }}]"
    ));

    let cluster = project.serve();
    let worker = project.worker(&cluster, "only", &format!("--slots {trials}"));
    project.ask(&cluster, "run sweep.toml --detach");
    let deadline = std::time::Instant::now() + Duration::from_secs(900);
    while waiting.load(Relaxed) < trials {
        assert!(std::time::Instant::now() < deadline, "the machine has no room for {trials} live trials");
        std::thread::sleep(Duration::from_millis(200));
    }

    let megabytes = usage::shared_megabytes_below(worker.id());
    stop([worker]);
    megabytes
}
