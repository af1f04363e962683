//! Runs one command at a time, with a deadline and bounded output.

use std::{
    collections::VecDeque,
    env,
    ffi::{OsStr, OsString},
    fs,
    io::{self, PipeReader, Read},
    os::{
        fd::AsFd,
        unix::{
            ffi::OsStrExt,
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use crate::{
    frames::garbled,
    link::Link,
    messages::{Exit, Request, Response, Run},
    processes, sys,
};

/// A pipe's usual capacity.
const BUFFER_BYTES: usize = 64 << 10;

/// Reads enough to empty the largest pipe, and yet stops if a background process keeps writing.
const FINAL_READS: usize = 16;

/// Linux refuses a single argument of more than 128 KiB, so a longer script goes into a file.
const LONGEST_ARGUMENT_BYTES: usize = 100 << 10;
const SCRIPT_FILE: &str = "/tmp/.loopyard-command";

/// How many background processes' pipes are kept open. Past it, the oldest is closed.
const MAX_LINGERING: usize = 256;

/// What holds for every command.
#[derive(Default)]
pub struct Terms {
    /// With so many threads alive, no command is started.
    pub most_threads: Option<u64>,
    /// The home of the user that the supervisor has become.
    pub home: Option<String>,
}

/// The commands of one sandbox.
pub struct Commands {
    terms: Terms,
    bell: UnixStream,
    /// The pipes of commands that have ended. They are emptied, so that a background child neither
    /// blocks nor dies when it writes.
    lingering: VecDeque<PipeReader>,
    buffer: Vec<u8>,
}

/// The command that is running.
struct Running {
    pid: i32,
    pipe: Option<PipeReader>,
    output: Output,
    exit: Option<Exit>,
}

impl Commands {
    pub fn new(terms: Terms) -> io::Result<Self> {
        Ok(Self {
            terms,
            bell: sys::child_bell()?,
            lingering: VecDeque::new(),
            buffer: vec![0; BUFFER_BYTES],
        })
    }

    /// Looks after background processes until a request comes.
    pub fn idle(&mut self, link: &mut Link) -> io::Result<Request> {
        loop {
            if let Some(request) = link.request()? {
                return Ok(request);
            }
            self.wait(link, None, None)?;
        }
    }

    /// Runs a command to its end. An error is the stream's, and never the command's.
    pub fn run(&mut self, run: &Run, link: &mut Link) -> io::Result<Response> {
        if let Some(most) = self.terms.most_threads
            && processes::threads()? >= most
        {
            return Ok(Response::failed(&io::Error::from_raw_os_error(sys::EAGAIN)));
        }
        let mut running = match spawn(run, &self.terms) {
            Ok(running) => running,
            // It is within its own limit, so another sandbox may have used up the machine's.
            Err(error) if self.terms.most_threads.is_some() && error.raw_os_error() == Some(sys::EAGAIN) => {
                return Ok(Response::Failed {
                    errno: sys::EIO as u64,
                    reason: "its node has no process to spare".into(),
                });
            }
            Err(error) => return Ok(Response::failed(&error)),
        };

        let deadline = Instant::now() + Duration::from_millis(run.timeout_millis);
        let interval = Duration::from_millis(run.heartbeat_millis);
        let mut heartbeat = Instant::now() + interval;

        let exit = loop {
            let now = Instant::now();
            if let Some(exit) = running.exit {
                break exit;
            } else if let Some(request) = link.request()? {
                if request != Request::Interrupt {
                    return Err(garbled("a request came during a command"));
                }
                break Exit::Interrupted;
            } else if now >= deadline {
                break Exit::TimedOut;
            } else if now >= heartbeat {
                link.heartbeat()?;
                heartbeat = now + interval;
            }
            self.wait(link, Some(&mut running), Some(deadline.min(heartbeat) - now))?;
        };

        if running.exit.is_none() {
            processes::kill_tree(running.pid)?;
        }
        self.read_the_rest(&mut running)?;

        let Output { head, dropped, tail, .. } = running.output;
        Ok(Response::Ran { exit, head, dropped, tail: tail.into() })
    }

    /// Waits for something to happen, and deals with it.
    fn wait(
        &mut self,
        link: &mut Link,
        mut running: Option<&mut Running>,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let mut fds = vec![link.fd(), self.bell.as_fd()];
        fds.extend(self.lingering.iter().map(AsFd::as_fd));
        fds.extend(running.as_ref().and_then(|running| running.pipe.as_ref()).map(AsFd::as_fd));

        let mut ready = sys::readable(&fds, timeout)?.into_iter();
        let mut is_ready = || ready.next() == Some(true);

        if is_ready() {
            link.fill(&mut self.buffer)?;
        }
        if is_ready() && self.bell.read(&mut self.buffer)? > 0 {
            while let Some((pid, status)) = sys::collect_child() {
                if let Some(running) = running.as_mut().filter(|running| running.pid == pid) {
                    running.exit = Some(exit_of(status));
                }
            }
        }
        self.lingering
            .retain_mut(|pipe| !is_ready() || pipe.read(&mut self.buffer).is_ok_and(|count| count > 0));

        match running {
            Some(running) if is_ready() => running.read(&mut self.buffer),
            _ => Ok(()),
        }
    }

    fn read_the_rest(&mut self, running: &mut Running) -> io::Result<()> {
        for _ in 0..FINAL_READS {
            match &running.pipe {
                Some(pipe) if sys::readable(&[pipe.as_fd()], Some(Duration::ZERO))? == [true] => {
                    running.read(&mut self.buffer)?;
                }
                _ => break,
            }
        }

        self.lingering.extend(running.pipe.take());
        if self.lingering.len() > MAX_LINGERING {
            self.lingering.pop_front();
        }
        Ok(())
    }
}

impl Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        match self.pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(buffer))? {
            0 => self.pipe = None,
            count => self.output.push(&buffer[..count]),
        }
        Ok(())
    }
}

