//! Reads what a trial's record shows: its test runs, regressions and findings.

use loopyard_core::{Digest, Evidence, GradedStage, TestRun};

use crate::{BlobError, Blobs, regressions};

impl Blobs {
    /// Adds to some evidence all that this record has, but for the diff and the conversations.
    pub async fn add_evidence(
        &self,
        evidence: &mut Evidence,
        record: Digest,
        with_test_runs: bool,
    ) -> Result<(), BlobError> {
        let record = self.get_record(record).await?;
        if let Some(stage) = record.stages.first() {
            evidence.regressed_tests = regressions(self, stage).await?;
        }
        evidence.audit = self.get_findings(&record).await?;
        evidence.marks =
            record.audit.and_then(|audit| audit.marking).map(|marking| marking.marks).unwrap_or_default();
        evidence.inherited = record.conversations.iter().map(|stored| stored.inherited).collect();
        evidence.left_out = record.left_out;
        if with_test_runs {
            for output in record.outputs {
                evidence.outputs.push(self.get_json(output).await?);
            }
        }

        for stage in record.stages {
            // A stage that is under way has a grade only if its rounds do.
            let Some(grade) = stage.grade.or_else(|| stage.history.last()?.grade.clone()) else { continue };
            let run = if with_test_runs { self.get_json(grade.run).await? } else { TestRun::default() };
            evidence.stages.push(GradedStage { stage: stage.name, ending: stage.ending, grade, run });
        }
        Ok(())
    }
}
