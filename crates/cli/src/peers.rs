//! Tells who is at the other end of a loopback connection, for a server that has no tokens.

use std::{
    collections::HashMap,
    fs,
    net::{IpAddr, SocketAddr},
    process::Command,
    sync::Arc,
    time::Instant,
};

use loopyard_sandbox::SUPERVISOR_PATH;
use tokio::{sync::Mutex, task::spawn_blocking};

/// What a client is told that is refused.
pub(crate) const REFUSAL: &str =
    "this server answers only the user who started it, and no sandbox. To share it, start it with --tokens";

const OTHER_USER: &str = "it is not from a program of this user's";
const SANDBOX: &str = "it may be from a sandbox that has a network";

/// The state of a connection in `/proc/net/tcp`.
const ESTABLISHED: &str = "01";

/// Looks clients up. Reading the kernel's table takes long if it has thousands of connections, so all that are waiting
/// share one reading.
#[derive(Default)]
pub(crate) struct Peers(Mutex<Option<Arc<Census>>>);

/// The machine's processes and connections.
struct Census {
    begun_at: Instant,
    processes: Processes,
    /// Each connection's user and inode, by its own address and its peer's, as the kernel prints them.
    sockets: HashMap<[String; 2], (u32, String)>,
}

impl Peers {
    /// Fails unless the client is a program of this user's, or of root's, that runs in no sandbox.
    pub(crate) async fn require_own(
        &self,
        client: SocketAddr,
        server: SocketAddr,
    ) -> Result<(), &'static str> {
        let (asked_at, user) = (Instant::now(), rustix::process::getuid().as_raw());
        let mut latest = self.0.lock().await;
        if cfg!(target_os = "macos") {
            return spawn_blocking(move || require_own_by_lsof(client, user))
                .await
                .map_err(|_| OTHER_USER)?;
        }

        let census = match latest.take().filter(|census| census.begun_at > asked_at) {
            Some(census) => census,
            None => Arc::new(spawn_blocking(Census::take).await.map_err(|_| OTHER_USER)?),
        };
        *latest = Some(Arc::clone(&census));
        spawn_blocking(move || census.require_own(client, server, user)).await.map_err(|_| OTHER_USER)?
    }
}

impl Census {
    fn take() -> Self {
        // In this order, a sandbox that has ended meanwhile has taken its connection with it.
        let (begun_at, processes) = (Instant::now(), Processes::list());
        let tables =
            ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
        let socket = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, own, peer, ESTABLISHED, _, _, _, user, _, inode, ..] => {
                Some(([own.into(), peer.into()], (user.parse().ok()?, format!("socket:[{inode}]"))))
            }
            _ => None,
        };
        Self {
            begun_at,
            processes,
            sockets: tables.iter().flat_map(|table| table.lines()).filter_map(socket).collect(),
        }
    }

    fn require_own(&self, client: SocketAddr, server: SocketAddr, user: u32) -> Result<(), &'static str> {
        // A program with an IPv6 socket, as Java has, reaches an IPv4 server by a mapped address.
        let mapped = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => SocketAddr::new(ip.to_ipv6_mapped().into(), address.port()),
            IpAddr::V6(_) => address,
        };
        let ends = [[client, server], [client, server].map(mapped)];
        let (owner, inode) =
            ends.iter().find_map(|ends| self.sockets.get(&ends.map(as_listed))).ok_or(OTHER_USER)?;
        if ![user, 0].contains(owner) {
            return Err(OTHER_USER);
        }

        // A sandbox can hide its descriptors, so the holder must be found outside.
        let processes = &self.processes;
        if processes.has_networked_sandbox() && !processes.outside_sandboxes().any(|pid| holds(pid, inode)) {
            return Err(SANDBOX);
        }
        Ok(())
    }
}

/// Docker Desktop connects for its containers as the user.
fn require_own_by_lsof(client: SocketAddr, user: u32) -> Result<(), &'static str> {
    let listed = Command::new("lsof")
        .args(["-nP", "-a", "-Fcn", &format!("-u{user}"), &format!("-iTCP@{client}")])
        .output();
    let listed = String::from_utf8_lossy(&listed.map_err(|_| OTHER_USER)?.stdout).into_owned();
    match listed.split("\np").find(|process| process.contains(&format!("\nn{client}->"))) {
        Some(process) if process.contains("\nccom.docker") => Err(SANDBOX),
        Some(_) => Ok(()),
        None => Err(OTHER_USER),
    }
}

/// The kernel prints an address as words of four bytes in its own order.
fn as_listed(address: SocketAddr) -> String {
    let bytes = match address.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words: String =
        bytes.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word))).collect();
    format!("{words}:{:04X}", address.port())
}

fn holds(pid: u32, socket: &str) -> bool {
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors
        .any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target.as_os_str() == socket))
}

/// Each process's parent, and whether it is the bubblewrap of a sandbox that has this machine's network.
struct Processes(HashMap<u32, (u32, bool)>);

impl Processes {
    fn list() -> Self {
        let pids = fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Self(pids.filter_map(|pid| Some((pid, Self::inspect(pid)?))).collect())
    }

    fn inspect(pid: u32) -> Option<(u32, bool)> {
        let read = |file| {
            fs::read(format!("/proc/{pid}/{file}"))
                .ok()
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let stat = read("stat")?;
        let (name, rest) = stat.rsplit_once(')')?;
        let is_sandbox = name.ends_with("(bwrap")
            && read("cmdline")
                .is_some_and(|line| line.contains("\0--share-net\0") && line.contains(SUPERVISOR_PATH));
        Some((rest.split_whitespace().nth(1)?.parse().ok()?, is_sandbox))
    }

    fn has_networked_sandbox(&self) -> bool {
        self.0.values().any(|(_, is_sandbox)| *is_sandbox)
    }

    /// Those whose every ancestor is known, and is no sandbox. An orphan stays in its sandbox, under the supervisor.
    fn outside_sandboxes(&self) -> impl Iterator<Item = u32> {
        let parent_outside =
            |pid: &u32| self.0.get(pid).filter(|(_, is_sandbox)| !is_sandbox).map(|(parent, _)| *parent);
        let reaches_root = move |pid: &u32| {
            std::iter::successors(Some(*pid), parent_outside).take(self.0.len() + 1).any(|it| it == 0)
        };
        self.0.keys().copied().filter(reaches_root)
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn lsof_finds_a_connection_of_this_users_and_not_of_anothers() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (client, user) = (stream.local_addr().unwrap(), rustix::process::getuid().as_raw());

        assert_eq!([user, user + 1].map(|user| require_own_by_lsof(client, user)), [Ok(()), Err(OTHER_USER)]);
    }
}
