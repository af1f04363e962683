//! Answers a query, by pouring its sweeps' rows into an aggregator.

use loopyard_core::{Extras, Query, SweepId};
use loopyard_report::{Aggregator, Report, Totals};
use tonic::Status;

use super::Services;

/// Nearly three years of nightly sweeps.
const MAX_SWEEPS: usize = 1000;

/// Does work that may take seconds where it holds up no call.
pub(crate) async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Status> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Status::internal("the coordinator met a bug in Loopyard"))
}

impl Services {
    pub(crate) async fn report(&self, query: Query, extras: Extras) -> Result<Report, Status> {
        extras.validate().map_err(|error| Status::invalid_argument(error.0))?;
        let ids = self.sweeps_of(&query).await?;
        let (aggregator, mut names) = match ids[..] {
            [id] if Totals::can_answer(&query) => self.add_running_report(id).await?,
            _ => self.add_sweeps(Aggregator::new(query.clone()), &ids).await?,
        };

        names.dedup();
        let sweep = ids.iter().map(SweepId::to_string).collect::<Vec<_>>().join(",");
        let report =
            off_the_runtime(move || aggregator.report(sweep, Some(names.join(", ")), extras)).await?;
        self.with_standings(report, &query, &ids).await
    }

    pub(super) async fn side_by_side(&self, [first, second]: [Query; 2]) -> Result<Aggregator, Status> {
        let ids = [self.sweeps_of(&first).await?, self.sweeps_of(&second).await?];
        let (mut aggregator, _) = self.add_sweeps(Aggregator::new(first), &ids[0]).await?;
        aggregator.turn_to(second);
        Ok(self.add_sweeps(aggregator, &ids[1]).await?.0)
    }

    async fn sweeps_of(&self, query: &Query) -> Result<Vec<SweepId>, Status> {
        if !(1..=MAX_SWEEPS).contains(&query.sweeps.len()) {
            return Err(Status::invalid_argument(format!("a query names from 1 to {MAX_SWEEPS} sweeps")));
        }
        if query.rules.gamma.is_some_and(|gamma| !gamma.is_normal() || gamma < 0.0) {
            return Err(Status::invalid_argument("gamma is a number above 0"));
        }

        if query.rules.pass_at.is_some_and(|least| !least.is_finite()) {
            return Err(Status::invalid_argument("pass_at is a finite number"));
        }

        let mut ids = Vec::new();
        for wanted in &query.sweeps {
            let id = self.views.resolve(wanted).await?;
            if ids.contains(&id) {
                return Err(Status::invalid_argument(format!(
                    "the sweep {id} is named twice, and would count twice"
                )));
            }
            ids.push(id);
        }
        Ok(ids)
    }

    /// An aggregator with all of one sweep's rows as they are, and that sweep's name.
    async fn add_running_report(&self, id: SweepId) -> Result<(Aggregator, Vec<String>), Status> {
        let view = self.whole_report(id).await?;
        let names = vec![view.state.uncounted.sweep.plan.name.clone()];
        let aggregator = off_the_runtime(move || view.state.aggregator()).await?;
        if aggregator.is_empty() {
            return Err(Status::not_found(aggregator.why_empty(&names)));
        }
        Ok((aggregator, names))
    }

    /// Adds some sweeps' rows to an aggregator, and returns their names too.
    async fn add_sweeps(
        &self,
        mut aggregator: Aggregator,
        ids: &[SweepId],
    ) -> Result<(Aggregator, Vec<String>), Status> {
        let mut names = Vec::new();
        for id in ids {
            let (view, id) = (self.views.results(*id).await?, id.to_string());
            names.push(view.state.sweep.plan.name.clone());
            let fill = move || {
                view.state.rows(0).for_each(|(_, row)| aggregator.add(row, &id));
                aggregator
            };
            aggregator = off_the_runtime(fill).await?;
        }

        if aggregator.is_empty() {
            return Err(Status::not_found(aggregator.why_empty(&names)));
        }
        if let Some(flaw) = aggregator.unknown_reward() {
            return Err(Status::invalid_argument(flaw));
        }
        Ok((aggregator, names))
    }
}
