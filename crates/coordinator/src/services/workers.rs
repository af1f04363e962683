//! `WorkerService`.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, future, stream::BoxStream};
use loopyard_api::{
    Wire,
    pb::{self, worker_service_server::WorkerService},
    require_same_version,
};
use loopyard_core::{LeaseId, Money, Need, Offer, Update, Wait};
use tonic::{Code, Request, Response, Status, Streaming};

use super::{Answer, Authority, Services};
use crate::{permits, scheduler::Scheduler};

impl Services {
    /// Takes updates of closed sweeps. A worker that was lost may yet tell of what it spent.
    async fn deliver_late(&self, late: Vec<Update>) -> Result<(), Status> {
        let mut by_sweep = BTreeMap::<_, Vec<_>>::new();
        late.into_iter().for_each(|update| by_sweep.entry(update.lease.sweep).or_default().push(update));

        for (id, updates) in by_sweep {
            let deliver =
                |scheduler: &mut Scheduler| updates.into_iter().for_each(|update| scheduler.deliver(update));
            match self.decide_on(id, deliver).await {
                // A refusal would stop the worker, and with it other sweeps' trials.
                Err(status) if status.code() == Code::DataLoss => {
                    tracing::warn!(
                        "a worker's late spending is not added to the sweep {id}: {}",
                        status.message()
                    )
                }
                other => other?,
            }
        }
        Ok(())
    }
}

#[tonic::async_trait]
impl WorkerService for Services {
    async fn take_jobs(&self, request: Request<pb::TakeJobsRequest>) -> Answer<pb::TakeJobsResponse> {
        let pb::TakeJobsRequest { version, offer } = request.into_inner();
        require_same_version("worker", &version)?;

        let assignments = self.leader()?.lease(Offer::from_wire(offer)?).await?;
        Ok(Response::new(pb::TakeJobsResponse { assignments: assignments.to_wire() }))
    }

    async fn heartbeat(&self, request: Request<pb::HeartbeatRequest>) -> Answer<pb::HeartbeatResponse> {
        let pb::HeartbeatRequest { worker, leases, wait_reasons, waits, views } = request.into_inner();
        let (leases, waits) = (Vec::<LeaseId>::from_wire(leases)?, Vec::<Wait>::from_wire(waits)?);
        let watched = self.live_views.exchange(&leases, Wire::from_wire(views)?);

        let orders = self.leader()?.decide(move |scheduler| {
            scheduler.note_wait_reasons(&worker, wait_reasons, waits);
            scheduler.heartbeat(&worker, &leases)
        });
        let orders = orders.await?;
        Ok(Response::new(pb::HeartbeatResponse {
            revoked: orders.revoked.to_wire(),
            recalled: orders.recalled.to_wire(),
            watched: watched.to_wire(),
            interval: orders.interval.to_wire(),
            lease_time: orders.lease_time.to_wire(),
            priorities: orders
                .priorities
                .into_iter()
                .map(|(sweep, priority)| (sweep.to_string(), priority))
                .collect(),
        }))
    }

    async fn deliver(&self, request: Request<pb::DeliverRequest>) -> Answer<pb::DeliverResponse> {
        let updates = Vec::<Update>::from_wire(request.into_inner().updates)?;
        let late = self.leader()?.decide(|scheduler| {
            let (late, timely): (Vec<_>, Vec<_>) =
                updates.into_iter().partition(|update| scheduler.needs_loading(update.lease.sweep));
            timely.into_iter().for_each(|update| scheduler.deliver(update));
            late
        });

        self.deliver_late(late.await?).await?;
        Ok(Response::new(pb::DeliverResponse {}))
    }

    async fn allow(&self, request: Request<pb::AllowRequest>) -> Answer<pb::AllowResponse> {
        let pb::AllowRequest { lease, spent, needed, usual, least, exposure } = request.into_inner();
        let (lease, spent) = (LeaseId::from_wire(lease)?, Money::from_wire(spent)?);
        let need = Need {
            full: Wire::from_wire(needed)?,
            usual: Wire::from_wire(usual)?,
            least: Wire::from_wire(least)?,
            exposure: Wire::from_wire(exposure)?,
        };

        let allowance = self.leader()?.decide(move |scheduler| scheduler.allow(lease, spent, need)).await?;
        Ok(Response::new(allowance.to_wire()))
    }

    type PermitStream = BoxStream<'static, Result<pb::PermitResponse, Status>>;

    async fn permit(&self, request: Request<Streaming<pb::PermitRequest>>) -> Answer<Self::PermitStream> {
        let permits = match &self.authority {
            Authority::Leader { permits, .. } => Arc::clone(permits),
            Authority::Reader(_) => Arc::default(),
        };
        let requests = request.into_inner().scan((), |(), request| future::ready(request.ok()));
        let calls = permits::serve(permits, requests);
        Ok(Response::new(calls.map(|call| Ok(pb::PermitResponse { call })).boxed()))
    }

    async fn leave(&self, request: Request<pb::LeaveRequest>) -> Answer<pb::LeaveResponse> {
        let worker = request.into_inner().worker;
        self.leader()?.decide(move |scheduler| scheduler.leave(&worker)).await?;
        Ok(Response::new(pb::LeaveResponse {}))
    }
}
