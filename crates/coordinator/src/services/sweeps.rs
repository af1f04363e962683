//! `SweepService`.

use std::sync::Arc;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use loopyard_api::{
    Malformed, Wire,
    pb::{self, sweep_service_server::SweepService},
};
use loopyard_core::{Controls, Money, Plan, Resumption, Review, Row, SweepId, Task, TrialId, VERSION};
use tonic::{Request, Response, Status};

use super::{Answer, Authority, Services, pages::page, watch};
use crate::{
    LoadedSweep, Upload, access,
    scheduler::{RequestError, Scheduler, Submission},
    state::TrialState,
};

/// How many sweeps a list reads at once. An archived one costs a few round trips to the blob store.
const LISTED_AT_ONCE: usize = 16;

impl Services {
    async fn described(&self, id: SweepId) -> Result<Option<pb::Sweep>, Status> {
        Ok(self.status(id).await?.0.to_wire())
    }

    async fn submit(
        &self,
        request: String,
        submitter: String,
        mut plan: Plan,
        controls: Controls,
        resume: bool,
    ) -> Result<pb::SubmitSweepResponse, Status> {
        self.require_references(&plan).await?;
        self.order_by_history(&mut plan).await?;
        let submission = Submission {
            request,
            submitter,
            reused: self.reusable(&plan).await?,
            plan,
            controls,
            resume,
            fresh_id: SweepId::from_bytes(rand::random()),
        };
        let accepted = self.leader()?.decide(|scheduler| scheduler.submit(submission)).await??;
        self.note_sweeps(vec![accepted.id]).await;

        let sweep = self.described(accepted.id).await?;
        Ok(pb::SubmitSweepResponse { sweep, resumed: accepted.resumed, notes: accepted.notes })
    }

    /// Has the scheduler act on a sweep, and describes that sweep afterwards.
    async fn steer(
        &self,
        sweep: &str,
        act: impl FnOnce(&mut Scheduler, SweepId) -> Result<(), RequestError> + Send + 'static,
    ) -> Result<Option<pb::Sweep>, Status> {
        let id = self.views.resolve(sweep).await?;
        self.decide_on(id, move |scheduler| act(scheduler, id)).await??;
        self.described(id).await
    }
}

fn valid_plan(wire: Option<pb::Plan>) -> Result<Plan, Status> {
    let plan = Plan::from_wire(wire).map_err(|error| Status::invalid_argument(format!("plan: {error}")))?;
    plan.validate().map_err(|error| Status::invalid_argument(error.0))?;
    Ok(plan)
}

#[tonic::async_trait]
impl SweepService for Services {
    async fn get_catalog(&self, _: Request<pb::GetCatalogRequest>) -> Answer<pb::GetCatalogResponse> {
        let catalog = match &self.authority {
            Authority::Leader { catalog, .. } => catalog.clone(),
            Authority::Reader(_) => Default::default(),
        };
        Ok(Response::new(pb::GetCatalogResponse { catalog: catalog.to_wire(), version: VERSION.into() }))
    }

    async fn submit_sweep(
        &self,
        request: Request<pb::SubmitSweepRequest>,
    ) -> Answer<pb::SubmitSweepResponse> {
        let submitter = access::identity(&request, &request.get_ref().user);
        let pb::SubmitSweepRequest { request_id, plan, controls, resume, .. } = request.into_inner();
        let plan = valid_plan(plan)?;
        let controls = Option::<Controls>::from_wire(controls)?.unwrap_or_default();
        Ok(Response::new(self.submit(request_id, submitter, plan, controls, resume).await?))
    }

