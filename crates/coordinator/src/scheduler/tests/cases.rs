//! One behaviour at a time.

use super::*;
use crate::scheduler::RequestError;

fn started(tasks: usize, controls: Controls) -> (Rig, SweepId) {
    let mut rig = Rig::new();
    let id = rig.submit(plan(tasks, 1), controls);
    (rig, id)
}

#[test]
fn a_stale_workers_result_is_refused_and_its_spending_counts() {
    let (mut rig, id) = started(1, Controls::default());
    let stale = rig.trial().lease;
    rig.deliver(stale, 1, call(1));
    rig.wait(31);
    let fresh = rig.trial();

    assert_eq!((rig.row(id, 0).unpriced_calls, rig.status(id).unpriced_calls), (Some(1), 1));
    rig.deliver(stale, 2, call(10));
    rig.deliver(stale, 3, outcome(Verdict::Passed));
    assert_eq!((fresh.job, rig.row(id, 0).verdict), (Job::Trial(0), None));

    rig.deliver(fresh.lease, 1, call(100));
    rig.deliver(fresh.lease, 2, outcome(Verdict::Failed));
    let row = rig.row(id, 0);
    assert_eq!((row.verdict, row.billed, row.attempts), (Some(Verdict::Failed), Some(Money(111)), Some(2)));
    assert_eq!((row.unpriced_calls, rig.status(id).unpriced_calls), (Some(0), 0));
    assert_eq!(rig.scheduler.heartbeat("worker", &[stale]).revoked, [stale]);
}

#[test]
fn a_large_fleet_beats_less_often_and_still_six_times_a_lease() {
    let mut rig = Rig::new();
    let intervals = [400, 1200, 4000].map(|workers| {
        (1..workers).for_each(|number| drop(rig.scheduler.heartbeat(&number.to_string(), &[])));
        rig.scheduler.heartbeat("0", &[]).interval.as_secs_f64()
    });
    assert_eq!(intervals, [1.0, 3.0, 5.0]);
}

#[test]
fn faults_earn_three_attempts_with_a_wait_between_and_then_an_error() {
    let (mut rig, id) = started(1, Controls::default());
    rig.scheduler.cancel(id, &["arm1".into()]).unwrap();

    for _ in 0..3 {
        let lease = rig.trial().lease;
        rig.deliver(lease, 1, Progress::Fault(Fault::transient("no sandbox")));
        assert!(rig.trial_for(&offer("worker")).is_none());
        rig.wait(5);
    }

    let row = rig.row(id, 0);
    assert_eq!(
        (row.stop, row.stop_detail.as_deref(), row.success, row.attempts),
        (Some(Stop::Error), Some("no sandbox"), None, Some(3))
    );
    assert!(rig.status(id).phase.is_over());
}

#[test]
fn a_trial_that_kills_every_worker_ends_in_an_error() {
    let (mut rig, id) = started(1, Controls::default());
    rig.scheduler.cancel(id, &["arm1".into()]).unwrap();

    while rig.trial_for(&offer("doomed")).is_some() {
        rig.wait(40);
    }

    assert_eq!(rig.row(id, 0).stop_detail.unwrap(), "8 workers vanished while they ran it");
}

#[test]
fn a_drain_or_a_lease_that_never_arrived_costs_no_attempt_and_keeps_the_checkpoint() {
    let (mut rig, id) = started(1, Controls::default());
    let first = rig.trial().lease;
    rig.deliver(first, 1, Progress::Checkpoint(Digest::of("record")));
    rig.deliver(first, 2, Progress::Suspended(Suspension::Drained));

    rig.trial();
    for _ in 0..31 {
        rig.scheduler.heartbeat("worker", &[]);
        rig.wait(1);
    }

    assert_eq!(
        (trial_work(rig.trial()).record, rig.row(id, 0).attempts),
        (Some(Digest::of("record")), Some(1))
    );
}

#[test]
fn the_coordinators_own_stall_expires_no_lease() {
    let (mut rig, _) = started(1, Controls::default());
    let lease = rig.trial().lease;

    rig.now += LEASE_TIME * 10;
    rig.wait(1);

    assert_eq!(rig.scheduler.heartbeat("worker", &[lease]).revoked, []);
}

