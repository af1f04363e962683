//! The way to a coordinator: a server's, or one that is embedded in this process. Both speak gRPC.

use std::{io, sync::Arc, time::Duration};

use anyhow::Context;
use hyper_util::rt::TokioIo;
use loopyard_api::{Client, Credentials};
use loopyard_coordinator::{Coordinator, LeaderHandle, Mode, grpc_server};
use loopyard_core::{Catalog, InputError};
use loopyard_dashboard::Backend;
use loopyard_store::{Blobs, Journal, JournalError, RemoteBlobs};
use tokio::{net::UnixListener, sync::mpsc, task::JoinSet};
use tokio_stream::{
    StreamExt,
    wrappers::{ReceiverStream, UnixListenerStream},
};
use tonic::{service::Routes, transport::Endpoint};

use crate::{
    args::Place,
    credentials::{authorities, token},
    home::{Home, Lock},
    journal::{self, Mark},
    sweep_loader::FileLoader,
};

/// An embedded worker cannot vanish without its coordinator, so its leases need never run out.
const EMBEDDED_LEASE_TIME: Duration = Duration::from_secs(3600);

/// How long a command waits for a coordinator's blobs.
const BLOB_PATIENCE: Duration = Duration::from_secs(10);

const PIPE_BYTES: usize = 1 << 20;

pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) blobs: Blobs,
    /// Set if this process leads the home's journal.
    pub(crate) leadership: Option<Leadership>,
    /// An embedded coordinator and its listeners. They end when this is dropped.
    tasks: JoinSet<anyhow::Result<()>>,
}

pub(crate) struct Leadership {
    pub(crate) home: Home,
    pub(crate) lock: Lock,
    journal: Arc<dyn Journal>,
    routes: Routes,
    leader_handle: Option<LeaderHandle>,
    mark: Option<Mark>,
}

/// The client of `--server`, if that is given.
pub(crate) fn server(place: &Place) -> Result<Option<Client>, InputError> {
    let Some(address) = &place.server else { return Ok(None) };
    let credentials = Credentials { token: token(), authorities: authorities(place.ca_file.as_deref())? };
    let client = Client::with_credentials(address, &credentials);
    client.map(Some).map_err(|error| InputError::new(format!("--server: {error}")))
}

impl Connection {
    fn remote(client: Client, place: &Place) -> Self {
        if let Some(server) = place.server.as_ref().filter(|_| place.redis.is_some() || place.blobs.is_some())
        {
            tracing::warn!(
                "this asks the coordinator at {server}. For --redis and --blobs, drop --server and LOOPYARD_SERVER"
            );
        }
        Self {
            blobs: Blobs::new(RemoteBlobs::new(&client, BLOB_PATIENCE)),
            client,
            leadership: None,
            tasks: JoinSet::new(),
        }
    }

    /// For queries. It takes no lock, so it neither waits for a `run` nor holds one up.
    pub(crate) async fn to_read(place: &Place) -> anyhow::Result<Self> {
        if let Some(client) = server(place)? {
            return Ok(Self::remote(client, place));
        }
        let home = Home::open(place)?;
        let blobs = home.blobs()?;
        let journal = journal::to_read(place, &home, &blobs).await?;

        // A journal in Redis may be led from another machine.
        let is_shared = place.redis.is_some();
        let mode = Mode::Read(Arc::new(move |sweep| is_shared || home.is_running(sweep)));
        Ok(Self::embed(Coordinator::new(journal, blobs.clone(), mode).await?, blobs))
    }

    /// For changing a sweep, through whichever process leads the home's journal, or else as its leader.
    pub(crate) async fn to_steer(place: &Place, catalog: Catalog) -> anyhow::Result<Self> {
        if let Some(client) = server(place)? {
            return Ok(Self::remote(client, place));
        }
        let home = Home::open(place)?;
        match home.lock().await? {
            Some(lock) => {
                Self::lead(
                    place,
                    home,
                    lock,
                    Mode::Lead {
                        catalog,
                        lease_time: EMBEDDED_LEASE_TIME,
                        is_embedded: true,
                        sweep_loader: Arc::new(FileLoader),
                    },
                )
                .await
            }
            None => Ok(Self::remote(Client::to(&format!("unix:{}", home.socket().display()))?, place)),
        }
    }

