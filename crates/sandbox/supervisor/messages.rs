//! What a worker and a supervisor say to each other. Both sides compile this file.
//!
//! The supervisor is embedded in the worker that talks to it, so the encoding has no version.

use std::io;

use super::frames::garbled;

/// A batch of entries is closed once it holds this many bytes, which bounds the supervisor's memory.
pub const BATCH_BYTES: usize = 2 << 20;

/// A longer file is sent to the worker in chunks of exactly this many bytes, which is how the worker stores it.
pub const CHUNK_BYTES: usize = 1 << 20;

/// How much of a file's start is listed with it: enough to tell a compiler's output.
pub const HEAD_BYTES: u64 = 8;

/// The targets of a `Dial` whose addresses only a pod knows.
pub const API_SERVER: &str = "the Kubernetes API server";
pub const NAME_SERVER: &str = "the cluster's name server";

/// Where a sealed pod has the resolver settings that its cluster gave it.
pub const CLUSTER_RESOLVER_PATH: &str = "/.loopyard/resolv.conf";

/// Where a `local` sandbox has its control group for memory.
pub const CGROUP_PATH: &str = "/.loopyard/cgroup";

/// The kernel's limit on a sandbox's memory is this far above the task's, so that the supervisor acts first.
pub const MEMORY_HEADROOM_BYTES: u64 = 256 << 20;

/// How long a pod's supervisor waits for its worker to connect again, in seconds.
pub const LONGEST_ABSENCE_SECONDS: u64 = 12 * 60;

/// Where a sandbox has the supervisor.
pub const SUPERVISOR_PATH: &str = "/.loopyard/supervisor";

/// The variable in which a container is told how its image starts, as JSON in hexadecimal.
pub const IMAGE_VARIABLE: &str = "LOOPYARD_IMAGE";

/// The most bytes in one of a bridge's packets, and how many of those a connection may have unacknowledged.
pub const PACKET_BYTES: usize = 64 << 10;
pub const WINDOW_PACKETS: usize = 8;

/// The most connections that a bridge carries at once. Further ones wait to be accepted.
pub const MAX_BRIDGED_CONNECTIONS: usize = 128;

/// A value with a binary form.
pub trait Codec: Sized {
    /// Appends that form.
    fn put(&self, out: &mut Vec<u8>);

    /// Reads that form from the front of the input.
    fn take(input: &mut &[u8]) -> io::Result<Self>;
}

/// Declares an enumeration and its binary form: a tag, then each field in order.
macro_rules! tagged {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$variant_doc:meta])* $tag:literal => $variant:ident
            $(($value:ident: $value_type:ty))? $({ $($field:ident: $type:ty),* })?,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, PartialEq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant $(($value_type))? $({ $($field: $type),* })?,)*
        }

        impl Codec for $name {
            fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($value))? $({ $($field),* })? => {
                        ($tag as u64).put(out);
                        $($value.put(out);)?
                        $($($field.put(out);)*)?
                    })*
                }
            }

            fn take(input: &mut &[u8]) -> io::Result<Self> {
                match u64::take(input)? {
                    $($tag => Ok(Self::$variant $((<$value_type>::take(input)?))? $({ $($field: Codec::take(input)?),* })?),)*
                    _ => Err(garbled("a message is of an unknown kind")),
                }
            }
        }
    };
}

