//! The process that runs a loop's file, in a sandbox with no network and nothing of the task.

use std::{future::pending, path::Path, time::Duration};

use loopyard_core::{Arm, Environment, Fault, Halt, LoopFile, Program, ProgramOutput, Suspension, text};
use loopyard_runtime::StageInput;
use loopyard_sandbox::{AGENT_PATH, Command, Exit, HttpAnswer, Output, ProgramEvent, SandboxError};
use loopyard_tasks::ProgramSandbox;
use loopyard_time::Stopwatch;
use serde_json::json;

use crate::protocol::{Answer, Request};

const FOLDER: &str = "/loop";
const MEMORY_BYTES: u64 = 512 << 20;
const PROCESSES: u32 = 128;

/// However short the limit on a command is, Python needs time to start on a busy machine.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// How much of a traceback, or of the output of a loop that has failed, is quoted, in bytes.
const QUOTED_BYTES: usize = 1500;

/// A replay must iterate over sets in the same order, and print the same text on any machine.
const VARIABLES: [(&str, &str); 2] = [("PYTHONHASHSEED", "0"), ("PYTHONUTF8", "1")];

pub(crate) struct Process {
    /// The loop, as the sweep file names it.
    pub(crate) name: String,
    home: ProgramSandbox,
    /// What it shows with each request. Where a sandbox has the host's network, others can reach the port.
    key: String,
    /// How long it may take between two steps, and how much longer in all.
    patience: Duration,
    time_left: Duration,
    /// The connection on which it waits for an answer.
    waiting: u64,
    /// What it printed, once it has ended.
    output: Option<String>,
}

impl Process {
    pub(crate) async fn start(input: &StageInput<'_>) -> Result<Self, Halt> {
        let file =
            input.arm.loop_file.as_deref().ok_or_else(|| Fault::permanent("the arm has no loop's file"))?;
        let environment = Environment {
            image: Some(file.image.clone()),
            workdir: FOLDER.into(),
            memory: MEMORY_BYTES,
            processes: PROCESSES,
            ..Environment::default()
        };
        let (program, workspaces) = (installer(file), &input.workspaces);
        let opening = Box::pin(workspaces.prepared_task.open_for(&program, &environment));
        let mut home = workspaces.unless_crowded(opening).await?;
        home.sandbox.interrupt_on(workspaces.lease.interrupt.clone());

        let mut process = Self {
            name: file.name.clone(),
            home,
            key: format!("{:032x}", rand::random::<u128>()),
            patience: input.arm.limits.command.min(input.time).max(LEAST_PATIENCE),
            time_left: input.time.max(LEAST_PATIENCE),
            waiting: 0,
            output: None,
        };
        process.launch(file, input).await?;
        Ok(process)
    }

    async fn launch(&mut self, file: &LoopFile, input: &StageInput<'_>) -> Result<(), Fault> {
        let sandbox = &mut self.home.sandbox;
        let facts = json!({
            "address": sandbox.listen().await?,
            "key": self.key,
            "patience_seconds": self.patience.as_secs(),
            "instruction": input.goal,
            "test_command": input.test_command,
            "options": input.arm.options.get(LoopFile::OPTIONS).unwrap_or(&json!({})),
            // NumPy takes no longer a seed.
            "seed": input.seed.bytes()[..4].iter().fold(0, |seed, byte| seed << 8 | u32::from(*byte)),
            "roles": input.arm.models.keys().filter(|role| *role != Arm::AUDITOR).collect::<Vec<_>>(),
        });

        // In a folder of its own, the file hides no module, whatever its name.
        let own = format!("{FOLDER}/own/{}", Path::new(&file.name).file_name().unwrap_or_default().display());
        let files = [
            ("host.py", include_str!("host.py")),
            ("loopyard.py", include_str!("loopyard.py")),
            ("facts.json", &facts.to_string()),
            (&own, &file.source),
        ];
        let cannot =
            |refused| Fault::permanent(format!("the loop `{}` cannot be started: {refused}", file.name));
        for (path, text) in files {
            sandbox.write(path, text.into()).await?.map_err(cannot)?;
        }

        let script = &text::shell_join(&["exec", "python3", "-u", "-B", &format!("{FOLDER}/host.py"), &own]);
        let command =
            Command { script, timeout: Duration::ZERO, keep: ProgramOutput::KEPT_BYTES, env: &VARIABLES };
        sandbox.launch(command).await?.map_err(cannot)
    }

