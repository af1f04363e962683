//! Adds stored sweeps' results to a plan's history, and orders its tasks by that.

use std::{collections::BTreeSet, sync::Arc};

use loopyard_core::Plan;
use loopyard_report::{EarlierResults, order_of_tasks};
use tonic::Status;

use super::{Services, queries::off_the_runtime};

impl Services {
    /// The order is stored with the plan, since trials' ids rest on it.
    pub(crate) async fn order_by_history(&self, plan: &mut Plan) -> Result<(), Status> {
        let Some(history) = &mut plan.history else { return Ok(()) };
        let ids = Arc::new(BTreeSet::from_iter(plan.tasks.iter().map(|task| task.id.clone())));

        for name in history.sweeps.clone() {
            // A sweep may learn from the last one of its own name, and the first has none.
            let is_own = name == plan.name;
            if is_own && self.views.control().await?.state.named(&name).next().is_none() {
                continue;
            }
            let (view, ids) = (self.views.results(self.views.resolve(&name).await?).await?, Arc::clone(&ids));
            let tasks = off_the_runtime(move || {
                let mut results = EarlierResults::default();
                view.state.rows(0).for_each(|(_, row)| results.add(row));
                results.of_best_arms(|id| ids.contains(id))
            })
            .await?;

            if tasks.is_empty() && !is_own {
                let reason =
                    format!("the history `{name}` has no model's verdict on any of this sweep's tasks");
                return Err(Status::invalid_argument(reason));
            }
            history.add(tasks);
        }

        let order = order_of_tasks(history, plan.seed, plan.tasks.iter().map(|task| &task.id));
        history.order = order.into_iter().map(|task| task as u32).collect();
        Ok(())
    }
}
