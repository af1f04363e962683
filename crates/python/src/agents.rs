//! A loop's agents, and what each role has used of its limits.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use loopyard_agent::{SideContext, StepContext, Thread, Toolbox, limit_name};
use loopyard_core::{Arm, Ending, Halt, Stop};
use loopyard_runtime::AgentSource;
use loopyard_sandbox::Workspace;
use serde::{Deserialize, Serialize};

use crate::protocol::{Assignment, message};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Agents {
    /// By the numbers that the loop gave them.
    states: BTreeMap<u32, AgentState>,
    /// By role. A loop could otherwise get round a limit by starting another agent.
    used: BTreeMap<String, Used>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Used {
    pub(crate) turns: u32,
    pub(crate) time: Duration,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct AgentState {
    thread: Option<Thread>,
    /// The transcript's index of each conversation of that thread, which numbers them from 0.
    conversations: Vec<usize>,
    /// Whether it has an assignment that it has not handed back.
    is_working: bool,
    /// Why its conversation cannot go on, if it cannot.
    stopped: Option<Ending>,
}

/// How an assignment ended: with the agent's last words, or with a stop that the loop may survive.
pub(crate) type Finish = Result<String, Ending>;

/// One step of one agent. It owns all that it needs, so that it can run beside others.
pub(crate) struct Turn {
    arm: Arc<Arm>,
    assignment: Assignment,
    state: AgentState,
    side: SideContext,
    /// What it may use.
    left: Used,
}

impl Agents {
    /// What is left of a role's limits, of which `time` is one.
    pub(crate) fn left(&self, role: &str, arm: &Arm, time: Duration) -> Used {
        let used = self.used.get(role).copied().unwrap_or_default();
        Used { turns: arm.limits.turns.saturating_sub(used.turns), time: time.saturating_sub(used.time) }
    }

    pub(crate) fn charge(&mut self, role: &str, more: Used) {
        let used = self.used.entry(role.into()).or_default();
        used.turns += more.turns;
        used.time += more.time;
    }

    pub(crate) fn begin_turn(
        &self,
        assignment: &Assignment,
        arm: &Arc<Arm>,
        left: Used,
        context: &StepContext<'_>,
    ) -> Turn {
        let state = self.states.get(&assignment.agent).cloned().unwrap_or_default();
        let side = context.split_off(&state.conversations);
        Turn { arm: Arc::clone(arm), assignment: assignment.clone(), state, side, left }
    }

    /// Ends an agent's work for good, as when it has met a limit in its copy.
    pub(crate) fn stop(&mut self, agent: u32, ending: Ending) {
        let state = self.states.entry(agent).or_default();
        (state.is_working, state.stopped) = (false, Some(ending));
    }

    /// Adds a turn's work to the trial, whatever came of it, and gives what it used.
    pub(crate) fn end_turn(&mut self, turn: Turn, context: &mut StepContext<'_>) -> Used {
        let Turn { assignment, mut state, side, .. } = turn;
        context.merge(side, &mut state.conversations);

        let now = state.used();
        let before = self.states.insert(assignment.agent, state).unwrap_or_default().used();
        Used { turns: now.turns - before.turns, time: now.time - before.time }
    }
}

impl Used {
    /// Fails if this is what is left of a role's limits, and nothing is.
    pub(crate) fn require(self, role: &str) -> Result<(), Halt> {
        let limit = match self {
            Self { turns: 0, .. } => "turns",
            Self { time: Duration::ZERO, .. } => "time",
            _ => return Ok(()),
        };
        Err(Halt::limit(limit_name(role, limit)))
    }
}

impl AgentState {
    /// Each stop takes a turn, so that a loop which catches it and tries again meets the limit.
    fn stop(&mut self, ending: Ending) -> Ending {
        self.thread.get_or_insert_default().turns += 1;
        self.stopped.insert(ending).clone()
    }

    fn used(&self) -> Used {
        self.thread
            .as_ref()
            .map(|thread| Used { turns: thread.turns, time: thread.elapsed })
            .unwrap_or_default()
    }
}

impl Turn {
    /// The number that the loop has given its agent.
    pub(crate) fn agent(&self) -> u32 {
        self.assignment.agent
    }

    /// Takes the step, and tells how the assignment ended if it has.
    pub(crate) async fn take(
        &mut self,
        workspace: &mut Workspace,
        toolbox: &mut Toolbox,
    ) -> Result<Option<Finish>, Halt> {
        let Self { arm, assignment, state, side, left } = self;
        if !state.is_working {
            left.require(&assignment.role)?;
        }
        if let Some(ending) = state.stopped.clone() {
            return Ok(Some(Err(state.stop(ending))));
        }
        let (used, context) = (state.used(), &mut side.in_workspace(workspace, toolbox));
        let source = AgentSource {
            arm,
            turns: used.turns + left.turns,
            time: used.time + left.time,
            splits_turns: true,
        };
        let agent = source.agent(&assignment.role, assignment.system.as_deref())?;

        if let Some(thread) = state.thread.as_mut().filter(|_| !state.is_working) {
            agent.assign(thread, context, message(&assignment.text));
        }
        let thread = state.thread.get_or_insert_with(|| agent.begin(context, message(&assignment.text)));
        state.is_working = true;

        let finish = match agent.step(thread, context).await {
            Ok(None) => return Ok(None),
            Ok(Some(words)) => Ok(words),
            Err(halt) => Err(state.stop(survivable(halt)?)),
        };
        if let Some(program) = &arm.program {
            // If this fails, so does the next use of the sandbox.
            context.stop_program(program).await.unwrap_or_default();
        }
        state.is_working = false;
        Ok(Some(finish))
    }
}

/// The ending of a stop that a loop may catch. A limit ends the work whatever the loop does.
pub(crate) fn survivable(halt: Halt) -> Result<Ending, Halt> {
    match halt {
        Halt::Stop(ending @ Ending { stop: Stop::Context | Stop::Filtered | Stop::Violation, .. }) => {
            Ok(ending)
        }
        other => Err(other),
    }
}
