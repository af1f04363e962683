//! What a loop and its agents have at hand.

use std::{collections::BTreeSet, time::Duration};

use loopyard_core::{
    AgentErrorCounts, Arm, ConversationConfig, Digest, Ending, Fault, Halt, Message, Model, Money, Program,
    ProgramOutput, Reply, Stop, Tally, ToolSpec, Transcript,
};
use loopyard_models::{Answer, ModelError, Models, RequestCache};
use loopyard_sandbox::Workspace;

use crate::Toolbox;

/// What a role's failed call means for the work.
pub(crate) fn halt_of_call(role: &str, error: ModelError) -> Halt {
    match error {
        ModelError::Overflow(message) => Halt::Stop(Ending::new(Stop::Context, format!("{role}: {message}"))),
        ModelError::Filtered(filtered) => {
            Halt::Stop(Ending::new(Stop::Filtered, format!("{role}: {}", filtered.reason)))
        }
        ModelError::OutOfTime => Halt::limit(limit_name(role, "time")),
        ModelError::Halt(halt) => halt,
    }
}

/// The violation of a reply with several tool calls, where only one is allowed.
pub(crate) fn several_calls(role: &str, reply: &Reply) -> Halt {
    Halt::violation(format!("the {role} made {} tool calls in one reply", reply.calls.len()))
}

/// One trial's workspace, models and conversations.
pub struct StepContext<'a> {
    /// The repository, in its sandbox.
    pub workspace: &'a mut Workspace,
    /// The agent's skills and MCP servers.
    pub toolbox: &'a mut Toolbox,
    /// The models that may be called.
    pub models: &'a Models,
    /// Every conversation so far.
    pub transcript: &'a mut Transcript,
    /// The counted work so far.
    pub tally: &'a mut Tally,
    /// The trial's limit on the cost of that work.
    pub cost_limit: Option<Money>,
    /// Set once a conversation has overflowed, and gone on in a fresh one.
    pub summarised: &'a mut bool,
    /// What has gone wrong on the way.
    pub agent_errors: &'a mut AgentErrorCounts,
    /// The rules of the loop that an outside agent has not been held to.
    pub waived: &'a mut BTreeSet<String>,
    /// The blobs of what programs have printed.
    pub outputs: &'a mut Vec<Digest>,
}

impl StepContext<'_> {
    /// Opens a conversation, and returns its index.
    pub fn open(&mut self, role: &str, model: &Model, system: &str, tools: Vec<ToolSpec>) -> usize {
        self.transcript.open(ConversationConfig { system: system.into(), tools, ..self.config(role, model) })
    }

    /// The heading of a conversation with no system prompt and no tools.
    pub(crate) fn config(&self, role: &str, model: &Model) -> ConversationConfig {
        ConversationConfig {
            role: role.into(),
            model: model.clone(),
            max_tokens_field: self.models.max_tokens_field(&model.provider),
            system: String::new(),
            tools: Vec::new(),
            program: None,
            one_tool_call: false,
        }
    }

    /// A conversation's messages.
    pub fn messages(&self, conversation: usize) -> &[Message] {
        &self.transcript.0[conversation].messages
    }

    /// Adds a message to a conversation.
    pub fn add(&mut self, conversation: usize, message: Message) {
        self.transcript.0[conversation].messages.push(message);
    }

    /// Gets a conversation's next reply within `time`, adds it, and returns it with the time that it took.
    pub async fn ask(&mut self, conversation: usize, time: Duration) -> Result<(Reply, Duration), Halt> {
        self.ask_cached(conversation, &mut RequestCache::default(), time).await
    }

    /// The same, with the cache of that conversation's previous request.
    pub(crate) async fn ask_cached(
        &mut self,
        conversation: usize,
        cache: &mut RequestCache,
        time: Duration,
    ) -> Result<(Reply, Duration), Halt> {
        self.require_money()?;
        let so_far = &mut self.transcript.0[conversation];
        let answer = self.models.call_cached(so_far, cache, time, self.tally).await;
        if let Err(ModelError::Filtered(filtered)) = &answer {
            so_far.messages.extend(filtered.answer.iter().map(|it| Message::Assistant(it.reply.clone())));
        }
        let Answer { reply, elapsed, .. } =
            answer.map_err(|error| halt_of_call(&so_far.config.role, error))?;

        self.agent_errors.cut_replies += u32::from(reply.cut);
        self.add(conversation, Message::Assistant(reply.clone()));
        Ok((reply, elapsed))
    }

    /// Keeps what a program printed with the trial.
    pub async fn keep_output(&mut self, program: &str, text: String) -> Result<(), Fault> {
        if !text.trim().is_empty() {
            let output = ProgramOutput { program: program.into(), text };
            self.outputs.push(self.workspace.blobs.put_json(&output).await?);
        }
        Ok(())
    }

    /// Kills the outside agent, if it is still running, and keeps what it printed.
    pub async fn stop_program(&mut self, program: &Program) -> Result<(), Halt> {
        let text = self.workspace.sandbox.abort().await?;
        Ok(self.keep_output(&program.name, text.unwrap_or_default()).await?)
    }

    /// Whether the trial is still below its limit on cost.
    pub fn has_money(&self) -> bool {
        self.cost_limit.is_none_or(|limit| self.tally.estimated_cost() < limit)
    }

    /// Stops a trial that has reached that limit, before it calls again.
    pub(crate) fn require_money(&self) -> Result<(), Halt> {
        if !self.has_money() {
            return Err(Halt::limit("cost_usd"));
        }
        Ok(())
    }

    /// Whether the last call took the trial past its limit on cost.
    pub fn is_overspent(&self) -> bool {
        self.cost_limit.is_some_and(|limit| self.tally.estimated_cost() > limit)
    }
}

/// A prompt, with the rule of one tool call if that holds.
pub(crate) fn with_call_rule(prompt: &str, one_tool_call: bool) -> String {
    let rule = if one_tool_call { "\n\nMake at most one tool call in each reply." } else { "" };
    format!("{prompt}{rule}")
}

/// A limit's key in a sweep file. The reporter has limits of its own, and other roles count the agent's apart.
pub fn limit_name(role: &str, limit: &str) -> String {
    match role {
        "reporter" => format!("{role}_{limit}"),
        Arm::AGENT | crate::SUMMARISER => limit.to_owned(),
        _ => format!("{limit}, of the {role}"),
    }
}
