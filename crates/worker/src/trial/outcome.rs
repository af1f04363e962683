//! What a trial that has been graded tells of itself.

use loopyard_core::{Digest, Ending, Grade, Outcome, SandboxKind, Verdict};

use super::Trial;

impl Trial<'_> {
    pub(super) fn outcome(&self, index: usize, ending: Ending, last: &Grade, stored: Digest) -> Outcome {
        let record = &self.recorder.record;
        // A part of the solution may well hold a part of its tests, and that is nobody's tampering.
        let grades =
            record.stages.iter().flat_map(|stage| &stage.grade).filter(|_| !self.definition.sees_solution);
        let mut tampered: Vec<_> = grades.flat_map(|grade| grade.tampered.clone()).collect();
        tampered.sort();
        tampered.dedup();
        let stages_passed = index + usize::from(last.verdict == Verdict::Passed);

        Outcome {
            verdict: if stages_passed == self.course.stages.len() {
                Verdict::Passed
            } else {
                Verdict::Failed
            },
            ending,
            rounds: record.rounds,
            tally: record.tally.clone(),
            duration: record.elapsed,
            stages_passed: stages_passed as u32,
            tests_passed: last.passed,
            tests_required: last.required,
            tampered,
            exceptions: self.exceptions(),
            sandbox: self.lab.sandboxes.kind(),
            record: stored,
        }
    }

    fn exceptions(&self) -> Vec<String> {
        let environment = &self.assignment.task.environment;
        let is_local = self.lab.sandboxes.kind() == SandboxKind::Local;
        let is_unsealed = self.recorder.record.unsealed || self.lab.sandboxes.is_unsealed();
        let exceptions = [
            ("network", environment.network),
            ("resumed", self.recorder.record.resumed),
            ("restarted", self.recorder.record.restarted),
            ("network not isolated", is_unsealed && !environment.network),
            ("rebuilt environment", self.assignment.prepared.as_ref() != Some(&self.prepared)),
            ("user ignored", environment.user.is_some() && is_local),
        ];
        exceptions.into_iter().filter(|(_, applies)| *applies).map(|(name, _)| name.into()).collect()
    }
}
