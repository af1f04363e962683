//! Works out from a trial's records what each of its rounds changed and scored.

use loopyard_core::{Record, Round, StoredTree};

use crate::{BlobError, Blobs, shifts};

/// The workspace before and after a trial's work, or a round's, from the records at its end and at the end of the one before.
pub async fn trees_around(
    blobs: &Blobs,
    record: &Record,
    round: Option<u32>,
    earlier: Option<&Record>,
) -> Result<[StoredTree; 2], BlobError> {
    let layers = |count: usize| record.layers().take(count.saturating_add(1)).collect::<Vec<_>>();
    let tested =
        record.stages.first().filter(|stage| stage.target.is_some()).and_then(|stage| stage.history.last());

    let (before, after) = match (round, tested, earlier) {
        // Its later layers may undo the edit.
        (Some(_), Some(round), _) => (layers(round.from), layers(round.layers)),
        (Some(_), None, Some(earlier)) => (earlier.layers().collect(), layers(usize::MAX)),
        _ => (layers(0), layers(usize::MAX)),
    };
    Ok([blobs.open_tree(before).await?, blobs.open_tree(after).await?])
}

/// Gives rounds the counts of tests that a later record of their trial has for them.
pub async fn regrade_rounds(blobs: &Blobs, rounds: &mut [Round], record: &Record) -> Result<(), BlobError> {
    let mut grades = Vec::new();
    for stage in &record.stages {
        grades.extend(stage.history.iter().map(|round| round.grade.as_ref()));
        if let Some(last) = grades.last_mut().filter(|_| stage.grade.is_some() && stage.target.is_none()) {
            *last = stage.grade.as_ref();
        }
    }
    let shifts = match record.stages.first().filter(|stage| stage.target.is_some()) {
        Some(stage) => shifts(blobs, stage).await?,
        None => Vec::new(),
    };

    for round in rounds.iter_mut().filter(|_| grades.len() == record.rounds as usize) {
        let index = (round.number as usize).wrapping_sub(1);
        if let Some(grade) = grades.get(index) {
            (round.tests_passed, round.tests_required) = grade.map(|it| (it.passed, it.required)).unzip();
        }
        round.shift = shifts.get(index).cloned().or(round.shift.take());
    }
    Ok(())
}
