//! The part of the control stream's fold that is about one schedule.

use jiff::Timestamp;
use loopyard_core::{ControlEvent, Run, Schedule, SweepId};

use crate::timetable::Timetable;

/// A schedule, with its runs.
#[derive(Debug, Clone)]
pub(crate) struct ScheduleState {
    pub(crate) schedule: Schedule,
    pub(crate) is_declared: bool,
    pub(crate) is_removed: bool,
    /// It lacks one only if this machine no longer knows the schedule's time zone.
    pub(crate) timetable: Option<Timetable>,
    /// Every slot up to this time has been fired or counted as missed, or came before the timetable did.
    pub(crate) fired_until: Timestamp,
    /// The oldest first.
    pub(crate) runs: Vec<Run>,
}

impl ScheduleState {
    /// Putting a schedule again with the same times, as each start of an operator's server may, loses no slot that is due.
    pub(super) fn new(schedule: Schedule, is_declared: bool, at: Timestamp, earlier: Option<Self>) -> Self {
        let times = |it: &Schedule| (it.cron.clone(), it.time_zone.clone());
        let fired_until = match &earlier {
            Some(earlier) if !earlier.is_removed && times(&earlier.schedule) == times(&schedule) => {
                earlier.fired_until
            }
            Some(earlier) => at.max(earlier.fired_until),
            None => at,
        };
        Self {
            timetable: Timetable::new(&schedule.cron, &schedule.time_zone, at).ok(),
            schedule,
            is_declared,
            is_removed: false,
            fired_until,
            runs: earlier.map(|earlier| earlier.runs).unwrap_or_default(),
        }
    }

    pub(super) fn record(&mut self, run: Run) {
        if !run.is_triggered {
            self.fired_until = self.fired_until.max(run.slot);
        }
        match self.runs.get_mut((run.number as usize).wrapping_sub(1)) {
            Some(known) => *known = run,
            None => self.runs.push(run),
        }
    }

    /// The fewest events that fold to this state.
    pub(super) fn events(&self) -> impl Iterator<Item = ControlEvent> {
        let name = &self.schedule.name;
        let scheduled = ControlEvent::Scheduled {
            schedule: self.schedule.clone().into(),
            is_declared: self.is_declared,
            at: self.fired_until,
        };
        let ran = |run: &Run| ControlEvent::Ran { schedule: name.clone(), run: run.clone().into() };
        let removal = self.is_removed.then(|| ControlEvent::Unscheduled(name.clone()));
        [scheduled].into_iter().chain(self.runs.iter().map(ran)).chain(removal)
    }

    pub(crate) fn run(&self, number: u32) -> Option<&Run> {
        self.runs.get((number as usize).checked_sub(1)?)
    }

    /// The slots that have not been fired, due or not.
    pub(crate) fn slots(&self) -> impl Iterator<Item = Timestamp> {
        self.timetable.iter().flat_map(|timetable| timetable.slots_after(self.fired_until))
    }

    /// The sweeps of the runs in the month of some moment, the latest first.
    pub(crate) fn sweeps_in_month(&self, at: Timestamp) -> impl Iterator<Item = SweepId> {
        let month = |at| self.timetable.as_ref().map(|timetable| timetable.month_of(at));
        let wanted = month(at);
        self.runs.iter().rev().filter(move |run| month(run.slot) == wanted).filter_map(|run| run.sweep)
    }
}
