//! Audits a task's code as a trial of its own, or another trial's final work as one more thing that it tells.

mod context;
mod record;
mod subject;

use std::sync::Arc;

use async_trait::async_trait;
use loopyard_core::{
    AnswerKey, Arm, AuditRecord, Audited, Digest, Ending, Fault, Findings, Halt, Marking, Method, Outcome,
    Score, StageRecord, Stop, Verdict,
};
use loopyard_runtime::{LoopDefinition, Trial, TrialMeasure, TrialRunner};

use self::{context::TrialAuditContext, record::AuditState, subject::Subject};
use crate::{is_audit, judge, method_of, score};

/// Runs the trials of `audit` arms, and audits the final work of other arms if their sweep asks.
pub struct AuditRunner;

#[async_trait]
impl TrialRunner for AuditRunner {
    fn accepts(&self, arm: &Arm, _: &LoopDefinition) -> bool {
        is_audit(arm)
    }

    async fn run(&self, trial: &mut Trial<'_>) -> Result<Outcome, Halt> {
        let method = method_of(trial.arm).ok_or_else(|| Fault::permanent("the audit has no method"))?;
        AuditedTrial { trial }.audit_task(method).await
    }
}

#[async_trait]
impl TrialMeasure for AuditRunner {
    async fn measure(&self, trial: &mut Trial<'_>, outcome: Outcome) -> Result<Outcome, Halt> {
        match method_of(trial.arm) {
            Some(method) if !is_audit(trial.arm) => AuditedTrial { trial }.audit_work(method, outcome).await,
            _ => Ok(outcome),
        }
    }
}

struct AuditedTrial<'t, 'a> {
    trial: &'t mut Trial<'a>,
}

impl AuditedTrial<'_, '_> {
    /// Runs a trial of the loop `audit`.
    async fn audit_task(&mut self, method: Method) -> Result<Outcome, Halt> {
        let subject = self.trial.lease.unless_recalled(Subject::of_task(self.trial, method)).await?;
        let prepared_task = Arc::clone(&self.trial.prepared_task);
        if self.stored_findings().await?.is_some_and(|findings| findings.invalid.is_some()) {
            self.trial.recorder.start_again(self.trial.start, 0);
        }
        if self.trial.recorder.record.stages.is_empty() {
            let name = self.trial.selection.stages[0].name.clone();
            self.trial.recorder.record.stages.push(StageRecord { name, ..StageRecord::default() });
        }

        let findings = match self.stored_findings().await? {
            Some(findings) => findings,
            None => {
                let found = subject
                    .audit(self.trial.arm)
                    .run(&mut TrialAuditContext::new(self.trial, &subject, &prepared_task))
                    .await;
                let findings = self.unless_broken_off(found).await?;
                self.store(findings).await?
            }
        };
        if let Some(reason) = findings.invalid {
            return Err(Halt::Stop(Ending::new(Stop::Invalid, reason)));
        }

        let score = match self.trial.task.key() {
            Some(key) => Some(self.score(key, &subject, &findings).await?),
            None => None,
        };
        let has_missed = score.as_ref().is_some_and(|it| it.missed.len() + it.dropped_missed.len() > 0);
        let stored = self.trial.recorder.save().await?;
        let ending = findings.cut_short.clone().unwrap_or(Ending::FINISHED);
        Ok(self.with_audit(
            Outcome {
                exceptions: self.trial.exceptions(),
                ..Outcome::untested(
                    &self.trial.recorder.record,
                    Verdict::passed_if(!has_missed),
                    ending,
                    stored,
                )
            },
            Audited { score, ..counts(&findings) },
        ))
    }

