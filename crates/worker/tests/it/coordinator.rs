//! A coordinator that does what a test sets in its state, and notes there what it is told.

use std::{collections::VecDeque, time::Duration};

use futures::stream::BoxStream;
use loopyard_api::{
    Client, Wire,
    pb::{
        self,
        worker_service_server::{WorkerService, WorkerServiceServer},
    },
};
use loopyard_core::{Assignment, Update};
use tokio::{net::TcpListener, sync::watch, time::timeout};
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};

type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone, Default)]
pub(crate) struct State {
    pub(crate) jobs: VecDeque<Assignment>,
    /// Why no job is given.
    pub(crate) refusal: Option<String>,
    /// How many more deliveries fail.
    pub(crate) failing_deliveries: u32,
    /// Whether every lease is recalled.
    pub(crate) recalls: bool,

    pub(crate) updates: Vec<Update>,
    /// The leases and the reasons for waiting, in the latest heartbeat.
    pub(crate) held: Vec<pb::LeaseId>,
    pub(crate) wait_reasons: Vec<String>,
    pub(crate) has_left: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Coordinator(watch::Sender<State>);

impl Coordinator {
    pub(crate) async fn start() -> (Self, Client) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::to(&listener.local_addr().unwrap().to_string()).unwrap();

        let coordinator = Self::default();
        let server = Server::builder().add_service(WorkerServiceServer::new(coordinator.clone()));
        tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
        (coordinator, client)
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.0.send_modify(|state| result = Some(change(state)));
        result.unwrap()
    }

    pub(crate) async fn wait_until(&self, condition: impl FnMut(&State) -> bool) -> State {
        let mut states = self.0.subscribe();
        timeout(Duration::from_secs(120), states.wait_for(condition)).await.unwrap().unwrap().clone()
    }
}

#[tonic::async_trait]
impl WorkerService for Coordinator {
    async fn take_jobs(&self, _: Request<pb::TakeJobsRequest>) -> Answer<pb::TakeJobsResponse> {
        if let Some(refusal) = self.wait_until(|state| !state.jobs.is_empty()).await.refusal {
            return Err(Status::failed_precondition(refusal));
        }
        let jobs = Vec::from_iter(self.change(|state| state.jobs.pop_front()));
        Ok(Response::new(pb::TakeJobsResponse { assignments: jobs.to_wire() }))
    }

    async fn heartbeat(&self, request: Request<pb::HeartbeatRequest>) -> Answer<pb::HeartbeatResponse> {
        let pb::HeartbeatRequest { leases, wait_reasons, .. } = request.into_inner();
        let recalled = self.change(|state| {
            state.held.clone_from(&leases);
            state.wait_reasons = wait_reasons;
            if state.recalls { leases } else { Vec::new() }
        });
        Ok(Response::new(pb::HeartbeatResponse {
            recalled,
            interval: Duration::from_millis(50).to_wire(),
            lease_time: Duration::from_secs(3600).to_wire(),
            ..Default::default()
        }))
    }

    async fn deliver(&self, request: Request<pb::DeliverRequest>) -> Answer<pb::DeliverResponse> {
        let updates = Vec::<Update>::from_wire(request.into_inner().updates)?;
        self.change(|state| {
            if state.failing_deliveries > 0 {
                state.failing_deliveries -= 1;
                return Err(Status::unavailable("the journal is away"));
            }
            state.updates.extend(updates);
            Ok(Response::new(pb::DeliverResponse {}))
        })
    }

    async fn allow(&self, _: Request<pb::AllowRequest>) -> Answer<pb::AllowResponse> {
        Err(Status::unimplemented("these jobs have no budget"))
    }

    type PermitStream = BoxStream<'static, Result<pb::PermitResponse, Status>>;

    async fn permit(&self, _: Request<Streaming<pb::PermitRequest>>) -> Answer<Self::PermitStream> {
        Err(Status::unimplemented("these jobs call no model"))
    }

    async fn leave(&self, _: Request<pb::LeaveRequest>) -> Answer<pb::LeaveResponse> {
        self.change(|state| state.has_left = true);
        Ok(Response::new(pb::LeaveResponse {}))
    }
}
