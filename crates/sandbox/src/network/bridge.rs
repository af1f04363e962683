//! The worker's end of a bridge: a second stream to a sandbox, which carries TCP connections in both directions.
//!
//! The other end is a process that the sandbox's commands may kill or replace. So it is started again when it ends, and
//! all that it sends is bounded.

use std::{collections::HashMap, io, net::SocketAddr, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use loopyard_time::Backoff;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    sync::{Semaphore, mpsc, oneshot},
    task::JoinSet,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    backend::{Dialer, Stream},
    supervisor::{
        frames::{self, Decoder, garbled},
        messages::{Codec, MAX_BRIDGED_CONNECTIONS, PACKET_BYTES, Packet, WINDOW_PACKETS},
    },
};

/// How long the other end gets to open its port, or a connection.
const PATIENCE: Duration = Duration::from_secs(60);

/// How often a stream that has ended is tried at once, before a bridge counts as impossible.
const FIRST_TRIES: u32 = 4;

/// Serves a connection that a program in the sandbox has made.
pub(crate) type Handler = Arc<dyn Fn(DuplexStream) -> BoxFuture<'static, ()> + Send + Sync>;

type ConnectRequest = (SocketAddr, oneshot::Sender<DuplexStream>);

/// An open bridge. Dropping it ends every connection.
pub(crate) struct Bridge {
    /// The port on the sandbox's loopback address.
    pub(crate) port: u16,
    pub(crate) inward: Inward,
    _task: AbortOnDropHandle<()>,
}

/// Makes connections from inside a sandbox.
#[derive(Clone)]
pub(crate) struct Inward(mpsc::Sender<ConnectRequest>);

impl Inward {
    pub(crate) async fn connect(&self, address: SocketAddr) -> io::Result<DuplexStream> {
        let (sender, opened) = oneshot::channel();
        self.0.send((address, sender)).await.map_err(|_| io::ErrorKind::NotConnected)?;
        Ok(timeout(PATIENCE, opened).await?.map_err(|_| io::ErrorKind::ConnectionRefused)?)
    }
}

impl Bridge {
    /// Opens one on a stream that cannot be made again.
    pub(crate) async fn over(stream: Stream, handler: Handler) -> io::Result<Self> {
        let (port, session) = Session::open(stream, 0).await?;
        Ok(Self::spawn(port, session, None, handler))
    }

    /// Opens one that starts its other end again, on the same port, whenever that ends.
    pub(crate) async fn dial(dialer: Arc<dyn Dialer>, handler: Handler) -> io::Result<Self> {
        let (mut backoff, mut tries) = (Backoff::default(), 1);
        loop {
            match Session::dial(&*dialer, 0).await {
                Ok((port, session)) => return Ok(Self::spawn(port, session, Some(dialer), handler)),
                Err(error) if tries == FIRST_TRIES => return Err(error),
                Err(_) => tries += 1,
            }
            backoff.wait().await;
        }
    }

    fn spawn(port: u16, first: Session, dialer: Option<Arc<dyn Dialer>>, handler: Handler) -> Self {
        let (inward, mut requests) = mpsc::channel(1);
        let serve = async move {
            let (mut session, mut backoff) = (Ok(first), Backoff::default());
            loop {
                let error = match session {
                    Ok(open) => {
                        backoff = Backoff::default();
                        open.serve(&handler, &mut requests).await
                    }
                    Err(error) => error,
                };
                tracing::debug!("a sandbox's bridge ended: {error}");
                let Some(dialer) = &dialer else { return };
                backoff.wait().await;
                session = Session::dial(&**dialer, port).await.map(|(_, session)| session);
            }
        };
        Self { port, inward: Inward(inward), _task: AbortOnDropHandle::new(tokio::spawn(serve)) }
    }
}

/// One stream's worth of a bridge.
struct Session {
    reader: PacketReader,
    outbox: mpsc::Sender<Packet>,
    /// Every task that it has started.
    tasks: JoinSet<()>,
    connections: HashMap<u64, Connection>,
    /// The worker's own connections, until they are open.
    awaited: HashMap<u64, oneshot::Sender<DuplexStream>>,
    next_own: u64,
}

struct Connection {
    inbox: mpsc::Sender<Vec<u8>>,
    credit: Arc<Semaphore>,
}

impl Session {
    async fn dial(dialer: &dyn Dialer, port: u16) -> io::Result<(u16, Self)> {
        Self::open(dialer.dial().await?, port).await
    }