    /// Waits for the loop's next request, which must then be [answered](Self::answer).
    pub(crate) async fn next_request(&mut self) -> Result<Request, Halt> {
        let (stopwatch, was_away) = (Stopwatch::start(), self.home.sandbox.time_away());
        let limit = self.patience.min(self.time_left);
        let mut taken = Duration::ZERO;
        loop {
            let event = self.home.sandbox.follow(limit.saturating_sub(taken), pending()).await;
            taken = stopwatch.elapsed().saturating_sub(self.home.sandbox.time_away() - was_away);

            let request = match event.map_err(|error| self.fault(error))? {
                Some(ProgramEvent::Asked(request)) => request,
                Some(ProgramEvent::Ended(output)) => return Err(self.ended(output, limit)),
                Some(ProgramEvent::HungUp(_)) | None => continue,
            };
            self.waiting = request.connection;
            let mistake = match serde_json::from_slice(&request.body) {
                _ if request.header("authorization") != Some(&self.key) => "the key is wrong".into(),
                Ok(request) => {
                    self.time_left = self.time_left.saturating_sub(taken);
                    return Ok(request);
                }
                Err(error) => format!("an argument is not of the right type: {error}"),
            };
            self.answer(&Answer::Invalid(mistake)).await?;
        }
    }

    pub(crate) async fn answer(&mut self, answer: &Answer) -> Result<(), Fault> {
        let answer = HttpAnswer { status: 200, is_stream: false, body: json!(answer).to_string().into() };
        let answered = self.home.sandbox.answer(self.waiting, &answer).await;
        answered.map_err(|error| self.fault(error))
    }

    /// Ends it, and gives what it printed.
    pub(crate) async fn stop(mut self) -> String {
        // A sandbox that has failed has already ended the work with its error.
        let printed = self.home.sandbox.abort().await.unwrap_or_default();
        printed.or(self.output).unwrap_or_default()
    }

    /// The error of a loop that has raised an exception.
    pub(crate) fn raised(&self, summary: &str, traceback: &str) -> Fault {
        let summary = text::shorten(&text::one_line(summary), QUOTED_BYTES / 5);
        let traceback = text::abridge(traceback.trim_end(), QUOTED_BYTES);
        Fault::permanent(format!("the loop `{}` raised {summary}\n{traceback}", self.name))
    }

    /// Whatever wrecks this sandbox, it is not a model.
    fn fault(&self, error: SandboxError) -> Fault {
        let fault = Fault::from(error);
        Fault { reason: format!("the loop `{}` failed: {fault}", self.name), ..fault }
    }

    /// Why the work ends, since the process has ended before its function returned.
    fn ended(&mut self, Output { exit, text }: Output, limit: Duration) -> Halt {
        let printed = self.output.insert(text).trim_end();
        let tail = &printed[printed.ceil_char_boundary(printed.len().saturating_sub(QUOTED_BYTES))..];
        let what = match exit {
            Exit::Interrupted => return Suspension::Drained.into(),
            Exit::Status(status) => format!("exited with {status} before its function `run` returned"),
            Exit::TimedOut if limit < self.patience => "has used up the limit `time` in its own code".into(),
            Exit::TimedOut => {
                format!("took no step for {limit:.0?}, and was killed. The limit `command` sets that time")
            }
        };
        Fault::permanent(format!("the loop `{}` {what}\n{tail}", self.name).trim_end()).into()
    }
}

/// The program whose installation is the loop's dependencies.
fn installer(file: &LoopFile) -> Program {
    let install = format!(
        "python3 -m venv /tmp/venv && /tmp/venv/bin/pip install --quiet --no-cache-dir --target {AGENT_PATH} -- {}",
        text::shell_join(&file.dependencies)
    );
    Program {
        name: file.name.clone(),
        install: (!file.dependencies.is_empty()).then_some(install),
        install_image: Some(file.image.clone()),
        ..Program::default()
    }
}
