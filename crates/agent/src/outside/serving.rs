//! One step of an outside agent: its requests are served until none is under way, or until it ends.

use std::time::Duration;

use loopyard_core::{ConversationConfig, Digest, Fault, Halt};
use loopyard_models::{Answer, GatewayError, ModelError, Relay, Verbatim};
use loopyard_sandbox::{HttpAnswer, HttpRequest, Output, ProgramEvent};
use loopyard_time::Stopwatch;

use super::{
    Session,
    answers::CallRejection,
    calls::{Caller, Calls, Ended},
    record,
};
use crate::{
    StepContext, Thread,
    context::{halt_of_call, limit_name, several_calls},
    outside::config::Outside,
};

/// After so many calls in a row that get no reply, an agent is not going to recover.
const MAX_REFUSALS: u32 = 10;

/// While a call is under way, its own limit on time applies. A wait for its provider may be of any length.
const NO_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a result says of an agent that asked for another model, and got its trial's.
const ONE_MODEL: &str = "side model replaced";

pub(super) struct Serving<'s, 'd> {
    pub(super) agent: &'s Outside<'s>,
    pub(super) thread: &'s mut Thread,
    pub(super) session: &'s mut Session,
    pub(super) context: &'s mut StepContext<'d>,
}

impl Serving<'_, '_> {
    /// Gives the program's output, if it has ended.
    pub(super) async fn step(&mut self) -> Result<Option<Output>, Halt> {
        let mut calls = Calls::new(self.context.models);
        let served = self.serve(&mut calls).await;
        for Ended { relay, result, tally, .. } in calls.cut().await {
            self.context.tally.add(tally);
            if let Ok(answer) = result {
                self.record(relay, answer);
            }
        }
        served
    }

    async fn serve(&mut self, calls: &mut Calls) -> Result<Option<Output>, Halt> {
        loop {
            let (stopwatch, is_idle, mut ended) = (Stopwatch::start(), calls.is_empty(), None);
            let time = if is_idle { self.time_left() } else { NO_DEADLINE };
            let wake = async { ended = calls.next().await };
            let sandbox = &mut self.context.workspace.sandbox;
            let was_away = sandbox.time_away();
            let happening = sandbox.follow(time, wake).await;
            if is_idle {
                self.thread.elapsed += stopwatch.elapsed().saturating_sub(sandbox.time_away() - was_away);
            }

            if let Ok(Some(ProgramEvent::HungUp(connection))) = happening {
                calls.note_hang_up(connection);
            }
            let has_answered = ended.is_some();
            if let Some(ended) = ended {
                self.answer(ended, calls).await?;
            }
            match happening? {
                Some(ProgramEvent::Ended(output)) => return Ok(Some(output)),
                Some(ProgramEvent::Asked(request)) => self.accept(&request, calls).await?,
                Some(ProgramEvent::HungUp(_)) | None => {}
            }
            calls.send_keep_alives(&mut self.context.workspace.sandbox).await?;

            if has_answered && calls.is_empty() {
                return Ok(None);
            }
        }
    }

    fn time_left(&self) -> Duration {
        self.agent.time.saturating_sub(self.thread.elapsed)
    }

    /// Starts the call that a request asks for, or answers it at once.
    async fn accept(&mut self, request: &HttpRequest, calls: &mut Calls) -> Result<(), Halt> {
        let Outside { program, one_tool_call, .. } = *self.agent;
        let addressee = self.session.role_of(self.agent, request);
        let (role, model) = addressee.unwrap_or((self.agent.role, self.agent.model));
        let config = ConversationConfig {
            program: Some(program.name.clone()),
            one_tool_call,
            ..self.context.config(role, model)
        };

        let answer = match Relay::admit(config, &request.path, &request.headers, &request.body) {
            Err(GatewayError::NoSuchPath) => {
                HttpAnswer::error(404, format!("{} is not served", request.path))
            }
            // Where the sandbox has the host's network, others can reach the port.
            _ if addressee.is_none() => HttpAnswer::error(401, "the key must be $LOOPYARD_KEY"),
            Err(GatewayError::Forbidden(reason)) => {
                self.refuse(CallRejection::Other(reason))?.answer(model.api, false, false)
            }
            Ok(mut relay) => {
                relay.names_another_model &= role == self.agent.role;
                let body = Digest::of([role.as_bytes(), &request.body].concat());
                match self.session.unclaimed.take_if(|(asked, _)| *asked == body) {
                    Some((_, answer)) => answer,
                    None => {
                        return self.start(Caller::new(request.connection, body, &relay), relay, calls);
                    }
                }
            }
        };
        Ok(self.context.workspace.sandbox.answer(request.connection, &answer).await?)
    }