    async fn open(Stream { output, mut input }: Stream, port: u16) -> io::Result<(u16, Self)> {
        let (outbox, mut packets) = mpsc::channel::<Packet>(WINDOW_PACKETS);
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            while let Some(packet) = packets.recv().await {
                let mut message = Vec::new();
                packet.put(&mut message);
                if input.write_all(&frames::encode(&message)).await.and(input.flush().await).is_err() {
                    return;
                }
            }
        });

        let mut reader = PacketReader {
            output,
            decoder: Decoder::default(),
            unparsed_bytes: 0,
            buffer: vec![0; PACKET_BYTES],
        };
        outbox.send(Packet::Listen(port.into())).await.map_err(io::Error::other)?;
        let Packet::Listen(port) = timeout(PATIENCE, reader.next()).await?? else {
            return Err(garbled("a bridge did not open its port"));
        };
        let (connections, awaited) = Default::default();
        Ok((port as u16, Self { reader, outbox, tasks, connections, awaited, next_own: 1 }))
    }

    /// Serves until the stream fails, and tells how it did.
    async fn serve(mut self, handler: &Handler, requests: &mut mpsc::Receiver<ConnectRequest>) -> io::Error {
        loop {
            let step = tokio::select! {
                packet = self.reader.next() => packet.and_then(|packet| self.receive(packet, handler)),
                Some(request) = requests.recv() => self.connect(request).await,
                Some(_) = self.tasks.join_next() => Ok(()),
            };
            if let Err(error) = step {
                return error;
            }
        }
    }

    async fn connect(&mut self, (address, opened): ConnectRequest) -> io::Result<()> {
        let connection = self.next_own;
        self.next_own += 2;
        self.awaited.insert(connection, opened);
        let packet = Packet::Connect { connection, address: address.to_string().into() };
        timeout(PATIENCE, self.outbox.send(packet)).await?.map_err(io::Error::other)
    }

    fn receive(&mut self, packet: Packet, handler: &Handler) -> io::Result<()> {
        match packet {
            Packet::Opened(id) => {
                let stream = self.add(id)?;
                match self.awaited.remove(&id) {
                    Some(waiter) => drop(waiter.send(stream)),
                    None => drop(self.tasks.spawn(handler(stream))),
                }
            }
            Packet::Data { connection, bytes } => {
                let sent = self.connections.get(&connection).map(|it| it.inbox.try_send(bytes));
                if let Some(Err(mpsc::error::TrySendError::Full(_))) = sent {
                    return Err(garbled("a bridge sent more than it may"));
                }
            }
            Packet::Ack(id) => {
                let connection =
                    self.connections.get(&id).filter(|it| it.credit.available_permits() < WINDOW_PACKETS);
                connection.inspect(|it| it.credit.add_permits(1));
            }
            Packet::Closed(id) => {
                self.awaited.remove(&id);
                self.connections.remove(&id).inspect(|it| it.credit.close());
            }
            Packet::Listen(_) | Packet::Connect { .. } => return Err(garbled("a bridge spoke out of turn")),
        }
        Ok(())
    }

    fn add(&mut self, id: u64) -> io::Result<DuplexStream> {
        self.connections.retain(|_, connection| !connection.inbox.is_closed());
        // Each has two tasks, and one that has been closed takes a while to end.
        if self.tasks.len() > 8 * MAX_BRIDGED_CONNECTIONS {
            return Err(garbled("a bridge has too many connections"));
        }

        let (ours, theirs) = tokio::io::duplex(PACKET_BYTES);
        let ((inbox, received), credit) =
            (mpsc::channel(WINDOW_PACKETS), Arc::new(Semaphore::new(WINDOW_PACKETS)));
        self.tasks.spawn(carry(id, ours, received, Arc::clone(&credit), self.outbox.clone()));
        self.connections.insert(id, Connection { inbox, credit });
        Ok(theirs)
    }
}

/// Moves one connection's bytes, until both directions have ended or either end is gone.
async fn carry(
    id: u64,
    stream: DuplexStream,
    mut received: mpsc::Receiver<Vec<u8>>,
    credit: Arc<Semaphore>,
    outbox: mpsc::Sender<Packet>,
) {
    let (mut from_worker, mut to_worker) = tokio::io::split(stream);
    let outward = async {
        while let Some(bytes) = received.recv().await.filter(|bytes| !bytes.is_empty()) {
            to_worker.write_all(&bytes).await.ok()?;
            outbox.send(Packet::Ack(id)).await.ok()?;
        }
        to_worker.shutdown().await.ok()
    };
    let inward = async {
        let mut buffer = vec![0; PACKET_BYTES];
        loop {
            credit.acquire().await.ok()?.forget();
            let count = from_worker.read(&mut buffer).await.ok()?;
            outbox.send(Packet::Data { connection: id, bytes: buffer[..count].to_vec() }).await.ok()?;
            if count == 0 {
                return Some(());
            }
        }
    };

    // An answer that came early, such as a refusal, is still sent whole.
    tokio::join!(outward, inward);
    outbox.send(Packet::Closed(id)).await.unwrap_or_default();
}

struct PacketReader {
    output: std::pin::Pin<Box<dyn tokio::io::AsyncRead + Send>>,
    decoder: Decoder,
    /// How much has been read since the last whole packet.
    unparsed_bytes: usize,
    buffer: Vec<u8>,
}

impl PacketReader {
    /// Dropping the future loses nothing.
    async fn next(&mut self) -> io::Result<Packet> {
        loop {
            if let Some(message) = self.decoder.pop()? {
                self.unparsed_bytes = 0;
                return Packet::take(&mut &message[..]);
            }
            if self.unparsed_bytes > 2 * PACKET_BYTES {
                return Err(garbled("a bridge's packet is too long"));
            }
            match self.output.read(&mut self.buffer).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => {
                    self.decoder.push(&self.buffer[..count]);
                    self.unparsed_bytes += count;
                }
            }
        }
    }
}
