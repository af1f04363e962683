//! The traits through which a study runs its trials, and the list of them that a worker is handed.

use async_trait::async_trait;
use loopyard_core::{Arm, Fault, Halt, Outcome, QuestionWork, Setting};
use loopyard_models::Models;
use loopyard_tasks::TaskRuntime;

use crate::{LoopDefinition, Trial};

/// Takes a trial from its record to its outcome.
///
/// A trial may be broken off at any moment, and run again on another worker from its last checkpoint. A runner must
/// therefore do only what the record still lacks.
#[async_trait]
pub trait TrialRunner: Sync {
    /// Whether this runner runs the trials of an arm.
    fn accepts(&self, arm: &Arm, definition: &LoopDefinition) -> bool;

    /// Runs a trial that it accepts.
    async fn run(&self, trial: &mut Trial<'_>) -> Result<Outcome, Halt>;
}

/// Adds figures of its own to the outcome of any finished trial.
#[async_trait]
pub trait TrialMeasure: Sync {
    /// Measures a trial. It must not change the verdict.
    async fn measure(&self, trial: &mut Trial<'_>, outcome: Outcome) -> Result<Outcome, Halt>;
}

/// Asks a model one kind of question, with no sandbox. [`ask_model`](crate::ask_model) does most of that.
#[async_trait]
pub trait QuestionRunner: Sync {
    /// Whether the questions of a setting are of this kind.
    fn accepts(&self, setting: Setting) -> bool;

    /// Asks the question, and judges the answer.
    async fn ask(&self, work: &QuestionWork, models: &Models, runtime: &TaskRuntime)
    -> Result<Outcome, Halt>;
}

/// All the loops and runners of a build.
pub struct Runners {
    /// The loops that a sweep file can name.
    pub loops: &'static [&'static LoopDefinition],
    /// A trial is run by the first of these that accepts its arm.
    pub trials: &'static [&'static dyn TrialRunner],
    /// Each of these is given every finished trial, in turn.
    pub measures: &'static [&'static dyn TrialMeasure],
    /// A question is asked by the first of these that accepts its setting.
    pub questions: &'static [&'static dyn QuestionRunner],
}

impl Runners {
    /// The loop with this name.
    pub fn find_loop(&self, name: &str) -> Option<&'static LoopDefinition> {
        self.loops.iter().copied().find(|definition| definition.name == name)
    }

    /// An arm's loop, if this build has the very versions that the arm was planned with.
    pub fn loop_of(&self, arm: &Arm) -> Option<&'static LoopDefinition> {
        let find = |name: &str, version: u64| {
            self.find_loop(name).filter(|found| u64::from(found.version) == version)
        };
        if let Some((name, version)) = arm.traits().measuring_loop {
            find(name, version)?;
        }
        find(&arm.loop_name, arm.loop_version.into())
    }

    pub(crate) fn asker_of(&self, setting: Setting) -> Result<&'static dyn QuestionRunner, Fault> {
        let runner = self.questions.iter().copied().find(|runner| runner.accepts(setting));
        runner.ok_or_else(|| Fault::permanent(format!("no runner asks the questions of `{setting}`")))
    }

    pub(crate) fn runner_of(
        &self,
        arm: &Arm,
    ) -> Result<(&'static LoopDefinition, &'static dyn TrialRunner), Fault> {
        let Arm { loop_name, loop_version, .. } = arm;
        let definition = self.loop_of(arm).ok_or_else(|| {
            Fault::transient(format!("this worker lacks version {loop_version} of the loop `{loop_name}`"))
        })?;
        let runner = self.trials.iter().find(|runner| runner.accepts(arm, definition));
        let runner =
            runner.ok_or_else(|| Fault::permanent(format!("no runner accepts this arm of `{loop_name}`")))?;
        Ok((definition, *runner))
    }
}
