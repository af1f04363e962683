//! An outside agent: a command-line program in the sandbox, whose model calls are served one a step.

mod record;
mod session;

use std::time::Duration;

use async_trait::async_trait;
use loopyard_core::{Fault, Heading, Model, Program, Reply, text};
use loopyard_models::{Denial, ModelError, Relay};
use loopyard_sandbox::{Exit, Happening, HttpAnswer, HttpRequest, Output};
use tokio::time::Instant;

use self::session::Refusal;
pub use self::session::Session;
use crate::{Agent, Desk, Halt, Thread, desk::limit_name};

/// After so many calls in a row that its provider refuses, an agent is not going to recover.
const MAX_REFUSALS: u32 = 10;

/// How much of a failed program's output is quoted, in bytes.
const QUOTED_BYTES: usize = 1200;

/// A program that works with a model.
#[derive(Clone)]
pub struct Outside<'a> {
    /// Its role in the loop.
    pub role: &'a str,
    /// How it is run.
    pub program: &'a Program,
    /// Its model.
    pub model: &'a Model,
    /// What goes before its first assignment. It has a system prompt of its own.
    pub preface: &'a str,
    /// The most model calls that it may make.
    pub turns: u32,
    /// The most time that it may take.
    pub time: Duration,
    /// Whether several tool calls in one reply are a violation.
    pub one_tool_call: bool,
    /// The rules of its loop that it cannot be held to, as a result names them.
    pub waives: &'a [&'a str],
}

#[async_trait]
impl Agent for Outside<'_> {
    fn begin(&self, _: &mut Desk<'_>, assignment: String) -> Thread {
        let first = [self.preface, &assignment].join("\n\n").trim_start().to_owned();
        Thread { session: Some(Box::new(Session::new(first))), ..Thread::default() }
    }

    fn assign(&self, thread: &mut Thread, _: &mut Desk<'_>, assignment: String) {
        if let Some(session) = &mut thread.session {
            session.assign(assignment);
        }
    }

    async fn step(&self, thread: &mut Thread, desk: &mut Desk<'_>) -> Result<Option<String>, Halt> {
        let mut session =
            thread.session.take().ok_or_else(|| Fault::lasting("another kind of agent began this work"))?;
        let stepped = self.work(thread, &mut session, desk).await;
        thread.session = Some(session);
        stepped
    }
}

