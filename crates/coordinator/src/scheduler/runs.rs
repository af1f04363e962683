//! Takes a schedule's runs from their firing to their end, and says what must be done for each outside the scheduler.

use loopyard_core::{
    Alert, Assessment, Change, Conclusion, ControlEvent, Controls, Money, Phase, Plan, Reuse, Run, SweepId,
    text,
};

use super::{RequestError, Scheduler, Submission};
use crate::state::{ScheduleState, Sweep};

/// Work for one run that takes I/O. It is asked for until its result is given back, so none is lost in a crash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScheduleAction {
    /// Read its sweep, and [launch](Scheduler::launch) that.
    Fetch,
    /// Compare it with its baseline, and [assess](Scheduler::assess) it.
    Compare,
    /// Tell its webhook, and [say how that went](Scheduler::note_alert).
    Alert,
}

/// A run's sweep, as it was read.
pub(crate) struct Fetched {
    pub(crate) plan: Plan,
    pub(crate) controls: Controls,
    pub(crate) commit: Option<String>,
    pub(crate) reused: Vec<Reuse>,
}

impl Scheduler {
    /// What each run needs now, by its schedule's name and its number. One that is stuck is concluded here.
    pub(crate) fn actions(&mut self) -> Vec<(String, u32, ScheduleAction)> {
        let (mut actions, mut stuck) = (Vec::new(), Vec::new());
        for (name, run) in
            self.control.schedules().flat_map(|it| it.runs.iter().map(|run| (&it.schedule.name, run)))
        {
            let (sweep, assessed) = (run.sweep.and_then(|id| self.sweeps.get(&id)), run.assessment.as_ref());
            let needs = [
                (ScheduleAction::Fetch, run.sweep.is_none() && assessed.is_none()),
                (
                    ScheduleAction::Compare,
                    run.sweep.and_then(|id| self.finished_at(id)) > assessed.and_then(|it| it.sweep_ended_at),
                ),
                (ScheduleAction::Alert, assessed.is_some_and(|it| it.alert == Some(Alert::Pending))),
            ];
            actions.extend(
                needs
                    .into_iter()
                    .filter(|(_, is_needed)| *is_needed)
                    .map(|(action, _)| (name.clone(), run.number, action)),
            );

            if let Some(sweep) = sweep.filter(|sweep| assessed.is_none() && self.is_stuck(sweep)) {
                stuck.push((name.clone(), run.number, self.why_stuck(sweep)));
            }
        }
        for (name, number, notices) in stuck {
            self.conclude(&name, number, Conclusion::Unfinished, notices);
        }
        actions
    }

    fn why_stuck(&self, sweep: &Sweep) -> Vec<String> {
        let is_months = sweep.is_out_of_money()
            && self.room_for(sweep.id).is_some_and(|room| Some(room) <= sweep.controls.budget);
        let month = is_months
            .then(|| "Its budget is all that the month has left. Raise the schedule's first.".into());
        sweep.notices(&self.control, self.now).into_iter().chain(month).collect()
    }

    /// Whoever paused a sweep knows of it.
    fn is_stuck(&self, sweep: &Sweep) -> bool {
        !sweep.is_paused && matches!(sweep.phase(&self.control, self.now), Phase::Paused | Phase::Blocked)
    }

    /// Starts a run's sweep, unless that has been settled. `id` is the one that it would get.
    pub(crate) fn launch(&mut self, name: &str, number: u32, fetched: Result<Fetched, String>, id: SweepId) {
        let Ok(schedule_state) = self.control.schedule(name) else { return };
        let Some(run) =
            schedule_state.run(number).filter(|run| run.sweep.is_none() && run.assessment.is_none()).cloned()
        else {
            return;
        };
        let Fetched { plan, mut controls, commit, reused } = match fetched {
            Ok(fetched) => fetched,
            Err(reason) => return self.give_up(name, number, &reason),
        };

        let room = self.room_in_month(schedule_state, run.slot, None);
        if let Some(shortage) = room.and_then(|room| self.shortage(schedule_state, &run, room)) {
            return self.conclude(name, number, Conclusion::Skipped, vec![shortage]);
        }
        controls.budget = schedule_state.schedule.budget.or(controls.budget).into_iter().chain(room).min();
        controls.labels.insert("schedule".into(), name.into());
        if let Some(commit) = &commit {
            controls.labels.insert("commit".into(), commit.clone());
        }

        let submission = Submission {
            request: String::new(),
            submitter: String::new(),
            plan,
            controls,
            resume: false,
            reused,
            fresh_id: id,
        };
        match self.submit(submission) {
            Ok(_) => self.record_run(name, Run { sweep: Some(id), commit, ..run }),
            Err(RequestError::Invalid(reason) | RequestError::Untimely(reason)) => {
                self.give_up(name, number, &reason)
            }
        }
    }