#[test]
fn a_task_that_cannot_be_prepared_ends_only_its_own_trials_until_they_are_retried() {
    let (mut rig, id) = started(2, Controls::default());
    let lease = rig.scheduler.lease(&offer("worker")).unwrap().lease;

    rig.deliver(lease, 1, Progress::Fault(Fault::permanent("no such package")));
    assert_eq!(
        [0, 1, 2, 3].map(|trial| rig.row(id, trial).stop),
        [Some(Stop::Error), Some(Stop::Error), None, None]
    );

    rig.scheduler.retry(id).unwrap();
    assert_eq!(rig.trial().job, Job::Trial(0));
}

#[test]
fn a_worker_gets_its_own_environment_first_but_only_within_the_look_ahead() {
    let (mut rig, id) = started(20, Controls::default());
    let sweep = rig.scheduler.sweeps[&id].clone();
    let having = |trial| Offer {
        environments: [sweep.plan.tasks[sweep.grid.cell(trial).subject.task().unwrap()].environment.key()]
            .into(),
        ..offer("worker")
    };

    assert_eq!(rig.trial_for(&having(6)).unwrap().job, Job::Trial(6));
    assert_eq!(rig.trial_for(&having(38)).unwrap().job, Job::Trial(0));
}

#[test]
fn sweeps_share_the_fleet_and_each_keeps_to_its_concurrency() {
    let (mut rig, large) = started(50, Controls::default());
    (0..4).for_each(|_| drop(rig.trial()));
    let small = rig.submit(plan(9, 1), Controls { concurrency: Some(3), ..Controls::default() });

    let next: Vec<_> = (0..4).map(|_| rig.trial().lease.sweep).collect();

    assert_eq!(next, [small, small, small, large]);
}

#[test]
fn a_worker_gets_no_loop_version_or_sandbox_that_it_lacks() {
    let mut rig = Rig::new();
    rig.submit(Plan { sandbox: SandboxKind::Docker, ..plan(1, 1) }, Controls::default());
    let fit = Offer { sandbox: SandboxKind::Docker, ..offer("worker") };

    assert!(rig.scheduler.lease(&offer("worker")).is_none());
    assert!(rig.scheduler.lease(&Offer { loops: [("solo".into(), 2)].into(), ..fit.clone() }).is_none());
    assert!(rig.scheduler.lease(&fit).is_some());
}

#[test]
fn a_paused_provider_holds_up_only_its_own_arms_and_only_for_a_while() {
    let (mut rig, id) = started(2, Controls::default());
    let lease = rig.trial().lease;
    rig.deliver(
        lease,
        1,
        Progress::Suspended(Suspension::Provider { name: "p0".into(), reason: "HTTP 401".into() }),
    );

    while let Some(assignment) = rig.trial_for(&offer("worker")) {
        assert_eq!(trial_work(assignment.clone()).arm.name, "arm1");
        rig.deliver(assignment.lease, 1, outcome(Verdict::Passed));
    }

    let status = rig.status(id);
    assert_eq!((status.phase, status.graded, status.ungraded), (Phase::Blocked, 2, 0));
    assert_eq!(status.notices, ["The provider `p0` is paused: HTTP 401"]);
    rig.wait(60);
    assert_eq!(rig.trial().job, Job::Trial(0));
}

#[test]
fn more_repeats_add_trials_to_a_finished_sweep_and_rename_none() {
    let (mut rig, id) = started(2, Controls::default());
    while let Some(assignment) = rig.trial_for(&offer("worker")) {
        rig.deliver(assignment.lease, 1, outcome(Verdict::Passed));
    }
    let before = rig.row(id, 3);

    rig.scheduler.resume(id, Resumption { repeats: Some(2), ..Resumption::default() }).unwrap();

    let added: Vec<_> = std::iter::from_fn(|| rig.trial_for(&offer("worker")))
        .map(|it| (it.job, trial_work(it).repeat))
        .collect();
    assert_eq!((added, rig.row(id, 3)), ([4, 5, 6, 7].map(|trial| (Job::Trial(trial), 1)).into(), before));
    assert!(matches!(
        rig.scheduler.resume(id, Resumption { repeats: Some(1), ..Resumption::default() }),
        Err(RequestError::Invalid(_))
    ));
}

