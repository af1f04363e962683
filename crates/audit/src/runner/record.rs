//! The audit's part of a trial's record.

use loopyard_core::AuditRecord;
use loopyard_runtime::Trial;

pub(super) trait AuditState {
    /// The record of the audit, which begins here if it has not yet.
    fn audit(&mut self) -> &mut AuditRecord;

    /// From here on, time is spent on measuring the trial, and is not the trial's own.
    fn begin_aside(&mut self);

    /// Has the questions from here on asked anew, whatever the transcript holds.
    fn ask_afresh(&mut self);
}

impl AuditState for Trial<'_> {
    fn audit(&mut self) -> &mut AuditRecord {
        let (layers, first) = (self.recorder.record.layers().count(), self.recorder.transcript.0.len());
        self.recorder.record.audit.get_or_insert_with(|| AuditRecord {
            layers,
            first,
            ..AuditRecord::default()
        })
    }

    fn begin_aside(&mut self) {
        let elapsed = self.recorder.record.elapsed + self.recorder.saved_at.elapsed();
        self.audit().before_aside.get_or_insert(elapsed);
    }

    fn ask_afresh(&mut self) {
        self.audit().first = self.recorder.transcript.0.len();
    }
}
