//! Adds and removes schedules, and fires them.

use std::time::Duration;

use jiff::Timestamp;
use loopyard_core::{
    Assessment, Conclusion, ControlEvent, Controls, GitSource, Invalid, Money, Phase, Plan, Run, Schedule,
    SweepSource, text,
};

use super::{RequestError, Scheduler, steering::check_controls};
use crate::{
    state::{ScheduleState, Sweep},
    timetable::Timetable,
};

/// A failing provider is tried again for some minutes between its pauses, and counts as failing meanwhile.
const PROVIDER_MEMORY: Duration = Duration::from_secs(300);

/// Three months of nights. Each is read whole for every comparison.
const MAX_RECENT: u32 = 90;

/// Checks all of a schedule that does not depend on its coordinator.
pub fn check_schedule(schedule: &Schedule, now: Timestamp) -> Result<(), Invalid> {
    Timetable::new(&schedule.cron, &schedule.time_zone, now)?;
    let Schedule { name, budget, monthly_budget, baseline, recent, source, .. } = schedule;

    let flaw = match (budget, monthly_budget) {
        _ if name.trim().is_empty() || name.len() > Plan::MAX_NAME_BYTES => {
            format!("a schedule's name has from 1 to {} bytes", Plan::MAX_NAME_BYTES)
        }
        (Some(Money::ZERO), _) | (_, Some(Money::ZERO)) => "a budget of $0 would run nothing".into(),
        (Some(run), Some(month)) if run > month => {
            format!("one run's budget, {run}, is more than the month's, {month}")
        }
        _ if baseline.is_some() && recent.is_some() => {
            "a run is compared with a baseline or with the recent runs, and not both".into()
        }
        _ if recent.is_some_and(|runs| !(1..=MAX_RECENT).contains(&runs)) => {
            format!("the recent runs are from 1 to {MAX_RECENT}")
        }
        _ => return if let SweepSource::Git(source) = source { check_git(source) } else { Ok(()) },
    };
    Err(Invalid(flaw))
}

fn check_git(GitSource { repository, branch, file }: &GitSource) -> Result<(), Invalid> {
    let is_web = repository.starts_with("http://") || repository.starts_with("https://");
    let flaw = if repository.trim().is_empty() || branch.as_ref().is_some_and(|it| it.trim().is_empty()) {
        "the repository or its branch is blank".into()
    } else if repository.starts_with('.') {
        format!(
            "`{repository}` is no address. A folder is given by its whole path on the coordinator's machine"
        )
    } else if is_web && text::without_credentials(repository) != *repository {
        "the repository's address has a user or a password, which every reader would see. Give those to the coordinator's git".into()
    } else if file.is_empty() || file.starts_with('/') || file.split('/').any(|part| part == "..") {
        format!("`{file}` is not a path from the repository's top")
    } else {
        return Ok(());
    };
    Err(Invalid(flaw))
}

impl Scheduler {
    /// `sweep` is what a run would be as things stand.
    pub(crate) fn put_schedule(
        &mut self,
        schedule: Schedule,
        sweep: (Plan, Controls),
    ) -> Result<(), RequestError> {
        check_schedule(&schedule, self.now).map_err(|error| RequestError::Invalid(error.0))?;
        self.refuse_declared(&schedule.name)?;

        let (mut plan, controls) = sweep;
        self.price(&mut plan)?;
        check_controls(
            &plan,
            &Controls { budget: schedule.budget.or(schedule.monthly_budget).or(controls.budget), ..controls },
        )?;
        self.book(schedule, false);
        Ok(())
    }

    /// Makes these the schedules of the operator's file, and returns the names of those that it no longer has.
    pub(crate) fn declare(&mut self, schedules: Vec<Schedule>) -> Vec<String> {
        let declared = self
            .control
            .schedules()
            .filter(|schedule_state| schedule_state.is_declared)
            .map(|it| &it.schedule.name);
        let gone: Vec<_> =
            declared.filter(|name| schedules.iter().all(|it| it.name != **name)).cloned().collect();

        gone.iter().for_each(|name| self.unbook(name.clone()));
        schedules.into_iter().for_each(|schedule| self.book(schedule, true));
        gone
    }

    pub(crate) fn delete_schedule(&mut self, name: String) -> Result<(), RequestError> {
        self.refuse_declared(&name)?;
        self.unbook(name);
        Ok(())
    }

