//! Audits a task's code as a trial of its own, or another trial's final work as one more thing that it tells.

mod bench;

use std::sync::Arc;

use loopyard_agent::Halt;
use loopyard_audit::{Audit, PlanText, Project, judge, score};
use loopyard_core::{
    AnswerKey, Arm, AuditRecord, Audited, Conversation, Digest, Ending, Fault, Findings, Job, Marking,
    Method, Outcome, Score, Stage, StageRecord, StoredTree, Verdict,
};
use serde_json::json;

use self::bench::TrialBench;
use super::{Break, Trial};

/// What is audited.
struct Subject {
    method: Method,
    work: Arc<StoredTree>,
    base: Option<Arc<StoredTree>>,
    project: Project,
    plan: PlanText,
    author: Option<Conversation>,
    seed: Digest,
}

impl Subject {
    fn audit<'a>(&'a self, arm: &'a Arm) -> Audit<'a> {
        let Self { method, project, plan, author, seed, .. } = self;
        Audit { method: *method, arm, project, plan, has_author: author.is_some(), seed: *seed }
    }
}

impl From<Halt> for Break {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Suspend(why) => Self::Suspend(why),
            Halt::Fault(fault) => Self::Fault(fault),
            Halt::Stop(Ending { stop, detail }) => {
                Fault::lasting(format!("{stop}: {}", detail.unwrap_or_default())).into()
            }
        }
    }
}

impl<'a> Trial<'a> {
    /// Runs a trial of the loop `audit`.
    pub(super) async fn audit_task(&mut self, method: Method) -> Result<Outcome, Break> {
        let subject = self.lease.unless_recalled(self.subject_of_task(method)).await?;
        let site = Arc::clone(&self.site);
        if self.stored_findings().await?.is_some_and(|findings| findings.invalid.is_some()) {
            self.recorder.start_again(self.start, 0);
        }
        if self.recorder.record.stages.is_empty() {
            let name = self.course.stages[0].name.clone();
            self.recorder.record.stages.push(StageRecord { name, ..StageRecord::default() });
        }

        let findings = match self.stored_findings().await? {
            Some(findings) => findings,
            None => {
                let found = subject.audit(self.arm).run(&mut TrialBench::new(self, &subject, &site)).await;
                let findings = self.unless_broken_off(found).await?;
                self.store(findings).await?
            }
        };
        if let Some(reason) = findings.invalid {
            return Err(Break::Invalid(reason));
        }

        let score = match self.task.key() {
            Some(key) => Some(self.score(key, &subject, &findings).await?),
            None => None,
        };
        let has_missed = score.as_ref().is_some_and(|it| it.missed.len() + it.dropped_missed.len() > 0);
        let stored = self.recorder.save().await?;
        let ending = findings.cut_short.clone().unwrap_or(Ending::FINISHED);
        Ok(self.with_audit(
            Outcome {
                exceptions: self.exceptions(),
                ..self.recorder.outcome(Verdict::passed_if(!has_missed), ending, stored)
            },
            Audited { score, ..counts(&findings) },
        ))
    }

    /// Adds the audit of a trial's final work to its outcome. A verdict is worth more than that is, so an audit
    /// that fails twice leaves its counts unknown, and nothing else.
    pub(super) async fn audit_work(&mut self, method: Method, outcome: Outcome) -> Result<Outcome, Break> {
        let layers = self.recorder.record.layers().count();
        self.recorder.record.audit.take_if(|audit| audit.layers != layers);

        let findings = match (self.stored_findings().await?, self.assignment.job) {
            (Some(findings), _) => findings,
            (None, Job::Grade(_)) => return Ok(outcome),
            (None, _) => {
                // The tests are not run again if this is broken off.
                self.begin_aside();
                self.checkpoint().await?;

                let subject = self.lease.unless_recalled(self.subject_of_work(method)).await?;
                let (audit, site) = (subject.audit(self.arm), Arc::clone(&self.site));
                let found = match audit.run(&mut TrialBench::new(self, &subject, &site)).await {
                    Err(Halt::Fault(fault))
                        if fault.lasting || std::mem::replace(&mut self.audit().has_faulted, true) =>
                    {
                        Ok(audit.failed(&fault.reason))
                    }
                    other => other,
                };
                let findings = self.unless_broken_off(found).await?;
                self.store(findings).await?
            }
        };

        let is_unread = findings.files.is_empty() && !findings.skipped.is_empty();
        let is_known = findings.invalid.is_none() && findings.cut_short.is_none() && !is_unread;
        let record = self.recorder.save().await?;
        Ok(self.with_audit(
            Outcome { record, ..outcome },
            if is_known { counts(&findings) } else { Audited::default() },
        ))
    }

    fn with_audit(&mut self, outcome: Outcome, audited: Audited) -> Outcome {
        let sandbox = self.lab.sandboxes.kind();
        let AuditRecord { aside, before_aside, .. } = self.audit();
        let audit = Some(Audited { aside: aside.clone(), ..audited });
        Outcome { audit, sandbox, duration: before_aside.unwrap_or(outcome.duration), ..outcome }
    }

    /// The record of the audit, which begins here if it has not yet.
    fn audit(&mut self) -> &mut AuditRecord {
        let (layers, first) = (self.recorder.record.layers().count(), self.recorder.transcript.0.len());
        self.recorder.record.audit.get_or_insert_with(|| AuditRecord {
            layers,
            first,
            ..AuditRecord::default()
        })
    }

