//! A checkpoint of a large workspace in which one file has changed: from the model's reply until Redis has it.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use redis::{
    Commands,
    streams::{StreamReadOptions, StreamReadReply},
};

use crate::{
    figure::{Figure, median, millis},
    model::{Model, Reply},
    project::{Cluster, Project, SOLO, stop},
    usage,
};

const FILES: usize = 10_000;
const CHECKPOINTS: usize = 21;

/// Long enough that one checkpoint is over before the next begins.
const LATENCY: Duration = Duration::from_millis(500);

const PATIENCE_MILLIS: usize = 60_000;

pub(crate) fn measure() -> Vec<Figure> {
    let (sender, replies) = mpsc::channel();
    let model = Model::start(move |request| {
        let sender = sender.clone();
        async move {
            tokio::time::sleep(LATENCY).await;
            sender.send(Instant::now()).unwrap();
            match request.turn {
                CHECKPOINTS => Reply::Done,
                turn => Reply::Run(format!("echo 'value = 1' >> 0/{turn}.py")),
            }
        }
    });
    let project = Project::new(&model, 1);
    project.add_files(FILES);
    project.set_sweep(SOLO);

    let cluster = project.serve();
    let worker = project.worker(&cluster, "only", "--checkpoint-every 1ms");
    let sweep = project.ask(&cluster, "run sweep.toml --detach");

    let blobs = project.folder.join("home/blobs");
    let found: Vec<_> =
        checkpoints(&cluster, &sweep).take(CHECKPOINTS).map(|at| (at, usage::bytes_in(&blobs))).collect();
    stop([worker]);

    let time = median(found.iter().zip(&replies).map(|((stored, _), replied)| millis(*stored - replied)));
    let bytes = median(found.windows(2).map(|pair| pair[1].1 - pair[0].1));
    vec![
        Figure::new("Median time, the command included", time, "ms").at_most(200.0),
        Figure::new("Median bytes stored", bytes / 1000.0, "KB").at_most(100.0),
    ]
}

/// The moment at which each checkpoint can be read from Redis.
fn checkpoints(cluster: &Cluster, sweep: &str) -> impl Iterator<Item = Instant> {
    let mut redis = redis::Client::open(cluster.redis.url()).unwrap().get_connection().unwrap();
    let (stream, mut cursor) = (format!("loopyard:{{{sweep}}}:events"), "0".to_owned());
    let options = StreamReadOptions::default().count(1).block(PATIENCE_MILLIS);

    let entries = std::iter::repeat_with(move || {
        let mut read: StreamReadReply = redis.xread_options(&[&stream], &[&cursor], &options).unwrap();
        let entry = read.keys.remove(0).ids.remove(0);
        cursor.clone_from(&entry.id);
        entry
    });
    entries.filter(|entry| entry.get::<String>("kind").unwrap() == "checkpoint").map(|_| Instant::now())
}
