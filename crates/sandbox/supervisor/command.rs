//! Runs one command at a time with a deadline and bounded output, and beside it perhaps one that was launched.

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
    time::Duration,
};

use crate::{
    limits::Limits,
    link::Link,
    messages::{Exit, IMAGE_VARIABLE, Request, Response, Run, Usage},
    output::Output,
    processes, sys,
    tunnel::Tunnel,
    user::Account,
    watch::Watch,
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
    /// How far below the supervisor's its priority is.
    pub niceness: i32,
    /// The home of the user that the supervisor has become, or acts for.
    pub home: Option<String>,
    /// The user that it acts for, while it stays root itself.
    pub acting: Option<Account>,
}

/// The commands of one sandbox.
pub struct Commands {
    pub terms: Terms,
    pub tunnel: Option<Tunnel>,
    limits: Limits,
    /// Whether any process of a command may be alive.
    has_children: bool,
    launched: Option<Running>,
    bell: UnixStream,
    /// The pipes of commands that have ended. They are emptied, so that a background child neither
    /// blocks nor dies when it writes.
    lingering: VecDeque<PipeReader>,
    buffer: Vec<u8>,
}

/// A command that has been started.
struct Running {
    pid: i32,
    pipe: Option<PipeReader>,
    output: Output,
    /// The latest limit that it met. That goes at the end of its output, since the middle may be left out.
    limit_notice: Option<String>,
    exit: Option<Exit>,
}

impl Commands {
    pub fn new(terms: Terms, limits: Limits) -> io::Result<Self> {
        Ok(Self {
            terms,
            tunnel: None,
            limits,
            has_children: false,
            launched: None,
            bell: sys::child_bell()?,
            lingering: VecDeque::new(),
            buffer: vec![0; BUFFER_BYTES],
        })
    }

    /// What the sandbox has used so far.
    pub fn usage(&mut self) -> Usage {
        self.limits.report(false)
    }

    /// Looks after background processes until a request comes.
    pub fn idle(&mut self, link: &mut Link) -> io::Result<Request> {
        loop {
            if let Some(request) = link.request()? {
                return Ok(request);
            }
            self.wait(link, None, false, None)?;
        }
    }

    /// Runs a command to its end. An error is the stream's, and never the command's.
    pub fn run(&mut self, run: &Run, link: &mut Link) -> io::Result<Response> {
        let mut running = match self.start(run) {
            Ok(running) => running,
            Err(error) => return Ok(failed_to_start(&error)),
        };
        let mut watch = Watch::new(run.timeout_millis, run.heartbeat_millis);
        let exit = loop {
            match running.exit.map_or_else(|| watch.cut_short(link), |exit| Ok(Some(exit)))? {
                Some(exit) => break exit,
                None => self.wait(link, Some(&mut running), false, Some(watch.pause()))?,
            }
        };
        self.finish(running, exit, processes::kill_tree)
    }

    /// Starts a command that goes on between requests.
    pub fn launch(&mut self, run: &Run) -> io::Result<Response> {
        self.abort()?;
        Ok(self.start(run).map_or_else(
            |error| failed_to_start(&error),
            |running| {
                self.launched = Some(running);
                Response::Done
            },
        ))
    }

    /// Waits until the launched command ends, the tunnel hears something or the worker calls. Out of time, that command is killed.
    pub fn follow(&mut self, mut watch: Watch, link: &mut Link) -> io::Result<Response> {
        loop {
            let Some(launched) = &self.launched else {
                return Ok(Response::failed(&io::Error::other("no command has been launched")));
            };
            let exit = launched.exit.map_or_else(|| watch.cut_short(link), |exit| Ok(Some(exit)))?;
            if let Some((exit, launched)) = exit.and_then(|exit| Some((exit, self.launched.take()?))) {
                return self.finish(launched, exit, processes::kill_descendants);
            }
            if watch.is_woken {
                return Ok(Response::Done);
            }
            if let Some(heard) = self.tunnel.as_mut().and_then(Tunnel::hear) {
                return Ok(heard);
            }
            self.wait(link, None, true, Some(watch.pause()))?;
        }
    }

    /// Ends the launched command, if there is one, and gives its output.
    pub fn abort(&mut self) -> io::Result<Response> {
        match self.launched.take() {
            Some(launched) => self.finish(launched, Exit::Interrupted, processes::kill_descendants),
            None => Ok(Response::Done),
        }
    }

    fn start(&mut self, run: &Run) -> io::Result<Running> {
        let running = spawn(run, &self.terms)?;
        self.limits.start_command();
        self.has_children = true;
        Ok(running)
    }

    fn finish(
        &mut self,
        mut running: Running,
        exit: Exit,
        kill: fn(i32) -> io::Result<()>,
    ) -> io::Result<Response> {
        if running.exit.is_none() {
            kill(running.pid)?;
        }
        self.read_the_rest(&mut running)?;
        running.output.push(running.limit_notice.unwrap_or_default().as_bytes());

        let Output { head, dropped, tail, .. } = running.output;
        let usage = self.limits.report(exit != Exit::Status(0));
        Ok(Response::Ran { exit, head, dropped, tail: tail.into(), usage })
    }

