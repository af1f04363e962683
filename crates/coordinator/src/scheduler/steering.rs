//! What users ask of the scheduler: to start, pause, resume, cancel, retry, regrade and review.

use std::sync::Arc;

use jiff::Timestamp;
use loopyard_core::{
    Change, ControlEvent, Controls, GRADER_VERSION, Model, Plan, Resumption, Reuse, Review, Setting,
    StoredWork, SweepId, Task, TrialId, text,
};

use super::Scheduler;
use crate::state::{Control, Registration, Sweep, TrialState};

/// How many differences from an earlier sweep are spelt out.
const NAMED_DIFFERENCES: usize = 5;

/// A request that is not carried out.
#[derive(Debug, PartialEq)]
pub(crate) enum RequestError {
    /// It is wrong in itself.
    Invalid(String),
    /// The sweep is in no state for it.
    Untimely(String),
}

pub(crate) struct Submission {
    pub(crate) request: String,
    /// Who submits it. It is empty where there can be only one.
    pub(crate) submitter: String,
    pub(crate) plan: Plan,
    pub(crate) controls: Controls,
    pub(crate) resume: bool,
    /// The earlier work that a new sweep would take.
    pub(crate) reused: Vec<Reuse>,
    /// The id that a new sweep would get, drawn by the caller so that this stays pure.
    pub(crate) fresh_id: SweepId,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Accepted {
    pub(crate) id: SweepId,
    pub(crate) resumed: bool,
    pub(crate) notes: Vec<String>,
}

impl Scheduler {
    pub(crate) fn submit(&mut self, submission: Submission) -> Result<Accepted, RequestError> {
        let Submission { request, submitter, mut plan, controls, resume, reused, fresh_id: id } = submission;
        if let Some(id) = self.control.requested(&request) {
            return Ok(Accepted { id, resumed: false, notes: Vec::new() });
        }
        let resumed = self.control.resubmitted.get(&request).copied();
        if let Some(id) = resumed.filter(|id| self.finished_at(*id).is_some()) {
            return Ok(Accepted { id, resumed: true, notes: Vec::new() });
        }
        plan.validate().map_err(|error| RequestError::Invalid(error.0))?;
        self.price(&mut plan)?;
        plan.grader_version = GRADER_VERSION;

        // A crash may have come between the request's record and its effect.
        if let Some(id) = resumed {
            return self.take_up(id, &plan, controls);
        }

        let unfinished = self.control.sweeps.iter().rev().filter(|known| resume && known.name == plan.name);
        let unfinished = unfinished
            .filter_map(|known| Some((&**known, self.sweeps.get(&known.id)?)))
            .filter(|(_, sweep)| sweep.finished_at.is_none() && self.control.run_of(sweep.id).is_none());
        let differences = |(known, sweep): (&Registration, &Sweep)| {
            let is_anothers = !known.submitter.is_empty() && known.submitter != submitter;
            let owner = is_anothers.then(|| format!("that was submitted by {}", known.submitter));
            (sweep.id, owner.into_iter().chain(plan.differences(&sweep.plan)).collect::<Vec<_>>())
        };
        let compared: Vec<_> = unfinished.map(differences).collect();

        if let Some((same, _)) = compared.iter().find(|(_, differences)| differences.is_empty()) {
            let accepted = self.take_up(*same, &plan, controls)?;
            if !request.is_empty() {
                self.announce(ControlEvent::Resubmitted { sweep: accepted.id, request });
            }
            return Ok(accepted);
        }
        check_controls(&plan, &controls)?;

        let (name, reusing) =
            (plan.name.clone(), (!plan.reuse.is_empty()).then(|| what_is_reused(&plan, &reused)));
        self.emit(id, Change::Submitted(Arc::new(plan)));
        self.emit(id, Change::Adjusted(controls));
        self.emit_control(ControlEvent::Registered { sweep: id, name, request, submitter });
        self.resume_providers(id);
        reused.into_iter().for_each(|reuse| self.emit(id, Change::Reused(reuse.into())));
        self.act_on_results(id);

        let notes = compared.first().map(|(earlier, differences)| why_not_resumed(*earlier, differences));
        Ok(Accepted { id, resumed: false, notes: notes.into_iter().chain(reusing).collect() })
    }

    /// Prices are the operator's, whatever the submitter says of them.
    pub(super) fn price(&self, plan: &mut Plan) -> Result<(), RequestError> {
        for model in plan.arms.iter_mut().flat_map(|arm| arm.models.values_mut()).chain(&mut plan.judge) {
            let listed =
                self.catalog.resolve(&model.name()).map_err(|error| RequestError::Invalid(error.0))?;
            if listed.name() != model.name() || listed.provider != model.provider {
                return Err(RequestError::Invalid(format!(
                    "`{}` is not a provider's own model",
                    model.name()
                )));
            }
            let listed = self.catalog.pricing_alias(model).map_or(listed, |(_, alias)| alias);
            (model.api, model.price, model.spec) = (listed.api, listed.price, model.spec.or(listed.spec));
        }
        Ok(())
    }