impl Outside<'_> {
    async fn work(
        &self,
        thread: &mut Thread,
        session: &mut Session,
        desk: &mut Desk<'_>,
    ) -> Result<Option<String>, Halt> {
        if !desk.workspace.sandbox.has_launched() {
            desk.waived.extend(self.waives.iter().map(|rule| (*rule).to_owned()));
            session.launch(self.program, self.model, desk).await?;
        }

        let started = Instant::now();
        let happening = desk.workspace.sandbox.follow(self.time.saturating_sub(thread.elapsed)).await?;
        thread.elapsed += started.elapsed();

        match happening {
            Happening::Ended(output) => self.conclude(output, thread, session, desk).map(Some),
            Happening::Asked(request) => {
                let answer = self.serve(&request, thread, session, desk).await?;
                desk.workspace.sandbox.answer(request.connection, &answer).await?;
                Ok(None)
            }
        }
    }

    async fn serve(
        &self,
        request: &HttpRequest,
        thread: &mut Thread,
        session: &mut Session,
        desk: &mut Desk<'_>,
    ) -> Result<HttpAnswer, Halt> {
        let heading =
            Heading { program: Some(self.program.name.clone()), ..desk.heading(self.role, self.model) };
        let relay = match Relay::admit(heading, &request.path, &request.headers, &request.body) {
            Err(Denial::NoSuchPath) => {
                return Ok(HttpAnswer::error(404, format!("{} is not served", request.path)));
            }
            // Where the sandbox has the host's network, others can reach the port.
            _ if !session.is_key_in(request) => {
                return Ok(HttpAnswer::error(401, "the key must be $LOOPYARD_KEY"));
            }
            Err(Denial::Forbidden(reason)) => return self.refuse(session, Refusal::Other(reason)),
            Ok(relay) => relay,
        };
        if thread.turns >= self.turns {
            return Err(Halt::limit(limit_name(self.role, "turns")));
        }
        desk.require_money()?;

        // The agent may know how to shorten its conversation, or to do without a feature.
        let (answer, verbatim) =
            match desk.models.relay(&relay, self.time.saturating_sub(thread.elapsed), desk.tally).await {
                Err(ModelError::Overflow(reason)) => return self.refuse(session, Refusal::Overflow(reason)),
                Err(ModelError::Fault(Fault { reason, lasting: true })) => {
                    return self.refuse(session, Refusal::Other(reason));
                }
                relayed => relayed.map_err(|error| Halt::of_call(self.role, error))?,
            };
        thread.turns += 1;
        thread.elapsed += answer.elapsed;
        session.refusal = None;
        desk.mishaps.cut_replies += u32::from(answer.reply.cut);

        let violation = (self.one_tool_call && answer.reply.calls.len() > 1)
            .then(|| Halt::several_calls(self.role, &answer.reply));
        record::add(relay, answer.reply, thread, desk);
        violation
            .map_or(Ok(HttpAnswer { status: 200, is_stream: verbatim.is_stream, body: verbatim.body }), Err)
    }

    fn refuse(&self, session: &mut Session, refusal: Refusal) -> Result<HttpAnswer, Halt> {
        let in_a_row = session.refusal.take().map_or(1, |(count, _)| count + 1);
        if in_a_row >= MAX_REFUSALS {
            return Err(self.halt_of(&refusal));
        }
        let (Refusal::Overflow(reason) | Refusal::Other(reason)) = &refusal;
        let answer = HttpAnswer::error(400, reason);
        session.refusal = Some((in_a_row, refusal));
        Ok(answer)
    }

    fn halt_of(&self, refusal: &Refusal) -> Halt {
        match refusal {
            Refusal::Overflow(reason) => Halt::of_call(self.role, ModelError::Overflow(reason.clone())),
            Refusal::Other(reason) => {
                Fault::lasting(format!("a call of `{}` was refused: {reason}", self.program.name)).into()
            }
        }
    }

    /// The agent's last words, unless its end shows that something went wrong.
    fn conclude(
        &self,
        output: Output,
        thread: &Thread,
        session: &mut Session,
        desk: &Desk<'_>,
    ) -> Result<String, Halt> {
        let status = match output.exit {
            Exit::Status(status) => status,
            Exit::TimedOut => return Err(Halt::limit(limit_name(self.role, "time"))),
            Exit::Interrupted => return Err(Halt::Suspend(loopyard_core::Suspension::Drained)),
        };
        let has_called = session.end(thread.turns);
        let (name, said) = (&self.program.name, text::abridge(output.text.trim(), QUOTED_BYTES));

        match (&session.refusal, status) {
            // Some agents exit with 0 whatever happened. One that has its last reply may still have tried a side call.
            (Some((_, refusal)), _)
                if status != 0
                    || !has_called
                    || !last_reply(thread, desk).is_some_and(|it| it.calls.is_empty()) =>
            {
                Err(self.halt_of(refusal))
            }
            // That is no model's doing.
            _ if !has_called => Err(Fault::lasting(format!(
                "`{name}` exited with {status}, and had called no model:\n{said}"
            ))
            .into()),
            (_, 0) => Ok(last_reply(thread, desk).map(|reply| reply.text.clone()).unwrap_or_default()),
            _ => Err(Halt::violation(format!("`{name}` exited with {status}: {}", tail(&said)))),
        }
    }
}

fn last_reply<'a>(thread: &Thread, desk: &'a Desk<'_>) -> Option<&'a Reply> {
    record::replies(desk.transcript.0.get(thread.conversation)?).next_back().map(|(_, reply)| reply)
}

/// The last lines are where a program says why it failed, and a result has room for few.
fn tail(output: &str) -> &str {
    output.rmatch_indices('\n').nth(2).map_or(output, |(start, _)| &output[start + 1..])
}