    fn give_up(&mut self, name: &str, number: u32, reason: &str) {
        self.conclude(name, number, Conclusion::Unfinished, vec![format!("It could not begin: {reason}")]);
    }

    /// Half a run shows nothing, so none is begun with less than the month's last whole one took.
    fn shortage(&self, schedule_state: &ScheduleState, run: &Run, room: Money) -> Option<String> {
        let spent_if_whole = |id: SweepId| match self.sweeps.get(&id) {
            Some(sweep) => {
                (sweep.phase(&self.control, self.now) == Phase::Finished).then_some(sweep.spending.charged)
            }
            None => self.control.closed.get(&id).filter(|it| !it.is_cancelled).map(|it| it.spent),
        };
        match schedule_state.sweeps_in_month(run.slot).find_map(spent_if_whole).unwrap_or_default() {
            _ if room == Money::ZERO => Some("It was skipped, since the month's budget is spent.".into()),
            usual if room < usual => Some(format!(
                "It was skipped, since the month's budget has {room} left, and the last run took {usual}."
            )),
            _ => None,
        }
    }

    pub(super) fn conclude(
        &mut self,
        name: &str,
        number: u32,
        conclusion: Conclusion,
        findings: Vec<String>,
    ) {
        self.assess(name, number, Assessment::new(conclusion, findings, self.now));
    }

    /// An alarm is news unless this run has raised it already, or it is one more skip in a row.
    pub(crate) fn assess(&mut self, name: &str, number: u32, mut assessment: Assessment) {
        let Some((schedule_state, run)) =
            self.control.schedule_states.get(name).and_then(|it| Some((it, it.run(number)?)))
        else {
            return;
        };
        let told = if assessment.conclusion == Conclusion::Skipped {
            schedule_state.run(number - 1)
        } else {
            Some(run)
        };
        let is_old = told
            .and_then(|run| run.assessment.as_ref())
            .is_some_and(|it| it.conclusion == assessment.conclusion);

        (assessment.alert, assessment.alert_error) = match &run.assessment {
            Some(earlier) if is_old => (earlier.alert, earlier.alert_error.clone()),
            _ => ((assessment.conclusion.is_alarm() && !is_old).then_some(Alert::Pending), None),
        };
        if run.missed > 0 {
            assessment.findings.push(format!(
                "No coordinator was there for the {} before it.",
                text::count(run.missed, "slot")
            ));
        }
        self.record_run(name, Run { assessment: Some(assessment), ..run.clone() });
    }

    /// Notes how the news of a conclusion fared, unless the run has come to another meanwhile.
    pub(crate) fn note_alert(
        &mut self,
        name: &str,
        number: u32,
        told: Conclusion,
        (alert, alert_error): (Alert, Option<String>),
    ) {
        let Some(run) =
            self.control.schedule_states.get(name).and_then(|schedule_state| schedule_state.run(number))
        else {
            return;
        };
        if let Some(assessment) = run.assessment.clone().filter(|it| it.conclusion == told) {
            let assessment = Some(Assessment { alert: Some(alert), alert_error, ..assessment });
            self.record_run(name, Run { assessment, ..run.clone() });
        }
    }

    pub(super) fn record_run(&mut self, name: &str, run: Run) {
        self.emit_control(ControlEvent::Ran { schedule: name.into(), run: run.into() });
    }

    /// Lets go of a run's records, if that is due.
    pub(crate) fn prune(&mut self, id: SweepId) {
        if self.due_for_pruning().contains(&id) {
            self.emit(id, Change::Pruned);
        }
    }

    /// The runs that are past their schedule's time for keeping their records.
    /// A schedule's baseline keeps its own, since each regression is read beside it.
    pub(crate) fn due_for_pruning(&self) -> Vec<SweepId> {
        let pinned: Vec<_> = self
            .control
            .schedules()
            .filter_map(|it| it.schedule.baseline.as_ref())
            .flat_map(|it| self.control.find(it))
            .collect();
        let mut old = Vec::new();
        for schedule_state in self.control.schedules() {
            let Some(cutoff) =
                schedule_state.schedule.keep_transcripts.and_then(|time| self.now.checked_sub(time).ok())
            else {
                continue;
            };
            let is_old =
                |id: &SweepId| !self.is_pruned(*id) && self.finished_at(*id).is_some_and(|at| at < cutoff);
            old.extend(schedule_state.runs.iter().filter_map(|run| run.sweep).filter(is_old));
        }
        old.retain(|id| !pinned.contains(id));
        old
    }
}
