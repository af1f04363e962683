//! Agents that work at once, each in its own copy of the workspace.
//!
//! Each turn is a task of its own. The trial takes a turn in as soon as it ends, so it can be stored while others go on.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::try_join_all;
use loopyard_agent::{StepContext, Toolbox};
use loopyard_core::{Arm, Digest, Fault, Halt, Stop};
use loopyard_runtime::StageInput;
use loopyard_sandbox::{SandboxError, Workspace};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::{
    agents::{Agents, Finish, Turn, Used},
    protocol::Assignment,
    snapshots::StageStart,
};

/// One agent's work in its copy.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) role: String,
    /// The copy, as the agent's last whole turn left it.
    pub(crate) layer: Digest,
    /// The time that the agent has taken over it.
    pub(crate) time: Duration,
    pub(crate) finish: Option<Finish>,
}

/// The open copies, by the index of their attempts.
#[derive(Default)]
pub(crate) struct Copies {
    idle: BTreeMap<usize, (Workspace, Toolbox)>,
    busy: JoinSet<Taken>,
}

/// A turn that is over.
struct Taken {
    index: usize,
    copy: (Workspace, Toolbox),
    turn: Turn,
    result: Result<Option<Finish>, Halt>,
    layer: Result<Digest, Fault>,
}

/// What the attempts share with the rest of the loop.
pub(crate) struct Shared<'a> {
    pub(crate) agents: &'a mut Agents,
    pub(crate) arm: &'a Arc<Arm>,
    pub(crate) start: &'a StageStart,
}

impl Copies {
    /// Opens a copy for each attempt that is not finished.
    pub(crate) async fn open(
        attempts: &[Attempt],
        start: &StageStart,
        input: &StageInput<'_>,
    ) -> Result<Self, Halt> {
        let open = |(index, layer)| async move {
            let work = start.load(layer).await?;
            Ok::<_, Halt>((index, Box::pin(input.workspaces.open_copy(&work)).await?))
        };
        let unfinished = attempts.iter().enumerate().filter(|(_, attempt)| attempt.finish.is_none());
        let layers: Vec<_> = unfinished.map(|(index, attempt)| (index, attempt.layer)).collect();
        let idle = try_join_all(layers.into_iter().map(open)).await?;
        Ok(Self { idle: idle.into_iter().collect(), busy: JoinSet::new() })
    }

    /// Starts a turn in each idle copy, as far as the limit on turns allows.
    pub(crate) fn start_turns(
        &mut self,
        attempts: &[Attempt],
        assignments: &[Assignment],
        shared: &Shared<'_>,
        time: Duration,
        context: &StepContext<'_>,
    ) {
        for index in self.idle.keys().copied().collect::<Vec<_>>() {
            let Attempt { role, time: taken, .. } = &attempts[index];
            let is_busy = |(other, attempt): &(usize, &Attempt)| {
                attempt.role == *role && attempt.finish.is_none() && !self.idle.contains_key(other)
            };
            let under_way = attempts.iter().enumerate().filter(is_busy).count() as u32;
            let left = shared.agents.left(role, shared.arm, time.saturating_sub(*taken));
            if under_way > 0 && under_way >= left.turns {
                continue;
            }

            let left = Used { turns: left.turns - under_way, ..left };
            let turn = shared.agents.begin_turn(&assignments[index], shared.arm, left, context);
            if let Some(copy) = self.idle.remove(&index) {
                self.busy.spawn(take(index, copy, turn, shared.start.clone()).in_current_span());
            }
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    /// Waits for the next turn to end, and adds it to its attempt and to the trial.
    pub(crate) async fn end_turn(
        &mut self,
        attempts: &mut [Attempt],
        agents: &mut Agents,
        context: &mut StepContext<'_>,
    ) -> Result<(), Halt> {
        let Some(taken) = self.busy.join_next().await else { return Ok(()) };
        let Taken { index, copy, turn, result, layer } = taken.map_err(Fault::transient)?;
        let attempt = &mut attempts[index];

        // A turn whose changes are lost must be taken again, or the agent would go on without them.
        attempt.layer = layer?;
        let agent = turn.agent();
        let used = agents.end_turn(turn, context);
        agents.charge(&attempt.role, Used { time: Duration::ZERO, ..used });
        attempt.time += used.time;

        attempt.finish = match result {
            // One agent that runs out of turns or time must not cost the others their work.
            Err(Halt::Stop(ending)) if ending.stop == Stop::Limit && context.has_money() => {
                agents.stop(agent, ending.clone());
                Some(Err(ending))
            }
            other => other?,
        };
        if attempt.finish.is_none() {
            self.idle.insert(index, copy);
        }
        Ok(())
    }
}

async fn take(index: usize, mut copy: (Workspace, Toolbox), mut turn: Turn, start: StageStart) -> Taken {
    let (workspace, toolbox) = &mut copy;
    let mut result = turn.take(workspace, toolbox).await;

    // Even a sandbox that was destroyed leaves what was last seen in it.
    let layer = match workspace.look().await.map(drop) {
        Ok(()) => start.store(workspace.last_seen()).await,
        Err(destroyed @ SandboxError::Destroyed(_)) => {
            if let (Halt::Stop(ending), Ok(_)) = (destroyed.into(), &result) {
                result = Ok(Some(Err(ending)));
            }
            start.store(workspace.last_seen()).await
        }
        Err(error) => Err(error.into()),
    };
    Taken { index, copy, turn, result, layer }
}
