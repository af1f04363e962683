//! Asks an audit's questions and runs its checks, and answers from the record whatever was done before.
//!
//! An audit asks and runs the same things in the same order each time, so its nth question is the nth
//! conversation since it began.

use async_trait::async_trait;
use futures::future::join_all;
use loopyard_core::{
    Arm, Conversation, ConversationConfig, Ending, Fault, Halt, Limits, Message, Ran, Stop, Suspension,
    Tally, text,
};
use loopyard_models::ModelError;
use loopyard_runtime::Trial;
use loopyard_tasks::PreparedTask;

use super::{record::AuditState, subject::Subject};
use crate::{
    AuditContext, Check, CheckRunner, Question, ReplyValidator, Speaker, Version, definition, is_audit,
};

/// How many calls are under way at once. Under a budget or a limit on cost it is one, so that neither is strained.
const CALLS_AT_ONCE: usize = 8;

/// How many replies a question may have: one, and one to fix it.
const REPLIES: usize = 2;

/// How much of what is wrong with a reply is told, in bytes.
const FLAW_BYTES: usize = 500;

pub(super) struct TrialAuditContext<'b, 'a> {
    trial: &'b mut Trial<'a>,
    subject: &'b Subject,
    runner: CheckRunner<'b>,
    limits: Limits,
    /// The index of the next question's conversation, and how many checks and steps have come before.
    next: usize,
    runs: usize,
    steps: u32,
}

/// A question that has a conversation.
struct OpenQuestion {
    conversation: usize,
    /// How many messages that began with, the question included.
    opening: usize,
}

impl<'b, 'a> TrialAuditContext<'b, 'a> {
    pub(super) fn new(
        trial: &'b mut Trial<'a>,
        subject: &'b Subject,
        prepared_task: &'b PreparedTask<'b>,
    ) -> Self {
        // Another loop's limits are its agent's.
        let limits = if is_audit(trial.arm) { trial.arm.limits.clone() } else { definition::limits() };
        let runner = CheckRunner::new(prepared_task, &subject.project, limits.command);
        Self { next: trial.audit().first, runs: 0, steps: 0, trial, subject, runner, limits }
    }

    fn conversation(&self, index: usize) -> &Conversation {
        &self.trial.recorder.transcript.0[index]
    }

    fn tally(&mut self, role: &str) -> &mut Tally {
        if Arm::is_measuring_role(role, Arm::AUDIT) {
            &mut self.trial.audit().aside
        } else {
            &mut self.trial.recorder.record.tally
        }
    }

    /// The limit that a role has reached. What the method has found by then is still marked.
    fn limit_of(&mut self, role: &str) -> Option<Ending> {
        let (turns, cost) = (self.limits.turns, self.limits.cost);
        let tally = Some(&*self.tally(role)).filter(|_| role != Arm::JUDGE)?;
        let reached = [
            ("turns", tally.turns() >= turns),
            ("cost_usd", cost.is_some_and(|it| tally.estimated_cost() >= it)),
        ];
        reached
            .into_iter()
            .find(|(_, is_reached)| *is_reached)
            .map(|(name, _)| Ending::new(Stop::Limit, name))
    }

    /// Finds a question's conversation, or opens it unless a limit has been reached.
    fn put(&mut self, question: Question) -> Result<Result<OpenQuestion, Ending>, Fault> {
        let fresh = self.opening(question)?;
        let put = OpenQuestion { conversation: self.next, opening: fresh.messages.len() };

        match self.trial.recorder.transcript.0.get(self.next) {
            // The key was fixed while the judge was at work.
            Some(stored) if !asks_the_same(stored, &fresh) => {
                self.trial.ask_afresh();
                self.trial.audit().runs.clear();
                return Err(Fault::transient(
                    "the audit's record is of other questions, so they are asked afresh",
                ));
            }
            Some(_) => {}
            None => match self.limit_of(&fresh.config.role) {
                Some(limit) => return Ok(Err(limit)),
                None => self.trial.recorder.transcript.0.push(fresh),
            },
        }
        self.next += 1;
        Ok(Ok(put))
    }

