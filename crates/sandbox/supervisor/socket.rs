//! A pod's end of the stream: a socket that outlives its connections, and the relay that leads to it.
//!
//! A node logs all that a container's first process prints. It does not log a process that is started later, so the
//! worker starts a relay, and another whenever that one's stream breaks.
//!
//! A connection opens with the worker's secret and the number of responses that it has had. The supervisor answers
//! with the number of requests that it has had. Each side then sends again only what the other lacks.

use std::{
    fs::File,
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd},
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    thread,
    time::{Duration, Instant},
};

use crate::{frames::Decoder, messages::LONGEST_ABSENCE_SECONDS, sys};

const SECRET_BYTES: usize = 16;
const GREETING_BYTES: usize = SECRET_BYTES + size_of::<u64>();
const GREETING_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection that takes nothing for this long is given up, so that the next can be accepted.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

const BUFFER_BYTES: usize = 64 << 10;

/// In the abstract namespace, where no command can remove or replace it. A pod's containers share that, so each has a name.
fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("loopyard-supervisor-{name}"))
}

pub struct Socket {
    listener: UnixListener,
    connection: Option<UnixStream>,
    /// That of the first connection, which is made before any command has run.
    secret: Option<[u8; SECRET_BYTES]>,
    connected_until: Instant,
    pub requests: u64,
    responses: u64,
    last_response: Vec<u8>,
}

impl Socket {
    pub fn listen(name: &str) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&address(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            connection: None,
            secret: None,
            connected_until: Instant::now(),
            requests: 0,
            responses: 0,
            last_response: Vec::new(),
        })
    }

    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        [self.listener.as_fd()].into_iter().chain(self.connection.as_ref().map(AsFd::as_fd)).collect()
    }

    /// How much longer the worker is waited for, if it is away.
    pub fn patience(&self) -> Option<Duration> {
        let left =
            Duration::from_secs(LONGEST_ABSENCE_SECONDS).saturating_sub(self.connected_until.elapsed());
        self.connection.is_none().then_some(left)
    }

    /// Deals with those of its [descriptors](Self::fds) that are ready. It fails once the worker has been away too long.
    pub fn fill(&mut self, ready: &[bool], buffer: &mut [u8], decoder: &mut Decoder) -> io::Result<()> {
        if let (Some(connection), [_, true]) = (&mut self.connection, ready) {
            match connection.read(buffer) {
                Ok(count @ 1..) => decoder.push(&buffer[..count]),
                _ => self.disconnect(),
            }
        }
        if ready[0] && self.accept().is_ok() {
            *decoder = Decoder::default();
        }
        if self.patience() == Some(Duration::ZERO) {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(())
        }
    }

    fn accept(&mut self) -> io::Result<()> {
        let (mut connection, _) = self.listener.accept()?;
        connection.set_read_timeout(Some(GREETING_TIMEOUT))?;
        connection.set_write_timeout(Some(WRITE_TIMEOUT))?;

        let (mut secret, mut responses) = ([0; SECRET_BYTES], [0; size_of::<u64>()]);
        connection.read_exact(&mut secret)?;
        connection.read_exact(&mut responses)?;
        if *self.secret.get_or_insert(secret) != secret {
            return Err(io::ErrorKind::PermissionDenied.into());
        }

        connection.write_all(&self.requests.to_le_bytes())?;
        if u64::from_le_bytes(responses) < self.responses {
            connection.write_all(&self.last_response)?;
        }
        self.connection = Some(connection);
        Ok(())
    }

    /// Sends a response, and keeps it in case it does not arrive.
    pub fn respond(&mut self, frames: Vec<u8>) {
        self.write(&frames);
        self.responses += 1;
        self.last_response = frames;
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if self.connection.as_mut().is_some_and(|connection| connection.write_all(bytes).is_err()) {
            self.disconnect();
        }
    }

    fn disconnect(&mut self) {
        self.connection = None;
        self.connected_until = Instant::now();
    }
}

/// Carries bytes between its own standard streams and the supervisor, until the supervisor closes the connection.
pub fn relay(name: &str) -> io::Result<()> {
    sys::refuse_tracing()?;
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);

    // The supervisor does nothing else while it waits for a greeting.
    let mut greeting = [0; GREETING_BYTES];
    input.read_exact(&mut greeting)?;
    let mut responses = UnixStream::connect_addr(&address(name)?)?;
    responses.write_all(&greeting)?;

    let mut requests = responses.try_clone()?;
    thread::Builder::new()
        .spawn(move || copy(&mut input, &mut requests).and(requests.shutdown(Shutdown::Both)))?;
    copy(&mut responses, &mut output)
}

/// `io::copy` would splice, which holds a pipe's lock while it waits for the other end.
fn copy(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count])?,
        }
    }
}
