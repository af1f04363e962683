//! A TCP proxy that can lead elsewhere, cut its connections, and falter as a registry does.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

const REFUSAL: &str = "HTTP/1.1 429 Too Many Requests\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// How a TLS handshake begins.
const TLS_RECORD: u8 = 0x16;

/// It stops accepting once it is dropped.
pub struct Proxy {
    /// Where it listens.
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    target: SocketAddr,
    open: Vec<TcpStream>,
    /// How long it is to falter, and since when it has.
    outage: (Duration, Option<Instant>),
    refusals: usize,
    carried: Arc<AtomicU64>,
}

impl Proxy {
    /// Starts one at an IP address, in the calling thread's network.
    pub fn start(ip: &str, target: SocketAddr) -> Self {
        let listener = TcpListener::bind((ip, 0)).unwrap();
        let state = Arc::new(Mutex::new(State {
            target,
            open: Vec::new(),
            outage: Default::default(),
            refusals: 0,
            carried: Arc::default(),
        }));
        let proxy = Self { address: listener.local_addr().unwrap(), state };

        let state = Arc::downgrade(&proxy.state);
        thread::spawn(move || {
            for (client, state) in
                listener.incoming().flatten().map_while(|client| Some((client, Weak::upgrade(&state)?)))
            {
                thread::spawn(move || serve(client, &state));
            }
        });
        proxy
    }

    /// Has new connections lead to another address.
    pub fn point_at(&self, target: SocketAddr) {
        self.state.lock().unwrap().target = target;
    }

    /// Breaks every connection.
    pub fn cut(&self) {
        for stream in self.state.lock().unwrap().open.drain(..) {
            drop(stream.shutdown(Shutdown::Both));
        }
    }

    /// For so long after the next request, answers requests with a 429 and a reset in turn.
    pub fn falter_for(&self, time: Duration) {
        self.state.lock().unwrap().outage = (time, None);
        self.cut();
    }

    /// How many bytes it has carried, in both directions.
    pub fn carried(&self) -> u64 {
        self.state.lock().unwrap().carried.load(Relaxed)
    }

    /// How many requests it has refused while it faltered.
    pub fn refusals(&self) -> usize {
        self.state.lock().unwrap().refusals
    }
}

impl State {
    /// If it is faltering: how many requests it has refused, this one included.
    fn refuse(&mut self) -> Option<usize> {
        let (time, since) = &mut self.outage;
        let is_faltering = since.get_or_insert_with(Instant::now).elapsed() < *time;
        self.refusals += usize::from(is_faltering);
        is_faltering.then_some(self.refusals)
    }
}

fn serve(mut client: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut first = [0];
    client.peek(&mut first)?;
    let refusal = if first == [TLS_RECORD] { None } else { state.lock().unwrap().refuse() };
    match refusal {
        // Closing a socket with bytes unread resets it.
        Some(count) if count % 2 == 0 => return Ok(()),
        Some(_) => return client.read(&mut [0; 8192]).and_then(|_| client.write_all(REFUSAL.as_bytes())),
        None => {}
    }

    let server = TcpStream::connect(state.lock().unwrap().target)?;
    for stream in [&client, &server] {
        stream.set_nodelay(true)?;
        state.lock().unwrap().open.push(stream.try_clone()?);
    }
    let carried = Arc::clone(&state.lock().unwrap().carried);
    let carry = |mut from: &TcpStream, mut to: &TcpStream| {
        let mut buffer = [0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            carried.fetch_add(length as u64, Relaxed);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        drop(to.shutdown(Shutdown::Both));
    };
    thread::scope(|scope| {
        scope.spawn(|| carry(&client, &server));
        carry(&server, &client);
    });
    Ok(())
}