tagged! {
    /// What a worker asks. Each but `Interrupt` and `Wake` gets one response.
    Request {
        /// Runs a shell command.
        0 => Run(run: Run),
        /// Ends the command that is running.
        1 => Interrupt,
        /// Writes and deletes paths below a folder, following no link.
        2 => Apply { root: Vec<u8>, entries: Vec<Entry> },
        /// Notes the state of a folder but for some paths in it, to tell later what has changed. Two can be tracked.
        3 => Track { which: u64, root: Vec<u8>, skipped: Vec<Vec<u8>>, watches_reads: bool },
        /// Lists what has changed in a tracked folder since it was last fetched, entering no new folder and no
        /// folder that is known to be `unchanged`.
        4 => Scan { which: u64, unchanged: Vec<Vec<u8>> },
        /// Reads a regular file of at most so many bytes.
        5 => Read { file: Vec<u8>, limit: u64 },
        /// Writes a file, making its folders.
        6 => Write { file: Vec<u8>, content: Vec<u8> },
        /// Asks whether it is there.
        7 => Hello,
        /// Asks to which of these a TCP connection opens. Each is `IP:PORT`, [`API_SERVER`] or [`NAME_SERVER`].
        8 => Dial { targets: Vec<Vec<u8>>, timeout_millis: u64 },
        /// Makes a file or folder the second that is tracked, with nothing known. A file itself has an empty path.
        9 => Survey(root: Vec<u8>),
        /// Lists what is directly in some new folders.
        10 => List { which: u64, folders: Vec<Vec<u8>> },
        /// Asks for the folder that it was started in and its `UID:GID`, as two lines.
        11 => Describe,
        /// Has all later commands, reads and writes be those of `USER` or `USER:GROUP`. Only root can.
        12 => ActAs(user: Vec<u8>),
        /// Opens the tunnel, unless it is open, and asks for its port.
        13 => Listen,
        /// Starts a shell command that goes on while other requests are served. It has no deadline.
        14 => Launch(run: Run),
        /// Waits until that command ends, something comes through the tunnel, or the time is up.
        15 => Await { timeout_millis: u64, heartbeat_millis: u64 },
        /// Writes to one of the tunnel's connections, and closes it after the last part.
        16 => Answer { connection: u64, bytes: Vec<u8>, is_last: bool },
        /// Ends the command that was launched, and all that it has started.
        17 => Abort,
        /// Asks for some listed paths, or with none, for the next batch of them.
        18 => Fetch { which: u64, paths: Vec<Vec<u8>> },
        /// Asks which paths of the first tracked folder have been read, if that was watched.
        19 => Reads,
        /// Ends an `Await`, and lets the command go on.
        20 => Wake,
        /// Starts a bridge on a thread, which reaches the worker through the socket at this path.
        21 => Bridge(socket: Vec<u8>),
        /// Asks for the value of [`IMAGE_VARIABLE`].
        22 => ImageSettings,
        /// Asks which processes commands have left running. A process and its descendants have one name.
        23 => Background,
    }
}

tagged! {
    /// What a supervisor answers.
    Response {
        /// It is there.
        0 => Ready(usage: Usage),
        /// The request was carried out.
        1 => Done,
        /// It was not, for this `errno` (or 0) and reason.
        2 => Failed { errno: u64, reason: Vec<u8> },
        /// A command ended. Of its output, so many bytes were dropped between head and tail.
        3 => Ran { exit: Exit, head: Vec<u8>, dropped: u64, tail: Vec<u8>, usage: Usage },
        /// A batch of what was asked for, and whether there is more.
        4 => Fetched { entries: Vec<Entry>, more: bool },
        /// A file's content.
        5 => Content(content: Vec<u8>),
        /// The tunnel's port on the sandbox's loopback address.
        6 => Port(port: u64),
        /// What has come on one of its connections. No bytes mean that it has closed.
        7 => Heard { connection: u64, bytes: Vec<u8> },
        /// Paths, each with what stands there.
        8 => Listed(entries: Vec<(Vec<u8>, Found)>),
        /// Paths alone, or the targets that were reached.
        9 => Paths(paths: Vec<Vec<u8>>),
    }
}

tagged! {
    /// What the two ends of a bridge tell each other. Connections from inside have even numbers, and the worker's odd ones.
    Packet {
        /// From the worker, first: the port to listen on, or 0 for any. The answer has the port that is open.
        0 => Listen(port: u64),
        /// A program has connected to that port, or a `Connect` has succeeded.
        1 => Opened(connection: u64),
        /// From the worker: connect to this `IP:PORT`.
        2 => Connect { connection: u64, address: Vec<u8> },
        /// Bytes of a connection. No bytes mean that no more will come.
        3 => Data { connection: u64, bytes: Vec<u8> },
        /// One `Data` has been passed on, so another may be sent.
        4 => Ack(connection: u64),
        /// A connection is over in both directions.
        5 => Closed(connection: u64),
    }
}

tagged! {
    /// What a scan found at a path.
    Found {
        /// A file or link of this size, with the first bytes of a file.
        0 => Leaf { size: u64, head: Vec<u8> },
        /// A folder.
        1 => Folder,
        /// Nothing.
        2 => Deleted,
    }
}

tagged! {
    /// How a command ended.
    #[derive(Clone, Copy)]
    Exit {
        /// With this exit status, or 128 plus the signal that killed it.
        0 => Status(status: u64),
        /// It ran out of time, and was killed with all its descendants.
        1 => TimedOut,
        /// The worker had it killed.
        2 => Interrupted,
    }
}

