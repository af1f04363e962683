//! `loopyard compare`.

mod trials;

use clap::Args;
use loopyard_core::TrialId;
use loopyard_report::Comparison;

use super::{
    printing::Printing,
    selection::{Answerer, Selection},
};
use crate::{args::Place, connection::Connection, exit::Exit, terminal::say};

const AFTER_HELP: &str = "\
Arms are matched by name. If A and B have one arm each, those two are compared whatever their names. To pick the two arms:
  loopyard compare A B --arm BEFORE --arm AFTER";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Compare {
    /// The baseline sweep or results file, or a trial
    #[arg(value_name = "A")]
    before: String,
    /// The sweep or results file to compare with the baseline, or another trial
    #[arg(value_name = "B")]
    after: String,
    /// Exit with 4 if an arm's success rate fell or its cost rose significantly. Exit with 3 if a drop could have been missed
    #[arg(long)]
    fail_on_regression: bool,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    selection: Selection,
}

impl Compare {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        if let [Ok(a), Ok(b)] = [&self.before, &self.after].map(|subject| subject.parse::<TrialId>()) {
            let pair = trials::Pair::read(&Connection::to_read(place).await?.client, [a, b]).await?;
            self.printing.print(&pair, pair.document(), "Two trials")?;
            return Ok(Exit::Done);
        }

        let sides = [self.before, self.after].map(|subject| self.selection.query(&[subject]));
        let comparison: Comparison = match self.selection.answerer(&sides, place).await? {
            Answerer::Coordinator(connection) => connection.client.compare(sides).await?,
            Answerer::Here(aggregator) => aggregator.comparison(),
        };
        self.printing.print(&comparison, comparison.document(), "Comparison")?;

        Ok(match self.fail_on_regression {
            true if comparison.has_regression() => Exit::Regression,
            true if !comparison.doubts.is_empty() => {
                say("This is no pass, since a fall could have gone unseen.");
                Exit::Incomplete
            }
            _ if comparison.arms.is_empty() => Exit::Incomplete,
            _ => Exit::Done,
        })
    }
}
