//! A worker's calls to its coordinator. Each is safe to repeat.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use loopyard_api::{
    Client, MAX_MESSAGE_BYTES, Transport, Wire,
    pb::{self, worker_service_client::WorkerServiceClient},
};
use loopyard_core::{Allowance, Assignment, LeaseId, LiveView, Money, Need, Offer, Update, VERSION, Wait};
use tonic::Status;

use crate::permits::Permits;

#[derive(Clone)]
pub(crate) struct Link {
    client: WorkerServiceClient<Transport>,
    pub(crate) permits: Arc<Permits>,
}

/// The answer to a heartbeat.
pub(crate) struct HeartbeatReply {
    pub(crate) revoked: Vec<LeaseId>,
    pub(crate) recalled: Vec<LeaseId>,
    /// Those whose trials someone is looking at.
    pub(crate) watched: Vec<LeaseId>,
    pub(crate) interval: Duration,
    pub(crate) lease_time: Duration,
    /// By the sweep's id.
    pub(crate) priorities: BTreeMap<String, i32>,
}

impl Link {
    pub(crate) fn new(client: &Client) -> Self {
        let client =
            WorkerServiceClient::new(client.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Self { permits: Arc::new(Permits::new(client.clone())), client }
    }

    pub(crate) async fn take_jobs(&self, offer: Offer) -> Result<Vec<Assignment>, Status> {
        let request = pb::TakeJobsRequest { version: VERSION.into(), offer: offer.to_wire() };
        Ok(Wire::from_wire(self.client.clone().take_jobs(request).await?.into_inner().assignments)?)
    }

    pub(crate) async fn heartbeat(
        &self,
        worker: &str,
        leases: Vec<LeaseId>,
        wait_reasons: Vec<String>,
        waits: Vec<Wait>,
        views: Vec<LiveView>,
    ) -> Result<HeartbeatReply, Status> {
        let request = pb::HeartbeatRequest {
            worker: worker.into(),
            leases: leases.to_wire(),
            wait_reasons,
            waits: waits.to_wire(),
            views: views.to_wire(),
        };
        let answer = self.client.clone().heartbeat(request).await?.into_inner();
        Ok(HeartbeatReply {
            revoked: Wire::from_wire(answer.revoked)?,
            recalled: Wire::from_wire(answer.recalled)?,
            watched: Wire::from_wire(answer.watched)?,
            interval: Wire::from_wire(answer.interval)?,
            lease_time: Wire::from_wire(answer.lease_time)?,
            priorities: answer.priorities,
        })
    }

    pub(crate) async fn deliver(&self, updates: Vec<Update>) -> Result<(), Status> {
        self.client.clone().deliver(pb::DeliverRequest { updates: updates.to_wire() }).await.map(drop)
    }

    pub(crate) async fn allow(&self, lease: LeaseId, spent: Money, need: Need) -> Result<Allowance, Status> {
        let request = pb::AllowRequest {
            lease: lease.to_wire(),
            spent: spent.to_wire(),
            needed: need.full.to_wire(),
            usual: need.usual.to_wire(),
            least: need.least.to_wire(),
            exposure: need.exposure.to_wire(),
        };
        Ok(Wire::from_wire(self.client.clone().allow(request).await?.into_inner())?)
    }

    pub(crate) async fn leave(&self, worker: &str) -> Result<(), Status> {
        self.client.clone().leave(pb::LeaveRequest { worker: worker.into() }).await.map(drop)
    }
}
