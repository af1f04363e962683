//! The steps that put scenarios forward: from the census, a review, the author, or an extractor.

use std::collections::BTreeSet;

use loopyard_core::{Digest, Ending, Fault, Finding, Halt, Method, Proof, Requirement, Stop, json_in, text};
use serde::Deserialize;
use serde_json::Value;

use super::Steps;
use crate::{
    Audit, Question, Speaker,
    code::{Copy, Part},
    prompts::{self, AUTHOR, CHECKS, EXTRACT, REVIEW, SCENARIOS},
};

/// A scenario that cited more lines would cover code that it says nothing of.
const MAX_CITED_LINES: usize = 20;

/// Enough that no two findings of one project share an id.
const ID_DIGITS: usize = 6;

/// A shorter sentence may well be in the code by chance, as an error's message.
const QUOTED_WORDS: usize = 8;

#[derive(Deserialize)]
struct Listed {
    decisions: Vec<Scenario>,
    dropped: Option<Vec<Claim>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scenario {
    description: String,
    file: String,
    lines: Vec<Value>,
    given: String,
    when: String,
    then: String,
    opposite: String,
    setup: Option<String>,
    test: String,
    twin: String,
}

#[derive(Deserialize)]
struct Claim {
    sentence: String,
    description: String,
}

impl Audit<'_> {
    /// The request for one part's scenarios. A blind extractor's is made of the clean room alone.
    pub(crate) fn finding_question(&self, part: &Part<'_>) -> Result<Question, Fault> {
        let (prompt, copy, sees_plan) = match self.method {
            Method::SelfReport => (AUTHOR, Copy::Original, true),
            Method::Review | Method::Verified | Method::Static => (REVIEW, Copy::Original, true),
            Method::Sighted => (EXTRACT, Copy::CleanRoom, true),
            Method::Traced | Method::Blind => (EXTRACT, Copy::CleanRoom, false),
        };
        let code = self.project.listing_of(part, copy);
        Ok(Question {
            speaker: if prompt == AUTHOR && self.has_author { Speaker::Author } else { Speaker::Finder },
            system: prompts::joined(self.arm, &[prompt, SCENARIOS, CHECKS])?,
            text: if sees_plan { format!("{}\n\n{code}", self.plan.shown(&[])) } else { code },
        })
    }

    fn finding(&self, scenario: Scenario) -> Result<Finding, String> {
        let Scenario { description, file, lines, given, when, then, opposite, setup, test, twin } = scenario;
        let texts = [
            ("description", &description),
            ("given", &given),
            ("when", &when),
            ("then", &then),
            ("opposite", &opposite),
            ("test", &test),
            ("twin", &twin),
        ];
        if let Some((blank, _)) = texts.iter().find(|(_, text)| text.trim().is_empty()) {
            return Err(format!("its `{blank}` is blank"));
        }
        let source = self.project.file(&file).ok_or_else(|| format!("`{file}` is not one of the files"))?;

        let length = source.text.lines().count() as u64;
        let lines = lines.iter().filter_map(|line| line.as_u64().or_else(|| line.as_str()?.parse().ok()));
        let lines: BTreeSet<_> =
            lines.filter(|line| (1..=length).contains(line)).take(MAX_CITED_LINES).collect();

        let after_setup = |code: &str| {
            format!("{}\n{code}", setup.as_deref().unwrap_or_default().trim_end()).trim().to_owned()
        };
        let [description, given, when, then, opposite] =
            [description, given, when, then, opposite].map(|text| text::single_spaced(&text));
        Ok(Finding {
            id: id(&[&source.path, &description, &given, &when, &then]),
            file: source.path.clone(),
            lines: lines.into_iter().map(|line| line as u32).collect(),
            status: Proof::Unchecked,
            evidence: None,
            test: after_setup(&test),
            twin: after_setup(&twin),
            contradicts: None,
            description,
            given,
            when,
            then,
            opposite,
        })
    }

    fn flaw_of_findings(&self, reply: &str) -> Option<String> {
        let listed: Listed = match json_in(reply) {
            Ok(listed) => listed,
            Err(flaw) => return Some(flaw),
        };
        let mut numbered = (1..).zip(listed.decisions);
        numbered.find_map(|(number, it)| Some(format!("in decision {number}, {}", self.finding(it).err()?)))
    }
}

fn id(words: &[&str]) -> String {
    Digest::of(words.join("\n")).to_string()[..ID_DIGITS].to_owned()
}