    fn opening(&self, Question { speaker, system, text }: Question) -> Result<Conversation, Fault> {
        let role = speaker.role(self.trial.arm);
        let model = self.trial.arm.models.get(role).cloned();
        let model = model.ok_or_else(|| Fault::permanent(format!("the arm has no model as its {role}")))?;
        let max_tokens_field = self.trial.models.max_tokens_field(&model.provider);
        let config = ConversationConfig {
            role: role.into(),
            model,
            max_tokens_field,
            system,
            tools: Vec::new(),
            program: None,
            one_tool_call: false,
        };

        let Some(author) = self.subject.author.clone().filter(|_| speaker == Speaker::Author) else {
            return Ok(Conversation { config, messages: vec![Message::User(text)] });
        };
        // No provider takes a tool call that has no result, and some bind a reply to its prompt and its tools.
        let Conversation { config: ConversationConfig { system, tools, .. }, mut messages } = author;
        messages.pop_if(|last| matches!(last, Message::Assistant(reply) if !reply.calls.is_empty()));
        messages.push(Message::User(format!("{}\n\n{text}", config.system)));
        Ok(Conversation { config: ConversationConfig { system, tools, ..config }, messages })
    }

    /// Whether a conversation is to be sent. One whose reply has a flaw is told of it.
    fn is_due(&mut self, put: &OpenQuestion, flaw: ReplyValidator<'_>) -> bool {
        let role = self.conversation(put.conversation).config.role.clone();
        if self.trial.audit().unanswered.contains_key(&put.conversation) || self.limit_of(&role).is_some() {
            return false;
        }

        let messages = &mut self.trial.recorder.transcript.0[put.conversation].messages;
        let replies = messages[put.opening..].iter().filter(|it| matches!(it, Message::Assistant(_))).count();
        let Some(Message::Assistant(reply)) = messages.last().cloned() else { return true };
        let Some(flaw) = flaw(&reply.text).filter(|_| replies < REPLIES) else { return false };

        let unrun = reply
            .calls
            .into_iter()
            .map(|call| Message::Tool { call: call.id, output: "No tool is run now.".into() });
        let cut = if reply.cut { " It was cut off at the limit on its length, so be briefer." } else { "" };
        let correction = format!(
            "Your reply cannot be used: {}.{cut} Give your whole answer again, in the form that was asked for.",
            text::shorten(&flaw, FLAW_BYTES)
        );
        messages.extend(unrun.chain([Message::User(correction)]));
        true
    }

    /// Gets the next reply of each of some conversations. Every reply that comes is kept, whatever befalls the others.
    async fn send(&mut self, conversations: &[usize]) -> Result<(), Halt> {
        if self.trial.lease.recall.is_cancelled() {
            return Err(Halt::Suspend(Suspension::Drained));
        }
        self.runner.rest();

        let (trial, time) = (&*self.trial, self.limits.time);
        let calls = conversations.iter().map(|index| async move {
            let mut tally = Tally::default();
            (trial.models.call(&trial.recorder.transcript.0[*index], time, &mut tally).await, tally)
        });
        let called = join_all(calls).await;

        let mut halt = None;
        for (&index, (answer, tally)) in conversations.iter().zip(called) {
            let role = self.conversation(index).config.role.clone();
            self.tally(&role).add(tally);

            let mut unanswered = |why| drop(self.trial.audit().unanswered.insert(index, why));
            match answer {
                Ok(answer) => {
                    self.trial.recorder.transcript.0[index].messages.push(Message::Assistant(answer.reply))
                }
                Err(ModelError::Overflow(said)) => {
                    unanswered(Ending::new(Stop::Context, text::shorten(&said, FLAW_BYTES)))
                }
                Err(ModelError::Filtered(filtered)) => {
                    unanswered(Ending::new(Stop::Filtered, text::shorten(&filtered.reason, FLAW_BYTES)))
                }
                Err(ModelError::OutOfTime) => unanswered(Ending::new(Stop::Limit, "time")),
                Err(ModelError::Halt(suspension @ Halt::Suspend(_))) => halt = Some(suspension),
                Err(ModelError::Halt(other)) => halt = halt.or(Some(other)),
            }
        }
        if halt.is_none() && self.trial.recorder.saved_at.elapsed() >= self.trial.checkpoint_interval {
            self.trial.checkpoint().await?;
        }
        halt.map_or(Ok(()), Err)
    }