fn spawn(run: &Run, terms: &Terms) -> io::Result<Running> {
    let bash = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"]
        .into_iter()
        .find(|bash| Path::new(bash).exists());
    let mut command = Command::new(bash.unwrap_or("/bin/sh"));
    if run.script.len() > LONGEST_ARGUMENT_BYTES {
        fs::write(SCRIPT_FILE, &run.script)?;
        command.arg(SCRIPT_FILE);
    } else {
        command.args(["-c", "--"]).arg(OsStr::from_bytes(&run.script));
    }

    command.envs(terms.home.iter().map(|home| ("HOME", home)));
    command.envs(run.env.iter().map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value))));
    command.env("PATH", search_path(run));
    // Told the folder, a statically linked `Command` would fork in place of the far cheaper `posix_spawn`.
    env::set_current_dir(OsStr::from_bytes(&run.workdir))?;

    // Both streams share one pipe, so their lines keep their order.
    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);

    let pid = command.spawn()?.id() as i32;
    Ok(Running { pid, pipe: Some(reader), output: Output::new(run.keep as usize), exit: None })
}

/// `/env/bin`, and then the task's or the image's own `PATH`.
fn search_path(run: &Run) -> OsString {
    let own = run
        .env
        .iter()
        .find(|(name, _)| name == b"PATH")
        .map(|(_, value)| OsStr::from_bytes(value).to_owned());
    let mut path = OsString::from("/env/bin:");
    path.push(own.or_else(|| env::var_os("PATH")).unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into()));
    path
}

fn exit_of(wait_status: i32) -> Exit {
    let status = ExitStatus::from_raw(wait_status);
    Exit::Status(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u64)
}

/// The head and tail of a command's output.
struct Output {
    half: usize,
    head: Vec<u8>,
    dropped: u64,
    tail: VecDeque<u8>,
}

impl Output {
    fn new(keep: usize) -> Self {
        Self { half: keep / 2, head: Vec::new(), dropped: 0, tail: VecDeque::new() }
    }

    fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);

        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }
}