    fn take_up(&mut self, id: SweepId, plan: &Plan, controls: Controls) -> Result<Accepted, RequestError> {
        let frozen = &self.sweeps[&id].plan;
        let is_repriced =
            |new: &Model| !frozen.models().any(|old| old.name() == new.name() && old.price == new.price);
        let repriced = plan
            .models()
            .any(is_repriced)
            .then(|| "Prices have changed, and this sweep keeps those that it began with.".to_owned());

        // A flag that is left off the second time must not lift a cap.
        let kept = self.sweeps[&id].controls.budget.filter(|_| controls.budget.is_none());
        let capped =
            kept.map(|budget| format!("This sweep keeps its budget of {budget}. --budget-usd sets another."));

        self.go_on(id, Controls { budget: controls.budget.or(kept), ..controls })?;
        self.act_on_results(id);
        Ok(Accepted { id, resumed: true, notes: repriced.into_iter().chain(capped).collect() })
    }

    fn go_on(&mut self, id: SweepId, controls: Controls) -> Result<(), RequestError> {
        check_controls(&self.sweeps[&id].plan, &controls)?;
        self.emit(id, Change::Adjusted(controls));
        self.emit(id, Change::Resumed);
        self.resume_providers(id);
        Ok(())
    }

    /// Whoever starts or resumes a sweep has perhaps fixed its providers, so they are tried at once.
    fn resume_providers(&mut self, id: SweepId) {
        let plan = Arc::clone(&self.sweeps[&id].plan);
        for name in plan.models().flat_map(Control::pause_names) {
            if self.control.pauses.contains_key(&name) {
                self.emit_control(ControlEvent::ProviderResumed(name));
            }
        }
    }

    pub(super) fn sweep(&self, id: SweepId) -> Result<&Sweep, RequestError> {
        match self.sweeps.get(&id) {
            None => Err(RequestError::Untimely(format!("the sweep {id} is not this coordinator's"))),
            Some(sweep) if sweep.plan.is_imported() => {
                Err(RequestError::Untimely(format!("the sweep {id} was imported, and has nothing to run")))
            }
            Some(sweep) if sweep.is_pruned => {
                Err(RequestError::Untimely(format!("the sweep {id} cannot go on. {}", Sweep::PRUNED)))
            }
            Some(sweep) => Ok(sweep),
        }
    }

    /// `seen` is the start of the name of the record that the reviewer saw.
    pub(crate) fn review(
        &mut self,
        TrialId { sweep: id, index }: TrialId,
        review: Review,
        seen: &str,
    ) -> Result<(), RequestError> {
        let sweep = self.sweep(id)?;
        if let Some(flaw) = review.flaw() {
            return Err(RequestError::Invalid(flaw));
        }
        if sweep.queue.get(index) != Some(TrialState::InReview) {
            return Err(RequestError::Untimely(format!(
                "the trial {id}-{index} is not waiting for a review"
            )));
        }
        let record = sweep.begun.get(&index).and_then(|begun| begun.record);
        if !record.is_some_and(|record| record.to_string().starts_with(seen)) {
            return Err(RequestError::Untimely(format!(
                "the trial {id}-{index} has moved on, and waits with another diff"
            )));
        }
        self.emit(id, Change::Reviewed { trial: index, review });
        Ok(())
    }

    pub(crate) fn pause(&mut self, id: SweepId) -> Result<(), RequestError> {
        match self.sweep(id)? {
            Sweep { finished_at: Some(_), .. } => {
                return Err(RequestError::Untimely(format!(
                    "the sweep {id} is over, so there is nothing to pause"
                )));
            }
            Sweep { is_paused: true, .. } => {}
            _ => self.emit(id, Change::Paused),
        }
        Ok(())
    }

    pub(crate) fn resume(
        &mut self,
        id: SweepId,
        Resumption { budget, repeats, priority }: Resumption,
    ) -> Result<(), RequestError> {
        let sweep @ Sweep { plan, controls, .. } = self.sweep(id)?;
        let more = repeats.filter(|repeats| *repeats != plan.repeats);
        if let Some(repeats) = more {
            if repeats < plan.repeats {
                return Err(RequestError::Invalid(format!(
                    "the sweep has {}, and can only gain more",
                    text::count(plan.repeats, "repeat")
                )));
            }
            if sweep.has_stopped_every_arm() {
                return Err(RequestError::Invalid(format!(
                    "every arm of the sweep {id} was stopped early, so more repeats would run nothing. To run them \
                     after all, remove `[adaptive]` and use `run --reuse`"
                )));
            }
            Plan { repeats, ..Plan::clone(plan) }
                .validate()
                .map_err(|error| RequestError::Invalid(error.0))?;
        }

        if let Some(room) = self.room_for(id).filter(|room| budget > Some(*room)) {
            return Err(RequestError::Invalid(format!(
                "its schedule's monthly budget leaves this sweep at most {room}. Raise that first, with `loopyard schedule add`"
            )));
        }

        let priority = priority.unwrap_or(controls.priority);
        self.go_on(id, Controls { budget: budget.or(controls.budget), priority, ..controls.clone() })?;
        self.fit_to_month(id);
        if let Some(repeats) = more {
            self.emit(id, Change::Extended(repeats));
        }
        self.act_on_results(id);
        Ok(())
    }