    async fn submit_sweep_file(
        &self,
        request: Request<pb::SubmitSweepFileRequest>,
    ) -> Answer<pb::SubmitSweepFileResponse> {
        let submitter = access::identity(&request, &request.get_ref().user);
        let pb::SubmitSweepFileRequest { request_id, archive, file, budget_usd, resume, .. } =
            request.into_inner();
        let Authority::Leader { catalog, sweep_loader, .. } = &self.authority else {
            return Err(Status::failed_precondition("this coordinator only reads"));
        };
        let budget = Option::<Money>::from_wire(budget_usd)?;

        let upload = Upload { archive, file: file.unwrap_or("sweep.toml".into()), budget };
        let LoadedSweep { plan, controls, mut notes } =
            sweep_loader.load_upload(upload, catalog, &self.blobs).await?;
        let mut submitted = self.submit(request_id, submitter, plan, controls, resume).await?;

        notes.append(&mut submitted.notes);
        Ok(Response::new(pb::SubmitSweepFileResponse {
            sweep: submitted.sweep,
            resumed: submitted.resumed,
            notes,
        }))
    }

    async fn forecast_sweep(
        &self,
        request: Request<pb::ForecastSweepRequest>,
    ) -> Answer<pb::ForecastSweepResponse> {
        let forecasts = self.forecast(valid_plan(request.into_inner().plan)?).await?;
        Ok(Response::new(pb::ForecastSweepResponse { forecasts: forecasts.to_wire() }))
    }

    async fn get_sweep(&self, request: Request<pb::GetSweepRequest>) -> Answer<pb::GetSweepResponse> {
        let id = self.views.resolve(&request.get_ref().sweep).await?;
        let mut plan = None;
        if request.get_ref().with_plan {
            plan = Some(Arc::clone(&self.views.sweep(id).await?.state.plan).to_wire());
        }
        Ok(Response::new(pb::GetSweepResponse { sweep: self.described(id).await?, plan }))
    }

    async fn list_sweeps(&self, request: Request<pb::ListSweepsRequest>) -> Answer<pb::ListSweepsResponse> {
        let pb::ListSweepsRequest { page_size, page_token } = request.into_inner();
        let control = self.views.control().await?;
        let latest_first = control.state.sweeps.iter().rev().map(|sweep| (u32::MAX - sweep.number, sweep.id));
        let (ids, next_page_token) = page(latest_first, page_size, &page_token)?;
        let closed_length = |id| (id, control.state.closed.get(&id).map(|closed| closed.length));
        let listed: Vec<_> = ids.into_iter().map(closed_length).collect();
        drop(control);

        let statuses = stream::iter(listed).map(|(id, closed_length)| async move {
            match closed_length {
                Some(length) => self.views.closed_status(id, length).await,
                None => Ok(self.status(id).await?.0),
            }
        });
        let sweeps = statuses.buffered(LISTED_AT_ONCE).map_ok(Wire::to_wire).try_collect().await?;
        Ok(Response::new(pb::ListSweepsResponse { sweeps, next_page_token }))
    }

    async fn list_workers(
        &self,
        request: Request<pb::ListWorkersRequest>,
    ) -> Answer<pb::ListWorkersResponse> {
        let pb::ListWorkersRequest { page_size, page_token, with_lost } = request.into_inner();
        let present = self.workers().await?;
        let lost = if with_lost { self.lost_workers(&present).await?.to_wire() } else { Vec::new() };
        let workers = present.into_iter().map(|worker| (worker.name.clone(), worker));
        let (workers, next_page_token) = page(workers, page_size, &page_token)?;
        Ok(Response::new(pb::ListWorkersResponse { workers: workers.to_wire(), next_page_token, lost }))
    }

    async fn delete_sweep(
        &self,
        request: Request<pb::DeleteSweepRequest>,
    ) -> Answer<pb::DeleteSweepResponse> {
        // A name would mean another sweep if the call were repeated.
        let id: SweepId = request.get_ref().sweep.parse().map_err(|_| {
            Status::invalid_argument("a sweep is deleted by its whole id, and not by a name or a prefix")
        })?;
        if !self.views.control().await?.state.deleted.contains(&id) {
            self.views.resolve(&id.to_string()).await?;
        }
        self.leader()?.decide(move |scheduler| scheduler.delete(id)).await??;
        drop(self.views.control().await?);
        Ok(Response::new(pb::DeleteSweepResponse {}))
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
        let pb::ResumeSweepRequest { sweep, budget_usd, repeats, priority } = request.into_inner();
        let resumption = Resumption { budget: Option::<Money>::from_wire(budget_usd)?, repeats, priority };
        let sweep = self.steer(&sweep, move |scheduler, id| scheduler.resume(id, resumption)).await?;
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
        self.require_blobs(tasks.iter().flat_map(Task::blobs)).await?;

        let id = self.views.resolve(&sweep).await?;
        let (work, seen) = {
            let results = &self.views.results(id).await?.state;
            (results.graded_work(), results.sweep.finished_at)
        };
        let sweep = self
            .steer(&id.to_string(), move |scheduler, id| scheduler.regrade(id, tasks, work, seen))
            .await?;
        Ok(Response::new(pb::RegradeSweepResponse { sweep }))
    }

