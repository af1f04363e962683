//! How long the smallest commands take, from start to end.

use std::time::Instant;

use loopyard_testkit::output_of;

use crate::{
    figure::{Figure, median, millis},
    model::{Model, Reply},
    project::{Project, SOLO},
};

const RUNS: usize = 21;

pub(crate) fn measure() -> Vec<Figure> {
    let model = Model::start(|request| async move {
        if request.turn == 0 { Reply::Run("true".into()) } else { Reply::Done }
    });

    // Each run has a new home.
    let time = |line: &str| {
        let project = Project::new(&model, 1);
        project.set_own_sweep(SOLO);

        let started = Instant::now();
        output_of(&mut project.command(line));
        millis(started.elapsed())
    };
    let figure = |line: &str| {
        Figure::new(format!("Median of `loopyard {line}`"), median((0..RUNS).map(|_| time(line))), "ms")
    };
    vec![figure("--help").at_most(20.0), figure("run sweep.toml").at_most(300.0)]
}
