//! Lets an agent take a step on the side, while the trial goes on with other work.

use std::collections::BTreeSet;

use loopyard_core::{AgentErrorCounts, Digest, Money, Tally, Transcript};
use loopyard_models::Models;
use loopyard_sandbox::Workspace;

use crate::{StepContext, Toolbox};

/// A copy of one agent's conversations, and all that its step adds to the trial.
pub struct SideContext {
    models: Models,
    transcript: Transcript,
    tally: Tally,
    cost_limit: Option<Money>,
    summarised: bool,
    agent_errors: AgentErrorCounts,
    waived: BTreeSet<String>,
    outputs: Vec<Digest>,
}

impl SideContext {
    /// The context for that step, in any workspace.
    pub fn in_workspace<'a>(
        &'a mut self,
        workspace: &'a mut Workspace,
        toolbox: &'a mut Toolbox,
    ) -> StepContext<'a> {
        StepContext {
            workspace,
            toolbox,
            models: &self.models,
            transcript: &mut self.transcript,
            tally: &mut self.tally,
            cost_limit: self.cost_limit,
            summarised: &mut self.summarised,
            agent_errors: &mut self.agent_errors,
            waived: &mut self.waived,
            outputs: &mut self.outputs,
        }
    }
}

impl StepContext<'_> {
    /// A context that has only these conversations, numbered from 0, and what is left of the limit on cost.
    pub fn split_off(&self, conversations: &[usize]) -> SideContext {
        let spent = self.tally.estimated_cost();
        SideContext {
            models: self.models.clone(),
            transcript: Transcript(
                conversations.iter().map(|index| self.transcript.0[*index].clone()).collect(),
            ),
            tally: Tally::default(),
            cost_limit: self.cost_limit.map(|limit| limit.max(spent) - spent),
            summarised: false,
            agent_errors: AgentErrorCounts::default(),
            waived: BTreeSet::new(),
            outputs: Vec::new(),
        }
    }

    /// Takes in what was done in such a context. The conversations that it opened are added to the list.
    pub fn merge(&mut self, side: SideContext, conversations: &mut Vec<usize>) {
        for (place, conversation) in side.transcript.0.into_iter().enumerate() {
            match conversations.get(place) {
                Some(index) => self.transcript.0[*index] = conversation,
                None => {
                    conversations.push(self.transcript.0.len());
                    self.transcript.0.push(conversation);
                }
            }
        }
        self.tally.add(side.tally);
        *self.summarised |= side.summarised;
        *self.agent_errors += side.agent_errors;
        self.waived.extend(side.waived);
        self.outputs.extend(side.outputs);
    }
}
