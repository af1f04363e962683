//! A coordinator's part as one of several.
//!
//! A standby passes its connections on to the leader, byte for byte. So every replica can stand behind one
//! plain Service, and TLS and tokens are the leader's business alone.

use std::{convert::Infallible, time::Duration};

use clap::Args;
use loopyard_cluster::{Election, Holder};
use loopyard_coordinator::check_stores;
use loopyard_core::InputError;
use loopyard_telemetry::Monitor;
use loopyard_time::Backoff;
use tokio::{io, net::TcpStream, sync::watch, task::JoinSet, time::timeout};

use crate::{args::Place, home::Home, journal, listener::Listener};

/// A leader that is slower than this to accept a connection is probably gone.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A leader that has not reached its journal for this long gives way, since the fault may be its own node's.
pub(super) const LONGEST_OUTAGE: Duration = Duration::from_secs(90);

#[derive(Args)]
#[command(next_help_heading = "Failover, in Kubernetes")]
pub(super) struct ElectionFlags {
    /// Elect the leader with this Kubernetes Lease. A coordinator that does not hold the Lease is a standby
    #[arg(long, requires = "advertise", value_name = "NAME")]
    election: Option<String>,
    /// Where the other coordinators can reach this one
    #[arg(long, requires = "election", value_name = "HOST:PORT")]
    advertise: Option<String>,
}

pub(super) struct Candidate(Election);

impl ElectionFlags {
    pub(super) fn name(&self) -> Option<String> {
        self.election.clone()
    }

    pub(super) async fn candidate(&self) -> Result<Option<Candidate>, InputError> {
        let Some((name, address)) = self.election.as_ref().zip(self.advertise.as_ref()) else {
            return Ok(None);
        };
        let client = loopyard_cluster::connect(None).await.map_err(InputError::new)?;
        Ok(Some(Candidate(Election::new(client, name, address))))
    }
}

impl Candidate {
    /// Stands by until it is elected, and then leads. Being deposed is an error, so the process starts afresh.
    pub(super) async fn stand_by_until(
        &mut self,
        leading: impl Future<Output = anyhow::Result<Infallible>>,
        listener: &Listener,
        monitor: &Monitor,
    ) -> anyhow::Result<Infallible> {
        let (election, mut holder) = watch::channel(Holder::Unknown);
        let serving = async {
            stand_by(&mut holder, listener, monitor).await?;
            tracing::info!("elected to lead");

            tokio::select! {
                failed = leading => failed,
                _ = holder.changed() => anyhow::bail!("another coordinator has been elected"),
            }
        };
        tokio::select! {
            ended = serving => ended,
            never = self.0.stand(&election) => Ok(never),
        }
    }

    pub(super) async fn resign(self) {
        self.0.resign().await;
    }
}

/// Waits until this process could lead. Until then it is not ready, and does not stand.
pub(super) async fn wait_for_stores(place: &Place) -> anyhow::Result<()> {
    let home = Home::open(place)?;
    let (blobs, mut told, mut backoff) = (home.blobs()?, String::new(), Backoff::default());
    loop {
        let check = async { check_stores(&*journal::to_read(place, &home, &blobs).await?, &blobs).await };
        let Err(error) = check.await else { return Ok(()) };

        let words = error.to_string().lines().next().unwrap_or_default().to_owned();
        if std::mem::replace(&mut told, words) != told {
            tracing::warn!("waiting to start: {told}");
        }
        backoff.wait().await;
    }
}

async fn stand_by(
    holder: &mut watch::Receiver<Holder>,
    listener: &Listener,
    monitor: &Monitor,
) -> anyhow::Result<()> {
    loop {
        let now = holder.borrow_and_update().clone();
        match now {
            Holder::Us => return Ok(()),
            Holder::Unknown => holder.changed().await?,
            Holder::Other(leader) => {
                tracing::info!("standing by, and passing calls on to {leader}");
                // The Lease may name a leader that is gone, as after a reinstall.
                let greet = async {
                    let mut backoff = Backoff::default();
                    while !matches!(timeout(CONNECT_TIMEOUT, TcpStream::connect(&leader)).await, Ok(Ok(_))) {
                        backoff.wait().await;
                    }
                    monitor.set_ready(true);
                };
                tokio::select! {
                    changed = holder.changed() => changed?,
                    ((), never) = async { tokio::join!(greet, relay(listener, &leader)) } => match never {},
                }
            }
        }
    }
}

/// Dropping the future cuts every connection, so that its client finds the next leader at once.
async fn relay(listener: &Listener, leader: &str) -> Infallible {
    let mut relays = JoinSet::new();
    loop {
        let (mut client, leader) = (listener.accept().await, leader.to_owned());
        while relays.try_join_next().is_some() {}

        relays.spawn(async move {
            let relayed = async {
                let mut server = timeout(CONNECT_TIMEOUT, TcpStream::connect(&leader)).await??;
                server.set_nodelay(true)?;
                io::copy_bidirectional(&mut client, &mut server).await
            };
            if let Err(error) = relayed.await {
                tracing::debug!("a connection to {leader} ended: {error}");
            }
        });
    }
}
