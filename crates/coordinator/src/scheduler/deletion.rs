//! Deletes a sweep, unless something still needs it.

use loopyard_core::{ControlEvent, SweepId};

use super::{RequestError, Scheduler};
use crate::state::Sweep;

impl Scheduler {
    /// A sweep that is already gone is no error, so that the call is safe to repeat.
    pub(crate) fn delete(&mut self, id: SweepId) -> Result<(), RequestError> {
        let Some(sweep) = self.sweeps.get(&id) else { return Ok(()) };
        if let Some(reason) = self.reason_to_keep(sweep) {
            return Err(RequestError::Untimely(format!("the sweep {id} cannot be deleted: {reason}")));
        }

        self.sweeps.remove(&id);
        self.output.sweeps.remove(&id);
        self.emit_control(ControlEvent::Deleted(id));
        Ok(())
    }

    fn reason_to_keep(&self, sweep: &Sweep) -> Option<String> {
        if sweep.finished_at.is_none() {
            return Some("it is not over. Cancel it first".into());
        }
        if let Some((owner, _)) = self.control.run_of(sweep.id) {
            return Some(format!(
                "it is a run of the schedule `{}`, whose history and monthly budget count it. `keep_transcripts` frees most of its space",
                owner.schedule.name
            ));
        }

        let mut schedules = self.control.schedules().map(|state| &state.schedule);
        if let Some(schedule) = schedules.find(|schedule| schedule.baseline == Some(sweep.id.to_string())) {
            return Some(format!(
                "it is the baseline of the schedule `{}`. Give that another first",
                schedule.name
            ));
        }
        let is_forked_from_it =
            |other: &&Sweep| other.plan.forks.iter().any(|fork| fork.point.trial.sweep == sweep.id);
        let fork = self.sweeps.values().find(is_forked_from_it)?;
        Some(format!(
            "the sweep {} was forked from it, and shows its earlier rounds. Delete that first",
            fork.id
        ))
    }
}
