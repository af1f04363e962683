//! What a loop is told of a round, and the kind of loop that needs to know.

use std::{ops::Deref, sync::Arc};

use async_trait::async_trait;
use loopyard_agent::StepContext;
use loopyard_core::{Halt, Review, StoredTree, Task, TestRun};
use loopyard_runtime::{Loop, StageInput, Step};
use serde::Serialize;

use crate::Guard;

/// Where a round starts from.
pub(crate) struct RoundContext<'a> {
    /// The task.
    pub(crate) task: &'a Task,
    /// The round, from 1.
    pub(crate) round: u32,
    /// The workspace as the round begins.
    pub(crate) start: StoredTree,
    /// The code that depends on the latest edit that was kept, if the arm is told of that.
    pub(crate) dependents: String,
    /// Why the last round's edit was undone, if it was.
    pub(crate) undone: Option<String>,
    /// The test run of the workspace as the round begins.
    pub(crate) run: TestRun,
    /// The test run that sets the required tests.
    pub(crate) target: &'a TestRun,
    /// The guard of the tests.
    pub(crate) guard: &'a Guard<'a>,
    /// What people have said of the trial's rounds, in order.
    pub(crate) reviews: Vec<Review>,
    /// The project's real history up to the solution, for a loop that sees that.
    pub(crate) milestones: &'a [Arc<StoredTree>],
}

/// A stage's input, with the round that is under way.
pub(crate) struct RoundInput<'a> {
    stage: &'a StageInput<'a>,
    pub(crate) round: &'a RoundContext<'a>,
}

impl<'a> Deref for RoundInput<'a> {
    type Target = StageInput<'a>;

    fn deref(&self) -> &StageInput<'a> {
        self.stage
    }
}

/// A [`Loop`] that is told how each round begins.
#[async_trait]
pub(crate) trait RoundLoop: Serialize + Send + Sync {
    async fn step(&mut self, input: &RoundInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt>;
}

/// Makes a [`RoundLoop`] a [`Loop`] for one round. Only the loop's own state is stored.
#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct InRound<'a, L> {
    pub(crate) state: L,
    #[serde(skip)]
    pub(crate) round: &'a RoundContext<'a>,
}

#[async_trait]
impl<L: RoundLoop> Loop for InRound<'_, L> {
    async fn step(&mut self, stage: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        self.state.step(&RoundInput { stage, round: self.round }, context).await
    }
}