    fn start(&mut self, caller: Caller, relay: Relay, calls: &mut Calls) -> Result<(), Halt> {
        let Some(caller) = calls.rejoin(caller) else { return Ok(()) };
        if self.thread.turns + calls.len() as u32 >= self.agent.turns {
            return Err(Halt::limit(limit_name(self.agent.role, "turns")));
        }
        self.context.require_money()?;

        if relay.names_another_model {
            self.context.waived.insert(ONE_MODEL.into());
        }
        calls.start(caller, relay, self.time_left());
        Ok(())
    }

    /// Counts a call that has ended, and answers its caller.
    async fn answer(&mut self, ended: Ended, calls: &mut Calls) -> Result<(), Halt> {
        let caller = calls.take_caller(&ended);
        let Ended { relay, result, tally, .. } = ended;
        let (role, is_streamed) = (&relay.config.role.clone(), relay.is_streamed);
        self.context.tally.add(tally);

        // The agent may know how to shorten its conversation, to do without a feature, or to ask in other words.
        let (answer, refusal) = match result {
            Ok(answer) => (Some(answer), None),
            Err(ModelError::Filtered(it)) => (it.answer, Some(CallRejection::Filtered(it.reason))),
            Err(ModelError::Overflow(reason)) => (None, Some(CallRejection::Overflow(reason))),
            Err(ModelError::Halt(Halt::Fault(Fault { reason, is_permanent: true }))) => {
                (None, Some(CallRejection::Other(reason)))
            }
            Err(error) => return Err(halt_of_call(role, error)),
        };

        let mut verbatim = Verbatim::default();
        if let Some(answer) = answer {
            let violation = (self.agent.one_tool_call && answer.reply.calls.len() > 1)
                .then(|| several_calls(role, &answer.reply));
            self.thread.elapsed += calls.count_time(answer.elapsed);
            verbatim = self.record(relay, answer);
            violation.map_or(Ok(()), Err)?;
        }

        let relayed = HttpAnswer { status: 200, is_stream: verbatim.is_stream, body: verbatim.body };
        let refusal = refusal.map(|refusal| self.refuse(refusal)).transpose()?;
        let answer = match &refusal {
            Some(refusal) if relayed.body.is_empty() => {
                refusal.answer(caller.api, is_streamed, caller.is_in_stream)
            }
            _ => relayed,
        };
        caller.answer(&answer, &mut self.context.workspace.sandbox).await?;

        if refusal.is_none() {
            self.session.refusal = None;
            if caller.has_hung_up {
                self.session.unclaimed = Some((caller.request, answer));
            }
        }
        Ok(())
    }

    /// Puts a reply into the transcript, and gives it as it came.
    fn record(&mut self, relay: Relay, Answer { reply, verbatim, .. }: Answer) -> Verbatim {
        self.thread.turns += 1;
        self.context.agent_errors.cut_replies += u32::from(reply.cut);
        record::add(relay, reply, self.agent.role, self.thread, self.context);
        verbatim
    }

    /// Notes a refusal, and ends the work if it is one too many.
    fn refuse(&mut self, refusal: CallRejection) -> Result<CallRejection, Halt> {
        self.session.has_met_overflow |= matches!(refusal, CallRejection::Overflow(_));
        let in_a_row = self.session.refusal.take().map_or(1, |(count, _)| count + 1);
        if in_a_row >= MAX_REFUSALS {
            return Err(self.agent.halt_of(&refusal));
        }
        self.session.refusal = Some((in_a_row, refusal.clone()));
        Ok(refusal)
    }
}