    /// Cancels the arms with these names, or with none, all of them.
    pub(crate) fn cancel(&mut self, id: SweepId, names: &[String]) -> Result<(), RequestError> {
        let sweep = self.sweep(id)?;
        let known = || sweep.plan.arms.iter().map(|arm| &arm.name);
        if let Some(unknown) = names.iter().find(|name| !known().any(|known| known == *name)) {
            return Err(RequestError::Invalid(format!(
                "the sweep has no arm `{unknown}`. {}",
                text::choices(unknown, known())
            )));
        }

        if sweep.finished_at.is_none() {
            let arms = (0..).zip(known()).filter(|(_, name)| names.is_empty() || names.contains(name));
            self.emit(id, Change::Cancelled(arms.map(|(index, _)| index).collect()));
            self.act_on_results(id);
        }
        Ok(())
    }

    pub(crate) fn retry(&mut self, id: SweepId) -> Result<(), RequestError> {
        let queue = &self.sweep(id)?.queue;
        if queue.count(TrialState::Error) + queue.count(TrialState::Cancelled) > 0 {
            self.fit_to_month(id);
            self.emit(id, Change::Retried);
        }
        self.resume_providers(id);
        self.act_on_results(id);
        Ok(())
    }

    /// `work` is what had been graded when the sweep was seen to have finished at `seen`.
    pub(crate) fn regrade(
        &mut self,
        id: SweepId,
        mut tasks: Vec<Task>,
        work: Vec<StoredWork>,
        seen: Option<Timestamp>,
    ) -> Result<(), RequestError> {
        let sweep = self.sweep(id)?;
        if sweep.finished_at.is_none() {
            return Err(RequestError::Untimely(format!(
                "the sweep {id} is not over. Let it finish, or cancel it, first"
            )));
        }

        if sweep.finished_at != seen {
            return Err(RequestError::Untimely(format!(
                "the sweep {id} had trials running a moment ago. Try again"
            )));
        }

        for new in &tasks {
            sweep.plan.validate_task(new).map_err(|error| RequestError::Invalid(error.0))?;
            let old = sweep.plan.tasks.iter().find(|old| old.id == new.id);
            let is_same_work = |old: &Task| {
                sweep.plan.settings.iter().all(|it: &Setting| old.work_key(*it) == new.work_key(*it))
            };
            if !old.is_some_and(is_same_work) {
                let flaw = match new.stage_scripts().any(|scripts| scripts.is_in_place()) {
                    true => "has changed, and its work was graded in the agent's own sandbox, which is gone",
                    false => "has changed in more than its tests, so the stored work does not answer it",
                };
                return Err(RequestError::Invalid(format!("the task `{}` {flaw}. Run a new sweep", new.id)));
            }
        }
        tasks.retain(|new| !sweep.plan.tasks.contains(new));

        self.fit_to_month(id);
        self.emit(id, Change::Regraded { tasks, work });
        self.resume_providers(id);
        self.act_on_results(id);
        Ok(())
    }
}

pub(super) fn check_controls(plan: &Plan, controls: &Controls) -> Result<(), RequestError> {
    if controls.concurrency == Some(0) {
        return Err(RequestError::Invalid("a concurrency of 0 would run nothing".into()));
    }
    let limited = plan.arms.iter().filter(|arm| controls.budget.is_some() || arm.limits.cost.is_some());
    let judge = plan.judge.iter().filter(|_| controls.budget.is_some());
    match limited.flat_map(|arm| arm.models.values()).chain(judge).find(|model| model.price.is_none()) {
        Some(model) => Err(RequestError::Invalid(format!(
            "`{}` has no price in this sweep, so no limit on spending could hold",
            model.name()
        ))),
        None => Ok(()),
    }
}

fn what_is_reused(plan: &Plan, reused: &[Reuse]) -> String {
    let trials = text::count(reused.len(), "finished trial");
    match reused.iter().filter(|reuse| reuse.needs_grading).count() {
        _ if reused.is_empty() => format!(
            "No finished trial of {} is the same as one of these, so none is reused.",
            plan.reuse.join(" or ")
        ),
        0 => format!("Reusing {trials}."),
        changed => format!("Reusing {trials}, and grading {changed} of them by tests that have changed."),
    }
}

fn why_not_resumed(earlier: SweepId, differences: &[String]) -> String {
    let mut named = differences[..differences.len().min(NAMED_DIFFERENCES)].join("; ");
    if differences.len() > NAMED_DIFFERENCES {
        named += &format!("; and {} more", differences.len() - NAMED_DIFFERENCES);
    }
    format!(
        "This is a new sweep, because it differs from the unfinished {earlier}: {named}. That one is kept as it is."
    )
}
