//! The sandbox's end of a bridge: a second stream to the worker, which carries TCP connections in both directions.
//!
//! It decides nothing, and the worker trusts nothing that it says. One thread serves every connection.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    thread,
    time::Duration,
};

use crate::{
    frames::{self, Decoder},
    messages::{Codec, MAX_BRIDGED_CONNECTIONS, PACKET_BYTES, Packet, WINDOW_PACKETS},
    sys::{self, Interest},
};

/// The worker connects only to the sandbox's own servers, which answer at once or not at all.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// How long a bridge waits for the one before it to give up their port.
const BIND_TRIES: u32 = 50;
const BIND_PAUSE: Duration = Duration::from_millis(100);

/// Serves the worker that is on this process's standard streams.
pub fn over_streams() -> io::Result<()> {
    sys::refuse_tracing()?;
    serve(io::stdin().as_fd().try_clone_to_owned()?.into(), io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Serves the worker that listens at a socket, on a new thread.
pub fn over_socket(path: &Path) -> io::Result<()> {
    let socket = File::from(OwnedFd::from(UnixStream::connect(path)?));
    let output = socket.try_clone()?;
    thread::Builder::new().spawn(move || serve(socket, output)).map(drop)
}

fn serve(mut input: File, output: File) -> io::Result<()> {
    let mut bridge = Bridge { output, listener: None, connections: BTreeMap::new(), last_accepted: 0 };
    let (mut decoder, mut buffer) = (Decoder::default(), vec![0; PACKET_BYTES]);
    loop {
        let mut waits = vec![(input.as_fd(), Interest::READ)];
        waits.extend(
            bridge.listener.iter().filter(|_| bridge.has_room()).map(|it| (it.as_fd(), Interest::READ)),
        );
        waits.extend(bridge.connections.values().map(|it| (it.stream.as_fd(), it.interest())));

        if sys::ready(&waits, None)?[0] {
            match input.read(&mut buffer)? {
                0 => return Ok(()),
                count => decoder.push(&buffer[..count]),
            }
        }
        while let Some(message) = decoder.pop()? {
            bridge.receive(Packet::take(&mut &message[..])?)?;
        }
        bridge.accept()?;
        bridge.carry(&mut buffer)?;
    }
}

struct Bridge {
    output: File,
    listener: Option<TcpListener>,
    connections: BTreeMap<u64, Connection>,
    last_accepted: u64,
}

impl Bridge {
    fn has_room(&self) -> bool {
        self.connections.len() < MAX_BRIDGED_CONNECTIONS
    }

    fn send(&mut self, packet: &Packet) -> io::Result<()> {
        let mut message = Vec::new();
        packet.put(&mut message);
        self.output.write_all(&frames::encode(&message))
    }

    fn receive(&mut self, packet: Packet) -> io::Result<()> {
        match packet {
            Packet::Listen(port) => {
                let port = self.listener.insert(listen(port as u16)?).local_addr()?.port();
                return self.send(&Packet::Listen(port.into()));
            }
            Packet::Connect { connection, address } => {
                let address =
                    String::from_utf8_lossy(&address).parse::<SocketAddr>().map_err(io::Error::other)?;
                return match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                    Ok(stream) => self.add(connection, stream),
                    Err(_) => self.send(&Packet::Closed(connection)),
                };
            }
            Packet::Data { connection, bytes } => {
                self.connections.entry(connection).and_modify(|it| it.unwritten.push_back(bytes));
            }
            Packet::Ack(connection) => {
                self.connections.entry(connection).and_modify(|it| it.credit += 1);
            }
            Packet::Closed(connection) => {
                self.connections.entry(connection).and_modify(|it| it.is_abandoned = true);
            }
            Packet::Opened(_) => {}
        }
        Ok(())
    }

    fn accept(&mut self) -> io::Result<()> {
        while self.has_room()
            && let Some(Ok((stream, _))) = self.listener.as_ref().map(TcpListener::accept)
        {
            self.last_accepted += 2;
            self.add(self.last_accepted, stream)?;
        }
        Ok(())
    }

    fn add(&mut self, id: u64, stream: TcpStream) -> io::Result<()> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true).unwrap_or_default();
        let connection = Connection {
            stream,
            unwritten: VecDeque::new(),
            credit: WINDOW_PACKETS,
            has_ended: false,
            is_abandoned: false,
        };
        self.connections.insert(id, connection);
        self.send(&Packet::Opened(id))
    }

    /// Moves what can be moved on each connection, without waiting for any.
    fn carry(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        let mut packets = Vec::new();
        self.connections.retain(|id, connection| {
            let moved =
                connection.write(*id, &mut packets).and_then(|()| connection.read(*id, buffer, &mut packets));
            if moved.is_err() {
                packets.push(Packet::Closed(*id));
            }
            moved.is_ok() && !(connection.is_abandoned && connection.unwritten.is_empty())
        });
        packets.iter().try_for_each(|packet| self.send(packet))
    }
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let mut bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    for _ in 0..BIND_TRIES {
        if bound.is_err() {
            thread::sleep(BIND_PAUSE);
            bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        }
    }
    let listener = bound?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

struct Connection {
    stream: TcpStream,
    /// What the worker has sent. An empty piece marks the end.
    unwritten: VecDeque<Vec<u8>>,
    /// How many more packets the worker will take.
    credit: usize,
    /// Whether the program will send no more.
    has_ended: bool,
    /// Whether the worker has closed it. What the worker sent before that is still written.
    is_abandoned: bool,
}

impl Connection {
    fn interest(&self) -> Interest {
        Interest {
            reads: self.credit > 0 && !self.has_ended && !self.is_abandoned,
            writes: !self.unwritten.is_empty(),
        }
    }

    fn write(&mut self, id: u64, packets: &mut Vec<Packet>) -> io::Result<()> {
        while let Some(bytes) = self.unwritten.front_mut() {
            if bytes.is_empty() {
                self.stream.shutdown(Shutdown::Write)?;
            } else {
                let Some(count) = unless_blocked(self.stream.write(bytes))? else { break };
                bytes.drain(..count);
            }
            if bytes.is_empty() {
                self.unwritten.pop_front();
                packets.push(Packet::Ack(id));
            }
        }
        Ok(())
    }

    fn read(&mut self, id: u64, buffer: &mut [u8], packets: &mut Vec<Packet>) -> io::Result<()> {
        if self.interest().reads
            && let Some(count) = unless_blocked(self.stream.read(buffer))?
        {
            self.credit -= 1;
            self.has_ended = count == 0;
            packets.push(Packet::Data { connection: id, bytes: buffer[..count].to_vec() });
        }
        Ok(())
    }
}

fn unless_blocked(moved: io::Result<usize>) -> io::Result<Option<usize>> {
    match moved {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}