#[test]
fn a_request_submitted_twice_is_one_sweep_at_the_operators_prices() {
    let mut rig = Rig::new();
    let mut free = plan(1, 1);
    free.arms[0].models.get_mut("agent").unwrap().price = Some(Price::default());
    let submission = |byte| Submission {
        request: "same".into(),
        submitter: String::new(),
        plan: free.clone(),
        controls: Controls::default(),
        resume: false,
        reused: vec![],
        fresh_id: SweepId::from_bytes([byte; 6]),
    };

    let [first, second] = [1, 2].map(|byte| rig.scheduler.submit(submission(byte)).unwrap().id);

    assert_eq!((first, rig.scheduler.sweeps.len()), (second, 1));
    assert_eq!(*rig.scheduler.sweeps[&first].plan, plan(1, 1));
}

#[test]
fn a_plan_that_would_break_the_scheduler_or_slip_its_prices_is_refused() {
    let twins = Plan { arms: vec![plan(1, 1).arms.remove(0); 2], ..plan(1, 1) };
    let mut dearer = plan(1, 1);
    dearer.arms[0].models.get_mut("agent").unwrap().params.insert("model".into(), "another".into());

    for plan in
        [dearer, plan(0, 1), plan(1, 0), plan(9, u32::MAX), Plan { arms: vec![], ..plan(1, 1) }, twins]
    {
        let submission = Submission {
            request: String::new(),
            submitter: String::new(),
            plan,
            controls: Controls::default(),
            resume: true,
            reused: vec![],
            fresh_id: SweepId::from_bytes([0; 6]),
        };

        assert!(matches!(Rig::new().scheduler.submit(submission), Err(RequestError::Invalid(_))));
    }
}

#[tokio::test]
async fn recovery_goes_on_from_a_snapshot_and_does_without_one_that_it_cannot_read() {
    use loopyard_store::{Journal, Snapshot, SnapshotKind, SqliteJournal, Stream};

    let (mut rig, id) = started(3, Controls::default());
    let lease = rig.trial().lease;
    rig.commit();
    let (early, length) = (rig.scheduler.sweeps[&id].clone(), rig.journal[&id].len() as u64);
    rig.deliver(lease, 1, outcome(Verdict::Passed));
    rig.commit();

    let folder = loopyard_testkit::Folder::with(&[]);
    let journal = SqliteJournal::open(&folder.join("journal")).unwrap();
    journal.append(Stream::Sweep(id), journal.lead().await.unwrap(), 0, &rig.journal[&id]).await.unwrap();

    // Only the snapshot says that it is paused, which shows whether it was used.
    let marked = Snapshot {
        sequence: length,
        state: crate::snapshots::write(&crate::state::Sweep { is_paused: true, ..early }).unwrap().into(),
    };
    for (snapshot, is_paused) in [(marked, true), (Snapshot { sequence: length, state: "{}".into() }, false)]
    {
        journal.save_snapshot(Stream::Sweep(id), SnapshotKind::State, snapshot).await.unwrap();
        let mut follower = crate::follower::Follower::of_sweep(id);

        follower.recover(&journal).await.unwrap();

        assert_eq!(
            (follower.state.is_paused, &follower.state.queue),
            (is_paused, &rig.scheduler.sweeps[&id].queue)
        );
        assert_eq!(follower.state.name_of(5), rig.scheduler.sweeps[&id].name_of(5));
    }
}

#[test]
fn a_new_leader_gives_each_lease_a_whole_term_and_doubts_only_one_that_it_does_not_know() {
    let (mut rig, _) = started(1, Controls::default());
    let lease = rig.trial().lease;
    rig.wait(29);
    rig.commit();

    rig.crash();
    rig.wait(29);
    assert_eq!(rig.scheduler.heartbeat("worker", &[lease]).revoked, []);
    assert!(!rig.scheduler.output().is_in_doubt);

    rig.deliver(LeaseId { number: lease.number + 1, ..lease }, 1, call(1));
    assert!(rig.scheduler.output().is_in_doubt);
}

