//! The calls that users make, in Loopyard's own types.

use std::time::Duration;

use futures::{Stream, StreamExt};
use loopyard_core::{
    Catalog, Collected, Controls, Forecast, Invalid, Money, News, Plan, Resumption, Review, Row, Suspicion,
    SweepId, SweepStatus, Task, WorkerStatus,
};
use tonic::{Status, transport::Channel};

use crate::{
    Bearer, Credentials, MAX_MESSAGE_BYTES, Transport, Wire,
    pb::{
        self, admin_service_client::AdminServiceClient, blob_service_client::BlobServiceClient,
        sweep_service_client::SweepServiceClient,
    },
    require_same_version, transport,
};

/// A connection to a coordinator. It reconnects by itself, and is cheap to clone.
#[derive(Debug, Clone)]
pub struct Client {
    channel: Channel,
    bearer: Bearer,
}

/// The answer to a submitted plan.
#[derive(Debug, Clone)]
pub struct Submitted {
    /// The sweep that runs it.
    pub sweep: SweepStatus,
    /// Whether that is an earlier one.
    pub resumed: bool,
    /// What the submitter should know.
    pub notes: Vec<String>,
}

impl Client {
    /// A client over a channel that the caller made.
    pub fn new(channel: Channel) -> Self {
        Self { channel, bearer: Bearer::default() }
    }

    /// A client of `http://HOST:PORT`, `https://HOST:PORT`, `HOST:PORT` or `unix:PATH`, which connects on
    /// its first call.
    pub fn to(address: &str) -> Result<Self, Invalid> {
        Self::with_credentials(address, &Credentials::default())
    }

    /// The same, with a token, or authorities of its own.
    pub fn with_credentials(address: &str, credentials: &Credentials) -> Result<Self, Invalid> {
        let channel = transport::endpoint(address, credentials)?.connect_lazy();
        Ok(Self { channel, bearer: Bearer::of(credentials)? })
    }

    /// The bare channel, which sends no token.
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    /// The channel with the token, for the services that this type has no methods for.
    pub fn transport(&self) -> Transport {
        Transport::new(self.channel(), self.bearer.clone())
    }

