//! `loopyard view`.

use std::sync::Arc;

use clap::Args;
use futures::FutureExt;
use loopyard_api::Client;
use loopyard_core::Catalog;
use loopyard_dashboard::{Action, Steer};
use tokio::sync::Mutex;
use tonic::{Status, service::Routes};

use crate::{
    args::Place, connection::Connection, exit::Exit, home::Home, listener::ListenerFlags, signals,
    terminal::say,
};

#[derive(Args)]
pub(crate) struct View {
    /// Print the URL of this sweep's page
    sweep: Option<String>,
    /// The address to listen on. Without --tokens it must be a loopback address
    #[arg(long, default_value = "127.0.0.1:7701", value_name = "ADDR")]
    listen: String,
    #[command(flatten)]
    listener: ListenerFlags,
}

impl View {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_read(place).await?;
        let path = match &self.sweep {
            Some(sweep) => format!("/sweeps/{}", connection.client.sweep(sweep).await?.id),
            None => connection.client.list().await.map(|_| "/".into())?,
        };
        let (listener, stop) = (self.listener.open(&self.listen).await?, signals::service_stop_token()?);

        // The way to a home's socket may go through a descriptor that the home holds.
        let home = place.server.is_none().then(|| Home::open(place)).transpose()?;
        let mut backend = connection.backend();
        if let Some(home) = &home {
            backend.leader = Some(Client::to(&format!("unix:{}", home.socket().display()))?);
            backend.steer = Some(steering(place));
        }

        say(format!("The dashboard is at {}{path}\nCtrl-C closes it.", listener.url()));
        stop.run_until_cancelled(listener.serve(Routes::default(), listener.dashboard(backend)))
            .await
            .map_or(Ok(Exit::Done), Err)
    }
}

/// Makes each change as a command would: through the process that leads the home, or else as its leader for a moment.
fn steering(place: &Place) -> Steer {
    let place = Arc::new(Mutex::new(place.clone()));
    Arc::new(move |action: Action| {
        let place = Arc::clone(&place);
        async move {
            // One at a time, since a second would go through the first's coordinator as that closes.
            let place = place.lock().await;
            let connection = Connection::to_steer(&place, Catalog::default()).await;
            let connection = connection.map_err(|error| Status::unavailable(format!("{error:#}")))?;
            let performed = action.perform(&connection.client).await;
            connection.close().await;
            performed
        }
        .boxed()
    })
}
