//! `loopyard correlate`.

use clap::Args;
use loopyard_core::{Arm, Dimension, InputError, Metric};
use loopyard_report::Correlation;

use super::{
    printing::Printing,
    selection::{Answerer, Selection},
};
use crate::{args::Place, exit::Exit};

#[derive(Args)]
#[command(after_help = "\
Give two settings, metrics, agents or sweeps. The arms are ranked under each, and the two rankings are compared:
  loopyard correlate SWEEP --settings slice,full
  loopyard correlate SWEEP --metrics ssr,cost
  loopyard correlate SWEEP --agents lab/small,lab/large
  loopyard correlate SWEEP OTHER")]
pub(crate) struct Correlate {
    /// One or two sweeps or results files
    #[arg(required = true, num_args = 1..=2, value_name = "SWEEP|FILE")]
    subjects: Vec<String>,
    /// The two settings to compare, such as slice,full
    #[arg(long = "settings", id = "both_settings", value_name = "A,B", value_delimiter = ',')]
    settings: Vec<String>,
    /// One or two of ssr, evoscore, cost, turns, seconds and silent_decisions
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "ssr")]
    metrics: Vec<Metric>,
    /// Two agent models. The controllers are ranked with each agent, and the two rankings are compared
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    agents: Vec<String>,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    selection: Selection,
}

impl Correlate {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let counts = [self.subjects.len(), self.settings.len(), self.metrics.len(), self.agents.len()];
        if counts.into_iter().max() != Some(2) {
            let refusal = InputError::new("a correlation is between two of something");
            return Err(refusal
                .help("Name two sweeps, or give two --settings, --metrics or --agents.")
                .into());
        }

        // A list of one serves both sides.
        let own = |list: &[String], side: usize| list.get(side).or(list.first()).cloned();
        let sides = [0, 1].map(|side| {
            let mut query = self.selection.query(own(&self.subjects, side).as_slice());
            if let Some(setting) = own(&self.settings, side) {
                query.filter.settings = vec![setting];
            }
            if let Some(agent) = own(&self.agents, side) {
                query.filter.models = vec![format!("agent={agent}")];
                query.group_by.push(Dimension::Model(Some(Arm::CONTROLLER.into())));
            }
            query
        });
        let metrics = [self.metrics[0], self.metrics[self.metrics.len() - 1]];

        let correlation: Correlation = match self.selection.answerer(&sides, place).await? {
            Answerer::Coordinator(connection) => {
                connection.client.correlate([0, 1].map(|side| (sides[side].clone(), metrics[side]))).await?
            }
            Answerer::Here(aggregator) => aggregator.correlation(metrics).map_err(InputError::new)?,
        };
        self.printing.print(&correlation, correlation.document(), "Correlation")?;
        Ok(Exit::Done)
    }
}
