//! The built-in agent: ask the model, run the tools that it calls, and again until it calls none.

use std::time::Duration;

use async_trait::async_trait;
use loopyard_core::{ConversationConfig, Halt, Message, Model, Reply};
use loopyard_models::RequestCache;
use loopyard_time::Stopwatch;

use crate::{
    Agent, Fence, StepContext, Summariser, Summary, Thread, Toolset,
    context::{limit_name, several_calls, with_call_rule},
    tool_output::ToolOutput,
    tools::{Call, Mistake},
};

/// After this many replies in a row that cannot be acted on, a model is not going to recover.
const MAX_MISTAKES: u32 = 5;

/// The result of a call that came after the one that ended the work.
const NOT_RUN: &str = "This call was not run.";

/// A model with tools, in a ReAct loop.
#[derive(Clone)]
pub struct React<'a> {
    /// Its role in the loop.
    pub role: &'a str,
    /// Its model.
    pub model: &'a Model,
    /// Its system prompt.
    pub system: &'a str,
    /// Its tools.
    pub tools: Toolset,
    /// The most model calls that it may make.
    pub turns: u32,
    /// The most time that it may take.
    pub time: Duration,
    /// The most time that one command may take.
    pub command: Duration,
    /// Whether several tool calls in one reply are a violation, as in LoopArena's own harness.
    pub one_tool_call: bool,
    /// What binds it, if it can see the tests.
    pub fence: Option<Fence<'a>>,
    /// Who summarises a conversation that overflows. With nobody, an overflow ends the work.
    pub summariser: Option<Summariser<'a>>,
    /// Whether a reply's tool calls are a step of their own, so that the reply can be stored before they run.
    pub splits_turns: bool,
}

#[async_trait]
impl Agent for React<'_> {
    fn begin(&self, context: &mut StepContext<'_>, assignment: String) -> Thread {
        let system =
            if self.tools == Toolset::Full { &context.toolbox.with_skills(self.system) } else { self.system };
        let config = ConversationConfig {
            system: with_call_rule(system, self.one_tool_call),
            tools: self.tools.specs(context.toolbox),
            one_tool_call: self.one_tool_call,
            ..context.config(self.role, self.model)
        };
        let conversation = context.transcript.open(config);
        context.add(conversation, Message::User(assignment));
        Thread { conversation, ..Thread::default() }
    }

    fn assign(&self, thread: &mut Thread, context: &mut StepContext<'_>, assignment: String) {
        thread.assigned = Some((thread.conversation, context.messages(thread.conversation).len()));
        context.add(thread.conversation, Message::User(assignment));
    }

    async fn step(&self, thread: &mut Thread, context: &mut StepContext<'_>) -> Result<Option<String>, Halt> {
        if std::mem::take(&mut thread.has_open_calls)
            && let Some(Message::Assistant(reply)) = context.messages(thread.conversation).last().cloned()
        {
            return self.answer(&reply, thread, context).await.map(|()| None);
        }
        if thread.turns >= self.turns {
            return Err(Halt::limit(limit_name(self.role, "turns")));
        }
        if thread.elapsed >= self.time {
            return Err(Halt::limit(limit_name(self.role, "time")));
        }

        let time = self.time - thread.elapsed;
        if let Some(summariser) = self.summariser.filter(|_| thread.summary.is_some()) {
            if let Some(opening) = summariser.step(thread, context, time).await? {
                self.continue_afresh(thread, context, opening);
            }
            return Ok(None);
        }

        let (reply, elapsed) = match context.ask_cached(thread.conversation, &mut thread.request, time).await
        {
            Err(halt) if halt.is_overflow() && self.summariser.is_some() => {
                thread.summary = Some(Summary::begin(context.messages(thread.conversation)).ok_or(halt)?);
                return Ok(None);
            }
            asked => asked?,
        };
        thread.turns += 1;
        thread.elapsed += elapsed;

        if reply.calls.is_empty() && !reply.cut && !reply.is_empty() {
            thread.mistakes = 0;
            // It may never work again, and its request is as large as its conversation.
            thread.request = RequestCache::default();
            return Ok(Some(reply.text));
        }
        if self.one_tool_call && reply.calls.len() > 1 {
            return Err(several_calls(self.role, &reply));
        }

        thread.has_open_calls = self.splits_turns && !reply.calls.is_empty();
        if !thread.has_open_calls {
            self.answer(&reply, thread, context).await?;
        }
        Ok(None)
    }
}

