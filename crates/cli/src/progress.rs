//! Follows a sweep, and shows its trials done, its spending and the time left.

use std::{collections::BTreeSet, io::IsTerminal, time::Duration};

use futures::StreamExt;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use loopyard_api::{Client, is_transient};
use loopyard_core::{News, SweepId, SweepStatus, text};
use loopyard_time::Backoff;
use tokio::time::Instant;

use crate::terminal::{BARS, say};

/// How often progress is told where there is no terminal to redraw.
const LINE_INTERVAL: Duration = Duration::from_secs(15);

/// An estimate from fewer finished trials than this would be noise.
const TRIALS_FOR_ESTIMATE: u64 = 3;

/// Follows a sweep until it is over or `is_enough` says so, across any outage of its coordinator.
pub(crate) async fn follow(
    client: &Client,
    sweep: SweepId,
    mut cursor: Option<u64>,
    mut hear: impl FnMut(&News) -> anyhow::Result<()>,
    is_enough: impl Fn(&SweepStatus) -> bool,
) -> anyhow::Result<SweepStatus> {
    let (mut display, mut backoff) = (Display::new(), Backoff::default());
    loop {
        let mut news = match client.watch(&sweep.to_string(), cursor).await {
            Ok(news) => news.left_stream(),
            Err(status) => futures::stream::iter([Err(status)]).right_stream(),
        };

        while let Some(item) = news.next().await {
            let (sequence, news) = match item {
                Ok(item) => item,
                Err(status) if is_transient(&status) => break,
                Err(status) => return Err(status.into()),
            };
            cursor = Some(sequence);
            hear(&news)?;

            if let News::Status(status) = news {
                display.show(&status);
                if status.phase.is_over() || is_enough(&status) {
                    return Ok(status);
                }
            }
        }

        display.print_notice(
            "The coordinator cannot be reached. Waiting for it, and for any tunnel to be reopened.",
        );
        backoff.wait().await;
    }
}

struct Display {
    bar: Option<ProgressBar>,
    last_line: Instant,
    /// When trials were first seen running, and how many were done by then.
    start: Option<(Instant, u64)>,
    told: BTreeSet<String>,
}

impl Display {
    fn new() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {bar:12} {wide_msg}").expect("the template is valid");
        let bar =
            std::io::stderr().is_terminal().then(|| BARS.add(ProgressBar::no_length().with_style(style)));
        bar.iter().for_each(|bar| bar.enable_steady_tick(Duration::from_millis(200)));
        Self { bar, last_line: Instant::now(), start: None, told: BTreeSet::new() }
    }

    fn print_notice(&mut self, notice: &str) {
        if self.told.insert(notice.to_owned()) {
            say(notice);
        }
    }

    fn show(&mut self, status: &SweepStatus) {
        status.notices.iter().for_each(|notice| self.print_notice(notice));
        let done = status.done();
        if status.running > 0 {
            self.start.get_or_insert((Instant::now(), done - status.dropped));
        }

        let line = self.describe(status, done);
        if let Some(bar) = &self.bar {
            bar.set_length(status.trials);
            bar.set_position(done);
            bar.set_message(line);
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            say(line);
        }
    }

    fn describe(&self, status: &SweepStatus, done: u64) -> String {
        let parts = [
            Some(format!("{done}/{} trials", status.trials)),
            (status.running > 0).then(|| format!("{} running", status.running)),
            (status.preparing > 0).then(|| format!("preparing {}", text::count(status.preparing, "task"))),
            (status.ungraded > 0).then(|| format!("{} ungraded", status.ungraded)),
            (status.dropped > 0).then(|| format!("{} dropped", status.dropped)),
            Some(format!("{} spent", status.spending())),
            self.time_left(done - status.dropped, status.trials - status.dropped)
                .map(|left| format!("{:#} left", HumanDuration(left))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn time_left(&self, done: u64, trials: u64) -> Option<Duration> {
        let (since, done_then) = self.start?;
        let lately =
            done.checked_sub(done_then).filter(|lately| *lately >= TRIALS_FOR_ESTIMATE && done < trials)?;
        Some(since.elapsed().mul_f64((trials - done) as f64 / lately as f64))
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
