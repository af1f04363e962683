//! A command that goes on between requests, and the HTTP calls that it makes through the supervisor's tunnel.

use std::{collections::BTreeMap, time::Duration};

use super::{Command, HttpAnswer, HttpRequest, Output, Sandbox, millis, out_of_turn, refusal_to_start};
use crate::{
    Refused, SandboxError,
    supervisor::messages::{Request, Response, Run},
};

const PHASE: &str = "running an outside agent";

/// The most that the requests which are still arriving may hold together, in bytes. No provider takes one so long.
const MAX_HEARD_BYTES: usize = 64 << 20;

/// What has come on each connection, short of a whole request.
pub(super) type Connections = BTreeMap<u64, Vec<u8>>;

/// What a launched command did next.
#[derive(Debug)]
pub enum ProgramEvent {
    /// It made a request, and waits for [its answer](Sandbox::answer).
    Asked(HttpRequest),
    /// It will send no more on this connection, and has most likely stopped listening.
    HungUp(u64),
    /// It ended, or was ended.
    Ended(Output),
}

impl Sandbox {
    /// Opens the tunnel, and gives its address as commands see it.
    pub async fn listen(&mut self) -> Result<String, SandboxError> {
        match self.ask(PHASE, Request::Listen).await? {
            Response::Port(port) => Ok(format!("http://127.0.0.1:{port}")),
            other => Err(SandboxError::lost(PHASE, super::refusal(PHASE, other)?)),
        }
    }

    /// Starts a command, and returns at once. Its own timeout does not apply: that of each [`Self::follow`] does.
    pub async fn launch(&mut self, command: Command<'_>) -> Result<Result<(), Refused>, SandboxError> {
        self.launch_message(self.message(&command)).await
    }

    /// The same for a program with no shell. The command's script is not used.
    pub async fn launch_program(
        &mut self,
        words: &[String],
        command: Command<'_>,
    ) -> Result<Result<(), Refused>, SandboxError> {
        self.launch_message(self.program_message(words, &command)).await
    }

    async fn launch_message(&mut self, run: Run) -> Result<Result<(), Refused>, SandboxError> {
        self.has_run = true;
        match self.ask(PHASE, Request::Launch(run)).await? {
            Response::Done => self.launched = Some(Connections::new()),
            other => return refusal_to_start(PHASE, other).map(Err),
        }
        Ok(Ok(()))
    }

    /// Whether a command was launched here, and has not been seen to end.
    pub fn has_launched(&self) -> bool {
        self.launched.is_some()
    }

    /// Waits for the launched command to do something, or for `wake`. If neither happens in time, it is killed.
    ///
    /// It gives nothing if it was woken, or has heard only a part of a request.
    pub async fn follow(
        &mut self,
        time: Duration,
        wake: impl Future<Output = ()>,
    ) -> Result<Option<ProgramEvent>, SandboxError> {
        let request =
            Request::Await { timeout_millis: millis(time), heartbeat_millis: self.heartbeat_millis() };
        match self.ask_patiently(PHASE, request, wake).await? {
            Response::Done => Ok(None),
            Response::Ran { exit, head, dropped, tail, usage } => {
                self.launched = None;
                self.note(usage)?;
                Ok(Some(ProgramEvent::Ended(self.output(exit, head, dropped, &tail))))
            }
            Response::Heard { connection, bytes } => match self.hear(connection, bytes) {
                Ok(happening) => Ok(happening),
                Err(refusal) => self.answer(connection, &refusal).await.map(|()| None),
            },
            _ => Err(out_of_turn(PHASE)),
        }
    }

    fn hear(&mut self, connection: u64, bytes: Vec<u8>) -> Result<Option<ProgramEvent>, HttpAnswer> {
        let connections = self.launched.get_or_insert_default();
        let mut heard = connections.remove(&connection).unwrap_or_default();
        if bytes.is_empty() {
            return Ok(Some(ProgramEvent::HungUp(connection)));
        }
        heard.extend(bytes);
        if heard.len() + connections.values().map(Vec::len).sum::<usize>() > MAX_HEARD_BYTES {
            return Err(HttpAnswer::error(413, "the request is longer than 64 MiB"));
        }

        let request = HttpRequest::parse(connection, &heard).map_err(|flaw| HttpAnswer::error(400, flaw))?;
        let Some(mut request) = request else {
            connections.insert(connection, heard);
            return Ok(None);
        };
        self.secrets.mask(&mut request.body);
        Ok(Some(ProgramEvent::Asked(request)))
    }

    /// Answers the request that came on a connection.
    pub async fn answer(&mut self, connection: u64, answer: &HttpAnswer) -> Result<(), SandboxError> {
        self.send_part(connection, answer.to_bytes(), true).await
    }

    /// Begins an answer that is a stream of events, whose body comes [in parts](Self::send_part).
    pub async fn begin_stream(&mut self, connection: u64) -> Result<(), SandboxError> {
        self.send_part(connection, HttpAnswer::STREAM_HEAD.into(), false).await
    }

    /// Sends a part of an answer.
    pub async fn send_part(
        &mut self,
        connection: u64,
        bytes: Vec<u8>,
        is_last: bool,
    ) -> Result<(), SandboxError> {
        self.ask(PHASE, Request::Answer { connection, bytes, is_last }).await.map(drop)
    }

    /// Kills the launched command, if it is still running, and gives its output. As with other commands, what it has
    /// left in the background goes on.
    pub async fn abort(&mut self) -> Result<Option<String>, SandboxError> {
        if self.launched.take().is_none() {
            return Ok(None);
        }
        match self.ask(PHASE, Request::Abort).await? {
            Response::Ran { exit, head, dropped, tail, .. } => {
                Ok(Some(self.output(exit, head, dropped, &tail).text))
            }
            _ => Ok(None),
        }
    }
}
