//! What must hold of a journal when its sweep is over, judged from the events and the reported rows alone.

use std::collections::BTreeSet;

use super::{
    super::*,
    world::{CALL_COST, SWEEP, World},
};

/// The one verdict that a trial can rightly get.
fn truth(trial: u64) -> Verdict {
    if trial.is_multiple_of(3) { Verdict::Passed } else { Verdict::Failed }
}

/// Its outcome, whose record names it.
pub(super) fn true_outcome(trial: u64) -> Progress {
    let Progress::Outcome(outcome) = outcome(truth(trial)) else { unreachable!() };
    Progress::Outcome(Box::new(Outcome { record: Digest::of(trial.to_string()), ..*outcome }))
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    holds.then_some(()).ok_or_else(otherwise)
}

pub(super) fn updates(journal: &[Event]) -> impl Iterator<Item = &Update> {
    journal
        .iter()
        .filter_map(|event| if let Change::Delivered(update) = &event.change { Some(update) } else { None })
}

fn ending(event: &Event) -> Option<&'static str> {
    match &event.change {
        Change::Ungraded(_) => Some("error"),
        Change::Delivered(Update { progress: Progress::Outcome(_), .. }) => Some("graded"),
        _ => None,
    }
}

pub(super) fn endings(journal: &[Event]) -> impl Iterator<Item = (&'static str, u64)> {
    journal.iter().filter_map(ending).map(|ending| (ending, 1))
}

pub(super) fn check(world: &World) -> Result<(), String> {
    let mut results = Results::new(SweepId::from_bytes(SWEEP));
    world.journal.iter().for_each(|event| results.apply(event));
    let rows: Vec<_> = (0..results.sweep.queue.len()).map(|trial| results.row(trial)).collect();

    let crate::state::Sweep { leases, stale, spending, .. } = &results.sweep;
    let unspent: Money = leases.values().chain(stale.values()).map(|lease| lease.unspent()).sum();
    require(spending.unspent == unspent, || {
        format!("{unspent:?} is out, and {:?} is counted", spending.unspent)
    })?;

    no_result_is_anothers(&world.journal)?;
    nothing_acknowledged_is_lost(world)?;
    nothing_counts_twice(&world.journal, &rows)?;
    no_fault_is_scored(&world.journal, &rows)
}

fn no_result_is_anothers(journal: &[Event]) -> Result<(), String> {
    journal.iter().try_for_each(|event| match (&event.change, event.trial) {
        (Change::Delivered(Update { progress: Progress::Outcome(outcome), .. }), Some(trial)) => {
            require(outcome.record == Digest::of(trial.to_string()), || {
                format!("the trial {trial} has another's result")
            })
        }
        _ => Ok(()),
    })
}

/// Only a lease that was taken back may have its result refused, and even its calls are kept, unless the journal lost them.
fn nothing_acknowledged_is_lost(World { journal, acknowledged, lost, .. }: &World) -> Result<(), String> {
    let is_lost = |update: &&Update| lost.iter().any(|it| it.lease == update.lease);
    acknowledged.iter().filter(|update| !is_lost(update)).try_for_each(|update| {
        let is_refused = update.progress.is_last()
            && journal
                .iter()
                .any(|event| matches!(&event.change, Change::Expired(it) if it.lease == update.lease.number))
            && updates(journal).any(|stored| (stored.lease, stored.number) == (update.lease, update.number));
        require(is_refused || updates(journal).any(|stored| stored == update), || {
            format!("{update:?} was acknowledged, and is not in the journal")
        })
    })
}

fn nothing_counts_twice(journal: &[Event], rows: &[Row]) -> Result<(), String> {
    for trial in 0..rows.len() as u64 {
        let ends = journal.iter().filter(|event| event.trial == Some(trial)).filter_map(ending).count();
        require(ends == 1, || format!("the trial {trial} has {ends} results"))?;
    }

    let calls = updates(journal).filter(|update| matches!(update.progress, Progress::Call(_)));
    let calls: BTreeSet<_> = calls.map(|call| (call.lease, call.number)).collect();
    let billed: Money = rows.iter().filter_map(|row| row.billed).sum();
    require(billed == Money(CALL_COST) * calls.len() as u64, || {
        format!("{} calls are billed {billed:?}", calls.len())
    })
}

/// A trial has its true verdict, or else none, and that only after its share of attempts.
fn no_fault_is_scored(journal: &[Event], rows: &[Row]) -> Result<(), String> {
    let is_unprepared =
        |row: &Row| row.stop_detail.as_ref().is_some_and(|it| it.contains("cannot be prepared"));
    (0..).zip(rows).try_for_each(|(trial, row)| {
        let changes = || journal.iter().filter(|event| event.trial == Some(trial)).map(|event| &event.change);
        let faults = changes()
            .filter(|it| matches!(it, Change::Delivered(Update { progress: Progress::Fault(_), .. })));
        let losses = changes().filter(|it| matches!(it, Change::Expired(Expiry { vanished: true, .. })));

        let is_fair = match row.verdict {
            Some(verdict) => verdict == truth(trial),
            None => {
                (row.success, row.stop) == (None, Some(Stop::Error))
                    && (faults.count() == 3 || losses.count() == 8 || is_unprepared(row))
            }
        };
        require(is_fair, || format!("the trial {trial} is scored unfairly: {row:?}"))
    })
}