#[test]
fn demand_is_the_jobs_that_pods_could_be_running() {
    let (mut rig, id) = started(3, Controls::default());
    rig.submit(plan(10, 1), Controls { concurrency: Some(4), ..Controls::default() });
    rig.submit(Plan { sandbox: SandboxKind::Docker, ..plan(50, 1) }, Controls::default());
    assert_eq!(rig.scheduler.demand(), Demand { jobs: 6 + 4, held: BTreeMap::new() });

    rig.trial();
    rig.scheduler.pause(id).unwrap();
    assert_eq!(rig.scheduler.demand(), Demand { jobs: 1 + 4, held: [("worker".into(), 1)].into() });
}

#[test]
fn a_sweep_tells_what_its_own_workers_wait_for() {
    let (mut rig, id) = started(1, Controls::default());
    rig.trial();

    rig.scheduler.note_wait_reasons("worker", vec!["no room".into()], vec![]);
    rig.scheduler.note_wait_reasons("another", vec!["not this sweep's".into()], vec![]);

    assert_eq!(rig.scheduler.wait_reasons(id), ["no room"]);
}

#[test]
fn faults_add_up_only_until_a_round_ends() {
    let (mut rig, id) = started(1, Controls::default());
    rig.scheduler.cancel(id, &["arm1".into()]).unwrap();
    let (stage, action, note) = Default::default();
    let round = Round {
        number: 1,
        stage,
        action,
        note,
        turns: 1,
        cost: None,
        tests_passed: None,
        tests_required: None,
        shift: None,
        control_point: None,
        record: Digest::of(""),
    };

    for ends_a_round in [false, false, true, false, false] {
        assert_eq!(rig.row(id, 0).stop, None);
        let lease = rig.trial().lease;
        rig.deliver(
            lease,
            1,
            if ends_a_round { Progress::Round(round.clone()) } else { Progress::Checkpoint(round.record) },
        );
        rig.deliver(lease, 2, Progress::Fault(Fault::transient("evicted")));
        rig.wait(10);
    }

    assert_eq!(rig.row(id, 0).stop, Some(Stop::Error));
}

#[test]
fn only_its_own_submitter_resumes_a_sweep_by_running_it_again() {
    let mut rig = Rig::new();
    let mut submit = |submitter: &str, budget, byte| {
        let submission = Submission {
            request: String::new(),
            submitter: submitter.into(),
            plan: plan(1, 1),
            controls: Controls { budget: Some(Money(budget)), ..Controls::default() },
            resume: true,
            reused: vec![],
            fresh_id: SweepId::from_bytes([byte; 6]),
        };
        rig.scheduler.submit(submission).unwrap()
    };

    let [first, anothers, again] = [submit("a", 5, 1), submit("b", 500, 2), submit("a", 6, 3)];

    assert!(!anothers.resumed && anothers.notes[0].contains("submitted by a"));
    assert_eq!((again.id, rig.status(first.id).budget), (first.id, Some(Money(6))));
}

#[test]
fn no_number_of_crashes_of_an_embedded_worker_ends_a_trial() {
    let (mut rig, id) = started(1, Controls::default());
    for _ in 0..30 {
        assert_eq!(rig.trial_for(&offer("embedded-1")).unwrap().job, Job::Trial(0));
        rig.commit();
        rig.crash();
    }

    assert_eq!(rig.status(id).ungraded, 0);
}

#[test]
fn a_worker_with_another_version_of_the_audit_gets_no_arm_that_is_audited() {
    let (mut rig, mut audited) = (Rig::new(), plan(1, 1));
    audited.arms[0].options.insert(Arm::AUDIT_VERSION.into(), 2.into());
    rig.submit(audited, Controls::default());
    let with_audit =
        |version| Offer { loops: [("solo".into(), 1), ("audit".into(), version)].into(), ..offer("worker") };

    let jobs = [1, 1, 2].map(|version| rig.trial_for(&with_audit(version)).map(|it| it.job));

    assert_eq!(jobs, [Some(Job::Trial(1)), None, Some(Job::Trial(0))]);
}

#[test]
fn a_regrade_that_saw_the_sweep_before_its_end_is_refused() {
    let (mut rig, id) = started(1, Controls::default());
    rig.run_all(|_| Verdict::Passed);

    assert!(matches!(rig.scheduler.regrade(id, vec![], vec![], None), Err(RequestError::Untimely(_))));
    assert_eq!(rig.scheduler.regrade(id, vec![], vec![], Some(rig.now)), Ok(()));
}