    fn answer(&mut self, put: &OpenQuestion) -> Result<String, Ending> {
        let Conversation { config, messages } = self.conversation(put.conversation);
        let last = messages[put.opening..].iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply.text.clone()),
            _ => None,
        });
        let role = config.role.clone();
        last.ok_or_else(|| {
            let why = self.trial.audit().unanswered.get(&put.conversation).cloned();
            why.or(self.limit_of(&role)).unwrap_or(Ending::new(Stop::Limit, "turns"))
        })
    }
}

fn asks_the_same(stored: &Conversation, fresh: &Conversation) -> bool {
    let asked = (stored.messages.get(fresh.messages.len() - 1), fresh.messages.last());
    matches!(asked, (Some(Message::User(stored)), Some(Message::User(fresh))) if stored == fresh)
}

#[async_trait]
impl AuditContext for TrialAuditContext<'_, '_> {
    async fn ask(
        &mut self,
        questions: Vec<Question>,
        flaw: ReplyValidator<'_>,
    ) -> Result<Vec<Result<String, Ending>>, Halt> {
        let is_capped = self.trial.lease.is_budgeted || self.limits.cost.is_some();
        let (mut questions, mut answers) = (questions.into_iter().peekable(), Vec::new());

        while let Some(role) = questions.peek().map(|question| question.speaker.role(self.trial.arm)) {
            let turns_left = self.limits.turns.saturating_sub(self.tally(role).turns()) as usize;
            let at_once = if is_capped { 1 } else { (turns_left / REPLIES).clamp(1, CALLS_AT_ONCE) };
            let puts =
                questions.by_ref().take(at_once).map(|it| self.put(it)).collect::<Result<Vec<_>, _>>()?;
            loop {
                let due: Vec<_> = puts
                    .iter()
                    .flatten()
                    .filter(|put| self.is_due(put, flaw))
                    .map(|put| put.conversation)
                    .collect();
                if due.is_empty() {
                    break;
                }
                self.send(&due).await?;
            }
            answers.extend(puts.into_iter().map(|put| self.answer(&put?)));
        }
        Ok(answers)
    }

    async fn run(&mut self, check: Check<'_>, version: Version) -> Result<Ran, Halt> {
        self.runs += 1;
        if let Some(ran) = self.trial.audit().runs.get(self.runs - 1) {
            return Ok(ran.clone());
        }

        let tree =
            self.subject.base.as_ref().filter(|_| version == Version::Base).unwrap_or(&self.subject.work);
        let ran = self.trial.lease.recall.run_until_cancelled(self.runner.run(check, tree)).await;
        let ran = ran.ok_or(Halt::Suspend(Suspension::Drained))??;

        self.trial.recorder.record.unsealed |= self.trial.runtime.sandboxes.is_unsealed();
        self.trial.audit().runs.push(ran.clone());
        Ok(ran)
    }

    /// The steps of the loop `audit` are its rounds. Another loop has rounds of its own.
    async fn end_step(&mut self, step: &'static str, note: String) -> Result<(), Halt> {
        self.steps += 1;
        if !is_audit(self.trial.arm) {
            self.trial.checkpoint().await?;
        } else if self.steps > self.trial.recorder.record.rounds {
            self.trial.end_round(0, step.into(), &note, None, None).await?;
        }
        Ok(())
    }
}
