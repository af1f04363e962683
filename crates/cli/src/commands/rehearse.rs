//! `loopyard rehearse`.

use std::path::Path;

use clap::Args;
use loopyard_api::TrialFilter;
use loopyard_core::{Adaptive, InputError, RaceMetric, Row, Rules};
use loopyard_report::{EarlierResults, Script};

use super::results_file::{Reading, is_results};
use crate::{args::Place, connection::Connection, exit::Exit, terminal::Form};

/// The usual number of orders, and that for each arm that is placed.
const RUNS: u32 = 200;
const RUNS_AN_ARM: u32 = 10;

#[derive(Args)]
pub(crate) struct Rehearse {
    /// A sweep or results file with complete results
    #[arg(value_name = "FILE|SWEEP")]
    subject: String,
    /// How many of the best arms to look for
    #[arg(long, value_name = "K", required_unless_present = "leaderboard", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// In place of --top: take each arm in turn as a newcomer, and place it on a leaderboard of the others
    #[arg(long, conflicts_with_all = ["top", "stop_winners"])]
    leaderboard: bool,
    /// With --leaderboard: run a newcomer until just one place is left, though its neighbours are tied with it
    #[arg(long, requires = "leaderboard", conflicts_with = "top")]
    exact_place: bool,
    /// What the arms are compared by: ssr, reward or evoscore
    #[arg(long, default_value = "ssr", value_name = "METRIC")]
    metric: RaceMetric,
    /// How many random task orders to simulate [default: 200, or 10 for each arm with --leaderboard]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    runs: Option<u32>,
    /// The accepted chance of a wrong answer. Lower is stricter, and the default is the maximum
    #[arg(long, default_value_t = Adaptive::USUAL_RISK, value_name = "SHARE", value_parser = risk)]
    risk: f64,
    /// Earlier results on the same tasks, by which the tasks are ordered. Repeat it for several
    #[arg(long, value_name = "FILE|SWEEP")]
    history: Vec<String>,
    /// End as soon as the best arms are known, rather than run them on every task
    #[arg(long)]
    stop_winners: bool,
    /// The seed for the first simulated run. Each later run adds 1
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The setting to replay [default: the first of full, slice and choice that has results]
    #[arg(long, value_name = "SETTING")]
    setting: Option<String>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    form: Form,
}

impl Rehearse {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let (mut script, path) = (Script::new(self.metric), Path::new(&self.subject));
        self.read(&self.subject, place, &mut |row| script.add(row)).await?;
        let mut earlier = Vec::new();
        for source in &self.history {
            let results = earlier.push_mut(EarlierResults::new(self.metric));
            self.read(source, place, &mut |row| results.add(row)).await?;
        }

        let runs = self.runs.unwrap_or(if self.leaderboard { RUNS_AN_ARM } else { RUNS });
        let seeds: Vec<_> = (0..runs).map(|run| self.seed.wrapping_add(run.into())).collect();
        let (setting, refuse) = (self.setting.as_deref(), |error| InputError::of(path, error));

        if let Some(top) = self.top {
            let rule = Adaptive {
                top,
                risk: self.risk,
                funnel: None,
                stop_winners: self.stop_winners,
                metric: self.metric,
            };
            let rehearsal = script.rehearse(setting, rule, &earlier, seeds.into_iter()).map_err(refuse)?;
            self.form.print(&rehearsal, || rehearsal.document())?;
        } else {
            let rehearsal = script
                .rehearse_places(setting, self.risk, self.exact_place, &earlier, &seeds)
                .map_err(refuse)?;
            self.form.print(&rehearsal, || rehearsal.document())?;
        }
        Ok(Exit::Done)
    }

    async fn read(
        &self,
        source: &str,
        place: &Place,
        each: &mut (dyn FnMut(Row) + Send),
    ) -> anyhow::Result<()> {
        let rules =
            Rules { reward: self.reading.reward.clone(), pass_at: self.reading.pass_at, ..Rules::default() };
        let each = &mut |mut row| {
            rules.apply(&mut row);
            each(row);
        };
        if is_results(Path::new(source)) {
            return Ok(self.reading.scan(Path::new(source), each)?);
        }
        let rows = Connection::to_read(place).await?.client.trials(source, TrialFilter::default()).await?;
        rows.into_iter().for_each(each);
        Ok(())
    }
}

fn risk(text: &str) -> Result<f64, String> {
    Adaptive::check_risk(text.parse().map_err(|_| "write a number, such as 0.01")?).map_err(|error| error.0)
}
