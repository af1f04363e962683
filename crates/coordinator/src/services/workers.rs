//! `WorkerService`.

use loopyard_api::{
    Wire,
    pb::{self, worker_service_server::WorkerService},
};
use loopyard_core::{LeaseId, Money, Offer, Update};
use tonic::{Request, Response};

use super::{Answer, Services};

#[tonic::async_trait]
impl WorkerService for Services {
    async fn lease(&self, request: Request<pb::LeaseRequest>) -> Answer<pb::LeaseResponse> {
        let assignments = self.leader()?.lease(Offer::from_wire(request.into_inner())?).await?;
        Ok(Response::new(pb::LeaseResponse { assignments: assignments.to_wire() }))
    }

    async fn heartbeat(&self, request: Request<pb::HeartbeatRequest>) -> Answer<pb::HeartbeatResponse> {
        let pb::HeartbeatRequest { worker, leases, holdups } = request.into_inner();
        let leases = Vec::<LeaseId>::from_wire(leases)?;

        let orders = self.leader()?.decide(move |scheduler| {
            scheduler.note_holdups(&worker, holdups);
            scheduler.heartbeat(&worker, &leases)
        });
        let orders = orders.await?;
        Ok(Response::new(pb::HeartbeatResponse {
            revoked: orders.revoked.to_wire(),
            recalled: orders.recalled.to_wire(),
            interval: orders.interval.to_wire(),
        }))
    }

    async fn deliver(&self, request: Request<pb::DeliverRequest>) -> Answer<pb::DeliverResponse> {
        let updates = Vec::<Update>::from_wire(request.into_inner().updates)?;
        self.leader()?
            .decide(|scheduler| updates.into_iter().for_each(|update| scheduler.deliver(update)))
            .await?;
        Ok(Response::new(pb::DeliverResponse {}))
    }

    async fn allow(&self, request: Request<pb::AllowRequest>) -> Answer<pb::AllowResponse> {
        let pb::AllowRequest { lease, spent, needed } = request.into_inner();
        let (lease, spent, needed) =
            (LeaseId::from_wire(lease)?, Money::from_wire(spent)?, Money::from_wire(needed)?);

        let allowance = self.leader()?.decide(move |scheduler| scheduler.allow(lease, spent, needed)).await?;
        Ok(Response::new(allowance.to_wire()))
    }

    async fn leave(&self, request: Request<pb::LeaveRequest>) -> Answer<pb::LeaveResponse> {
        let worker = request.into_inner().worker;
        self.leader()?.decide(move |scheduler| scheduler.leave(&worker)).await?;
        Ok(Response::new(pb::LeaveResponse {}))
    }
}