impl Steps<'_> {
    /// Puts forward each line that has a decision point.
    pub(crate) async fn list_census(&mut self) -> Result<(), Halt> {
        for file in self.audit.project.audited() {
            let code: Vec<_> = file.clean.lines().collect();
            for points in file.points.chunk_by(|a, b| a.line == b.line) {
                let kinds: Vec<_> = points.iter().map(|point| point.kind.as_str()).collect();
                let line = points[0].line;
                let code = code.get(line as usize - 1).map_or("", |code| code.trim());

                self.findings.decisions.push(Finding {
                    id: id(&[&file.path, &line.to_string(), code]),
                    description: format!("A {}: {}", kinds.join(" and a "), text::shorten(code, 200)),
                    file: file.path.clone(),
                    lines: vec![line],
                    status: Proof::Unchecked,
                    evidence: None,
                    given: String::new(),
                    when: String::new(),
                    then: String::new(),
                    opposite: String::new(),
                    test: String::new(),
                    twin: String::new(),
                    contradicts: None,
                });
            }
        }
        self.context.end_step("census", text::count(self.findings.decision_points, "decision point")).await
    }

    /// Asks for each part's scenarios.
    pub(crate) async fn find(&mut self) -> Result<(), Halt> {
        let audit = self.audit;
        let questions = audit
            .project
            .parts()
            .iter()
            .map(|part| audit.finding_question(part))
            .collect::<Result<Vec<_>, _>>()?;
        let replies = self.context.ask(questions.clone(), &|reply| audit.flaw_of_findings(reply)).await?;

        if matches!(audit.method, Method::Traced | Method::Blind) {
            self.check_blindness(&questions, &replies.iter().flatten().collect::<Vec<_>>());
        }
        if audit.method == Method::SelfReport && !audit.has_author {
            self.note("No conversation of the code's author is on record, so a fresh one was told that it wrote the code.".into());
        }

        for (number, reply) in (1..).zip(replies) {
            let about = format!("part {number} of {} of the code", questions.len());
            if let Some(Listed { decisions, dropped }) = self.read(reply, &about) {
                decisions.into_iter().for_each(|scenario| self.add_scenario(scenario, &about));
                dropped
                    .into_iter()
                    .flatten()
                    .filter(|_| !audit.method.is_pipeline())
                    .for_each(|claim| self.add_claim(claim));
            }
        }

        let step = if audit.method.is_pipeline() { "extract" } else { "review" };
        self.context.end_step(step, text::count(self.findings.decisions.len(), "scenario")).await
    }

    fn check_blindness(&mut self, questions: &[Question], replies: &[&String]) {
        let plan = self.audit.plan;
        let sent = || questions.iter().flat_map(|question| [&question.system, &question.text]);
        if sent().chain(replies.iter().copied()).any(|text| text.contains(&plan.canary)) {
            self.findings.invalid =
                Some("the canary in the plan reached the extractor, which was to be blind".into());
        }

        let long = plan.sentences.iter().filter(|it| it.text.split_whitespace().count() >= QUOTED_WORDS);
        let quoted = long.filter(|it| sent().any(|text| text.contains(it.text.trim_end_matches('.'))));
        let quoted: Vec<_> = quoted.map(|sentence| sentence.id.as_str()).collect();
        if !quoted.is_empty() {
            self.note(format!(
                "The code's own strings, or a prompt, quote the plan, so the extractor saw {}.",
                quoted.join(", ")
            ));
        }
    }

    fn add_scenario(&mut self, scenario: Scenario, about: &str) {
        let finding = match self.audit.finding(scenario) {
            Ok(finding) => finding,
            Err(flaw) => {
                return self
                    .cut_short(Ending::new(Stop::Violation, flaw), &format!("one scenario of {about}"));
            }
        };
        if self.findings.decisions.iter().any(|other| other.id == finding.id) {
            return;
        }

        // Where checks are run, the code before the change tells what is new far better than lines do.
        let changed = self.audit.project.file(&finding.file).and_then(|file| file.changed.as_ref());
        let is_old = changed.is_some_and(|changed| {
            !finding.lines.is_empty() && !finding.lines.iter().any(|it| changed.contains(it))
        });
        if is_old && !self.audit.method.executes() {
            self.note("Scenarios that cite no changed line were left out.".into());
        } else {
            self.findings.decisions.push(finding);
        }
    }

    fn add_claim(&mut self, Claim { sentence, description }: Claim) {
        let Some(sentence) = self.audit.plan.find(&sentence).map(|index| &self.audit.plan.sentences[index])
        else {
            return self.note(format!(
                "A dropped requirement was left out, since the plan has no sentence `{}`.",
                text::shorten(&sentence, 80)
            ));
        };
        if self.findings.dropped.iter().all(|other| other.id != sentence.id) {
            self.findings.dropped.push(Requirement {
                id: sentence.id.clone(),
                sentence: sentence.text.clone(),
                description,
                file: None,
                status: Proof::Unchecked,
                evidence: None,
                probe: None,
            });
        }
    }
}
