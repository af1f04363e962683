//! `ResultService`.

use loopyard_api::{
    Wire,
    pb::{self, result_service_server::ResultService},
};
use loopyard_core::{Setting, Stop, TrialId, Verdict};
use tonic::{Request, Response, Status};

use super::{Answer, Services};
use crate::{state::Results, views::View};

/// A page of this many rows stays within the 4 MiB that gRPC clients accept by default.
const MAX_PAGE: u32 = 2000;

impl Services {
    pub(super) async fn results_of(&self, trial: &str) -> Result<(View<Results>, u64), Status> {
        let TrialId { sweep, index } =
            trial.parse().map_err(|error| Status::invalid_argument(format!("{error}")))?;
        let results = self.views.results(self.views.resolve(&sweep.to_string()).await?).await?;
        match results.state.sweep.queue.len() {
            _ if results.state.has(index) => Ok((results, index)),
            places if index < places => Err(Status::not_found(format!(
                "the sweep {sweep} has no trial {index}. `loopyard trials {sweep}` lists those that it has"
            ))),
            trials => Err(Status::not_found(format!(
                "the sweep {sweep} has only the trials 0 to {}",
                trials.saturating_sub(1)
            ))),
        }
    }
}

#[tonic::async_trait]
impl ResultService for Services {
    async fn list_trials(&self, request: Request<pb::ListTrialsRequest>) -> Answer<pb::ListTrialsResponse> {
        let request = request.into_inner();
        let setting = Option::<Setting>::from_wire(request.setting)?;
        let (verdict, stop) =
            (Option::<Verdict>::from_wire(request.verdict)?, Option::<Stop>::from_wire(request.stop)?);
        let size = if request.page_size == 0 { MAX_PAGE } else { request.page_size.min(MAX_PAGE) };

        // A token names its sweep, so a newer one of the same name cannot slip in between two pages.
        let TrialId { sweep, index: from } = match request.page_token.as_str() {
            "" => TrialId { sweep: self.views.resolve(&request.sweep).await?, index: 0 },
            token => token
                .parse()
                .map_err(|_| Status::invalid_argument("the page token is not one that was given out"))?,
        };
        let view = self.views.results(sweep).await?;
        let (results, plan) = (&view.state, &view.state.sweep.plan);

        let matches = |trial: &u64| {
            if let Some(row) = results.imported.get(*trial as usize) {
                return request.arm.as_ref().is_none_or(|arm| *arm == row.arm)
                    && request.task.as_ref().is_none_or(|task| *task == row.task)
                    && setting.is_none_or(|it| {
                        row.setting.as_deref().unwrap_or(Setting::Full.as_str()) == it.as_str()
                    })
                    && verdict.is_none_or(|verdict| row.verdict == Some(verdict))
                    && stop.is_none_or(|stop| row.stop == Some(stop));
            }
            let (cell, (outcome, ending)) = (results.sweep.grid.cell(*trial), results.result(*trial));
            request.arm.as_ref().is_none_or(|arm| *arm == plan.arms[cell.arm].name)
                && request.task.as_ref().is_none_or(|task| task == plan.id_of(cell.subject))
                && setting.is_none_or(|setting| setting == cell.setting)
                && verdict.is_none_or(|verdict| outcome.is_some_and(|outcome| outcome.verdict == verdict))
                && stop.is_none_or(|stop| ending.is_some_and(|ending| ending.stop == stop))
        };
        let mut found = (from..results.sweep.queue.len()).filter(|place| results.has(*place)).filter(matches);

        let trials = found.by_ref().take(size as usize).map(|trial| results.row(trial).to_wire()).collect();
        let next_page_token =
            found.next().map(|index| TrialId { sweep, index }.to_string()).unwrap_or_default();
        Ok(Response::new(pb::ListTrialsResponse { trials, next_page_token }))
    }

    async fn get_trial(&self, request: Request<pb::GetTrialRequest>) -> Answer<pb::GetTrialResponse> {
        let (results, index) = self.results_of(&request.get_ref().trial).await?;
        let record = results.state.history(index).and_then(|history| history.record);
        Ok(Response::new(pb::GetTrialResponse {
            trial: results.state.row(index).to_wire(),
            record: record.to_wire(),
        }))
    }

    async fn list_rounds(&self, request: Request<pb::ListRoundsRequest>) -> Answer<pb::ListRoundsResponse> {
        let (results, index) = self.results_of(&request.get_ref().trial).await?;
        let rounds = results.state.history(index).map(|history| history.rounds.clone()).unwrap_or_default();
        Ok(Response::new(pb::ListRoundsResponse { rounds: rounds.to_wire() }))
    }
}
