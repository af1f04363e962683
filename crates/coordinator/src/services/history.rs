//! Adds stored sweeps' results to a plan's history and leaderboard, and orders its tasks by those.

use loopyard_core::{Invalid, Plan, Query, RaceMetric, SweepId};
use loopyard_report::{EarlierResults, Report, Standings, Totals, history_of_board, order_of_tasks};
use tonic::Status;

use super::{Services, queries::off_the_runtime};

impl Services {
    /// The order is stored with the plan, since trials' ids rest on it.
    pub(crate) async fn order_by_history(&self, plan: &mut Plan) -> Result<(), Status> {
        let metric = plan.raced_on().unwrap_or_default();
        let ids: Vec<_> = plan.tasks.iter().map(|task| task.id.as_str()).collect();
        let refuse = |key: &str, name: &str, error: Invalid| {
            Status::invalid_argument(format!("the {key} `{name}` cannot be used: {error}"))
        };

        if let Some((board, setting)) = plan.leaderboard.as_mut().zip(plan.settings.first()) {
            for name in board.sweeps.clone() {
                let results = self.earlier_results("leaderboard", &name, metric).await?;
                results
                    .add_to(board, setting.as_str(), &ids)
                    .map_err(|error| refuse("leaderboard", &name, error))?;
            }
            plan.history.get_or_insert_default().add(history_of_board(&board.arms, &ids));
        }

        let Some(history) = &mut plan.history else { return Ok(()) };
        for name in history.sweeps.clone() {
            // A sweep may learn from the last one of its own name, and the first has none.
            let is_own = name == plan.name;
            if is_own && self.views.control().await?.state.named(&name).next().is_none() {
                continue;
            }
            match self.earlier_results("history", &name, metric).await?.history(&ids) {
                Ok(tasks) => history.add(tasks),
                Err(_) if is_own => {}
                Err(error) => return Err(refuse("history", &name, error)),
            }
        }
        history.order = order_of_tasks(history, plan.seed, &ids, plan.leaderboard.is_some())
            .into_iter()
            .map(|task| task as u32)
            .collect();
        plan.leaderboard
            .iter()
            .try_for_each(|board| board.validate(plan))
            .map_err(|error| Status::invalid_argument(error.0))
    }

    /// `key` is the key of the sweep file that names the sweep.
    async fn earlier_results(
        &self,
        key: &str,
        sweep: &str,
        metric: RaceMetric,
    ) -> Result<EarlierResults, Status> {
        let id = self.views.resolve(sweep).await.map_err(|status| {
            Status::new(status.code(), format!("the {key} cannot be used: {}", status.message()))
        })?;
        let view = self.views.results(id).await?;
        off_the_runtime(move || {
            let mut results = EarlierResults::new(metric);
            view.state.rows(0).for_each(|(_, row)| results.add(row));
            results
        })
        .await
    }

    /// Adds a leaderboard to the report on one whole sweep that has one. Its scores hold for no other tasks or rules.
    pub(super) async fn with_standings(
        &self,
        report: Report,
        query: &Query,
        ids: &[SweepId],
    ) -> Result<Report, Status> {
        let [id] = *ids else { return Ok(report) };
        if !Totals::can_answer(query) || self.views.sweep(id).await?.state.plan.leaderboard.is_none() {
            return Ok(report);
        }
        let view = self.views.results(id).await?;
        off_the_runtime(move || {
            match Standings::of(&view.state.sweep.plan, view.state.rows(0).map(|(_, row)| row)) {
                Some(standings) => report.with_standings(standings),
                None => report,
            }
        })
        .await
    }
}