impl React<'_> {
    /// Acts on a reply that does not hand the assignment back.
    async fn answer(
        &self,
        reply: &Reply,
        thread: &mut Thread,
        context: &mut StepContext<'_>,
    ) -> Result<(), Halt> {
        let mistake = self.act(reply, thread, context).await?;
        thread.mistakes = if mistake.is_some() { thread.mistakes + 1 } else { 0 };
        match mistake.filter(|_| thread.mistakes >= MAX_MISTAKES) {
            Some(last) => Err(Halt::violation(format!(
                "the {} gave {MAX_MISTAKES} unusable replies in a row, the last with {}",
                self.role,
                last.name()
            ))),
            None => Ok(()),
        }
    }

    /// What has been used of the limits stays used.
    fn continue_afresh(&self, thread: &mut Thread, context: &mut StepContext<'_>, opening: String) {
        let fresh = self.begin(context, opening).conversation;
        thread.earlier.push(std::mem::replace(&mut thread.conversation, fresh));
        thread.summary = None;
        thread.request = RequestCache::default();
        *context.summarised = true;
    }

    /// Answers each of a reply's calls, whatever happens, so that the conversation can always go on.
    /// It returns a mistake only if nothing in the reply could be acted on.
    async fn act(
        &self,
        reply: &Reply,
        thread: &mut Thread,
        context: &mut StepContext<'_>,
    ) -> Result<Option<Mistake>, Halt> {
        if reply.calls.is_empty() {
            let mistake = if reply.cut { Mistake::Cut } else { Mistake::Empty };
            context.add(thread.conversation, Message::User(mistake.correction(self.tools, context.toolbox)));
            return Ok(Some(mistake));
        }

        let (mut mistakes, mut halt, mut images) = (Vec::new(), None, Vec::new());
        for (number, call) in (1..).zip(&reply.calls) {
            let is_cut = reply.cut && number == reply.calls.len();
            let read = if is_cut { Err(Mistake::Cut) } else { self.tools.read(call, context.toolbox) };
            let output = match read {
                Err(mistake) => mistakes.push_mut(mistake).correction(self.tools, context.toolbox).into(),
                Ok(_) if halt.is_some() || thread.elapsed >= self.time => NOT_RUN.to_owned().into(),
                Ok(call) => self.run(call, thread, context).await.unwrap_or_else(|why| {
                    halt = Some(why);
                    "The sandbox failed during this call.".to_owned().into()
                }),
            };
            let text = context.workspace.sandbox.secrets().mask_text(output.text);
            context.add(thread.conversation, Message::Tool { call: call.id.clone(), output: text });
            images.extend(output.images);
        }
        // Every API wants the results of a reply's calls together.
        images.into_iter().for_each(|image| context.add(thread.conversation, Message::Image(image)));

        context.agent_errors.malformed_calls +=
            mistakes.iter().filter(|it| !matches!(it, Mistake::Cut)).count() as u32;
        let is_unusable = mistakes.len() == reply.calls.len();
        halt.map_or(Ok(mistakes.pop().filter(|_| is_unusable)), Err)
    }

    async fn run(
        &self,
        call: Call,
        thread: &mut Thread,
        context: &mut StepContext<'_>,
    ) -> Result<ToolOutput, Halt> {
        let (started, was_away) = (Stopwatch::start(), context.workspace.sandbox.time_away());
        let output = call.run(context, self.fence.as_ref(), self.command, self.time - thread.elapsed).await;
        thread.elapsed += started.elapsed().saturating_sub(context.workspace.sandbox.time_away() - was_away);
        Ok(output?)
    }
}
