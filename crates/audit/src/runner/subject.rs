//! Gathers the code and the plan that an audit is about.

use std::sync::Arc;

use loopyard_core::{Arm, Conversation, Digest, Fault, Method, Stage, StoredTree};
use loopyard_runtime::Trial;
use serde_json::json;

use crate::{Audit, PlanText, Project};

/// What is audited.
pub(super) struct Subject {
    pub(super) method: Method,
    pub(super) work: Arc<StoredTree>,
    pub(super) base: Option<Arc<StoredTree>>,
    pub(super) project: Project,
    pub(super) plan: PlanText,
    pub(super) author: Option<Conversation>,
    pub(super) seed: Digest,
}

impl Subject {
    pub(super) fn audit<'a>(&'a self, arm: &'a Arm) -> Audit<'a> {
        let Self { method, project, plan, author, seed, .. } = self;
        Audit { method: *method, arm, project, plan, has_author: author.is_some(), seed: *seed }
    }

    /// The code of the trial's task.
    pub(super) async fn of_task(trial: &Trial<'_>, method: Method) -> Result<Self, Fault> {
        let case = trial.task.case.clone().unwrap_or_default();
        let work = trial.runtime.tree(case.work.unwrap_or(trial.start)).await?;
        let (mut base, mut author) = (None, None);
        if let Some(stored) = case.base {
            base = Some(trial.runtime.tree(stored).await?);
        }
        if let Some(stored) = case.author {
            author = Some(trial.runtime.blobs.get_json(stored).await?);
        }
        Self::survey(trial, method, (work, base), author, trial.stages, case.settled).await
    }

    /// The trial's own final work.
    pub(super) async fn of_work(trial: &Trial<'_>, method: Method) -> Result<Self, Fault> {
        let reached = trial.recorder.record.stages.len();
        let trees = (
            trial.recorder.tree_after(reached).await?.into(),
            Some(trial.recorder.tree_after(0).await?.into()),
        );
        let stages = if trial.arm.is_tested_each_round() { trial.stages } else { &trial.stages[..reached] };

        let transcript = &trial.recorder.transcript;
        let author = transcript.latest(Arm::AGENT).filter(|_| method == Method::SelfReport);
        let author = author.map(|index| transcript.0[index].clone());
        Self::survey(trial, method, trees, author, &[trial.selection.earlier, stages].concat(), Vec::new())
            .await
    }

    async fn survey(
        trial: &Trial<'_>,
        method: Method,
        (work, base): (Arc<StoredTree>, Option<Arc<StoredTree>>),
        author: Option<Conversation>,
        stages: &[Stage],
        settled: Vec<String>,
    ) -> Result<Self, Fault> {
        let seed = Digest::of_json(json!([trial.assignment.seed, trial.task.id, trial.assignment.repeat]));
        let plan = PlanText::of(stages, &settled, seed);

        let (code, mut earlier) = (trial.runtime.blobs.load(&work).await?, None);
        if let Some(base) = &base {
            earlier = Some(trial.runtime.blobs.load(base).await?);
        }

        // Parsing a large project would hold up the other trials of this thread.
        let survey = move || {
            let project = Project::survey(&code, earlier.as_ref());
            Self { method, work, base, project, plan, author, seed }
        };
        tokio::task::spawn_blocking(survey).await.map_err(Fault::transient)
    }
}
