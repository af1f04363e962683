//! What a worker does for scanning: it applies the rules to each finished trial, and asks a model's questions.

use async_trait::async_trait;
use loopyard_core::{Fault, Halt, Message, Outcome, QuestionWork, Setting, Stage, Testing};
use loopyard_models::Models;
use loopyard_runtime::{QuestionRunner, Trial, TrialMeasure, ask_model};
use loopyard_tasks::{TaskRuntime, stage_key};

use crate::{
    Work,
    causes::causes,
    model::{Excerpt, read_findings},
    suspicions,
};

/// Scans trials.
pub struct Scanner;

#[async_trait]
impl TrialMeasure for Scanner {
    async fn measure(&self, trial: &mut Trial<'_>, mut outcome: Outcome) -> Result<Outcome, Halt> {
        if !trial.arm.is_tested() {
            return Ok(outcome);
        }
        let (record, start) =
            (&trial.recorder.record, trial.runtime.tree(trial.recorder.record.start).await?);
        let work = Work::read(
            trial.task,
            trial.stages,
            record,
            &trial.recorder.transcript,
            &start,
            &trial.runtime.blobs,
        )
        .await?;

        if !trial.definition.sees_solution {
            outcome.suspicions = suspicions(&work).await?;
        }
        // An arm that is tested after each round has its regressions instead.
        if trial.arm.traits().testing == Testing::EachStage {
            let required = |stage: &Stage| {
                trial.prepared.references.get(&stage_key(trial.assignment.setting, &stage.name)).copied()
            };
            outcome.causes = causes(&work, required).await?;
        }
        Ok(outcome)
    }
}

#[async_trait]
impl QuestionRunner for Scanner {
    fn accepts(&self, setting: Setting) -> bool {
        setting == Setting::Scan
    }

    async fn ask(
        &self,
        work: &QuestionWork,
        models: &Models,
        runtime: &TaskRuntime,
    ) -> Result<Outcome, Halt> {
        let excerpt: Excerpt = runtime.blobs.get_json(work.question.input).await.map_err(Fault::from)?;
        let messages = |_| vec![Message::User(excerpt.message())];
        let read = |reply: &str| read_findings(reply).map(|_| None);
        ask_model(work, excerpt.system_prompt(), messages, read, models, runtime).await
    }
}
