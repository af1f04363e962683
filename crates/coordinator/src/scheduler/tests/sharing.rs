//! How sweeps and providers share the workers.

use super::*;

impl Rig {
    /// Has the worker tell that these leases' calls have waited so many seconds, and returns those that are recalled.
    fn waiting(&mut self, leases: &[&Assignment], seconds: u64) -> Vec<LeaseId> {
        let wait = |it: &&Assignment| Wait {
            lease: it.lease,
            model: format!("{}/m", provider(it)),
            time: Duration::from_secs(seconds),
        };
        self.scheduler.greet(&offer("worker"));
        self.scheduler.note_wait_reasons("worker", vec![], leases.iter().map(wait).collect());
        self.scheduler.heartbeat("worker", &[]).recalled
    }
}

fn provider(assignment: &Assignment) -> String {
    assignment.providers.keys().next().unwrap().clone()
}

fn only_on(arm: usize, tasks: usize) -> Plan {
    Plan { arms: vec![plan(1, 1).arms.remove(arm)], ..plan(tasks, 1) }
}

#[test]
fn a_higher_priority_takes_every_slot_and_a_small_sweep_gets_its_share_beside_a_large_one() {
    let mut rig = Rig::new();
    let large = rig.submit(plan(50, 1), Controls::default());
    (0..10).for_each(|_| drop(rig.trial()));
    let small = rig.submit(plan(1, 1), Controls::default());
    let idle = rig.submit(plan(1, 1), Controls { priority: -1, ..Controls::default() });
    let urgent = rig.submit(plan(1, 1), Controls { priority: 1, ..Controls::default() });

    assert_eq!([(); 5].map(|()| rig.trial().lease.sweep), [urgent, urgent, small, small, large]);

    rig.scheduler.resume(idle, Resumption { priority: Some(2), ..Resumption::default() }).unwrap();
    assert_eq!(rig.trial().lease.sweep, idle);
}

#[test]
fn an_arm_whose_calls_wait_gets_only_the_slots_that_no_other_wants_and_none_once_they_stall() {
    let mut rig = Rig::new();
    let id = rig.submit(plan(3, 1), Controls::default());
    let throttled = rig.trial();

    rig.waiting(&[&throttled], 1);
    assert_eq!([(); 4].map(|()| provider(&rig.trial())), ["p1", "p1", "p1", "p0"]);

    rig.waiting(&[&throttled], 30);
    assert!(rig.trial_for(&offer("worker")).is_none());
    assert!(rig.scheduler.wait_reasons(id)[0].contains("waiting for `p0/m`"));

    rig.waiting(&[], 0);
    assert_eq!(provider(&rig.trial()), "p0");
}

#[test]
fn stalled_trials_give_up_their_slots_only_to_work_that_can_get_on_and_the_oldest_stays() {
    let mut rig = Rig::new();
    rig.submit(only_on(0, 9), Controls::default());
    let [oldest, newest] = [rig.trial(), rig.trial()];
    assert_eq!(rig.waiting(&[&oldest, &newest], 60), []);

    rig.submit(only_on(1, 1), Controls::default());

    assert_eq!(rig.waiting(&[&oldest, &newest], 29), []);
    assert_eq!(rig.waiting(&[&oldest, &newest], 60), [newest.lease]);
    assert_eq!(rig.waiting(&[&oldest], 60), []);
}
