//! One open sandbox.

mod files;
mod http;
mod network;
mod program;
mod services;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    time::Duration,
};

use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{Instrument, field::Empty};

use crate::{
    Refused, SandboxError, Shortage, TaskSecrets,
    backend::{Link, SandboxHandle},
    channel::Channel,
    supervisor::messages::{self, Request, Response, Run, Usage},
};

pub use self::{
    files::{FileAges, Listed, NOW, Scan, Tracked},
    http::{HttpAnswer, HttpRequest},
    program::ProgramEvent,
};
pub(crate) use self::{network::NetworkAccess, services::RunningService};

/// So many heartbeats are due within the time that the stream may be silent.
const HEARTBEATS_PER_PATIENCE: u32 = 8;

/// With fewer bytes than this free at one of the supervisor's checks, a disk may have refused a write before the next.
const FULL_DISK_BYTES: u64 = 32 << 20;

/// Linux's numbers for some errors, which are not those of every system that a worker runs on.
const EIO: u64 = 5;
const ENOEXEC: u64 = 8;
const EAGAIN: u64 = 11;
const ENOSPC: u64 = 28;

/// Is told of each report of what a sandbox has used.
pub(crate) type Observer = Box<dyn Fn(&Usage) + Send + Sync>;

/// A shell command to run in the working directory, with its standard input closed.
#[derive(Debug, Clone)]
pub struct Command<'a> {
    /// The command, for `bash` if the sandbox has it and else for `sh`.
    pub script: &'a str,
    /// When it is killed, with all its descendants.
    pub timeout: Duration,
    /// How many bytes of output to keep, half from its start and half from its end.
    pub keep: usize,
    /// Variables beside the sandbox's own.
    pub env: &'a [(&'a str, &'a str)],
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// With this exit status, or 128 plus the signal that killed it.
    Status(i32),
    /// It ran out of time.
    TimedOut,
    /// It was killed because the worker is stopping.
    Interrupted,
}

/// What came of a command.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    /// How it ended.
    pub exit: Exit,
    /// Both its streams, in the order that they were written, with a count of any bytes left out.
    pub text: String,
}

/// An open sandbox. Dropping it removes it.
pub struct Sandbox {
    channel: Channel,
    enclosure: Removal,
    workdir: String,
    env: BTreeMap<String, String>,
    /// The image's own user, if the supervisor can act for others.
    usual_user: Option<String>,
    /// What has been heard through the tunnel, while a command that was launched is running.
    launched: Option<program::Connections>,
    interrupt: CancellationToken,
    observer: Observer,
    /// Its last report, with the most that any command has taken of the disk.
    pub(crate) usage: Usage,
    /// Only once it has run a command can a sandbox's end be that command's doing.
    has_run: bool,
    /// Why the stream broke. It is judged once, and every later request gets the same answer.
    wreck: Option<SandboxError>,
    network: NetworkAccess,
    secrets: TaskSecrets,
    pub(crate) services: BTreeMap<String, RunningService>,
    /// The processes that its image's entry point started.
    own_processes: BTreeSet<Vec<u8>>,
}

/// Removes an enclosure when it is dropped, on a task that the sandbox's maker waits for.
struct Removal(Option<Box<dyn SandboxHandle>>, TaskTracker);

impl Drop for Removal {
    fn drop(&mut self) {
        if let Some(enclosure) = self.0.take() {
            self.1.spawn(async {
                if let Err(error) = enclosure.remove().await {
                    tracing::warn!("{error}; the next reaper will try again");
                }
            });
        }
    }
}

/// How a sandbox is to be driven.
pub(crate) struct Wiring {
    pub(crate) workdir: String,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) usual_user: Option<String>,
    pub(crate) patience: Duration,
    pub(crate) removals: TaskTracker,
    pub(crate) observer: Observer,
    pub(crate) network: NetworkAccess,
    pub(crate) secrets: TaskSecrets,
}

