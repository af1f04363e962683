//! Chooses a sweep's next job for a worker.

use jiff::Timestamp;
use loopyard_core::{Arm, Job, Model, Offer, SandboxKind};

use crate::state::{Control, Readiness, Sweep, TrialState};

/// How many blocks past the head of the queue a worker may reach for an environment that it already has.
/// The window moves only when its head is taken, so no trial is passed over for long.
const LOOK_AHEAD: u64 = 8;

/// How many blocks that cannot start yet are looked past. It keeps one choice quick in a vast sweep.
const MAX_HELD_UP: u32 = 4096;

/// Whether a worker could ever run some of a sweep.
pub(super) fn suits(sweep: &Sweep, offer: &Offer) -> bool {
    offer.sweep.is_none_or(|only| only == sweep.id)
        && (sweep.plan.tasks.is_empty() || [SandboxKind::Auto, offer.sandbox].contains(&sweep.plan.sandbox))
        && !(offer.sandbox.uses_host_programs() && sweep.plan.needs_containers())
        && sweep.plan.arms.iter().any(|arm| has_loop(offer, arm))
}

fn has_loop(offer: &Offer, arm: &Arm) -> bool {
    let has = |name: &str, version: u64| offer.loops.get(name).is_some_and(|own| u64::from(*own) == version);
    has(&arm.loop_name, arm.loop_version.into())
        && arm.traits().measuring_loop.is_none_or(|(name, version)| has(name, version))
}

/// `can_call` tells whether a trial that needs a model is worth starting.
pub(super) fn next_job(
    sweep: &Sweep,
    offer: &Offer,
    control: &Control,
    can_call: &dyn Fn(&Model) -> bool,
    now: Timestamp,
) -> Option<Job> {
    if sweep.is_paused || !suits(sweep, offer) {
        return None;
    }

    let arms = startable_arms(sweep, offer, control, can_call, now);
    let start = arms.iter().filter_map(|arm| sweep.queue.head(*arm)).min()?;

    let (mut head, mut held_up) = (None, 0);
    for block in sweep.grid.block_of(start)..sweep.grid.blocks() {
        if head.is_some_and(|(first, _)| block > first + LOOK_AHEAD) || held_up > MAX_HELD_UP {
            break;
        }
        let trials = arms.iter().map(|arm| sweep.grid.index(block, *arm));
        let mut waiting =
            trials.filter(|trial| sweep.queue.get(*trial) == Some(TrialState::Waiting)).peekable();
        let Some(task) = waiting.peek().map(|trial| sweep.grid.cell(*trial).subject.task()) else { continue };

        match job_in_block(sweep, task, waiting, now) {
            Some(job) if is_warm(sweep, task, offer) => return Some(job),
            Some(job) => head = head.or(Some((block, job))),
            None => held_up += 1,
        }
    }
    head.map(|(_, job)| job)
}

fn startable_arms(
    sweep: &Sweep,
    offer: &Offer,
    control: &Control,
    can_call: &dyn Fn(&Model) -> bool,
    now: Timestamp,
) -> Vec<usize> {
    let is_short = sweep.is_short();
    let can_start = |(index, arm): &(usize, &Arm)| {
        let Some(head) = sweep.queue.head(*index) else { return false };
        let is_regrade = job_of(sweep, head) == Job::Grade(head);
        let is_free = sweep.plan.judge.is_none() && (arm.models.is_empty() || is_regrade);
        let is_served = || {
            control.pauses_of(&sweep.plan, arm, now).next().is_none()
                && sweep.plan.models_of(arm).all(can_call)
        };
        has_loop(offer, arm) && (is_free || (!is_short && is_served()))
    };
    sweep.plan.arms.iter().enumerate().filter(can_start).map(|(index, _)| index).collect()
}

/// A block with no task is a question's, which needs nothing prepared.
fn job_in_block(
    sweep: &Sweep,
    task: Option<usize>,
    waiting: impl Iterator<Item = u64>,
    now: Timestamp,
) -> Option<Job> {
    let is_due = |job: &Job| sweep.retry_state(*job).not_before <= now;
    match task.map(|task| (task, &sweep.tasks[task])) {
        Some((task, Readiness::Waiting(_))) => Some(Job::Prepare(task as u32)).filter(is_due),
        Some((_, Readiness::Ready(_))) | None => waiting.map(|trial| job_of(sweep, trial)).find(is_due),
        Some((_, Readiness::Leased(_) | Readiness::Failed)) => None,
    }
}

fn job_of(sweep: &Sweep, trial: u64) -> Job {
    if sweep.begun.get(&trial).is_some_and(|begun| begun.is_regrade) {
        Job::Grade(trial)
    } else {
        Job::Trial(trial)
    }
}

fn is_warm(sweep: &Sweep, task: Option<usize>, offer: &Offer) -> bool {
    let is_ready = |task: usize| offer.environments.contains(&sweep.plan.tasks[task].environment.key());
    offer.environments.is_empty() || task.is_none_or(is_ready)
}
