//! A port on the sandbox's loopback address, whose connections' bytes are carried to the worker and back.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::fd::{AsFd, BorrowedFd},
    thread,
    time::{Duration, Instant},
};

use crate::messages::Response;

/// Past so many open connections, the oldest is closed.
const MAX_CONNECTIONS: usize = 64;

/// The most that is carried in one response, in bytes.
const PIECE_BYTES: usize = 512 << 10;

/// How long a client gets to take its answer, and the pause while it does not. The worker waits far longer.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_PAUSE: Duration = Duration::from_millis(1);

pub struct Tunnel {
    listener: TcpListener,
    connections: BTreeMap<u64, TcpStream>,
    /// Those whose clients will send no more. Some still wait for an answer.
    half_closed: BTreeMap<u64, TcpStream>,
    accepted: u64,
}

impl Tunnel {
    pub fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, connections: BTreeMap::new(), half_closed: BTreeMap::new(), accepted: 0 })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    /// What becomes readable when there is something to hear.
    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.connections.values().map(AsFd::as_fd).chain([self.listener.as_fd()])
    }

    /// What has come on the oldest connection that has anything. It does not wait.
    pub fn hear(&mut self) -> Option<Response> {
        while self.connections.len() <= MAX_CONNECTIONS
            && let Ok((stream, _)) = self.listener.accept()
        {
            self.accepted += 1;
            self.connections.extend(stream.set_nonblocking(true).ok().map(|()| (self.accepted, stream)));
        }
        if self.connections.len() > MAX_CONNECTIONS {
            return self
                .connections
                .pop_first()
                .map(|(connection, _)| Response::Heard { connection, bytes: Vec::new() });
        }

        let mut bytes = vec![0; PIECE_BYTES];
        let (connection, count) =
            self.connections.iter_mut().find_map(|(id, stream)| match stream.read(&mut bytes) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => None,
                read => Some((*id, read.unwrap_or(0))),
            })?;
        if count == 0 {
            self.half_closed.extend(self.connections.remove_entry(&connection));
            if self.half_closed.len() > MAX_CONNECTIONS {
                self.half_closed.pop_first();
            }
        }
        bytes.truncate(count);
        Some(Response::Heard { connection, bytes })
    }

    /// Writes to a connection, and closes it after the last part.
    pub fn answer(&mut self, connection: u64, bytes: &[u8], is_last: bool) {
        for streams in [&mut self.connections, &mut self.half_closed] {
            streams.get_mut(&connection).into_iter().for_each(|stream| write(stream, bytes));
            if is_last {
                streams.remove(&connection);
            }
        }
    }
}

/// A client that has gone, or does not read, goes without.
fn write(stream: &mut TcpStream, mut bytes: &[u8]) {
    let deadline = Instant::now() + WRITE_TIMEOUT;
    while !bytes.is_empty() && Instant::now() < deadline {
        match stream.write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(WRITE_PAUSE),
            Err(_) => return,
        }
    }
}
