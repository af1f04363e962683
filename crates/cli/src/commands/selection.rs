//! The flags that choose, score and group results, and the way to those results, whether in sweeps or in files.

use std::{fs, path::Path};

use clap::Args;
use jiff::Timestamp;
use loopyard_api::{Client, TrialFilter};
use loopyard_core::{Dimension, Filter, InputError, Policy, Query, Rules};
use loopyard_report::Aggregator;

use super::results_file::{Reading, is_results};
use crate::{args::Place, connection::Connection, values};

#[derive(Args)]
#[command(next_help_heading = "Filtering and scoring")]
pub(super) struct Selection {
    /// Only this arm's trials. Repeat this or any other filter to include more values
    #[arg(long = "arm", value_name = "NAME")]
    arms: Vec<String>,
    /// Only trials that use this model or alias in any role. Write ROLE=MODEL to match one role
    #[arg(long = "model", value_name = "MODEL")]
    models: Vec<String>,
    /// Only this loop's trials
    #[arg(long = "loop", value_name = "LOOP")]
    loops: Vec<String>,
    /// Only this setting's trials
    #[arg(long = "setting", value_name = "SETTING")]
    settings: Vec<String>,
    /// Only this task's trials
    #[arg(long = "task", value_name = "ID")]
    tasks: Vec<String>,
    /// Only trials whose task is from this source
    #[arg(long = "source", value_name = "SOURCE")]
    sources: Vec<String>,
    /// Only trials with this label
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = values::label)]
    labels: Vec<(String, String)>,
    /// Only trials that ended at or after this time, such as 2026-03-01 or 2026-03-01T12:00+02:00. The default time zone is UTC
    #[arg(long, value_name = "DATE", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only trials that ended before this time
    #[arg(long, value_name = "DATE", value_parser = moment)]
    until: Option<Timestamp>,
    /// Group by arm, model, model:ROLE, loop, setting, task, source, sweep, label:KEY, day, week or month
    #[arg(long = "by", value_name = "WHAT,…", value_delimiter = ',')]
    group_by: Vec<Dimension>,
    /// For tasks whose tests have categories, which tests must pass: core, non-error or all
    #[arg(long, value_name = "POLICY")]
    pub(super) policy: Option<Policy>,
    /// Score as LoopArena's released code does: running out of turns is not a failure, and a context overflow has no verdict
    #[arg(long)]
    as_released: bool,
    /// The weight of each round relative to the previous round in EvoScore, SWE-CI's metric [default: 1]
    #[arg(long, value_name = "G", value_parser = gamma, allow_negative_numbers = true)]
    pub(super) gamma: Option<f64>,
    #[command(flatten)]
    reading: Reading,
}

/// Where a question is answered: by the coordinator, or if it is about a file, here.
pub(super) enum Answerer {
    Coordinator(Box<Connection>),
    Here(Box<Aggregator>),
}

impl Selection {
    /// The query of some sweeps or files.
    pub(super) fn query(&self, subjects: &[String]) -> Query {
        let filter = Filter {
            arms: self.arms.clone(),
            models: self.models.clone(),
            loops: self.loops.clone(),
            settings: self.settings.clone(),
            tasks: self.tasks.clone(),
            sources: self.sources.clone(),
            labels: self.labels.iter().cloned().collect(),
            since: self.since,
            until: self.until,
            ..Filter::default()
        };
        let Reading { reward, pass_at, .. } = &self.reading;
        let (policy, as_released, gamma) = (self.policy, self.as_released, self.gamma);
        let rules = Rules { policy, as_released, gamma, reward: reward.clone(), pass_at: *pass_at };
        Query { sweeps: subjects.to_vec(), filter, group_by: self.group_by.clone(), rules }
    }

    /// What answers the queries of one side, or of two.
    pub(super) async fn answerer(&self, sides: &[Query], place: &Place) -> anyhow::Result<Answerer> {
        let are_files: Vec<_> =
            sides.iter().flat_map(|side| &side.sweeps).map(|it| is_results(Path::new(it))).collect();
        let connection =
            if are_files.contains(&false) { Some(Connection::to_read(place).await?) } else { None };
        let connection = match connection {
            Some(connection) if !are_files.contains(&true) => {
                return Ok(Answerer::Coordinator(Box::new(connection)));
            }
            other => other,
        };

        let mut aggregator = Aggregator::new(sides[0].clone());
        for (index, side) in sides.iter().enumerate() {
            if index > 0 {
                aggregator.turn_to(side.clone());
            }
            for (position, subject) in side.sweeps.iter().enumerate() {
                match connection.as_ref().filter(|_| !is_results(Path::new(subject))) {
                    _ if side.sweeps[..position].iter().any(|other| is_same(other, subject)) => {
                        return Err(InputError::new(format!(
                            "{subject} is named twice, and would count twice"
                        ))
                        .into());
                    }
                    Some(connection) => add_sweep(&connection.client, subject, &mut aggregator).await?,
                    None => self.reading.scan(Path::new(subject), &mut |row| aggregator.add(row, subject))?,
                }
            }
            if aggregator.is_empty() {
                return Err(InputError::new(aggregator.why_empty(&side.sweeps)).into());
            }
            if let Some(flaw) = aggregator.unknown_reward() {
                return Err(InputError::new(flaw).into());
            }
        }
        Ok(Answerer::Here(Box::new(aggregator)))
    }
}

fn is_same(a: &str, b: &str) -> bool {
    a == b || fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b))
}

/// Adds a sweep's rows to an aggregator, a page at a time.
pub(crate) async fn add_sweep(
    client: &Client,
    sweep: &str,
    aggregator: &mut Aggregator,
) -> anyhow::Result<()> {
    let (id, mut token) = (client.sweep(sweep).await?.id.to_string(), None);
    loop {
        let page = client.page(&id, (TrialFilter::default(), Filter::default()), 0, token).await?;
        page.rows.into_iter().for_each(|row| aggregator.add(row, &id));
        let Some(next) = page.next else { return Ok(()) };
        token = Some(next);
    }
}

fn gamma(text: &str) -> Result<f64, &'static str> {
    let gamma = text.parse::<f64>().ok().filter(|gamma| gamma.is_normal() && *gamma > 0.0);
    gamma.ok_or("write a number above 0, such as 1.5")
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    loopyard_core::units::moment(text)
        .ok_or("write a date or a time, such as 2026-03-01 or 2026-03-01T12:00:00Z")
}
