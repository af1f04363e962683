//! Gives the verdicts of tasks that bring their own scripts, once it is clear that a failure is not the machine's.

use loopyard_core::{Digest, Fault, Grade, StageScripts, StageSelection, StoredTree, TestRun, Verdict};
use loopyard_sandbox::Workspace;

use crate::{
    CollectedWork, PreparedTask,
    checks::scripted::{Attempt, go_through},
    grading::doubt::{Retries, may_be_the_machines},
};

impl PreparedTask<'_> {
    /// [Hands in](Self::hand_in) a stage's work. A verifier whose failure is in doubt is run again in the same sandbox.
    pub async fn hand_in_finally(
        &self,
        selection: StageSelection<'_>,
        scripts: &StageScripts,
        workspace: &mut Workspace,
    ) -> Result<CollectedWork, Fault> {
        let (handed, is_in_doubt) = self.hand_in_once(scripts, workspace).await?;
        if !is_in_doubt {
            return Ok(handed);
        }
        let mut retries = Retries::new();
        loop {
            let again = Box::pin(self.hand_in_once(scripts, workspace));
            if let Some(handed) = retries.beside(again, Box::pin(self.is_solution_hit(selection))).await? {
                return Ok(handed);
            }
        }
    }

    /// [Grades stored work](Self::grade_apart), and again if its failure is in doubt.
    pub async fn grade_apart_finally(
        &self,
        selection: StageSelection<'_>,
        scripts: &StageScripts,
        artifacts: Option<Digest>,
        work: &StoredTree,
    ) -> Result<Grade, Fault> {
        let grade_once = || {
            Box::pin(async {
                let grade = self.grade_apart(scripts, artifacts, work).await?;
                let is_in_doubt = self.is_in_doubt(&grade).await?;
                Ok::<_, Fault>((grade, is_in_doubt))
            })
        };
        let (grade, is_in_doubt) = grade_once().await?;
        if !is_in_doubt {
            return Ok(grade);
        }
        let mut retries = Retries::new();
        loop {
            if let Some(grade) =
                retries.beside(grade_once(), Box::pin(self.is_solution_hit(selection))).await?
            {
                return Ok(grade);
            }
        }
    }

    async fn hand_in_once(
        &self,
        scripts: &StageScripts,
        workspace: &mut Workspace,
    ) -> Result<(CollectedWork, bool), Fault> {
        let handed = self.hand_in(scripts, workspace).await?;
        let is_in_doubt = match &handed {
            CollectedWork::Graded(grade) => self.is_in_doubt(grade).await?,
            CollectedWork::Stored(_) => false,
        };
        Ok((handed, is_in_doubt))
    }

    async fn is_in_doubt(&self, grade: &Grade) -> Result<bool, Fault> {
        if grade.verdict == Verdict::Passed {
            return Ok(false);
        }
        Ok(may_be_the_machines(&self.runtime.blobs.get_json::<TestRun>(grade.run).await?))
    }

    /// Whether the solution, which passed when the task was prepared, now fails in a way that may be the machine's doing.
    async fn is_solution_hit(&self, selection: StageSelection<'_>) -> Result<bool, Fault> {
        if !self.is_sound || !selection.stages.iter().all(|stage| stage.is_solved()) {
            return Ok(false);
        }
        self.is_any_in_doubt(&go_through(&self.unrecorded(), selection, true).await?).await
    }

    pub(crate) async fn is_any_in_doubt(&self, attempts: &[Attempt]) -> Result<bool, Fault> {
        for attempt in attempts {
            if self.is_in_doubt(&attempt.grade).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