    pub(crate) fn sweeps(&self) -> SweepServiceClient<Transport> {
        SweepServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Removes, or in a dry run counts, the blobs that nothing names and that are older than the grace.
    pub async fn collect_garbage(&self, grace: Duration, dry_run: bool) -> Result<Collected, Status> {
        let request = pb::CollectGarbageRequest { grace: grace.to_wire(), dry_run };
        received(AdminServiceClient::new(self.transport()).collect_garbage(request).await?.into_inner())
    }

    /// The providers, aliases and prices that a plan may name.
    pub async fn catalog(&self) -> Result<Catalog, Status> {
        received(self.sweeps().get_catalog(pb::GetCatalogRequest {}).await?.into_inner().catalog)
    }

    /// Fails if this client may not store the trees that a plan needs.
    pub async fn require_storing(&self) -> Result<(), Status> {
        BlobServiceClient::new(self.transport())
            .find_missing_blobs(pb::FindMissingBlobsRequest::default())
            .await
            .map(drop)
    }

    /// Submits a plan whose trees are stored. With `resume`, this user's unfinished sweep of it goes on instead.
    pub async fn submit(
        &self,
        request_id: String,
        user: String,
        plan: Plan,
        controls: Controls,
        resume: bool,
    ) -> Result<Submitted, Status> {
        let coordinator = self.sweeps().get_catalog(pb::GetCatalogRequest {}).await?.into_inner();
        require_same_version("coordinator", &coordinator.version)?;

        let request = pb::SubmitSweepRequest {
            request_id,
            user,
            plan: plan.to_wire(),
            controls: controls.to_wire(),
            resume,
        };
        let answer = self.sweeps().submit_sweep(request).await?.into_inner();
        Ok(Submitted { sweep: received(answer.sweep)?, resumed: answer.resumed, notes: answer.notes })
    }

    /// What a plan would take, going by earlier trials.
    pub async fn forecast(&self, plan: Plan) -> Result<Vec<Forecast>, Status> {
        let request = pb::ForecastSweepRequest { plan: plan.to_wire() };
        received(self.sweeps().forecast_sweep(request).await?.into_inner().forecasts)
    }

    /// One sweep's progress.
    pub async fn sweep(&self, sweep: &str) -> Result<SweepStatus, Status> {
        let request = pb::GetSweepRequest { sweep: sweep.into(), with_plan: false };
        received(self.sweeps().get_sweep(request).await?.into_inner().sweep)
    }

    /// One sweep's plan.
    pub async fn plan(&self, sweep: &str) -> Result<Plan, Status> {
        let request = pb::GetSweepRequest { sweep: sweep.into(), with_plan: true };
        received(self.sweeps().get_sweep(request).await?.into_inner().plan)
    }

    /// Every sweep, the latest first.
    pub async fn list(&self) -> Result<Vec<SweepStatus>, Status> {
        received(self.sweeps().list_sweeps(pb::ListSweepsRequest::default()).await?.into_inner().sweeps)
    }

    /// A sweep's news after a cursor, or from now on, each with its own cursor.
    pub async fn watch(
        &self,
        sweep: &str,
        after: Option<u64>,
    ) -> Result<impl Stream<Item = Result<(u64, News), Status>> + use<>, Status> {
        let stream = self.sweeps().watch_sweep(pb::WatchSweepRequest { sweep: sweep.into(), after }).await?;
        Ok(stream.into_inner().map(|item| item.and_then(|item| Ok((item.cursor, received(item.news)?)))))
    }

    /// Pauses a sweep.
    pub async fn pause(&self, sweep: &str) -> Result<SweepStatus, Status> {
        received(
            self.sweeps()
                .pause_sweep(pb::PauseSweepRequest { sweep: sweep.into() })
                .await?
                .into_inner()
                .sweep,
        )
    }

    /// Resumes a sweep, perhaps with a new budget or more repeats.
    pub async fn resume(
        &self,
        sweep: &str,
        budget: Option<Money>,
        repeats: Option<u32>,
    ) -> Result<SweepStatus, Status> {
        self.resume_with(sweep, Resumption { budget, repeats, priority: None }).await
    }

    /// Resumes a sweep, with any of the changes that it can take.
    pub async fn resume_with(
        &self,
        sweep: &str,
        Resumption { budget, repeats, priority }: Resumption,
    ) -> Result<SweepStatus, Status> {
        let request =
            pb::ResumeSweepRequest { sweep: sweep.into(), budget_usd: budget.to_wire(), repeats, priority };
        received(self.sweeps().resume_sweep(request).await?.into_inner().sweep)
    }

    /// Cancels the named arms of a sweep, or with none named, all of it.
    pub async fn cancel(&self, sweep: &str, arms: Vec<String>) -> Result<SweepStatus, Status> {
        let request = pb::CancelSweepRequest { sweep: sweep.into(), arms };
        received(self.sweeps().cancel_sweep(request).await?.into_inner().sweep)
    }

    /// Queues a sweep's ungraded trials again.
    pub async fn retry(&self, sweep: &str) -> Result<SweepStatus, Status> {
        received(
            self.sweeps()
                .retry_sweep(pb::RetrySweepRequest { sweep: sweep.into() })
                .await?
                .into_inner()
                .sweep,
        )
    }

    /// Queues a sweep's stored work for grading, by the new tests of these tasks.
    pub async fn regrade(&self, sweep: &str, tasks: Vec<Task>) -> Result<SweepStatus, Status> {
        let request = pb::RegradeSweepRequest { sweep: sweep.into(), tasks: tasks.to_wire() };
        received(self.sweeps().regrade_sweep(request).await?.into_inner().sweep)
    }

    /// The ids of a sweep's trials that wait for a person's review.
    pub async fn reviews(&self, sweep: &str) -> Result<Vec<String>, Status> {
        Ok(self
            .sweeps()
            .list_reviews(pb::ListReviewsRequest { sweep: sweep.into(), ..Default::default() })
            .await?
            .into_inner()
            .trials)
    }

    /// Answers one of those, unless its record's name no longer starts with `seen`.
    pub async fn review(&self, trial: &str, review: Review, seen: &str) -> Result<SweepStatus, Status> {
        let request =
            pb::ReviewTrialRequest { trial: trial.into(), review: review.to_wire(), seen: seen.into() };
        received(self.sweeps().review_trial(request).await?.into_inner().sweep)
    }

    /// Stores a person's ruling on a trial, and gives its row as it then stands.
    pub async fn rule(&self, trial: &str, is_cheat: bool, why: &str, user: &str) -> Result<Row, Status> {
        let request =
            pb::RuleTrialRequest { trial: trial.into(), is_cheat, why: why.into(), user: user.into() };
        received(self.sweeps().rule_trial(request).await?.into_inner().trial)
    }

    /// Stores what one scanner found in some trials, each under its id.
    pub async fn store_scan(
        &self,
        sweep: &str,
        scanned_by: Option<String>,
        trials: Vec<(String, Vec<Suspicion>)>,
    ) -> Result<(), Status> {
        let scanned = |(trial, found): (String, Vec<Suspicion>)| pb::ScannedTrial {
            trial,
            suspicions: found.to_wire(),
        };
        let request = pb::StoreScanRequest {
            sweep: sweep.into(),
            scanned_by,
            trials: trials.into_iter().map(scanned).collect(),
        };
        self.sweeps().store_scan(request).await.map(drop)
    }

    /// Stores results that were made elsewhere, as a sweep.
    pub async fn import(
        &self,
        request_id: String,
        name: String,
        rows: Vec<Row>,
    ) -> Result<SweepStatus, Status> {
        let request = pb::ImportSweepRequest { request_id, name, rows: rows.to_wire() };
        received(self.sweeps().import_sweep(request).await?.into_inner().sweep)
    }

    /// Deletes a sweep that is over.
    pub async fn delete(&self, sweep: SweepId) -> Result<(), Status> {
        self.sweeps().delete_sweep(pb::DeleteSweepRequest { sweep: sweep.to_string() }).await.map(drop)
    }

    /// The workers, and what each is doing.
    pub async fn workers(&self) -> Result<Vec<WorkerStatus>, Status> {
        received(self.sweeps().list_workers(pb::ListWorkersRequest::default()).await?.into_inner().workers)
    }
}

pub(crate) fn received<W, T: Wire<W>>(wire: W) -> Result<T, Status> {
    T::from_wire(wire)
        .map_err(|error| Status::internal(format!("cannot read the coordinator's answer: {error}")))
}
