//! Deletes a sweep, unless something still needs it.

use loopyard_core::{ControlEvent, SweepId};

use super::{RequestError, Scheduler};

impl Scheduler {
    /// A sweep that is already gone is no error, so that the call is safe to repeat.
    pub(crate) fn delete(&mut self, id: SweepId) -> Result<(), RequestError> {
        if !self.sweeps.contains_key(&id) && !self.control.closed.contains_key(&id) {
            return Ok(());
        }
        if let Some(reason) = self.reason_to_keep(id) {
            return Err(RequestError::Untimely(format!("the sweep {id} cannot be deleted: {reason}")));
        }

        self.sweeps.remove(&id);
        self.output.sweeps.remove(&id);
        self.emit_control(ControlEvent::Deleted(id));
        Ok(())
    }

    fn reason_to_keep(&self, id: SweepId) -> Option<String> {
        if self.finished_at(id).is_none() {
            return Some("it is not over. Cancel it first".into());
        }
        if let Some((owner, _)) = self.control.run_of(id) {
            return Some(format!(
                "it is a run of the schedule `{}`, whose history and monthly budget count it. `keep_transcripts` frees most of its space",
                owner.schedule.name
            ));
        }

        let mut schedules = self.control.schedules().map(|state| &state.schedule);
        if let Some(schedule) = schedules.find(|schedule| schedule.baseline == Some(id.to_string())) {
            return Some(format!(
                "it is the baseline of the schedule `{}`. Give that another first",
                schedule.name
            ));
        }
        let open = self.sweeps.values().filter(|it| it.forked_from().contains(&id)).map(|it| it.id);
        let closed = self.control.closed.values().filter(|it| it.forked_from.contains(&id)).map(|it| it.id);
        let fork = open.chain(closed).min()?;
        Some(format!("the sweep {fork} was forked from it, and shows its earlier rounds. Delete that first"))
    }
}
