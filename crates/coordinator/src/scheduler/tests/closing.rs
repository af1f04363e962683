//! Finished sweeps leave memory, and come back when they are needed.

use super::*;

fn finished() -> (Rig, SweepId) {
    let mut rig = Rig::new();
    let id = rig.submit(plan(1, 1), Controls::default());
    rig.run_all(|_| Verdict::Passed);
    rig.commit_and_close();
    (rig, id)
}

fn resubmit(rig: &mut Rig, request: &str) -> (SweepId, bool) {
    let submission = Submission {
        request: request.into(),
        submitter: String::new(),
        plan: plan(1, 1),
        controls: Controls::default(),
        resume: true,
        reused: vec![],
        fresh_id: SweepId::from_bytes([9; 6]),
    };
    rig.scheduler.submit(submission).map(|accepted| (accepted.id, accepted.resumed)).unwrap()
}

#[test]
fn a_request_that_resumed_a_sweep_starts_no_other_when_it_comes_again_after_the_end() {
    let mut rig = Rig::new();
    let id = rig.submit(plan(1, 1), Controls::default());
    assert_eq!(resubmit(&mut rig, "lost"), (id, true));
    rig.run_all(|_| Verdict::Passed);
    rig.commit_and_close();
    rig.crash();

    assert_eq!(resubmit(&mut rig, "lost"), (id, true));
    assert!(rig.trial_for(&offer("worker")).is_none());
    assert_eq!(resubmit(&mut rig, "another"), (SweepId::from_bytes([9; 6]), false));
}

#[test]
fn a_request_that_was_recorded_just_before_a_crash_still_resumes_its_sweep() {
    let mut rig = Rig::new();
    let id = rig.submit(plan(1, 1), Controls::default());
    rig.scheduler.pause(id).unwrap();
    rig.commit();
    resubmit(&mut rig, "lost");
    rig.scheduler.output.sweeps.clear();
    rig.commit();
    rig.crash();
    assert_eq!(rig.status(id).phase, Phase::Paused);

    assert_eq!(resubmit(&mut rig, "lost"), (id, true));
    assert_eq!(rig.status(id).phase, Phase::Running);
}

#[test]
fn a_closed_sweep_is_reopened_only_if_it_changes_and_a_new_leader_then_runs_it() {
    let (mut rig, id) = finished();
    assert!(rig.scheduler.sweeps.is_empty());

    rig.load(id);
    rig.scheduler.retry(id).unwrap();
    assert!(rig.scheduler.output().announcements.is_empty());
    rig.commit_and_close();
    assert!(rig.scheduler.sweeps.is_empty());

    rig.load(id);
    rig.scheduler.resume(id, Resumption { budget: None, repeats: Some(2), priority: None }).unwrap();
    rig.commit_and_close();
    rig.crash();

    assert_eq!(rig.run_all(|_| Verdict::Passed).len(), 2);
}

#[test]
fn a_copy_of_a_sweep_that_has_changed_since_is_not_loaded() {
    let (mut rig, id) = finished();
    let (old, length) = (rig.replay(id).sweep, rig.journal[&id].len() as u64);
    rig.load(id);
    rig.scheduler.rule(TrialId { sweep: id, index: 0 }, true, "why".into(), "me".into()).unwrap();
    rig.commit_and_close();

    rig.scheduler.take_back(old, length);

    assert!(rig.scheduler.needs_loading(id));
}

#[test]
fn a_sweep_that_is_reopened_as_it_is_archived_stays_open() {
    let (mut rig, id) = finished();
    let closed = ClosedSweep::clone(&rig.control.closed[&id]);

    rig.scheduler.note_archived(closed.clone());
    rig.load(id);
    rig.scheduler.resume(id, Resumption { budget: None, repeats: Some(2), priority: None }).unwrap();
    rig.scheduler.note_archived(closed);
    rig.commit();

    assert_eq!(Vec::from_iter(rig.control.open_sweeps()), [id]);
}

#[test]
fn a_cancelled_sweep_stays_until_its_leases_money_is_settled() {
    let mut rig = Rig::new();
    let id = rig.submit(plan(1, 1), Controls { budget: Some(Money(1000)), ..Controls::default() });
    let lease = rig.trial().lease;
    rig.scheduler.allow(lease, Money::ZERO, need(10));
    rig.scheduler.cancel(id, &[]).unwrap();
    rig.commit_and_close();
    assert!(rig.status(id).charged > Money(10));

    rig.wait(31);
    rig.commit_and_close();

    assert!(rig.scheduler.sweeps.is_empty());
    assert_eq!(rig.control.closed[&id].charged, Money(10));
}

#[test]
fn the_control_streams_snapshot_keeps_each_sweeps_number() {
    let mut rig = Rig::new();
    let ids = [(); 5].map(|()| rig.submit(plan(1, 1), Controls::default()));
    rig.run_all(|_| Verdict::Passed);
    rig.commit_and_close();
    [0, 2, 4].into_iter().for_each(|index| rig.scheduler.delete(ids[index]).unwrap());
    rig.commit();
    let before = rig.control.clone();

    rig.crash();

    let Control { sweeps, closed, deleted, .. } = rig.control;
    assert_eq!(Vec::from_iter(sweeps.iter().map(|sweep| sweep.number)), [1, 3]);
    assert_eq!((sweeps, closed, deleted), (before.sweeps, before.closed, before.deleted));
}
