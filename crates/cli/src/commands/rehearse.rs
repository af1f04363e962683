//! `loopyard rehearse`.

use std::path::Path;

use clap::Args;
use loopyard_api::TrialFilter;
use loopyard_core::{Adaptive, InputError, Row};
use loopyard_report::{EarlierResults, Script};

use super::results_file::{Reading, is_results};
use crate::{args::Place, connection::Connection, exit::Exit, terminal::Form};

#[derive(Args)]
pub(crate) struct Rehearse {
    /// A sweep or results file with complete results
    #[arg(value_name = "FILE|SWEEP")]
    subject: String,
    /// How many of the best arms to look for
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,
    /// How many random task orders to simulate
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    runs: u32,
    /// The accepted chance of picking the wrong top arms. Lower is stricter, and the default is the maximum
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
        let (mut script, path) = (Script::default(), Path::new(&self.subject));
        self.read(&self.subject, place, &mut |row| script.add(row)).await?;
        let mut earlier = Vec::new();
        for source in &self.history {
            let results = earlier.push_mut(EarlierResults::default());
            self.read(source, place, &mut |row| results.add(row)).await?;
        }

        let rule = Adaptive { top: self.top, risk: self.risk, funnel: None, stop_winners: self.stop_winners };
        let seeds = (0..self.runs).map(|run| self.seed.wrapping_add(run.into()));
        let rehearsal = script
            .rehearse(self.setting.as_deref(), rule, &earlier, seeds)
            .map_err(|error| InputError::of(path, error))?;
        self.form.print(&rehearsal, || rehearsal.document())?;
        Ok(Exit::Done)
    }

    async fn read(
        &self,
        source: &str,
        place: &Place,
        each: &mut (dyn FnMut(Row) + Send),
    ) -> anyhow::Result<()> {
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
