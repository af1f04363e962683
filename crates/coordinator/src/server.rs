//! A coordinator, put together.

use std::{sync::Arc, time::Duration};

use loopyard_api::{
    DESCRIPTORS, MAX_MESSAGE_BYTES,
    pb::{
        admin_service_server::{self, AdminServiceServer},
        blob_service_server::{self, BlobServiceServer},
        bucket_service_server::{self, BucketServiceServer},
        result_service_server::{self, ResultServiceServer},
        schedule_service_server::{self, ScheduleServiceServer},
        sweep_service_server::{self, SweepServiceServer},
        worker_service_server::{self, WorkerServiceServer},
    },
};
use loopyard_core::{Catalog, SweepId};
use loopyard_store::{Blobs, Journal, JournalError};
use tokio::{sync::watch, task::JoinSet};
use tonic::service::Routes;
use tonic_health::ServingStatus;

use crate::{
    LeaderHandle, SweepLoader,
    backlog::Backlog,
    leader::Leader,
    permits::Permits,
    recent::Recent,
    reports,
    services::{Authority, Services},
    uploads,
    views::Views,
};

/// Whether a coordinator runs sweeps, or only shows them.
pub enum Mode {
    /// It takes over the journal, and runs its sweeps.
    Lead {
        /// The operator's providers and prices.
        catalog: Catalog,
        /// How long a lease lasts without a heartbeat.
        lease_time: Duration,
        /// Whether it lives only for one command, so that no worker can join it.
        is_embedded: bool,
        /// Reads the sweeps of schedules that follow a git branch.
        sweep_loader: Arc<dyn SweepLoader>,
    },
    /// It only reads. The function tells whether some other process is running a sweep.
    Read(Arc<dyn Fn(SweepId) -> bool + Send + Sync>),
}

/// A coordinator that is ready to serve.
pub struct Coordinator {
    routes: Routes,
    leader: Option<Leader>,
    leader_handle: Option<LeaderHandle>,
}

impl Coordinator {
    /// Recovers the journal's state, if it is to lead.
    pub async fn new(journal: Arc<dyn Journal>, blobs: Blobs, mode: Mode) -> Result<Self, JournalError> {
        let journal: Arc<dyn Journal> = Arc::new(Recent::new(journal));
        let written = watch::Sender::new(());
        let backlog = Backlog::default();
        let (leader, authority) = match mode {
            Mode::Lead { catalog, lease_time, is_embedded, sweep_loader } => {
                let public = catalog.public();
                let (leader, handle) = Leader::recover(
                    Arc::clone(&journal),
                    catalog,
                    lease_time,
                    written.clone(),
                    backlog.clone(),
                )
                .await?;
                (
                    Some(leader),
                    Authority::Leader {
                        handle,
                        permits: Arc::new(Permits::new(&public)),
                        catalog: public,
                        is_embedded,
                        sweep_loader,
                    },
                )
            }
            Mode::Read(is_running) => (None, Authority::Reader(is_running)),
        };

        let services = Services::new(
            Views::new(journal, leader.as_ref().map(Leader::control), backlog),
            blobs,
            authority,
            written,
        );
        let leader_handle = services
            .leader()
            .ok()
            .map(|handle| LeaderHandle { handle: handle.clone(), services: services.clone() });
        if let Some(leader) = &leader {
            services.note_sweeps(leader.sweeps().into_iter().collect()).await;
        }
        Ok(Self { routes: uploads::bounded(routes(services).await), leader, leader_handle })
    }

    /// The way to its scheduler, if it leads.
    pub fn leader_handle(&self) -> Option<LeaderHandle> {
        self.leader_handle.clone()
    }

    /// Its gRPC services, with health and reflection, to serve on any number of listeners.
    pub fn routes(&self) -> Routes {
        self.routes.clone()
    }

    /// Schedules until the future is dropped, which loses nothing that was acknowledged. It ends by itself
    /// only if the journal can no longer be written, as when another coordinator has taken it over.
    pub async fn run(self) -> Result<(), JournalError> {
        let Some((leader, LeaderHandle { services, .. })) = self.leader.zip(self.leader_handle) else {
            return std::future::pending().await;
        };
        let mut beside = JoinSet::new();
        beside.spawn(reports::keep_up(services));
        leader.run().await
    }
}

async fn routes(services: Services) -> Routes {
    let (reporter, health) = tonic_health::server::health_reporter();
    for name in [
        admin_service_server::SERVICE_NAME,
        sweep_service_server::SERVICE_NAME,
        result_service_server::SERVICE_NAME,
        schedule_service_server::SERVICE_NAME,
        blob_service_server::SERVICE_NAME,
        bucket_service_server::SERVICE_NAME,
        worker_service_server::SERVICE_NAME,
    ] {
        reporter.set_service_status(name, ServingStatus::Serving).await;
    }

    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Routes::new(health)
        .add_service(reflection().build_v1().expect("the embedded descriptors are valid"))
        .add_service(reflection().build_v1alpha().expect("the embedded descriptors are valid"))
        .add_service(SweepServiceServer::new(services.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(
            ScheduleServiceServer::new(services.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
        )
        .add_service(AdminServiceServer::new(services.clone()))
        .add_service(ResultServiceServer::new(services.clone()))
        .add_service(BlobServiceServer::new(services.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(BucketServiceServer::new(services.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(WorkerServiceServer::new(services).max_decoding_message_size(MAX_MESSAGE_BYTES))
}
