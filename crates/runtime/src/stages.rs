//! The usual runner. It takes a trial through its stages: work, grade, and go on or end.

use std::sync::Arc;

use async_trait::async_trait;
use loopyard_core::{Arm, Fault, Halt, Outcome, Policy, Stop, Testing, Verdict};
use loopyard_tasks::reward;
use tracing::{Instrument, Span};

use crate::{LoopDefinition, Trial, TrialRunner, trial::make_room, workspaces::keeps_state_outside};

/// Handing a trial back costs no attempt, so only this keeps one that restarts from buying its work for ever.
const MAX_RESTARTS: u32 = 4;

/// Steps a loop through each stage, and runs the hidden tests after each.
pub struct StageRunner;

#[async_trait]
impl TrialRunner for StageRunner {
    fn accepts(&self, arm: &Arm, definition: &LoopDefinition) -> bool {
        arm.traits().testing == Testing::EachStage && definition.restore.is_some()
    }

    async fn run(&self, trial: &mut Trial<'_>) -> Result<Outcome, Halt> {
        trial.go_through_stages().await
    }
}

impl Trial<'_> {
    async fn go_through_stages(&mut self) -> Result<Outcome, Halt> {
        // The agent's sandbox lasts from one stage to the next.
        let (mut index, mut kept) = (0, None);
        loop {
            let ending = match self.recorder.record.stages.get(index).and_then(|stage| stage.ending.clone()) {
                Some(ending) if kept.is_some() || !self.awaits_handing_in(index) => ending,
                _ if kept.is_none() && self.must_start_again() => {
                    kept = self.restore_container(index).await?;
                    if kept.is_none() {
                        self.start_again().await?;
                        index = 0;
                    }
                    continue;
                }
                _ => {
                    let mut state = self.restore_loop()?;
                    self.work(index, &mut *state, &mut kept).await?;
                    continue;
                }
            };
            let (prepared_task, round) =
                (Arc::clone(&self.prepared_task), self.round.clone().unwrap_or_else(Span::current));
            self.hand_in(index, &mut kept).instrument(round.clone()).await?;
            let (grade, record) = tokio::select! {
                graded = self.grade(index).instrument(round) => graded?,
                never = make_room(&prepared_task, &mut kept) => match never {},
            };

            let goes_on = match &self.selection.stages[index].scripts {
                Some(scripts) => reward::goes_on(scripts, &grade),
                // It goes on while any policy passes, so that a report can switch among them.
                None => grade.verdict_under(Policy::Core) == Verdict::Passed && ending.stop == Stop::Finished,
            };
            if !goes_on || index + 1 == self.selection.stages.len() {
                let mut endings =
                    self.recorder.record.stages[..index].iter().filter_map(|stage| stage.ending.clone());
                let ending = endings.find(|earlier| earlier.stop != Stop::Finished).unwrap_or(ending);
                let (outcome, rule) =
                    (self.outcome(index, ending, &grade, record), &self.task.tests.reward_rule);
                // Work that does not build may be given none of the chosen reward, and has then failed.
                if rule.reward.is_none() || !self.prepared.is_proven {
                    self.require_decidable(&outcome).await?;
                }
                return Ok(outcome);
            }
            index += 1;
        }
    }

    /// Fails if the sweep's rule cannot decide on a trial's rewards. They are kept, so a retry buys nothing again.
    async fn require_decidable(&mut self, outcome: &Outcome) -> Result<(), Fault> {
        let decidable = reward::require_decidable(&self.task.tests.reward_rule, &outcome.rewards);
        if decidable.is_err() {
            self.checkpoint().await?;
        }
        decidable
    }

    /// Whether work that was begun in another sandbox may not go on in a new one.
    fn must_start_again(&self) -> bool {
        let (environment, record) = (&self.task.environment, &self.recorder.record);
        // A solution's script calls no model, and may still have changed more than the workspace.
        let has_begun = record.tally.turns() > 0 || (environment.from_image && !record.stages.is_empty());
        keeps_state_outside(self.task) && !self.is_regrade && has_begun
    }

    async fn start_again(&mut self) -> Result<(), Fault> {
        let restarts = self.recorder.record.restarts + 1;
        if restarts <= MAX_RESTARTS {
            self.recorder.start_again(self.start, restarts);
            return Ok(());
        }

        // A retry starts from this record, and so has all its restarts again.
        self.recorder.start_again(self.start, 0);
        self.checkpoint().await?;
        Err(Fault::permanent(format!(
            "it was broken off again after starting afresh {MAX_RESTARTS} times, since it keeps state outside its workspace"
        )))
    }
}
