//! `loopyard view`.

use clap::Args;
use tonic::service::Routes;

use crate::{
    args::Place, connection::Connection, exit::Exit, listener::ListenerFlags, signals, terminal::say,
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

        say(format!("The dashboard is at {}{path}\nCtrl-C closes it.", listener.url()));
        stop.run_until_cancelled(listener.serve(Routes::default(), listener.dashboard(&connection)))
            .await
            .map_or(Ok(Exit::Done), Err)
    }
}
