//! `loopyard watch`.

use std::time::Duration;

use clap::Args;
use loopyard_api::is_transient;
use loopyard_core::{News, Phase, Stop, SweepStatus, TrialEnd, TrialName, TrialRound, Verdict, text};
use loopyard_store::JournalError;
use loopyard_time::{Backoff, Stopwatch};

use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    progress,
    terminal::{self, Form, say},
};

/// How long an outage at the start is waited out.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Watch {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// First print the rounds and results so far
    #[arg(long)]
    from_start: bool,
    #[command(flatten)]
    form: Form,
}

impl Watch {
    /// Waits out a short outage, as it would once it had begun. A longer one is more likely a wrong address.
    async fn connect(&self, place: &Place) -> anyhow::Result<(Connection, SweepStatus)> {
        let (stopwatch, mut backoff) = (Stopwatch::start(), Backoff::default());
        loop {
            let attempt = async {
                let connection = Connection::to_read(place).await?;
                let status = connection.client.sweep(&self.sweep).await?;
                anyhow::Ok((connection, status))
            };
            match attempt.await {
                Err(error) if is_outage(&error) && stopwatch.elapsed() < PATIENCE => backoff.wait().await,
                connected => return connected,
            }
        }
    }

    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let (connection, status) = self.connect(place).await?;
        let id = status.id;
        if status.phase == Phase::Running {
            say(standing(&status));
        }

        let hear = |news: &News| {
            let line = if self.form.json { Some(serde_json::to_string(news)?) } else { describe(news) };
            Ok(line.map_or(Ok(()), |line| terminal::print(&(line + "\n")))?)
        };
        // Without a server, a sweep that has stopped does not start again by itself.
        let has_stopped = |status: &SweepStatus| {
            place.server.is_none() && status.phase != Phase::Running && status.running == 0
        };
        let status =
            progress::follow(&connection.client, id, self.from_start.then_some(0), hear, has_stopped).await?;

        say(standing(&status));
        Ok(if status.lacking() == 0 { Exit::Done } else { Exit::Incomplete })
    }
}

fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(is_transient)
        || matches!(error.downcast_ref(), Some(JournalError::Unavailable { .. }))
}

/// How far a sweep has come, and how to go on if it has stopped short.
pub(super) fn standing(status: &SweepStatus) -> String {
    let SweepStatus { id, name, phase, graded, .. } = status;
    let trials = status.trials - status.dropped;
    let next = match phase {
        Phase::Interrupted | Phase::Paused => format!(" `loopyard resume {id}` goes on."),
        _ => String::new(),
    };
    let phase = if *phase == Phase::Review { "waiting for review" } else { phase.as_str() };
    format!("{name} ({id}) is {phase}: {graded} of {trials} graded. Billed: {}.{next}", status.spending())
}

fn describe(news: &News) -> Option<String> {
    let (TrialName { trial, arm, task, setting, .. }, what) = match news {
        News::Status(_) => return None,
        News::Round(TrialRound { name, round }) => {
            let tests = round
                .tests_passed
                .zip(round.tests_required)
                .map(|(passed, all)| format!(", {passed}/{all} tests"));
            let shift = round.shift.as_ref().map(|shift| format!(" ({})", shift.in_words()));
            let cost = round.cost.map_or("unknown cost".into(), |cost| cost.to_string());
            let turns = text::count(round.turns, "turn");
            (
                name,
                format!(
                    "round {}: {}, {turns}, {cost}{}{}",
                    round.number,
                    round.action,
                    tests.unwrap_or_default(),
                    shift.unwrap_or_default()
                ),
            )
        }
        News::Result(TrialEnd { name, verdict, stop, stop_detail }) => {
            let detail = stop_detail.as_ref().map(|detail| format!(" ({})", text::shorten(detail, 100)));
            let result = match (verdict, stop) {
                (Some(Verdict::Passed), Stop::Finished) => "success",
                (Some(Verdict::Passed), _) => "no success, though the tests passed",
                (Some(Verdict::Failed), _) => "failed",
                (None, _) => "no verdict",
            };
            (name, format!("{result}: {stop}{}", detail.unwrap_or_default()))
        }
    };
    Some(text::one_line(&format!("{trial}  {arm}  {task}  {setting}  {what}")))
}