    fn refuse_declared(&self, name: &str) -> Result<(), RequestError> {
        if self.control.schedule(name).is_ok_and(|schedule_state| schedule_state.is_declared) {
            return Err(RequestError::Untimely(format!(
                "the schedule `{name}` is in the server's --schedules file, or its Helm values. Change it there"
            )));
        }
        Ok(())
    }

    fn book(&mut self, schedule: Schedule, is_declared: bool) {
        let name = schedule.name.clone();
        if self
            .control
            .schedule(&name)
            .is_ok_and(|it| (&it.schedule, it.is_declared) == (&schedule, is_declared))
        {
            return;
        }
        self.emit_control(ControlEvent::Scheduled { schedule: schedule.into(), is_declared, at: self.now });

        let sweeps = self.control.schedule_states[&name].runs.iter().filter_map(|run| run.sweep);
        for id in sweeps.filter(|id| self.finished_at(*id).is_none()).collect::<Vec<_>>() {
            self.fit_to_month(id);
        }
    }

    fn unbook(&mut self, name: String) {
        self.emit_control(ControlEvent::Unscheduled(name.clone()));
        let last =
            self.control.schedule_states.get(&name).and_then(|schedule_state| schedule_state.runs.last());
        if let Some(run) = last.filter(|run| run.sweep.is_none() && run.assessment.is_none()).cloned() {
            let findings = vec!["Its schedule was removed before it began.".into()];
            self.record_run(
                &name,
                Run { assessment: Some(Assessment::new(Conclusion::Skipped, findings, self.now)), ..run },
            );
        }
    }

    /// Fires each schedule that has a slot due. Of several that are, only the latest is run.
    pub(crate) fn fire_due(&mut self) {
        let due = |schedule_state: &ScheduleState| {
            let (missed, slot) =
                (0..).zip(schedule_state.slots().take_while(|slot| *slot <= self.now)).last()?;
            Some((schedule_state.schedule.name.clone(), Run { slot, missed, ..Run::default() }))
        };
        for (name, run) in self.control.schedules().filter_map(due).collect::<Vec<_>>() {
            let obstacle = self.make_way(&name);
            let number = self.add_run(&name, run);
            if let Some(obstacle) = obstacle {
                self.conclude(
                    &name,
                    number,
                    Conclusion::Skipped,
                    vec![format!("It was skipped, since {obstacle}.")],
                );
            }
        }
    }

    /// Fires a schedule out of its turn, and returns the run's number.
    pub(crate) fn trigger(&mut self, name: &str, request: String) -> Result<u32, RequestError> {
        let runs = &self.control.schedule(name).map_err(RequestError::Invalid)?.runs;
        if let Some(run) = runs.iter().rfind(|run| !request.is_empty() && run.request == request) {
            return Ok(run.number);
        }
        if let Some(obstacle) = self.make_way(name) {
            return Err(RequestError::Untimely(format!("{obstacle}. Let it finish, or cancel it, first")));
        }
        Ok(self.add_run(name, Run { slot: self.now, is_triggered: true, request, ..Run::default() }))
    }

    fn add_run(&mut self, name: &str, run: Run) -> u32 {
        let number = self.control.schedule_states[name].runs.len() as u32 + 1;
        self.record_run(name, Run { number, ..run });
        number
    }

    /// Tells of a run that is still going. With none, it cancels those that are stuck, so that one bad night neither
    /// costs the rest nor holds their money.
    fn make_way(&mut self, name: &str) -> Option<String> {
        let mut stuck = Vec::new();
        for run in self.control.schedule_states[name].runs.iter().rev() {
            match run.sweep.and_then(|id| self.sweeps.get(&id)) {
                None if run.sweep.is_none() && run.assessment.is_none() => {
                    return Some(format!("run {} is still being fetched", run.number));
                }
                Some(sweep) if self.is_going(sweep) => {
                    return Some(format!("run {} ({}) is still going", run.number, sweep.id));
                }
                Some(sweep) if sweep.finished_at.is_none() => stuck.push(sweep.id),
                _ => {}
            }
        }
        stuck
            .into_iter()
            .find_map(|id| self.cancel(id, &[]).err().map(|_| format!("the sweep {id} cannot be cancelled")))
    }

    fn is_going(&self, sweep: &Sweep) -> bool {
        let lately = self.now - PROVIDER_MEMORY;
        let is_failing = sweep.spending.last_call_at < lately && sweep.is_blocked(&self.control, lately);
        matches!(sweep.phase(&self.control, self.now), Phase::Running | Phase::Review) && !is_failing
    }
}
