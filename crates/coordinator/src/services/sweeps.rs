//! `SweepService`.

use std::sync::Arc;

use futures::stream::BoxStream;
use loopyard_api::{
    Wire,
    pb::{self, sweep_service_server::SweepService},
};
use loopyard_core::{Controls, Money, Plan, SweepId, Task};
use tonic::{Request, Response, Status};

use super::{Answer, Authority, Services, blobs::blob_failure, watch};
use crate::scheduler::{Denial, Scheduler, Submission};

impl Services {
    async fn described(&self, id: SweepId) -> Result<Option<pb::Sweep>, Status> {
        Ok(self.status(id).await?.0.to_wire())
    }

    /// Has the scheduler act on a sweep, and describes that sweep afterwards.
    async fn steer(
        &self,
        sweep: &str,
        act: impl FnOnce(&mut Scheduler, SweepId) -> Result<(), Denial> + Send + 'static,
    ) -> Result<Option<pb::Sweep>, Status> {
        let id = self.views.resolve(sweep).await?;
        self.leader()?.decide(move |scheduler| act(scheduler, id)).await??;
        self.described(id).await
    }

    /// A blob is stored before the event that names it.
    async fn require_trees(&self, tasks: &[Task]) -> Result<(), Status> {
        let trees: Vec<_> = tasks.iter().flat_map(Task::trees).collect();
        match self.blobs.store().missing(&trees).await.map_err(blob_failure)?.first() {
            Some(tree) => Err(Status::failed_precondition(format!(
                "the tree {tree} is not stored. Send it with PutBlob first"
            ))),
            None => Ok(()),
        }
    }
}

#[tonic::async_trait]
impl SweepService for Services {
    async fn get_catalog(&self, _: Request<pb::GetCatalogRequest>) -> Answer<pb::GetCatalogResponse> {
        let catalog = match &self.authority {
            Authority::Leader { catalog, .. } => catalog.clone(),
            Authority::Reader(_) => Default::default(),
        };
        Ok(Response::new(pb::GetCatalogResponse { catalog: catalog.to_wire() }))
    }

    async fn submit_sweep(
        &self,
        request: Request<pb::SubmitSweepRequest>,
    ) -> Answer<pb::SubmitSweepResponse> {
        let pb::SubmitSweepRequest { request_id, plan, controls, resume } = request.into_inner();
        let plan =
            Plan::from_wire(plan).map_err(|error| Status::invalid_argument(format!("plan: {error}")))?;
        let controls = Option::<Controls>::from_wire(controls)?.unwrap_or_default();
        self.require_trees(&plan.tasks).await?;

        let submission = Submission {
            request: request_id,
            plan,
            controls,
            resume,
            fresh_id: SweepId::from_bytes(rand::random()),
        };
        let accepted = self.leader()?.decide(|scheduler| scheduler.submit(submission)).await??;
        self.note_sweeps(vec![accepted.id]).await;

        let sweep = self.described(accepted.id).await?;
        Ok(Response::new(pb::SubmitSweepResponse { sweep, resumed: accepted.resumed, notes: accepted.notes }))
    }

    async fn get_sweep(&self, request: Request<pb::GetSweepRequest>) -> Answer<pb::GetSweepResponse> {
        let id = self.views.resolve(&request.get_ref().sweep).await?;
        let mut plan = None;
        if request.get_ref().with_plan {
            plan = Some(Arc::clone(&self.views.sweep(id).await?.state.plan).to_wire());
        }
        Ok(Response::new(pb::GetSweepResponse { sweep: self.described(id).await?, plan }))
    }

    async fn list_sweeps(&self, _: Request<pb::ListSweepsRequest>) -> Answer<pb::ListSweepsResponse> {
        let ids: Vec<_> =
            self.views.control().await?.state.sweeps.iter().rev().map(|sweep| sweep.id).collect();

        let mut sweeps = Vec::new();
        for id in ids {
            sweeps.extend(self.described(id).await?);
        }
        Ok(Response::new(pb::ListSweepsResponse { sweeps }))
    }

    type WatchSweepStream = BoxStream<'static, Result<pb::WatchSweepResponse, Status>>;

    async fn watch_sweep(&self, request: Request<pb::WatchSweepRequest>) -> Answer<Self::WatchSweepStream> {
        let id = self.views.resolve(&request.get_ref().sweep).await?;
        Ok(Response::new(watch::follow(self.clone(), id, request.get_ref().after).await?))
    }

    async fn pause_sweep(&self, request: Request<pb::PauseSweepRequest>) -> Answer<pb::PauseSweepResponse> {
        let sweep = self.steer(&request.get_ref().sweep, Scheduler::pause).await?;
        Ok(Response::new(pb::PauseSweepResponse { sweep }))
    }

    async fn resume_sweep(
        &self,
        request: Request<pb::ResumeSweepRequest>,
    ) -> Answer<pb::ResumeSweepResponse> {
        let pb::ResumeSweepRequest { sweep, budget_usd, repeats } = request.into_inner();
        let budget = Option::<Money>::from_wire(budget_usd)?;
        let sweep = self.steer(&sweep, move |scheduler, id| scheduler.resume(id, budget, repeats)).await?;
        Ok(Response::new(pb::ResumeSweepResponse { sweep }))
    }

    async fn cancel_sweep(
        &self,
        request: Request<pb::CancelSweepRequest>,
    ) -> Answer<pb::CancelSweepResponse> {
        let pb::CancelSweepRequest { sweep, arms } = request.into_inner();
        let sweep = self.steer(&sweep, move |scheduler, id| scheduler.cancel(id, &arms)).await?;
        Ok(Response::new(pb::CancelSweepResponse { sweep }))
    }

    async fn retry_sweep(&self, request: Request<pb::RetrySweepRequest>) -> Answer<pb::RetrySweepResponse> {
        let sweep = self.steer(&request.get_ref().sweep, Scheduler::retry).await?;
        Ok(Response::new(pb::RetrySweepResponse { sweep }))
    }

    async fn regrade_sweep(
        &self,
        request: Request<pb::RegradeSweepRequest>,
    ) -> Answer<pb::RegradeSweepResponse> {
        let pb::RegradeSweepRequest { sweep, tasks } = request.into_inner();
        let tasks = Vec::<Task>::from_wire(tasks)?;
        self.require_trees(&tasks).await?;

        let id = self.views.resolve(&sweep).await?;
        let work = self.views.results(id).await?.state.graded_work();
        let sweep = self.steer(&id.to_string(), |scheduler, id| scheduler.regrade(id, tasks, work)).await?;
        Ok(Response::new(pb::RegradeSweepResponse { sweep }))
    }
}
