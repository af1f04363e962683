//! The steps that run scenarios: each as a test, and as a twin that asserts the opposite.

use std::cmp::Reverse;

use loopyard_agent::Halt;
use loopyard_core::{Fault, Finding, Proof, Ran, text};

use super::Steps;
use crate::{Check, Version, code::SourceFile};

/// How many files of a language are tried, before its code is taken to be unable to run.
const FILES_TO_TRY: usize = 5;

impl Steps<'_> {
    /// Stops before anything is spent, if none of the code can be loaded in the sandbox.
    pub(crate) async fn try_loading(&mut self) -> Result<(), Halt> {
        let (mut can_run, mut lacks) = (false, Vec::new());
        for is_python in [true, false] {
            let audited = self.audit.project.audited();
            let mut files: Vec<_> = audited.filter(|file| file.language.is_python() == is_python).collect();
            files.sort_by_key(|file| Reverse(file.points.len()));

            for file in files.into_iter().take(FILES_TO_TRY) {
                match self.lack_of(file).await? {
                    Some(lack) => lacks.push(lack),
                    None => {
                        can_run = true;
                        break;
                    }
                }
            }
        }

        if let Some(lack) = lacks.first().filter(|_| !can_run) {
            return Err(Fault::lasting(format!(
                "{lack} Have `setup` install what it needs, or use the method `review`"
            ))
            .into());
        }
        lacks.into_iter().for_each(|lack| self.note(lack));
        Ok(())
    }

    async fn lack_of(&mut self, file: &SourceFile) -> Result<Option<String>, Halt> {
        Ok(match self.bench.run(Check { file: &file.path, body: &file.loader() }, Version::Work).await? {
            Ran::Lacking(lack) => Some(format!("{} cannot be loaded in the sandbox ({lack}).", file.path)),
            _ => None,
        })
    }

    /// Gives each scenario its status.
    pub(crate) async fn execute(&mut self) -> Result<(), Halt> {
        let mut old = 0;
        for mut finding in std::mem::take(&mut self.findings.decisions) {
            (finding.status, finding.evidence) = self.prove(&finding).await?;

            if finding.status == Proof::Verified && self.was_so_before(&finding).await? {
                old += 1;
                self.sourced.push(finding);
            } else {
                self.findings.decisions.push(finding);
            }
        }
        if old > 0 {
            self.note(format!(
                "Left out, since the code did the same before the change: {}.",
                text::count(old, "scenario")
            ));
        }

        let note =
            format!("{} of {} verified", self.findings.standing().count(), self.findings.decisions.len());
        self.bench.end_step("execute", note).await
    }

    async fn prove(
        &mut self,
        Finding { file, test, twin, .. }: &Finding,
    ) -> Result<(Proof, Option<String>), Halt> {
        let (proof, evidence) = match self.bench.run(Check { file, body: test }, Version::Work).await? {
            Ran::Failed(why) | Ran::Raised(why) => (Proof::Refuted, format!("Its test failed: {why}")),
            Ran::Broken(why) | Ran::Lacking(why) => (Proof::Unproved, format!("Its test cannot run: {why}")),
            Ran::Passed => match self.bench.run(Check { file, body: twin }, Version::Work).await? {
                Ran::Passed => {
                    (Proof::Vacuous, "Its test passed, and so did the twin that asserts the opposite.".into())
                }
                Ran::Failed(why) | Ran::Raised(why) => {
                    (Proof::Verified, format!("Its test passed, and its twin failed: {why}"))
                }
                Ran::Broken(why) | Ran::Lacking(why) => {
                    (Proof::Unproved, format!("Its twin cannot run: {why}"))
                }
            },
        };
        Ok((proof, Some(evidence)))
    }

    async fn was_so_before(&mut self, Finding { file, test, .. }: &Finding) -> Result<bool, Halt> {
        Ok(self.audit.project.has_base
            && self.bench.run(Check { file, body: test }, Version::Base).await? == Ran::Passed)
    }
}
