//! An outside agent: a command-line program in the sandbox, whose model calls go through the gateway.

mod answers;
mod calls;
pub(super) mod config;
mod record;
mod serving;
mod session;

use async_trait::async_trait;
use loopyard_core::{Ending, Fault, Halt, Reply, Stop, Suspension, text};
use loopyard_sandbox::{Exit, Output};

use self::{answers::CallRejection, serving::Serving};
use crate::{
    Agent, StepContext, Thread,
    context::{limit_name, with_call_rule},
};

pub use self::config::Outside;
pub use self::session::Session;

/// How much of a failed program's output is quoted, in bytes.
const QUOTED_BYTES: usize = 1200;

/// The status by which a program says that it has failed by no doing of its model's. It is `EX_SOFTWARE`.
const OWN_FAULT: i32 = 70;

#[async_trait]
impl Agent for Outside<'_> {
    fn begin(&self, context: &mut StepContext<'_>, assignment: String) -> Thread {
        let assignment = assignment + &context.toolbox.described_for(self.program);
        let first = [with_call_rule(self.preface, self.one_tool_call), assignment]
            .join("\n\n")
            .trim_start()
            .to_owned();
        Thread { session: Some(Box::new(Session::new(first))), ..Thread::default() }
    }

    fn assign(&self, thread: &mut Thread, _: &mut StepContext<'_>, assignment: String) {
        if let Some(session) = &mut thread.session {
            session.assign(assignment);
        }
    }

    async fn step(&self, thread: &mut Thread, context: &mut StepContext<'_>) -> Result<Option<String>, Halt> {
        let mut session =
            thread.session.take().ok_or_else(|| Fault::permanent("another kind of agent began this work"))?;
        let stepped = self.work(thread, &mut session, context).await;
        thread.session = Some(session);
        stepped
    }
}

impl Outside<'_> {
    async fn work(
        &self,
        thread: &mut Thread,
        session: &mut Session,
        context: &mut StepContext<'_>,
    ) -> Result<Option<String>, Halt> {
        if !context.workspace.sandbox.has_launched() {
            context.waived.extend(self.waives.iter().map(|rule| (*rule).to_owned()));
            session.launch(self, context).await?;
        }

        let mut serving = Serving { agent: self, thread, session, context };
        let Some(output) = serving.step().await? else { return Ok(None) };
        context.keep_output(&self.program.name, output.text.clone()).await?;
        let has_called = matches!(output.exit, Exit::Status(_)) && session.end(thread.turns);
        match self.conclude(&output, has_called, thread, session, context) {
            Err(halt) if halt.is_overflow() && self.restarts_on_overflow && has_called => {
                session.must_start_afresh = true;
                Ok(None)
            }
            concluded => concluded.map(Some),
        }
    }

    fn halt_of(&self, refusal: &CallRejection) -> Halt {
        let stop = |stop, reason| Halt::Stop(Ending::new(stop, format!("{}: {reason}", self.role)));
        match refusal {
            CallRejection::Overflow(reason) => stop(Stop::Context, reason),
            CallRejection::Filtered(reason) => stop(Stop::Filtered, reason),
            CallRejection::Other(reason) => {
                Fault::permanent(format!("a call of `{}` was refused: {reason}", self.program.name)).into()
            }
        }
    }

    /// The agent's last words, unless its end shows that something went wrong.
    fn conclude(
        &self,
        output: &Output,
        has_called: bool,
        thread: &Thread,
        session: &Session,
        context: &StepContext<'_>,
    ) -> Result<String, Halt> {
        let status = match output.exit {
            Exit::Status(status) => status,
            Exit::TimedOut => return Err(Halt::limit(limit_name(self.role, "time"))),
            Exit::Interrupted => return Err(Halt::Suspend(Suspension::Drained)),
        };
        let (name, said) = (&self.program.name, text::abridge(output.text.trim(), QUOTED_BYTES));

        match (&session.refusal, status) {
            (_, OWN_FAULT) => {
                Err(Fault::permanent(format!("`{name}` failed by a fault of its own:\n{said}")).into())
            }
            // Some agents exit with 0 whatever happened. One that has its last reply may still have tried a side call.
            (Some((_, refusal)), _)
                if status != 0
                    || !has_called
                    || !last_reply(thread, context).is_some_and(|it| it.calls.is_empty() && !it.filtered) =>
            {
                Err(self.halt_of(refusal))
            }
            // That is no model's doing.
            _ if !has_called => Err(Fault::permanent(format!(
                "`{name}` exited with {status}, and had called no model:\n{said}"
            ))
            .into()),
            // A side call has come after it.
            _ if last_reply(thread, context).is_some_and(|reply| reply.filtered) => {
                let reason = last_reply(thread, context).and_then(|reply| reply.stop_reason.clone());
                Err(self.halt_of(&CallRejection::Filtered(reason.unwrap_or_default())))
            }
            (_, 0) => Ok(last_reply(thread, context).map(|reply| reply.text.clone()).unwrap_or_default()),
            // OpenCode fails for an overflow that it has recovered from.
            _ if let Some(reply) =
                last_reply(thread, context).filter(|it| session.has_met_overflow && it.calls.is_empty()) =>
            {
                Ok(reply.text.clone())
            }
            _ => Err(Halt::violation(format!("`{name}` exited with {status}: {}", tail(&said)))),
        }
    }
}

fn last_reply<'a>(thread: &Thread, context: &'a StepContext<'_>) -> Option<&'a Reply> {
    record::replies(context.transcript.0.get(thread.conversation)?).next_back().map(|(_, reply)| reply)
}

/// The last lines are where a program says why it failed, and a result has room for few.
fn tail(output: &str) -> &str {
    output.rmatch_indices('\n').nth(2).map_or(output, |(start, _)| &output[start + 1..])
}