impl Sandbox {
    /// Waits for a supervisor to answer.
    pub(crate) async fn attach(
        link: Link,
        enclosure: Box<dyn SandboxHandle>,
        wiring: Wiring,
    ) -> Result<Self, SandboxError> {
        let mut sandbox = Self {
            channel: Channel::new(link, wiring.patience),
            enclosure: Removal(Some(enclosure), wiring.removals),
            workdir: wiring.workdir,
            env: wiring.env,
            usual_user: wiring.usual_user,
            launched: None,
            interrupt: CancellationToken::new(),
            observer: wiring.observer,
            usage: Usage::default(),
            has_run: false,
            wreck: None,
            network: wiring.network,
            secrets: wiring.secrets,
            services: BTreeMap::new(),
            own_processes: BTreeSet::new(),
        };
        let Response::Ready(usage) = sandbox.ask("starting", Request::Hello).await? else {
            return Err(out_of_turn("starting"));
        };
        (sandbox.observer)(&usage);
        Ok(sandbox)
    }

    /// How long its stream has been broken, in all. That time is not its agent's.
    pub fn time_away(&self) -> Duration {
        self.channel.time_away
    }

    /// Has a running command killed once this token is cancelled.
    pub fn interrupt_on(&mut self, token: CancellationToken) {
        self.interrupt = token;
    }

    /// Gives every later command a variable, unless the task sets it.
    pub fn offer_variable(&mut self, name: &str, value: &str) {
        self.env.entry(name.into()).or_insert(value.into());
    }

    /// The folder that commands start in.
    pub fn workdir(&self) -> &str {
        &self.workdir
    }

    /// The secrets that it may hold, which must be masked in all that is stored.
    pub fn secrets(&self) -> &TaskSecrets {
        &self.secrets
    }

    /// Whether its supervisor still answers.
    pub(crate) fn is_sound(&self) -> bool {
        self.wreck.is_none()
    }

    pub(crate) fn node(&self) -> Option<&str> {
        self.enclosure.0.as_ref()?.node()
    }

    /// The first of these targets to which a connection opens from inside.
    pub(crate) async fn first_reached(
        &mut self,
        targets: &[String],
        patience: Duration,
    ) -> Result<Option<String>, SandboxError> {
        const PHASE: &str = "checking its network";
        let targets = targets.iter().map(|target| target.as_str().into()).collect();
        match self.ask(PHASE, Request::Dial { targets, timeout_millis: millis(patience) }).await? {
            Response::Paths(reached) => {
                Ok(reached.first().map(|it| String::from_utf8_lossy(it).into_owned()))
            }
            _ => Err(out_of_turn(PHASE)),
        }
    }

    /// The folder that its image starts in, and the user that it starts as.
    pub(crate) async fn describe(&mut self) -> Result<(String, String), SandboxError> {
        const PHASE: &str = "describing its image";
        let Response::Content(lines) = self.ask(PHASE, Request::Describe).await? else {
            return Err(out_of_turn(PHASE));
        };
        let lines = String::from_utf8_lossy(&lines);
        lines
            .rsplit_once('\n')
            .map(|(folder, user)| (folder.into(), user.into()))
            .ok_or_else(|| out_of_turn(PHASE))
    }

    /// Has all later commands, reads and writes be those of one of the image's users, or of its usual one. A sandbox
    /// that is not from its image has one user, and stays with it.
    pub async fn act_as(&mut self, user: Option<&str>) -> Result<Result<(), Refused>, SandboxError> {
        let Some(usual) = &self.usual_user else { return Ok(Ok(())) };
        self.request("changing its user", Request::ActAs(user.unwrap_or(usual).into())).await
    }

    /// Runs a command. It returns when the shell does, whatever that left running in the background.
    pub async fn run(&mut self, command: Command<'_>) -> Result<Result<Output, Refused>, SandboxError> {
        // A command's text is the model's, and stays in the transcript.
        let span = tracing::info_span!("command", process.exit.code = Empty, error.type = Empty);
        let ran = self.run_untraced(self.message(&command)).instrument(span.clone()).await;
        match ran.as_ref().map(|output| output.as_ref().map(|output| output.exit)) {
            Ok(Ok(Exit::Status(status))) => span.record("process.exit.code", status),
            Ok(Ok(Exit::TimedOut)) => span.record("error.type", "timeout"),
            Ok(Ok(Exit::Interrupted)) => span.record("error.type", "interrupted"),
            Ok(Err(_)) | Err(_) => span.record("error.type", "sandbox"),
        };
        ran
    }

