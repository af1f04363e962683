//! Holds a schedule's runs to its monthly budget, by giving each a budget of what the others leave.

use jiff::Timestamp;
use loopyard_core::{Change, Controls, Money, SweepId};

use super::Scheduler;
use crate::state::ScheduleState;

impl Scheduler {
    /// What the month of a slot has left for one run, if it has a budget. A run that is not over may spend all of its own.
    pub(super) fn room_in_month(
        &self,
        schedule_state: &ScheduleState,
        slot: Timestamp,
        own: Option<SweepId>,
    ) -> Option<Money> {
        let claim = |id: SweepId| {
            let Some(sweep) = self.sweeps.get(&id) else {
                return Some(self.control.closed.get(&id)?.charged);
            };
            let budget = sweep.controls.budget.filter(|_| sweep.finished_at.is_none());
            Some(sweep.charged().max(budget.unwrap_or_default()))
        };
        let others = schedule_state.sweeps_in_month(slot).filter(|id| Some(*id) != own);
        Some(schedule_state.schedule.monthly_budget? - others.filter_map(claim).sum())
    }

    /// The greatest budget that a sweep may have, if it is a run of a schedule that has a monthly one.
    pub(super) fn room_for(&self, id: SweepId) -> Option<Money> {
        let (schedule_state, run) =
            self.control.run_of(id).filter(|(schedule_state, _)| !schedule_state.is_removed)?;
        self.room_in_month(schedule_state, run.slot, Some(id))
    }

    /// Lowers a run's budget to that, since later runs may have been given what it left.
    pub(super) fn fit_to_month(&mut self, id: SweepId) {
        let controls = &self.sweeps[&id].controls;
        if let Some(room) =
            self.room_for(id).filter(|room| controls.budget.is_none_or(|budget| budget > *room))
        {
            self.emit(id, Change::Adjusted(Controls { budget: Some(room), ..controls.clone() }));
        }
    }
}
