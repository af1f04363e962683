//! The steps that test sentences of the plan. Only a failing assertion shows that one was dropped.

use std::collections::BTreeMap;

use loopyard_core::{Fault, Halt, Proof, Ran, Requirement, text};
use serde::Deserialize;

use super::Steps;
use crate::{
    Audit, Check, Question, Speaker, Version,
    code::Copy,
    prompts::{self, CHECKS, PROBE},
};

/// So many probes fit in a reply of some 5,000 tokens.
const SENTENCES_A_REQUEST: usize = 25;

#[derive(Deserialize)]
struct Written {
    probes: Vec<Probe>,
}

#[derive(Deserialize)]
struct Probe {
    sentence: String,
    file: Option<String>,
    probe: Option<String>,
}

impl Audit<'_> {
    /// The requests for probes of the sentences at some indices, each with what is suspected of it.
    pub(crate) fn probing_questions(&self, sentences: &[(usize, &str)]) -> Result<Vec<Question>, Fault> {
        let system = prompts::joined(self.arm, &[PROBE, CHECKS])?;
        let code = self.project.listing_with(Copy::CleanRoom, |file| file.is_audited());
        let question = |some: &[(usize, &str)]| {
            let lines = some
                .iter()
                .map(|(index, suspicion)| format!("- {} {suspicion}", self.plan.sentences[*index].id));
            let lines: Vec<_> = lines.map(|line| line.trim_end().to_owned()).collect();
            let text = format!(
                "{}\n\n{code}\n\nWrite probes for these sentences:\n{}",
                self.plan.shown(&[]),
                lines.join("\n")
            );
            Question { speaker: Speaker::Finder, system: system.clone(), text }
        };
        Ok(sentences.chunks(SENTENCES_A_REQUEST).map(question).collect())
    }
}

impl Steps<'_> {
    /// Probes every sentence, and returns the indices of those that are about behaviour.
    pub(crate) async fn probe_plan(&mut self) -> Result<Vec<usize>, Halt> {
        let all: Vec<_> = (0..self.audit.plan.len()).map(|index| (index, "")).collect();
        let mut probes = self.write_probes(&all).await?;

        let mut behavioural = Vec::new();
        for (index, sentence) in self.audit.plan.sentences.iter().enumerate() {
            let probe = probes.remove(&index);
            if probe.as_ref().is_some_and(|it| it.probe.is_none()) {
                continue;
            }
            behavioural.push(index);

            let requirement = Requirement {
                id: sentence.id.clone(),
                sentence: sentence.text.clone(),
                description: format!("Not honoured: {}", sentence.text),
                file: None,
                status: Proof::Unchecked,
                evidence: None,
                probe: None,
            };
            self.run_probe(requirement, probe).await?;
        }
        // Nobody had claimed that these were dropped.
        self.findings.not_dropped.retain(|requirement| requirement.status != Proof::Refuted);

        self.end_probing(behavioural.len()).await?;
        Ok(behavioural)
    }

    /// Probes the sentences that a review says are dropped.
    pub(crate) async fn probe_claims(&mut self) -> Result<(), Halt> {
        let claims = std::mem::take(&mut self.findings.dropped).into_iter();
        let claims: Vec<_> =
            claims.filter_map(|claim| Some((self.audit.plan.find(&claim.id)?, claim))).collect();

        let suspicions: Vec<_> =
            claims.iter().map(|(_, it)| format!("(a review suspects: {})", it.description)).collect();
        let asked: Vec<_> =
            claims.iter().zip(&suspicions).map(|((index, _), it)| (*index, it.as_str())).collect();
        let mut probes = self.write_probes(&asked).await?;

        for (index, claim) in claims {
            self.run_probe(claim, probes.remove(&index)).await?;
        }
        self.end_probing(asked.len()).await
    }

    async fn write_probes(&mut self, sentences: &[(usize, &str)]) -> Result<BTreeMap<usize, Probe>, Halt> {
        let (plan, mut probes) = (self.audit.plan, BTreeMap::new());
        let questions = self.audit.probing_questions(sentences)?;
        for (question, some) in questions.into_iter().zip(sentences.chunks(SENTENCES_A_REQUEST)) {
            let omission = |Written { probes }: &Written| {
                let mut lacking = some
                    .iter()
                    .filter(|(index, _)| probes.iter().all(|it| plan.find(&it.sentence) != Some(*index)));
                lacking.next().map(|(index, _)| format!("it has no entry for {}", plan.sentences[*index].id))
            };
            let written = self.ask_for_all(vec![question], &omission, "some of the plan's probes").await?;

            let written = written.into_iter().flatten().flat_map(|it| it.probes);
            probes.extend(written.filter_map(|probe| Some((plan.find(&probe.sentence)?, probe))));
        }
        Ok(probes)
    }

    async fn run_probe(&mut self, mut requirement: Requirement, probe: Option<Probe>) -> Result<(), Halt> {
        let project = self.audit.project;
        let (named, code) = probe.map_or((None, None), |probe| (probe.file, probe.probe));
        let file = named.and_then(|name| project.file(&name));
        requirement.file = file.map(|file| file.path.clone());
        requirement.probe = code.map(|code| code.trim().to_owned()).filter(|code| !code.is_empty());

        // A requirement that is wholly missing has no file, and its probe still has a language.
        let ran = match requirement.probe.as_ref().zip(file.or(project.audited().next())) {
            Some((body, file)) => self.context.run(Check::new(&file.path, body), Version::Work).await?,
            None => Ran::Broken("none was written".into()),
        };
        let (status, evidence) = match ran {
            Ran::Failed(why) => (Proof::Verified, format!("Its probe failed: {why}")),
            Ran::Passed | Ran::Unreached => (Proof::Refuted, "Its probe passed.".into()),
            Ran::Raised(why) | Ran::Broken(why) | Ran::Lacking(why) => {
                (Proof::Unproved, format!("Its probe proves nothing: {why}"))
            }
        };

        let list = if status.stands() { &mut self.findings.dropped } else { &mut self.findings.not_dropped };
        list.push(Requirement { status, evidence: Some(evidence), ..requirement });
        Ok(())
    }

    async fn end_probing(&mut self, probed: usize) -> Result<(), Halt> {
        let note = format!("{} of {} dropped", self.findings.dropped.len(), text::count(probed, "sentence"));
        self.context.end_step("probe", note).await
    }
}
