//! Which required tests each round broke and fixed.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Grade, Regression, Shift, StageRecord, TestRun, text};

use crate::{BlobError, Blobs};

/// How many tests of each kind a round's journal entry names, and how much of each id, in bytes.
const NAMED: usize = 10;
const ID_BYTES: usize = 200;

/// The required tests that passed in the run behind a grade.
async fn passed(blobs: &Blobs, grade: &Grade, target: &TestRun) -> Result<BTreeSet<String>, BlobError> {
    let run: TestRun = blobs.get_json(grade.run).await?;
    Ok(run.passed_ids().intersection(&target.passed_ids()).map(|id| (*id).to_owned()).collect())
}

/// What changed among a target's required tests, from one grade to another.
pub async fn shift(
    blobs: &Blobs,
    target: &TestRun,
    before: &Grade,
    after: &Grade,
) -> Result<Shift, BlobError> {
    let (old, new) = (passed(blobs, before, target).await?, passed(blobs, after, target).await?);
    let first = |some: &BTreeSet<String>, others| {
        some.difference(others).take(NAMED).map(|id| text::shorten(id, ID_BYTES)).collect()
    };
    Ok(Shift {
        newly_passed: new.difference(&old).count() as u32,
        newly_broken: old.difference(&new).count() as u32,
        first_passed: first(&new, &old),
        first_broken: first(&old, &new),
        rolled_back: after.crashed,
    })
}

/// Each round's [`shift`], by the grades that a stage has now.
pub async fn shifts(blobs: &Blobs, stage: &StageRecord) -> Result<Vec<Shift>, BlobError> {
    let Some((target, mut before)) = stage.target.zip(stage.initial.as_ref()) else { return Ok(Vec::new()) };
    let (target, mut all) = (blobs.get_json(target).await?, Vec::new());
    for round in &stage.history {
        let Some(grade) = &round.grade else { break };
        all.push(Shift { rolled_back: round.rolled_back, ..shift(blobs, &target, before, grade).await? });
        before = if round.rolled_back { before } else { grade };
    }
    Ok(all)
}

/// Every regression of a stage that was tested after each round, in the order of its rounds.
///
/// A round whose tests could not be run is one regression, if any had passed. Its edit was undone, which no
/// regrade changes, so the next round is compared with the one before it.
pub async fn regressions(blobs: &Blobs, stage: &StageRecord) -> Result<Vec<Regression>, BlobError> {
    let Some((target, initial)) = stage.target.zip(stage.initial.as_ref()) else { return Ok(Vec::new()) };
    let target = blobs.get_json(target).await?;
    let mut before = passed(blobs, initial, &target).await?;

    // Those that are not yet fixed, by their test, each with its place in the list.
    let (mut all, mut open) = (Vec::<Regression>::new(), BTreeMap::<String, usize>::new());
    for (round, record) in (1..).zip(&stage.history) {
        let Some(grade) = &record.grade else { continue };
        if grade.crashed || record.rolled_back {
            all.extend((!before.is_empty()).then_some(Regression { test: None, round, fixed_in: None }));
            continue;
        }

        let now = passed(blobs, grade, &target).await?;
        for (_, place) in open.extract_if(.., |test, _| now.contains(test)) {
            all[place].fixed_in = Some(round);
        }
        for test in before.difference(&now) {
            open.insert(test.clone(), all.len());
            all.push(Regression { test: Some(test.clone()), round, fixed_in: None });
        }
        before = now;
    }
    Ok(all)
}
