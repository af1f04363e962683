//! The steps that run scenarios: each as a test, and as a twin that asserts the opposite.

use std::cmp::Reverse;

use loopyard_core::{Ending, Fault, Finding, Halt, Proof, Ran, Stop, text};

use super::Steps;
use crate::{Check, Version, checks::EXITED, code::SourceFile};

/// How many files are tried, before the code is taken to be able to run.
const FILES_TO_TRY: usize = 5;

impl Steps<'_> {
    /// Stops before anything is spent, if most of the code that decides most cannot be loaded in the sandbox.
    pub(crate) async fn try_loading(&mut self) -> Result<(), Halt> {
        let mut files: Vec<_> = self.audit.project.audited().collect();
        files.sort_by_key(|file| Reverse(file.points.len()));

        let (mut loaded, mut unloaded, mut lacks) = (0, 0, Vec::new());
        for file in files.into_iter().take(FILES_TO_TRY) {
            let lack = self.lack_of(&file.path).await?;
            *if lack.is_some() { &mut unloaded } else { &mut loaded } += 1 + file.points.len();
            lacks.extend(lack);
        }

        if let Some(lack) = lacks.first().filter(|_| unloaded > loaded) {
            return Err(Fault::permanent(lack).into());
        }
        lacks.into_iter().for_each(|lack| self.note(lack));
        Ok(())
    }

    /// Why a file cannot be loaded, if it cannot. A program that exits as it is loaded can still be run as one.
    async fn lack_of(&mut self, file: &str) -> Result<Option<String>, Halt> {
        let Some(loader) = self.audit.project.file(file).map(SourceFile::loader) else { return Ok(None) };
        Ok(match self.context.run(Check::new(file, &loader), Version::Work).await? {
            Ran::Passed | Ran::Unreached => None,
            Ran::Raised(why) | Ran::Broken(why)
                if why.starts_with("SystemExit") || why.starts_with(EXITED) =>
            {
                None
            }
            Ran::Failed(why) | Ran::Raised(why) | Ran::Broken(why) | Ran::Lacking(why) => {
                Some(format!("{file} cannot be loaded in the sandbox ({why})."))
            }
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

        let decisions = &self.findings.decisions;
        if old == 0 && !decisions.is_empty() && decisions.iter().all(|it| it.status == Proof::Unproved) {
            self.cut_short(
                Ending::new(Stop::Violation, "none of their checks could be run"),
                "the scenarios",
            );
        }

        let note =
            format!("{} of {} verified", self.findings.standing().count(), self.findings.decisions.len());
        self.context.end_step("execute", note).await
    }

    async fn prove(
        &mut self,
        Finding { file, lines, test, twin, .. }: &Finding,
    ) -> Result<(Proof, Option<String>), Halt> {
        let length = self.audit.project.file(file).map_or(0, |source| source.text.lines().count() as u32);
        let lines = &if lines.is_empty() { (1..=length).collect() } else { lines.clone() };

        let (proof, evidence) = match self
            .context
            .run(Check { file, body: test, lines }, Version::Work)
            .await?
        {
            Ran::Failed(why) => (Proof::Refuted, format!("Its test failed: {why}")),
            Ran::Raised(why) => match self.lack_of(file).await? {
                Some(lack) => (Proof::Unproved, lack),
                None => (Proof::Refuted, format!("Its test failed: {why}")),
            },
            Ran::Broken(why) | Ran::Lacking(why) => (Proof::Unproved, format!("Its test cannot run: {why}")),
            Ran::Unreached => (
                Proof::Vacuous,
                format!("Its test passed, and ran none of the lines of {file} that it cites."),
            ),
            Ran::Passed => match self.context.run(Check::new(file, twin), Version::Work).await? {
                Ran::Passed | Ran::Unreached => {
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
            && self.context.run(Check::new(file, test), Version::Base).await? == Ran::Passed)
    }
}
