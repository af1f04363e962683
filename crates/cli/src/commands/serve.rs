//! `loopyard serve`.

use std::{net::SocketAddr, time::Duration};

use clap::Args;
use loopyard_coordinator::Mode;
use loopyard_core::Refusal;
use tokio::net::{TcpListener, lookup_host};

use super::sweep_file::Providers;
use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    home::{EVERY_SWEEP, Home},
    signals,
};

#[derive(Args)]
pub(crate) struct Serve {
    /// The address to listen on, which must be a loopback one
    #[arg(long, default_value = "127.0.0.1:7700", value_name = "ADDR")]
    listen: String,
    #[command(flatten)]
    providers: Providers,
    /// How long a silent worker keeps its trials
    #[arg(long, default_value_t = 30, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    lease_seconds: u64,
}

impl Serve {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        // A shell that points its other commands at this server may well start the server too.
        let place = &Place { home: place.home.clone(), server: None, redis: place.redis.clone() };
        let catalog = self.providers.catalog(place)?;
        let listener = self.bind().await?;
        let (address, stop) = (listener.local_addr()?, signals::stop_token()?);

        let home = Home::open(place)?;
        let lock = home.lock().await?.ok_or_else(|| home.in_use())?;
        lock.announce(EVERY_SWEEP)?;

        let mode =
            Mode::Lead { catalog, lease_time: Duration::from_secs(self.lease_seconds), is_embedded: false };
        let mut connection = Connection::lead(place, home, lock, mode).await?;
        connection.serve(listener);
        tracing::info!("listening on http://{address}");

        let failure = stop.run_until_cancelled(connection.failure()).await;
        connection.close().await;
        failure.map_or(Ok(Exit::Done), Err)
    }

    async fn bind(&self) -> Result<TcpListener, Refusal> {
        let refuse = |reason: &dyn std::fmt::Display| {
            Refusal::new(format!("cannot listen on {}: {reason}", self.listen))
        };
        let addresses =
            lookup_host(&self.listen).await.map_err(|error| refuse(&error).help("Write HOST:PORT."))?;
        let addresses: Vec<SocketAddr> = addresses.collect();

        if !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(refuse(&"this version has no access control, so anyone could spend your keys")
                .help("Listen on 127.0.0.1, and let other machines in through an SSH tunnel."));
        }
        TcpListener::bind(&addresses[..])
            .await
            .map_err(|error| refuse(&error).help("Choose another port with --listen."))
    }
}
