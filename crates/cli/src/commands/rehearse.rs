//! `loopyard rehearse`.

use std::path::Path;

use clap::Args;
use loopyard_api::TrialFilter;
use loopyard_core::{Adaptive, InputError};
use loopyard_report::Script;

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
        if is_results(path) {
            self.reading.scan(path, &mut |row| script.add(row))?;
        } else {
            let rows = Connection::to_read(place)
                .await?
                .client
                .trials(&self.subject, TrialFilter::default())
                .await?;
            rows.into_iter().for_each(|row| script.add(row));
        }

        let rule = Adaptive { top: self.top, risk: self.risk, funnel: None };
        let seeds = (0..self.runs).map(|run| self.seed.wrapping_add(run.into()));
        let rehearsal = script
            .rehearse(self.setting.as_deref(), rule, seeds)
            .map_err(|error| InputError::of(path, error))?;
        self.form.print(&rehearsal, || rehearsal.document())?;
        Ok(Exit::Done)
    }
}

fn risk(text: &str) -> Result<f64, String> {
    Adaptive::check_risk(text.parse().map_err(|_| "write a number, such as 0.01")?).map_err(|error| error.0)
}
