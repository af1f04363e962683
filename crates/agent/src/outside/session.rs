//! Starts an outside agent on its assignment, and keeps what another sandbox would need to start it again.

use std::time::Duration;

use loopyard_core::{Digest, Fault, Halt, Model, Program, ProgramOutput, Source};
use loopyard_sandbox::{Command, HttpAnswer, HttpRequest};
use serde::{Deserialize, Serialize};

use super::{answers::CallRejection, config::Outside};
use crate::StepContext;

/// What a result says of an agent that had to go on in a fresh conversation.
const NOT_CONTINUED: &str = "conversation not continued";

const GO_ON: &str =
    "You have already worked on this, in a conversation that is gone. The repository is as you left it.";

/// One conversation of an outside agent, as far as it is known outside the sandbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// What it shows the gateway. It opens nothing else.
    key: String,
    first: String,
    /// Its present assignment, if that is not the first.
    latest: Option<String>,
    /// Whether it has ever been started.
    has_begun: bool,
    /// How many calls it had made when it last handed an assignment back.
    turns_before: u32,
    /// How many of its latest calls in a row were refused, and why the last was.
    pub(super) refusal: Option<(u32, CallRejection)>,
    /// Whether a call has overflowed since it was last started.
    #[serde(default)]
    pub(super) has_met_overflow: bool,
    /// Whether it has given up on its conversation, which no longer fits its model.
    #[serde(default)]
    pub(super) must_start_afresh: bool,
    /// An answer that came after its caller had hung up, with a hash of the request. It is for when that comes again.
    #[serde(skip)]
    pub(super) unclaimed: Option<(Digest, HttpAnswer)>,
}

impl Session {
    pub(super) fn new(first: String) -> Self {
        let key = format!("loopyard-{:032x}", rand::random::<u128>());
        Self {
            key,
            first,
            latest: None,
            has_begun: false,
            turns_before: 0,
            refusal: None,
            has_met_overflow: false,
            must_start_afresh: false,
            unclaimed: None,
        }
    }

    pub(super) fn assign(&mut self, assignment: String) {
        self.latest = Some(assignment);
    }

    /// Notes that an assignment has been handed back after so many calls in all, and tells whether any were for it.
    pub(super) fn end(&mut self, turns: u32) -> bool {
        std::mem::replace(&mut self.turns_before, turns) < turns
    }

    /// The key of one of the program's other roles.
    fn key_of(&self, role: &str) -> String {
        format!("{}-{role}", self.key)
    }

    /// The role that a request is for, with its model, unless it shows no key of this session.
    ///
    /// Another role's key decides. With the agent's own key, the request may name another role, or that role's model.
    pub(super) fn role_of<'a>(
        &self,
        agent: &Outside<'a>,
        request: &HttpRequest,
    ) -> Option<(&'a str, &'a Model)> {
        #[derive(Deserialize)]
        struct Body {
            model: String,
        }

        let shows = |wanted: &str| {
            let keys = ["authorization", "x-api-key"].into_iter().filter_map(|name| request.header(name));
            keys.map(|key| key.trim_start_matches("Bearer ")).any(|key| key == wanted)
        };
        let (own, mut others) = ((agent.role, agent.model), agent.others.iter().copied());
        if !shows(&self.key) {
            return others.find(|(role, _)| shows(&self.key_of(role)));
        }
        if agent.others.is_empty() {
            return Some(own);
        }
        let named = serde_json::from_slice::<Body>(&request.body).map(|body| body.model).unwrap_or_default();
        let is_named =
            |(role, model): &(&str, &Model)| named == *role || named == model.id || named == model.name();
        Some([own].into_iter().chain(others).find(is_named).unwrap_or(own))
    }

    pub(super) async fn launch(
        &mut self,
        agent: &Outside<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<(), Halt> {
        let Outside { program, model, .. } = *agent;
        let sandbox = &mut context.workspace.sandbox;
        let state = format!("/tmp/loopyard-agent-{}", &self.key[self.key.len() - 8..]);
        let file = format!("{state}/assignment.md");

        // The program keeps its conversation in its own files, which only the same sandbox has.
        let is_here = self.has_begun
            && !self.must_start_afresh
            && sandbox.read(&file, Source::MAX_BYTES).await?.is_ok();
        let (script, assignment) = match (program.resume.as_ref().filter(|_| is_here), &self.latest) {
            (Some(resume), Some(latest)) => (resume, latest.clone()),
            _ if !self.has_begun => (&program.start, self.first.clone()),
            (_, latest) => {
                context.waived.insert(NOT_CONTINUED.into());
                let latest = latest.iter().filter(|latest| **latest != self.first);
                let latest: String =
                    latest.map(|latest| format!("\n\nYour current assignment:\n\n{latest}")).collect();
                (&program.start, format!("{}\n\n{GO_ON}{latest}", self.first))
            }
        };
        let cannot = |refused| match self.has_begun {
            true => Halt::violation(format!("`{}` cannot be started again: {refused}", program.name)),
            false => Fault::permanent(format!("`{}` cannot be started: {refused}", program.name)).into(),
        };
        sandbox.write(&file, assignment.into()).await?.map_err(cannot)?;

        let mut servers_folder = String::new();
        for (name, settings) in context.toolbox.server_settings(sandbox.secrets()) {
            servers_folder = format!("{state}/mcp");
            sandbox.write(&format!("{servers_folder}/{name}"), settings.into()).await?.map_err(cannot)?;
        }

        let cap = model.max_output_tokens.map(|cap| cap.to_string()).unwrap_or_default();
        let window =
            context.models.context_window(model).await.map(|tokens| tokens.to_string()).unwrap_or_default();
        let values = [
            file,
            state,
            sandbox.listen().await?,
            self.key.clone(),
            model.id.clone(),
            model.api.to_string(),
            cap,
            window,
            context.toolbox.skills_folder().into(),
            servers_folder,
        ];
        let others = agent.others.iter().flat_map(|(role, model)| {
            Program::variables_of(role).into_iter().zip([
                self.key_of(role),
                model.id.clone(),
                model.api.to_string(),
            ])
        });
        let mut given: Vec<_> =
            Program::VARIABLES.map(String::from).into_iter().zip(values).chain(others).collect();
        // One name may be the start of another.
        given.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        let fill = |value: &String| {
            given.iter().fold(value.clone(), |text, (name, it)| {
                text.replace(&format!("${{{name}}}"), it).replace(&format!("${name}"), it)
            })
        };
        let own: Vec<_> = program.env.iter().map(|(name, value)| (name.clone(), fill(value))).collect();
        let env: Vec<_> =
            given.iter().chain(&own).map(|(name, value)| (name.as_str(), value.as_str())).collect();

        sandbox
            .launch(Command { script, timeout: Duration::ZERO, keep: ProgramOutput::KEPT_BYTES, env: &env })
            .await?
            .map_err(cannot)?;
        (self.has_begun, self.refusal) = (true, None);
        (self.has_met_overflow, self.must_start_afresh) = (false, false);
        Ok(())
    }
}