    /// For running a sweep: on `--server`, or else as the home's leader.
    pub(crate) async fn to_run(place: &Place, catalog: Catalog) -> anyhow::Result<Self> {
        match Self::to_steer(place, catalog).await? {
            Self { leadership: None, .. } if place.server.is_none() => {
                Err(Home::open(place)?.in_use().into())
            }
            connection => Ok(connection),
        }
    }

    /// Becomes the home's coordinator.
    pub(crate) async fn lead(place: &Place, home: Home, lock: Lock, mode: Mode) -> anyhow::Result<Self> {
        let blobs = home.blobs()?;
        let (journal, mark) = journal::to_lead(place, &home, &blobs).await?;
        let coordinator = Coordinator::new(Arc::clone(&journal), blobs.clone(), mode).await?;
        let (routes, leader_handle) = (coordinator.routes(), coordinator.leader_handle());
        let mut connection = Self::embed(coordinator, blobs);

        let listener =
            listen(&home).with_context(|| format!("cannot make a socket in {}", home.path.display()))?;
        let serving =
            grpc_server().add_routes(routes.clone()).serve_with_incoming(UnixListenerStream::new(listener));
        connection.tasks.spawn(async { Ok(serving.await?) });

        connection.leadership = Some(Leadership { home, lock, journal, routes, leader_handle, mark });
        Ok(connection)
    }

    /// Serves a coordinator over pipes in memory, which no other process can reach.
    fn embed(coordinator: Coordinator, blobs: Blobs) -> Self {
        let (connect, accept) = mpsc::channel(1);
        let connector = tower::service_fn(move |_| {
            let (connect, (ours, theirs)) = (connect.clone(), tokio::io::duplex(PIPE_BYTES));
            async move { connect.send(theirs).await.map(|()| TokioIo::new(ours)).map_err(io::Error::other) }
        });
        let client =
            Client::new(Endpoint::from_static("http://embedded").connect_with_connector_lazy(connector));

        let incoming = ReceiverStream::new(accept).map(Ok::<_, io::Error>);
        let serving = grpc_server().add_routes(coordinator.routes()).serve_with_incoming(incoming);

        let mut tasks = JoinSet::new();
        tasks.spawn(async { Ok(serving.await?) });
        tasks.spawn(async { coordinator.run().await.map_err(explain_loss) });
        Self { client, blobs, leadership: None, tasks }
    }

    /// The services of the coordinator that this process leads, and the way to its scheduler.
    pub(crate) fn services(&self) -> Option<(Routes, LeaderHandle)> {
        let leadership = self.leadership.as_ref()?;
        Some((leadership.routes.clone(), leadership.leader_handle.clone()?))
    }

    /// What a dashboard needs to read and steer through this connection.
    pub(crate) fn backend(&self) -> Backend {
        Backend { client: self.client.clone(), blobs: self.blobs.clone(), leader: None, steer: None }
    }

    /// Waits for an embedded coordinator to fail, which it may never do.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        match self.tasks.join_next().await {
            Some(Ok(Err(error))) => error,
            Some(Ok(Ok(()))) => anyhow::anyhow!("the coordinator stopped"),
            Some(Err(error)) => anyhow::Error::from(error).context("the coordinator met a bug in Loopyard"),
            None => std::future::pending().await,
        }
    }

    /// Stops an embedded coordinator, and only then frees its journal for the next.
    pub(crate) async fn close(mut self) {
        self.tasks.shutdown().await;
        if let Some(Leadership { home, journal, mark, lock: _lock, .. }) = self.leadership {
            if let Err(error) = journal.shut_down().await {
                tracing::debug!("the journal is left to its next leader to tidy: {error}");
            }
            // The next leader removes a socket that is left.
            std::fs::remove_file(home.socket()).unwrap_or_default();
            if let Some(mark) = mark {
                mark.lift().await;
            }
        }
    }
}

fn listen(home: &Home) -> io::Result<UnixListener> {
    let socket = home.socket();
    if socket.exists() {
        std::fs::remove_file(&socket)?;
    }
    let listener = UnixListener::bind(&socket)?;
    std::fs::set_permissions(&socket, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(listener)
}

fn explain_loss(error: JournalError) -> anyhow::Error {
    match error {
        JournalError::Diverged { .. } => {
            anyhow::anyhow!("{error}. Start again to go on from what the journal holds")
        }
        other => other.into(),
    }
}

/// A fresh id for a request, by which a coordinator knows one that is sent again.
pub(crate) fn request_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