    /// Runs a command of the harness's own, which is neither traced nor blamed on anyone else.
    pub async fn run_own(&mut self, command: Command<'_>) -> Result<Result<Output, Refused>, SandboxError> {
        let had_run = self.has_run;
        let ran = self.run_untraced(self.message(&command)).await;
        self.has_run = had_run;
        ran.map_err(|error| match error {
            SandboxError::Destroyed(cause) => SandboxError::lost("preparing its files", cause),
            other => other,
        })
    }

    /// Runs a program with no shell, as an image that has none needs. The command's script is not used.
    pub async fn run_program(
        &mut self,
        words: &[String],
        command: Command<'_>,
    ) -> Result<Result<Output, Refused>, SandboxError> {
        self.run_untraced(self.program_message(words, &command)).await
    }

    async fn run_untraced(&mut self, run: Run) -> Result<Result<Output, Refused>, SandboxError> {
        const PHASE: &str = "running a command";

        self.has_run = true;
        match self.ask_patiently(PHASE, Request::Run(run), std::future::pending()).await? {
            Response::Ran { exit, head, dropped, tail, usage } => {
                self.note(usage)?;
                Ok(Ok(self.output(exit, head, dropped, &tail)))
            }
            other => refusal_to_start(PHASE, other).map(Err),
        }
    }

    /// Takes in the report of a command that has ended, and fails if the machine ran short during it.
    fn note(&mut self, usage: Usage) -> Result<(), SandboxError> {
        (self.observer)(&usage);
        self.usage = Usage { disk_growth: usage.disk_growth.max(self.usage.disk_growth), ..usage };

        if usage.host_kills > 0 {
            Err(SandboxError::Short(Shortage::Memory))
        } else if usage.least_free_disk < FULL_DISK_BYTES {
            Err(SandboxError::Short(Shortage::Disk { growth: usage.disk_growth }))
        } else {
            Ok(())
        }
    }

    fn program_message(&self, words: &[String], command: &Command<'_>) -> Run {
        Run { words: words.iter().map(|word| word.as_str().into()).collect(), ..self.message(command) }
    }

    fn message(&self, command: &Command<'_>) -> Run {
        let proxy = self.network.variables();
        let own = self.env.iter().chain(proxy.iter().map(|(name, value)| (name, value)));
        let env = own.map(|(name, value)| (name.as_str(), value.as_str())).chain(command.env.iter().copied());
        Run {
            script: command.script.into(),
            words: Vec::new(),
            workdir: self.workdir.as_str().into(),
            env: env
                .map(|(name, value)| (name.into(), self.secrets.fill(&self.network.fill(value)).into()))
                .collect(),
            timeout_millis: millis(command.timeout),
            heartbeat_millis: self.heartbeat_millis(),
            keep: command.keep as u64,
        }
    }

    fn output(&self, exit: messages::Exit, mut bytes: Vec<u8>, dropped: u64, tail: &[u8]) -> Output {
        if dropped > 0 {
            bytes.extend_from_slice(format!("\n[{dropped} bytes left out]\n").as_bytes());
        }
        bytes.extend_from_slice(tail);
        self.secrets.mask(&mut bytes);

        let exit = match exit {
            messages::Exit::Status(status) => Exit::Status(status as i32),
            messages::Exit::TimedOut => Exit::TimedOut,
            messages::Exit::Interrupted => Exit::Interrupted,
        };
        Output { exit, text: String::from_utf8_lossy(&bytes).into_owned() }
    }

    fn heartbeat_millis(&self) -> u64 {
        millis(self.channel.patience / HEARTBEATS_PER_PATIENCE)
    }

