//! How a budget is shared out, and what a lost worker costs it.

use super::*;

fn with_budget(budget: u64) -> (Rig, SweepId) {
    let mut rig = Rig::new();
    let id = rig.submit(plan(1, 1), Controls { budget: Some(Money(budget)), ..Controls::default() });
    (rig, id)
}

/// A call that costs 10 to send, 1 for each second, and 1000 at the most.
const STREAMED: Need = Need {
    full: Money(1000),
    usual: Money(200),
    least: Money(50),
    exposure: Exposure { fixed: Money(10), per_second: Money(1), most: Money(1000) },
};

#[test]
fn a_lost_workers_allowance_stays_charged_until_it_is_heard_from() {
    let (mut rig, id) = with_budget(100);
    let lost = rig.trial().lease;
    assert!(rig.scheduler.allow(lost, Money::ZERO, need(90)).total >= Money(90));
    rig.wait(31);

    let next = rig.trial().lease;
    assert_eq!(
        rig.scheduler.allow(next, Money::ZERO, need(20)),
        Allowance { total: Money::ZERO, wait: false }
    );
    rig.deliver(next, 1, Progress::Suspended(Suspension::Budget(Money(20))));
    assert!(rig.trial_for(&offer("worker")).is_none() && rig.status(id).phase == Phase::Paused);

    rig.deliver(lost, 1, call(30));
    rig.deliver(lost, 2, Progress::Suspended(Suspension::Drained));
    let last = rig.trial().lease;
    assert_eq!(
        [71, 70].map(|needed| rig.scheduler.allow(last, Money::ZERO, need(needed)).total),
        [Money::ZERO, Money(70)]
    );
}

#[test]
fn a_trial_waits_for_money_that_is_only_reserved_and_two_never_wait_for_each_other() {
    let (mut rig, _) = with_budget(100);
    let (first, second) = (rig.trial().lease, rig.trial().lease);
    rig.scheduler.allow(first, Money::ZERO, need(60));

    assert!(rig.scheduler.allow(second, Money::ZERO, need(60)).wait);

    rig.deliver(first, 1, call(10));
    assert_eq!(rig.scheduler.allow(first, Money(10), need(95)), Allowance { total: Money(10), wait: false });
    assert!(rig.scheduler.allow(second, Money::ZERO, need(60)).total >= Money(60));
}

#[test]
fn a_small_budget_is_shared_out_as_lower_caps_down_to_the_least() {
    let granted = [100_000, 900, 120, 49].map(|budget| {
        let (mut rig, _) = with_budget(budget);
        let (first, _second) = (rig.trial().lease, rig.trial().lease);
        rig.scheduler.allow(first, Money::ZERO, STREAMED).total.0
    });

    assert_eq!(granted, [4000, 450, 120, 0]);
}

#[test]
fn a_lost_worker_is_charged_for_the_time_that_its_call_can_have_run() {
    let (mut rig, id) = with_budget(100_000);
    let lost = rig.trial().lease;
    rig.scheduler.allow(lost, Money::ZERO, STREAMED);
    rig.wait(20);
    rig.scheduler.heartbeat("worker", &[lost]);
    rig.deliver(lost, 1, call(7));

    rig.wait(31);

    let status = rig.status(id);
    assert_eq!(status.charged, Money(7 + 10 + 32));
    assert!(status.notices[0].contains("for 1 trial whose workers were lost"), "{:?}", status.notices);
}

#[test]
fn an_embedded_worker_is_charged_until_its_crash_and_not_until_the_next_run() {
    let (mut rig, id) = with_budget(100_000);
    let lost = rig.trial_for(&offer("embedded-1")).unwrap().lease;
    rig.scheduler.allow(lost, Money::ZERO, STREAMED);
    for _ in 0..100 {
        rig.wait(1);
        rig.scheduler.heartbeat("embedded-1", &[lost]);
    }
    rig.commit();

    rig.now += Duration::from_secs(86_400);
    rig.crash();

    assert_eq!(rig.status(id).charged, Money(10 + 111));
}
