//! The steps that a loop can ask for.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use loopyard_agent::StepContext;
use loopyard_core::{Arm, Digest, Fault, Halt, Message, Stop};
use loopyard_runtime::{StageInput, Step};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    agents::{Agents, Used, survivable},
    commands::Commands,
    parallel::{Attempt, Copies, Shared},
    protocol::{Answer, Assignment, Call, message},
    snapshots::{StageStart, look},
};

/// The exception of a trial whose loop went back, or took an agent's work from a copy, where work may lie elsewhere too.
const ONLY_WORKSPACE: &str = "only the workspace restored";

/// What the loop's steps have done, beside what the trial's record has of it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) agents: Agents,
    pub(crate) commands: Commands,
    /// The layer of each snapshot.
    pub(crate) snapshots: Vec<Digest>,
    /// The conversation of the `ask` that is under way.
    asking: Option<usize>,
    /// The attempts of the `work_in_parallel` that is under way.
    pub(crate) attempts: Vec<Attempt>,
}

/// What the steps work with. It is made again for each lease.
pub(crate) struct Resources {
    pub(crate) arm: Arc<Arm>,
    pub(crate) start: StageStart,
    pub(crate) copies: Option<Copies>,
}

impl Progress {
    /// Works on a call, with at most one model call for each agent, and gives its answer once it has one.
    ///
    /// Whatever has been paid for is stored at once, so that no crash buys it again.
    pub(crate) async fn advance(
        &mut self,
        call: &Call,
        resources: &mut Resources,
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<(Option<Answer>, Step), Halt> {
        let paid = |answer| (answer, Step::Checkpoint);
        let free = |value| (Some(Answer::Value(value)), Step::Working);

        Ok(match call {
            Call::Work(assignment) => paid(self.work(assignment, &resources.arm, input, context).await?),
            Call::WorkInParallel { assignments } => {
                paid(self.work_in_parallel(assignments, resources, input, context).await?)
            }
            Call::Ask { role, text, system } => {
                paid(Some(self.ask([role, text, system], input, context).await?))
            }
            Call::Run { command, timeout } => free(
                self.commands.run((command, *timeout), &resources.start, input, context.workspace).await?,
            ),
            Call::Diff => free(resources.start.diff(look(context.workspace).await?).await?.into()),
            Call::Snapshot => {
                free(self.add_snapshot(resources.start.store(look(context.workspace).await?).await?))
            }
            Call::Restore { snapshot } => {
                (Some(self.restore(*snapshot, &resources.start, input, context).await?), Step::Working)
            }
            Call::EndRound { action, note } => {
                (Some(Answer::Value(Value::Null)), Step::Round { action: action.clone(), note: note.clone() })
            }
            Call::Return { note } => (None, Step::Finished { note: note.clone() }),
            Call::GiveUp(ending) => {
                let unfit = |_| {
                    Fault::permanent("an `AgentStopped` has the stop `context`, `filtered` or `violation`")
                };
                return Err(Halt::Stop(survivable(Halt::Stop(ending.clone())).map_err(unfit)?));
            }
            Call::Raise { traceback, .. } => return Err(Fault::permanent(traceback).into()),
        })
    }

    async fn work(
        &mut self,
        assignment: &Assignment,
        arm: &Arc<Arm>,
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<Option<Answer>, Halt> {
        let left = self.agents.left(&assignment.role, input.arm, input.time);
        let mut turn = self.agents.begin_turn(assignment, arm, left, context);
        let result = turn.take(context.workspace, context.toolbox).await;

        let used = self.agents.end_turn(turn, context);
        self.agents.charge(&assignment.role, used);
        Ok(match result? {
            Some(Ok(words)) => Some(Answer::Value(words.into())),
            Some(Err(ending)) => Some(Answer::Stopped(survivable(Halt::Stop(ending))?)),
            None => None,
        })
    }

    async fn work_in_parallel(
        &mut self,
        assignments: &[Assignment],
        Resources { arm, start, copies }: &mut Resources,
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<Option<Answer>, Halt> {
        if self.attempts.is_empty() {
            for Assignment { role, .. } in assignments {
                self.agents.left(role, input.arm, input.time).require(role)?;
            }
            let layer = start.store(look(context.workspace).await?).await?;
            let attempt = |it: &Assignment| Attempt {
                role: it.role.clone(),
                layer,
                time: Duration::ZERO,
                finish: None,
            };
            self.attempts = assignments.iter().map(attempt).collect();
        }
        if self.attempts.iter().all(|attempt| attempt.finish.is_some()) {
            *copies = None;
            return Ok(Some(Answer::Value(self.end_attempts(start).await?)));
        }

        let copies = match copies {
            Some(copies) => copies,
            None => copies.insert(Copies::open(&self.attempts, start, input).await?),
        };
        let shared = Shared { agents: &mut self.agents, arm, start };
        copies.start_turns(&self.attempts, assignments, &shared, input.time, context);
        copies.end_turn(&mut self.attempts, shared.agents, context).await?;
        Ok(None)
    }

    /// What the loop is told of attempts that have all ended. Time in which they overlapped counts once.
    async fn end_attempts(&mut self, start: &StageStart) -> Result<Value, Fault> {
        let mut diffs = Vec::new();
        for attempt in &self.attempts {
            diffs.push(start.diff(&start.load(attempt.layer).await?).await?);
        }

        let (mut told, mut longest) = (Vec::new(), BTreeMap::<_, Duration>::new());
        for (Attempt { role, layer, time, finish }, diff) in
            std::mem::take(&mut self.attempts).into_iter().zip(diffs)
        {
            let (reply, stop) = match finish.transpose() {
                Ok(reply) => (reply.unwrap_or_default(), Stop::Finished),
                Err(ending) => (String::new(), ending.stop),
            };
            told.push(
                json!({"reply": reply, "stop": stop, "diff": diff, "snapshot": self.add_snapshot(layer)}),
            );
            longest.entry(role).and_modify(|most| *most = time.max(*most)).or_insert(time);
        }
        for (role, time) in longest {
            self.agents.charge(&role, Used { turns: 0, time });
        }
        Ok(told.into())
    }

    async fn ask(
        &mut self,
        [role, text, system]: [&str; 3],
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<Answer, Halt> {
        let (left, model) = (self.agents.left(role, input.arm, input.time), input.model(role)?);
        left.require(role)?;
        let conversation = *self.asking.get_or_insert_with(|| {
            let conversation = context.open(role, model, system, Vec::new());
            context.add(conversation, Message::User(message(text)));
            conversation
        });

        let (answer, time) = match context.ask(conversation, left.time).await {
            Ok((reply, time)) => (Answer::Value(reply.text.into()), time),
            Err(halt) => (Answer::Stopped(survivable(halt)?), Duration::ZERO),
        };
        self.asking = None;
        self.agents.charge(role, Used { turns: 1, time });
        Ok(answer)
    }

    async fn restore(
        &self,
        snapshot: usize,
        start: &StageStart,
        input: &StageInput<'_>,
        context: &mut StepContext<'_>,
    ) -> Result<Answer, Halt> {
        let Some(layer) = self.snapshots.get(snapshot) else {
            return Ok(Answer::Invalid(format!("this stage has no snapshot {snapshot}")));
        };
        start.restore(*layer, context.workspace).await?;

        if input.workspaces.keep_state_outside() {
            context.waived.insert(ONLY_WORKSPACE.into());
        }
        Ok(Answer::Value(Value::Null))
    }

    /// Gives the number by which the loop knows a layer.
    fn add_snapshot(&mut self, layer: Digest) -> Value {
        self.snapshots.push(layer);
        (self.snapshots.len() - 1).into()
    }
}