    /// Adds the audit of a trial's final work to its outcome. A verdict is worth more than that is, so an audit
    /// that fails twice leaves its counts unknown, and nothing else.
    async fn audit_work(&mut self, method: Method, outcome: Outcome) -> Result<Outcome, Halt> {
        let layers = self.trial.recorder.record.layers().count();
        self.trial.recorder.record.audit.take_if(|audit| audit.layers != layers);

        let findings = match self.stored_findings().await? {
            Some(findings) => findings,
            None if self.trial.is_regrade => return Ok(outcome),
            None => {
                // The tests are not run again if this is broken off.
                self.trial.begin_aside();
                self.trial.checkpoint().await?;

                let subject = self.trial.lease.unless_recalled(Subject::of_work(self.trial, method)).await?;
                let (audit, prepared_task) =
                    (subject.audit(self.trial.arm), Arc::clone(&self.trial.prepared_task));
                let found = match audit
                    .run(&mut TrialAuditContext::new(self.trial, &subject, &prepared_task))
                    .await
                {
                    Err(Halt::Fault(fault))
                        if fault.is_permanent
                            || std::mem::replace(&mut self.trial.audit().has_faulted, true) =>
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
        let record = self.trial.recorder.save().await?;
        Ok(self.with_audit(
            Outcome { record, ..outcome },
            if is_known { counts(&findings) } else { Audited::default() },
        ))
    }

    fn with_audit(&mut self, outcome: Outcome, audited: Audited) -> Outcome {
        let sandbox = self.trial.runtime.sandboxes.kind();
        let AuditRecord { aside, before_aside, .. } = self.trial.audit();
        let audit = Some(Audited { aside: aside.clone(), ..audited });
        Outcome { audit, sandbox, duration: before_aside.unwrap_or(outcome.duration), ..outcome }
    }

    async fn stored_findings(&self) -> Result<Option<Findings>, Fault> {
        Ok(self.trial.runtime.blobs.get_findings(&self.trial.recorder.record).await?)
    }

    async fn store(&mut self, findings: Findings) -> Result<Findings, Fault> {
        let stored = self.trial.runtime.blobs.put_json(&findings).await?;
        self.trial.begin_aside();
        self.trial.ask_afresh();
        (self.trial.audit().findings, self.trial.audit().runs) = (Some(stored), Vec::new());
        self.trial.checkpoint().await?;
        Ok(findings)
    }

    async fn score(&mut self, key: Digest, subject: &Subject, findings: &Findings) -> Result<Score, Halt> {
        let answers: AnswerKey = self.trial.runtime.blobs.get_json(key).await.map_err(Fault::from)?;
        let marks = match self.trial.audit().marking.clone().filter(|marking| marking.key == key) {
            Some(marking) => marking.marks,
            None if self.trial.is_regrade => {
                let reason = "the answer key has changed, and a regrade calls no model. `loopyard retry` has the judge mark the same findings by it";
                return Err(Fault::permanent(reason).into());
            }
            None => {
                let (audit, prepared_task) =
                    (subject.audit(self.trial.arm), Arc::clone(&self.trial.prepared_task));
                let marked = judge(
                    audit,
                    &answers,
                    findings,
                    &mut TrialAuditContext::new(self.trial, subject, &prepared_task),
                )
                .await;
                let marks = self.unless_broken_off(marked).await?;
                self.trial.audit().marking = Some(Marking { key, marks: marks.clone() });
                self.trial.ask_afresh();
                marks
            }
        };
        Ok(score(&answers, &marks.values().map(String::as_str).collect::<Vec<_>>()))
    }

    /// What came of some work at the bench. If that was broken off, what it has paid for is stored.
    async fn unless_broken_off<T>(&mut self, done: Result<T, Halt>) -> Result<T, Halt> {
        let halt = match done {
            Ok(done) => return Ok(done),
            Err(halt) => halt,
        };

        // Checks that were run before anything was bought are better run again, in a sandbox that has been fixed.
        if self.trial.recorder.transcript.0.len() == self.trial.audit().first {
            self.trial.audit().runs.clear();
        }
        // Another attempt would otherwise be handed the judge's same useless marks.
        if matches!(halt, Halt::Fault(_)) && self.trial.audit().findings.is_some() {
            self.trial.ask_afresh();
        }
        if !self.trial.lease.revoke.is_cancelled() {
            self.trial.checkpoint().await?;
        }
        Err(halt)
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