    /// From here on, time is spent on measuring the trial, and is not the trial's own.
    fn begin_aside(&mut self) {
        let elapsed = self.recorder.record.elapsed + self.recorder.saved_at.elapsed();
        self.audit().before_aside.get_or_insert(elapsed);
    }

    /// Has the questions from here on asked anew, whatever the transcript holds.
    fn ask_afresh(&mut self) {
        self.audit().first = self.recorder.transcript.0.len();
    }

    async fn stored_findings(&self) -> Result<Option<Findings>, Fault> {
        Ok(self.lab.blobs.get_findings(&self.recorder.record).await?)
    }

    async fn store(&mut self, findings: Findings) -> Result<Findings, Fault> {
        let stored = self.lab.blobs.put_json(&findings).await?;
        self.begin_aside();
        self.ask_afresh();
        (self.audit().findings, self.audit().runs) = (Some(stored), Vec::new());
        self.checkpoint().await?;
        Ok(findings)
    }

    async fn score(&mut self, key: Digest, subject: &Subject, findings: &Findings) -> Result<Score, Break> {
        let answers: AnswerKey = self.lab.blobs.get_json(key).await.map_err(Fault::from)?;
        let marks = match self.audit().marking.clone().filter(|marking| marking.key == key) {
            Some(marking) => marking.marks,
            None if matches!(self.assignment.job, Job::Grade(_)) => {
                let reason = "the answer key has changed, and a regrade calls no model. `loopyard retry` has the judge mark the same findings by it";
                return Err(Fault::lasting(reason).into());
            }
            None => {
                let (audit, site) = (subject.audit(self.arm), Arc::clone(&self.site));
                let marked =
                    judge(audit, &answers, findings, &mut TrialBench::new(self, subject, &site)).await;
                let marks = self.unless_broken_off(marked).await?;
                self.audit().marking = Some(Marking { key, marks: marks.clone() });
                self.ask_afresh();
                marks
            }
        };
        Ok(score(&answers, &marks.values().map(String::as_str).collect::<Vec<_>>()))
    }

    /// What came of some work at the bench. If that was broken off, what it has paid for is stored.
    async fn unless_broken_off<T>(&mut self, done: Result<T, Halt>) -> Result<T, Break> {
        let halt = match done {
            Ok(done) => return Ok(done),
            Err(halt) => halt,
        };

        // Checks that were run before anything was bought are better run again, in a sandbox that has been mended.
        if self.recorder.transcript.0.len() == self.audit().first {
            self.audit().runs.clear();
        }
        // Another attempt would otherwise be handed the judge's same useless marks.
        if matches!(halt, Halt::Fault(_)) && self.audit().findings.is_some() {
            self.ask_afresh();
        }
        if !self.lease.revoke.is_cancelled() {
            self.checkpoint().await?;
        }
        Err(halt.into())
    }

    async fn subject_of_task(&self, method: Method) -> Result<Subject, Fault> {
        let case = self.task.case.clone().unwrap_or_default();
        let work = self.lab.tree(case.work.unwrap_or(self.start)).await?;
        let (mut base, mut author) = (None, None);
        if let Some(stored) = case.base {
            base = Some(self.lab.tree(stored).await?);
        }
        if let Some(stored) = case.author {
            author = Some(self.lab.blobs.get_json(stored).await?);
        }
        self.subject(method, (work, base), author, self.stages, case.settled).await
    }

    async fn subject_of_work(&self, method: Method) -> Result<Subject, Fault> {
        let reached = self.recorder.record.stages.len();
        let trees = (
            self.recorder.tree_after(reached).await?.into(),
            Some(self.recorder.tree_after(0).await?.into()),
        );
        let stages = if self.arm.evolves() { self.stages } else { &self.stages[..reached] };

        let transcript = &self.recorder.transcript;
        let author = transcript.latest(Arm::AGENT).filter(|_| method == Method::SelfReport);
        let author = author.map(|index| transcript.0[index].clone());
        self.subject(method, trees, author, &[self.course.earlier, stages].concat(), Vec::new()).await
    }

    async fn subject(
        &self,
        method: Method,
        (work, base): (Arc<StoredTree>, Option<Arc<StoredTree>>),
        author: Option<Conversation>,
        stages: &[Stage],
        settled: Vec<String>,
    ) -> Result<Subject, Fault> {
        let seed = Digest::of_json(json!([self.assignment.seed, self.task.id, self.assignment.repeat]));
        let plan = PlanText::of(stages, &settled, seed);

        let (code, mut earlier) = (self.lab.blobs.load(&work).await?, None);
        if let Some(base) = &base {
            earlier = Some(self.lab.blobs.load(base).await?);
        }

        // Parsing a large project would hold up the other trials of this thread.
        let survey = move || {
            let project = Project::survey(&code, earlier.as_ref());
            Subject { method, work, base, project, plan, author, seed }
        };
        tokio::task::spawn_blocking(survey).await.map_err(Fault::passing)
    }
}

fn counts(findings: &Findings) -> Audited {
    Audited {
        silent_decisions: Some(findings.standing().count() as u32),
        dropped_requirements: Some(findings.dropped.len() as u32)
            .filter(|_| findings.method != Method::Static && !findings.files.is_empty()),
        ..Audited::default()
    }
}
