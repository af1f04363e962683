//! What a loop is: the keys that an arm gives it, and the steps that it takes.

use async_trait::async_trait;
use loopyard_agent::StepContext;
use loopyard_core::{Fault, Halt, JsonMap, Limits, LoopBlobs};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    StageInput,
    loops::keys::{LoopOption, Role},
};

/// The state of one stage of one trial.
#[async_trait]
pub trait Loop: Send + Sync {
    /// Makes at most one model call. After a [`Halt`] that is not a stop, the same step can be taken again.
    async fn step(&mut self, input: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt>;

    /// Winds up what it has running between its steps. No step follows in this sandbox.
    async fn stop(&mut self, _context: &mut StepContext<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// The blobs that its state names.
    fn blobs(&self) -> LoopBlobs {
        LoopBlobs::default()
    }
}

/// A [`Loop`] whose state can be stored.
pub trait Resumable: Loop {
    /// Its state.
    fn save(&self) -> serde_json::Result<Value>;
}

impl<T: Loop + Serialize> Resumable for T {
    fn save(&self) -> serde_json::Result<Value> {
        serde_json::to_value(self)
    }
}

/// What a step came to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// The round goes on.
    Working,
    /// The round goes on, once the work so far has been stored.
    Checkpoint,
    /// The round goes on, and its controller is about to be asked. A fork can start from here.
    ControlPoint,
    /// The round goes on once a person has reviewed it.
    Review,
    /// The round is over, and another follows.
    Round {
        /// What the loop does next.
        action: String,
        /// The reason that was given.
        note: String,
    },
    /// The round is over, and the work is ready for grading.
    Finished {
        /// The reason that was given.
        note: String,
    },
}

/// A loop, as a sweep file names and sets it.
pub struct LoopDefinition {
    /// The value of an arm's `loop`.
    pub name: &'static str,
    /// Raised with any change that can alter an outcome: to its steps, its state, or its agent's tools.
    pub version: u32,
    /// The keys that name a model.
    pub roles: &'static [Role],
    /// Its prompts by name, with their built-in text.
    pub prompts: &'static [(&'static str, &'static str)],
    /// Its other keys.
    pub options: &'static [LoopOption],
    /// Whether it is shown the solution. Only a loop that calls no model may be.
    pub sees_solution: bool,
    /// Its default limits.
    pub limits: fn() -> Limits,
    /// Gives an arm's options their one form, with defaults and presets spelt out.
    pub normalise: fn(&mut JsonMap),
    /// Its state machine, if any runner can step through that. Otherwise only its own runner can run it.
    pub restore: Option<Restore>,
}

/// Restores a loop's stored state, or makes the first one.
pub type Restore = fn(Option<Value>) -> Result<Box<dyn Resumable>, Fault>;

impl LoopDefinition {
    /// The defaults of a definition's fields: no model, no option and the usual limits.
    pub const DEFAULT: Self = Self {
        name: "",
        version: 1,
        roles: &[],
        prompts: &[],
        options: &[],
        sees_solution: false,
        limits: Limits::default,
        normalise: |_| {},
        restore: None,
    };
}

/// The [`Restore`] function of a loop whose state is a `T`.
pub fn restore<T>(state: Option<Value>) -> Result<Box<dyn Resumable>, Fault>
where
    T: Loop + Serialize + DeserializeOwned + Default + 'static,
{
    Ok(Box::new(read_state::<T>(state)?))
}

/// Reads a loop's stored state, or makes the first one.
pub fn read_state<T: DeserializeOwned + Default>(state: Option<Value>) -> Result<T, Fault> {
    let read = state.map_or_else(|| Ok(T::default()), serde_json::from_value);
    read.map_err(|error| Fault::permanent(format!("cannot restore the loop: {error}")))
}
