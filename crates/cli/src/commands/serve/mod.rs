//! `loopyard serve`.

mod duties;
mod fleet;
mod standby;

use std::{convert::Infallible, sync::Arc, time::Duration};

use clap::Args;
use loopyard_coordinator::{Mode, ScheduleOptions};
use loopyard_core::{Catalog, InputError};
use loopyard_telemetry::Monitor;

use self::{duties::ScheduleFlags, fleet::FleetFlags, standby::ElectionFlags};
use super::providers::Providers;
use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    home::{EVERY_SWEEP, Home},
    listener::{Listener, ListenerFlags},
    service::Service,
    signals,
    sweep_loader::FileLoader,
    values,
};

#[derive(Args)]
pub(crate) struct Serve {
    /// The address for the gRPC services and the dashboard. Without --tokens it must be a loopback address
    #[arg(long, default_value = "127.0.0.1:7700", value_name = "ADDR")]
    listen: String,
    #[command(flatten)]
    providers: Providers,
    /// How long a worker can go without a heartbeat before its trials are reassigned
    #[arg(long, default_value_t = 30, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    lease_seconds: u64,
    /// Move a sweep from Redis to the blob store (--blobs) this long after it has finished [default: never]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    archive_after: Option<Duration>,
    #[command(flatten)]
    listener: ListenerFlags,
    #[command(flatten)]
    duties: ScheduleFlags,
    #[command(flatten)]
    election: ElectionFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    pub(crate) service: Service,
}

impl Serve {
    pub(crate) async fn run(self, place: &Place, monitor: &Monitor) -> anyhow::Result<Exit> {
        // A shell that points its other commands at this server may well start the server too.
        let place = &Place { server: None, election: self.election.name(), ..place.clone() };
        let (catalog, mut duties) = (self.providers.catalog(place)?, self.duties.read()?);
        if place.election.is_some() && (place.redis.is_none() || place.blobs.is_none()) {
            return Err(InputError::new("a standby must share the leader's journal and blobs")
                .help("Give --redis and --blobs.")
                .into());
        }
        if self.archive_after.is_some() && place.redis.is_none() {
            return Err(InputError::new("--archive-after moves sweeps out of Redis")
                .help("Give --redis too.")
                .into());
        }
        let listener = self.listener.open(&self.listen).await?;
        if let ScheduleOptions::All { webhooks, .. } = &mut duties {
            webhooks.dashboard = webhooks.dashboard.take().or(listener.own_url());
        }
        let (_monitor, stop) = (self.service.start(monitor).await?, signals::service_stop_token()?);

        let mut candidate = self.election.candidate().await?;
        let mut connection = None;
        let serving = async {
            let leading = self.lead(place, catalog, duties, &listener, monitor, &mut connection);
            match &mut candidate {
                Some(candidate) => {
                    standby::wait_for_stores(place).await?;
                    candidate.stand_by_until(leading, &listener, monitor).await
                }
                None => leading.await,
            }
        };
        let ended = stop.run_until_cancelled(serving).await;

        if let Some(connection) = connection {
            connection.close().await;
        }
        if let Some(candidate) = candidate {
            candidate.resign().await;
        }
        ended.transpose().map(|_| Exit::Done)
    }

    /// Leads until something fails. The caller keeps the connection, to close it however this ends.
    async fn lead(
        &self,
        place: &Place,
        catalog: Catalog,
        duties: ScheduleOptions,
        listener: &Listener,
        monitor: &Monitor,
        kept: &mut Option<Connection>,
    ) -> anyhow::Result<Infallible> {
        let home = Home::open(place)?;
        let lock = home.lock().await?.ok_or_else(|| home.in_use())?;
        lock.announce(EVERY_SWEEP)?;
        let fleet = self.fleet.connect().await?;

        let mode = Mode::Lead {
            catalog,
            lease_time: Duration::from_secs(self.lease_seconds),
            is_embedded: false,
            sweep_loader: Arc::new(FileLoader),
        };
        let connection = kept.insert(Connection::lead(place, home, lock, mode).await?);
        let (routes, leader_handle) =
            connection.services().ok_or_else(|| anyhow::anyhow!("this process does not lead"))?;
        let keeping = leader_handle.keep_schedules(duties);
        tracing::info!("listening on {}", listener.url());
        monitor.set_ready(true);
        let pages = listener.dashboard(connection.backend());

        let archiving = async {
            match self.archive_after {
                Some(after) => leader_handle.archive(after).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            error = connection.failure() => Err(error),
            error = listener.serve(routes, pages) => Err(error),
            error = leader_handle.outage(standby::LONGEST_OUTAGE), if place.election.is_some() => {
                Err(anyhow::Error::from(error).context("giving way to a standby, which may reach the journal"))
            }
            never = keeping => Ok(never),
            never = archiving => Ok(never),
            never = fleet::keep(fleet, &leader_handle) => Ok(never),
        }
    }
}