tagged! {
    /// What stands at a path.
    Content {
        /// A regular file that was last changed so long ago. With an offset, this continues the entry before.
        0 => File { mode: u64, age_seconds: u64, offset: u64, bytes: Vec<u8> },
        /// A symbolic link.
        1 => Link(target: Vec<u8>),
        /// A folder.
        2 => Folder,
        /// Nothing.
        3 => Deleted,
    }
}

/// A relative path, and what stands at it.
pub type Entry = (Vec<u8>, Content);

/// A shell command to run.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub script: Vec<u8>,
    /// A program and its arguments. If there are any, they are run in place of the script, with no shell.
    pub words: Vec<Vec<u8>>,
    pub workdir: Vec<u8>,
    pub env: Vec<(Vec<u8>, Vec<u8>)>,
    pub timeout_millis: u64,
    pub heartbeat_millis: u64,
    /// How many bytes of output to keep, half from its start and half from its end.
    pub keep: u64,
}

/// What a sandbox has used, and what its machine has left. Sizes are in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub peak_memory: u64,
    pub peak_processes: u64,
    pub available_memory: u64,
    pub disk_size: u64,
    /// The least that was free on a disk that it writes to, during the last command.
    pub least_free_disk: u64,
    /// How far that was below what was free as the command began.
    pub disk_growth: u64,
    /// How many of its processes the kernel has killed since the last report, though it was within its own limit.
    pub host_kills: u64,
}

impl Codec for Usage {
    fn put(&self, out: &mut Vec<u8>) {
        self.peak_memory.put(out);
        self.peak_processes.put(out);
        self.available_memory.put(out);
        self.disk_size.put(out);
        self.least_free_disk.put(out);
        self.disk_growth.put(out);
        self.host_kills.put(out);
    }

    fn take(input: &mut &[u8]) -> io::Result<Self> {
        Ok(Self {
            peak_memory: Codec::take(input)?,
            peak_processes: Codec::take(input)?,
            available_memory: Codec::take(input)?,
            disk_size: Codec::take(input)?,
            least_free_disk: Codec::take(input)?,
            disk_growth: Codec::take(input)?,
            host_kills: Codec::take(input)?,
        })
    }
}

impl Response {
    /// The response to a request that met this error.
    pub fn failed(error: &io::Error) -> Self {
        Self::Failed { errno: error.raw_os_error().unwrap_or(0) as u64, reason: error.to_string().into() }
    }
}

impl Codec for Run {
    fn put(&self, out: &mut Vec<u8>) {
        self.script.put(out);
        self.words.put(out);
        self.workdir.put(out);
        self.env.put(out);
        self.timeout_millis.put(out);
        self.heartbeat_millis.put(out);
        self.keep.put(out);
    }

    fn take(input: &mut &[u8]) -> io::Result<Self> {
        Ok(Self {
            script: Codec::take(input)?,
            words: Codec::take(input)?,
            workdir: Codec::take(input)?,
            env: Codec::take(input)?,
            timeout_millis: Codec::take(input)?,
            heartbeat_millis: Codec::take(input)?,
            keep: Codec::take(input)?,
        })
    }
}

impl Codec for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    fn take(input: &mut &[u8]) -> io::Result<Self> {
        let (bytes, rest) = input.split_first_chunk().ok_or_else(|| garbled("a message is too short"))?;
        *input = rest;
        Ok(Self::from_le_bytes(*bytes))
    }
}

impl Codec for bool {
    fn put(&self, out: &mut Vec<u8>) {
        u64::from(*self).put(out);
    }

    fn take(input: &mut &[u8]) -> io::Result<Self> {
        Ok(u64::take(input)? != 0)
    }
}

impl Codec for Vec<u8> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        out.extend_from_slice(self);
    }

    fn take(input: &mut &[u8]) -> io::Result<Self> {
        let length = u64::take(input)? as usize;
        Ok(input.split_off(..length).ok_or_else(|| garbled("a message is too short"))?.to_vec())
    }
}

impl Codec for Vec<Vec<u8>> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> io::Result<Self> {
        (0..u64::take(input)?).map(|_| Codec::take(input)).collect()
    }
}

impl<A: Codec, B: Codec> Codec for Vec<(A, B)> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for (first, second) in self {
            first.put(out);
            second.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> io::Result<Self> {
        (0..u64::take(input)?).map(|_| Ok((A::take(input)?, B::take(input)?))).collect()
    }
}