    async fn list_reviews(
        &self,
        request: Request<pb::ListReviewsRequest>,
    ) -> Answer<pb::ListReviewsResponse> {
        let pb::ListReviewsRequest { sweep, page_size, page_token } = request.into_inner();
        let id = self.views.resolve(&sweep).await?;
        let sweep = &self.views.sweep(id).await?.state;
        let waiting =
            sweep.begun.keys().filter(|index| sweep.queue.get(**index) == Some(TrialState::InReview));
        let trials = waiting.map(|&index| (index, TrialId { sweep: id, index }.to_string()));
        let (trials, next_page_token) = page(trials, page_size, &page_token)?;
        Ok(Response::new(pb::ListReviewsResponse { trials, next_page_token }))
    }

    async fn review_trial(
        &self,
        request: Request<pb::ReviewTrialRequest>,
    ) -> Answer<pb::ReviewTrialResponse> {
        let pb::ReviewTrialRequest { trial, review, seen } = request.into_inner();
        let (trial, review) = (TrialId::from_wire(trial)?, Review::from_wire(review)?);
        let sweep = self
            .steer(&trial.sweep.to_string(), move |scheduler, _| scheduler.review(trial, review, &seen))
            .await?;
        Ok(Response::new(pb::ReviewTrialResponse { sweep }))
    }

    async fn rule_trial(&self, request: Request<pb::RuleTrialRequest>) -> Answer<pb::RuleTrialResponse> {
        let by = access::identity(&request, &request.get_ref().user);
        let pb::RuleTrialRequest { trial, is_cheat, why, .. } = request.into_inner();
        let id = TrialId::from_wire(trial.clone())?;
        drop(self.results_of(&trial).await?);

        self.steer(&id.sweep.to_string(), move |scheduler, _| scheduler.rule(id, is_cheat, why, by)).await?;
        Ok(Response::new(pb::RuleTrialResponse { trial: self.row_and_record(&trial).await?.0.to_wire() }))
    }

    async fn store_scan(&self, request: Request<pb::StoreScanRequest>) -> Answer<pb::StoreScanResponse> {
        let pb::StoreScanRequest { sweep, scanned_by, trials } = request.into_inner();
        let scanned =
            |it: pb::ScannedTrial| Ok((TrialId::from_wire(it.trial)?, Vec::from_wire(it.suspicions)?));
        let trials = trials.into_iter().map(scanned).collect::<Result<_, Malformed>>()?;

        self.steer(&sweep, move |scheduler, id| scheduler.store_scan(id, scanned_by, trials)).await?;
        Ok(Response::new(pb::StoreScanResponse {}))
    }

    async fn import_sweep(
        &self,
        request: Request<pb::ImportSweepRequest>,
    ) -> Answer<pb::ImportSweepResponse> {
        let pb::ImportSweepRequest { request_id, name, rows } = request.into_inner();
        let (rows, fresh_id) = (Vec::<Row>::from_wire(rows)?, SweepId::from_bytes(rand::random()));
        let id = self
            .leader()?
            .decide(move |scheduler| scheduler.import(request_id, name, &rows, fresh_id))
            .await??;
        self.note_sweeps(vec![id]).await;
        Ok(Response::new(pb::ImportSweepResponse { sweep: self.described(id).await? }))
    }
}
