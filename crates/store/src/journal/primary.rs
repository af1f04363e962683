//! The connection to Redis's primary, which follows a failover and waits for the replicas.

use std::{sync::Arc, time::Duration};

use loopyard_core::text;
use parking_lot::{Mutex, MutexGuard};
use redis::{
    AsyncConnectionConfig, ConnectionAddr, InfoDict, IntoConnectionInfo, RedisError, TlsCertificates,
    aio::MultiplexedConnection,
    io::tcp::{TcpSettings, socket2::TcpKeepalive},
};
use tokio::time::Instant;

use super::JournalError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The crate's default of half a second is less than a large batch takes on a busy disk.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection whose other end has vanished, with its machine, is given up after about this long.
const SILENCE: Duration = Duration::from_secs(10);

/// How long one write waits for the replicas, in milliseconds.
const WAIT_MILLIS: u64 = 1000;

/// A replica that has left may have been made the primary. Only after this long is it taken to be dead.
const REPLICA_GRACE: Duration = Duration::from_secs(60);

/// While a server is not known to have replicas, it is asked this often. Any that it gains need longer to catch up.
const RECOUNT_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Primary {
    client: redis::Client,
    /// The address without its password.
    place: String,
    /// It is dropped after any error, since the address may by then lead to another server.
    connection: tokio::sync::Mutex<Option<Arc<MultiplexedConnection>>>,
    replicas: Mutex<Replicas>,
}

/// The replicas that must have a write before it is acknowledged.
#[derive(Default)]
struct Replicas {
    /// The id of the history that they follow, which is new whenever a server becomes the primary.
    history: String,
    expected: u64,
    counted_at: Option<Instant>,
    missing_since: Option<Instant>,
    /// Some managed services keep their replicas to themselves.
    cannot_be_awaited: bool,
}

/// One connection, on which `WAIT` covers the writes that were made before it.
pub(super) struct Session<'a> {
    primary: &'a Primary,
    shared: Arc<MultiplexedConnection>,
}

impl Primary {
    pub(super) fn new(address: &str, authorities: Option<Vec<u8>>) -> Result<Self, JournalError> {
        // A socket's password is in the query.
        let place = text::without_credentials(address.split('?').next().unwrap_or_default());
        match client(address, authorities) {
            Ok(client) => {
                Ok(Self { client, place, connection: Default::default(), replicas: Mutex::default() })
            }
            Err(error) => Err(JournalError::Unavailable { place, reason: error.to_string() }),
        }
    }

    /// Callers retry, with waits of their own, so a failure to connect is reported at once.
    pub(super) async fn session(&self) -> Result<Session<'_>, JournalError> {
        let mut connection = self.connection.lock().await;
        if let Some(shared) = &*connection {
            return Ok(Session { primary: self, shared: Arc::clone(shared) });
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let made = self.client.get_multiplexed_async_connection_with_config(&config).await;
        let shared = Arc::clone(connection.insert(made.map_err(|error| self.unavailable(error))?.into()));
        self.replicas().counted_at = None;
        Ok(Session { primary: self, shared })
    }

    fn replicas(&self) -> MutexGuard<'_, Replicas> {
        self.replicas.lock()
    }

    fn unavailable(&self, reason: impl ToString) -> JournalError {
        JournalError::Unavailable { place: self.place.clone(), reason: reason.to_string() }
    }
}

impl Session<'_> {
    /// A handle for one command, whose result goes through [`Self::check`].
    pub(super) fn connection(&self) -> MultiplexedConnection {
        MultiplexedConnection::clone(&self.shared)
    }

    pub(super) async fn check<T>(&self, result: Result<T, RedisError>) -> Result<T, JournalError> {
        match result {
            Ok(value) => Ok(value),
            Err(error) => Err(self.abandon(error).await),
        }
    }

    async fn abandon(&self, reason: impl ToString) -> JournalError {
        let reason = reason.to_string();
        self.primary.connection.lock().await.take_if(|current| Arc::ptr_eq(current, &self.shared));
        self.primary.unavailable(reason)
    }

    /// What a command answers, or nothing if this server does not allow it.
    pub(super) async fn ask<T: redis::FromRedisValue>(
        &self,
        command: &[&str],
    ) -> Result<Option<T>, JournalError> {
        match redis::cmd(command[0]).arg(&command[1..]).query_async(&mut self.connection()).await {
            Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => Ok(None),
            other => self.check(other).await.map(Some),
        }
    }

    /// Waits until every replica has this session's writes, since a failover may choose any of them.
    pub(super) async fn replicate(&self) -> Result<(), JournalError> {
        let is_fresh = self.primary.replicas().counted_at.is_some_and(|at| at.elapsed() < RECOUNT_INTERVAL);
        if !is_fresh {
            self.count_replicas().await?;
        }
        let expected = self.primary.replicas().expected;
        if expected == 0 {
            return Ok(());
        }

        let Some(reached) =
            self.ask::<u64>(&["WAIT", &expected.to_string(), &WAIT_MILLIS.to_string()]).await?
        else {
            tracing::warn!("Redis does not allow WAIT, so a failover can lose its last results");
            *self.primary.replicas() = Replicas { cannot_be_awaited: true, ..Replicas::default() };
            return Ok(());
        };
        if self.primary.replicas().accepts(reached) {
            return Ok(());
        }
        Err(self.abandon(format!("only {reached} of its {expected} replicas have the write")).await)
    }

    async fn count_replicas(&self) -> Result<(), JournalError> {
        let info = self.ask::<InfoDict>(&["INFO", "replication"]).await?.unwrap_or_else(|| InfoDict::new(""));
        let state = |index| info.get::<String>(&format!("slave{index}"));
        let online = (0_u32..).map_while(state).filter(|state| state.contains("state=online")).count() as u64;
        let history = info.get::<String>("master_replid").unwrap_or_default();

        let mut replicas = self.primary.replicas();
        if replicas.history != history {
            (replicas.history, replicas.expected, replicas.missing_since) = (history, 0, None);
        }
        if !replicas.cannot_be_awaited {
            replicas.expected = replicas.expected.max(online);
        }
        replicas.counted_at = Some(Instant::now());
        Ok(())
    }
}

impl Replicas {
    /// Whether a write that has reached so many is as safe as it can be made.
    fn accepts(&mut self, reached: u64) -> bool {
        if reached < self.expected {
            if self.missing_since.get_or_insert_with(Instant::now).elapsed() < REPLICA_GRACE {
                return false;
            }
            tracing::warn!("Redis has lost a replica, and results are now acknowledged with {reached}");
            self.expected = reached;
        }
        self.missing_since = None;
        true
    }
}

fn client(address: &str, authorities: Option<Vec<u8>>) -> Result<redis::Client, RedisError> {
    let tcp = TcpSettings::default().set_nodelay(true).set_keepalive(TcpKeepalive::new().with_time(SILENCE));
    #[cfg(target_os = "linux")]
    let tcp = tcp.set_user_timeout(SILENCE);

    let server = address.into_connection_info()?.set_tcp_settings(tcp);
    match authorities {
        Some(_) if !matches!(server.addr(), ConnectionAddr::TcpTls { .. }) => {
            Err((redis::ErrorKind::InvalidClientConfig, "a CA file is for an address with rediss://").into())
        }
        Some(_) => redis::Client::build_with_tls(
            server,
            TlsCertificates { client_tls: None, root_cert: authorities },
        ),
        None => redis::Client::open(server),
    }
}