    /// Waits for something to happen, and deals with it. What comes through the tunnel only ends the wait.
    fn wait(
        &mut self,
        link: &mut Link,
        running: Option<&mut Running>,
        heeds_tunnel: bool,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let mut commands: Vec<_> = running.into_iter().chain(&mut self.launched).collect();

        let mut fds = link.fds();
        let link_fds = fds.len();
        fds.push(self.bell.as_fd());
        fds.extend(self.lingering.iter().map(AsFd::as_fd));
        fds.extend(commands.iter().flat_map(|command| &command.pipe).map(AsFd::as_fd));
        fds.extend(self.tunnel.iter().filter(|_| heeds_tunnel).flat_map(Tunnel::fds));

        let timeouts = [timeout, link.patience(), self.has_children.then(|| self.limits.pause())];
        let ready = sys::readable(&fds, timeouts.into_iter().flatten().min())?;
        link.fill(&ready[..link_fds], &mut self.buffer)?;
        let mut ready = ready[link_fds..].iter();
        let mut is_ready = || ready.next() == Some(&true);

        if is_ready() && self.bell.read(&mut self.buffer)? > 0 {
            self.has_children = collect_children(&mut commands, &mut self.limits);
        }
        if self.has_children
            && let Some(reason) = self.limits.enforce()
            && let Some(command) = commands.first_mut()
        {
            command.limit_notice = Some(reason);
        }
        self.lingering
            .retain_mut(|pipe| !is_ready() || pipe.read(&mut self.buffer).is_ok_and(|count| count > 0));

        let mut readable = commands.into_iter().filter(|command| command.pipe.is_some() && is_ready());
        readable.try_for_each(|command| command.read(&mut self.buffer))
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

/// Collects the children that have ended, and tells whether any are left.
fn collect_children(commands: &mut [&mut Running], limits: &mut Limits) -> bool {
    loop {
        match sys::collect_child() {
            Ok(Some(ended)) => {
                limits.note_peak(ended.peak_memory);
                if let Some(command) = commands.iter_mut().find(|command| command.pid == ended.pid) {
                    command.exit = Some(exit_of(ended.wait_status));
                }
            }
            other => return other.is_ok(),
        }
    }
}

fn shell() -> &'static str {
    let mut bashes = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"].into_iter();
    bashes.find(|bash| Path::new(bash).exists()).unwrap_or("/bin/sh")
}

/// Says why the shell cannot be run, from the machine that its ELF header names.
fn wrong_architecture() -> String {
    let own = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let images = match fs::read(shell()).unwrap_or_default().get(18..20) {
        Some([62, 0]) => "amd64",
        Some([183, 0]) => "arm64",
        _ => "another architecture",
    };
    format!(
        "its image is for {images}, and this machine runs {own}. Use an image for {own}, or install an emulator"
    )
}

fn failed_to_start(error: &io::Error) -> Response {
    match error.raw_os_error() {
        Some(sys::ENOEXEC) => {
            Response::Failed { errno: sys::ENOEXEC as u64, reason: wrong_architecture().into() }
        }
        _ => Response::failed(error),
    }
}

fn program_of(run: &Run) -> io::Result<Command> {
    if let Some((program, arguments)) = run.words.split_first() {
        let mut command = Command::new(OsStr::from_bytes(program));
        command.args(arguments.iter().map(|argument| OsStr::from_bytes(argument)));
        return Ok(command);
    }

    let mut command = Command::new(shell());
    if run.script.len() > LONGEST_ARGUMENT_BYTES {
        fs::write(SCRIPT_FILE, &run.script)?;
        command.arg(SCRIPT_FILE);
    } else {
        command.args(["-c", "--"]).arg(OsStr::from_bytes(&run.script));
    }
    Ok(command)
}

fn spawn(run: &Run, terms: &Terms) -> io::Result<Running> {
    let mut command = program_of(run)?;
    command.env_remove(IMAGE_VARIABLE);
    command.envs(terms.home.iter().map(|home| ("HOME", home)));
    command.envs(run.env.iter().map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value))));
    command.env("PATH", search_path(run));
    // Told the folder, a statically linked `Command` would fork in place of the far cheaper `posix_spawn`.
    env::set_current_dir(OsStr::from_bytes(&run.workdir))?;

    // Both streams share one pipe, so their lines keep their order.
    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);

    if let Some(Account { uid, gid, groups, .. }) = &terms.acting {
        sys::start_as(&mut command, *uid, *gid, groups.clone(), terms.niceness);
    }

    let pid = command.spawn()?.id() as i32;
    sys::renice(pid, terms.niceness);
    Ok(Running {
        pid,
        pipe: Some(reader),
        output: Output::new(run.keep as usize),
        limit_notice: None,
        exit: None,
    })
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