    /// Makes a request that waits for a command, which is killed if the sandbox is interrupted. `wake` ends only the wait.
    async fn ask_patiently(
        &mut self,
        phase: &'static str,
        request: Request,
        wake: impl Future<Output = ()>,
    ) -> Result<Response, SandboxError> {
        self.wreck.clone().map_or(Ok(()), Err)?;
        let exchange = async {
            self.channel.send(request).await?;
            let ending = tokio::select! {
                biased;
                () = self.interrupt.cancelled() => Request::Interrupt,
                response = self.channel.receive() => return response,
                () = wake => Request::Wake,
            };
            self.channel.send(ending).await?;
            self.channel.receive().await
        };
        match exchange.await {
            Ok(response) => Ok(response),
            Err(error) => Err(self.broken(phase, error).await),
        }
    }

    /// Reads a regular file of at most `limit` bytes. A relative path starts at the working directory.
    pub async fn read(&mut self, path: &str, limit: u64) -> Result<Result<Vec<u8>, Refused>, SandboxError> {
        const PHASE: &str = "reading a file";
        match self.ask(PHASE, Request::Read { file: self.absolute(path), limit }).await? {
            Response::Content(content) => Ok(Ok(content)),
            other => refusal(PHASE, other).map(Err),
        }
    }

    /// Writes a file, making its folders. A relative path starts at the working directory.
    pub async fn write(&mut self, path: &str, content: Vec<u8>) -> Result<Result<(), Refused>, SandboxError> {
        self.request("writing a file", Request::Write { file: self.absolute(path), content }).await
    }

    fn absolute(&self, path: &str) -> Vec<u8> {
        if path.starts_with('/') { path.into() } else { format!("{}/{path}", self.workdir).into() }
    }

    /// Makes a request that is answered with nothing.
    async fn request(
        &mut self,
        phase: &'static str,
        request: Request,
    ) -> Result<Result<(), Refused>, SandboxError> {
        match self.ask(phase, request).await? {
            Response::Done => Ok(Ok(())),
            other => refusal(phase, other).map(Err),
        }
    }

    async fn ask(&mut self, phase: &'static str, request: Request) -> Result<Response, SandboxError> {
        self.wreck.clone().map_or(Ok(()), Err)?;
        let exchange = async {
            self.channel.send(request).await?;
            self.channel.receive().await
        };
        match exchange.await {
            Ok(response) => Ok(response),
            Err(error) => Err(self.broken(phase, error).await),
        }
    }

    /// Decides whose fault a broken stream is.
    async fn broken(&mut self, phase: &'static str, error: io::Error) -> SandboxError {
        let death = match &mut self.enclosure.0 {
            Some(enclosure) => enclosure.autopsy().await,
            None => Default::default(),
        };
        let wreck = match (death.own_doing().filter(|_| self.has_run), death.last_words.trim()) {
            (Some(cause), _) => SandboxError::Destroyed(cause.into()),
            (None, "") if death.out_of_memory => SandboxError::Short(Shortage::Memory),
            (None, "") => SandboxError::lost(phase, error),
            (None, last_words) => SandboxError::lost(phase, last_words),
        };
        self.wreck.insert(wreck).clone()
    }
}

/// Reads a response that is not the one hoped for. A failing disk is the host's fault, and no refusal.
fn refusal(phase: &'static str, response: Response) -> Result<Refused, SandboxError> {
    let Response::Failed { errno, reason } = response else { return Err(out_of_turn(phase)) };
    let reason = String::from_utf8_lossy(&reason).into_owned();
    if errno == ENOSPC {
        return Err(SandboxError::Short(Shortage::Disk { growth: 0 }));
    }
    if errno == EIO {
        return Err(SandboxError::lost(phase, reason));
    }
    Ok(Refused(reason))
}

fn refusal_to_start(phase: &'static str, response: Response) -> Result<Refused, SandboxError> {
    match response {
        // The supervisor keeps it below its own limit, so something else has used up the machine's.
        Response::Failed { errno: EAGAIN, .. } => {
            Err(SandboxError::lost(phase, "its machine has no process to spare"))
        }
        Response::Failed { errno: ENOEXEC, reason } => {
            Err(SandboxError::Unavailable(String::from_utf8_lossy(&reason).into_owned()))
        }
        other => refusal(phase, other),
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

fn out_of_turn(phase: &'static str) -> SandboxError {
    SandboxError::lost(phase, "its supervisor answered out of turn")
}

#[cfg(test)]
mod tests;
