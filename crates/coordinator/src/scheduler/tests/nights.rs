//! Schedules, with the clock in the test's hands.

use std::{collections::BTreeSet, sync::Arc};

use jiff::{civil::date, tz::TimeZone};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    super::{Fetched, RequestError, ScheduleAction, check_schedule},
    *,
};

const HOUR: Duration = Duration::from_secs(3600);
const NAME: &str = "nightly";

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

fn schedule(cron: &str, time_zone: &str) -> Schedule {
    Schedule {
        name: NAME.into(),
        cron: cron.into(),
        time_zone: time_zone.into(),
        source: SweepSource::Uploaded { plan: Arc::new(plan(1, 1)), controls: Controls::default() },
        budget: None,
        monthly_budget: None,
        baseline: None,
        recent: None,
        webhook: None,
        keep_transcripts: None,
        reuse: false,
    }
}

impl Rig {
    fn scheduled(schedule: Schedule, now: &str) -> Self {
        let mut rig = Self::new();
        rig.go_to(at(now));
        rig.scheduler.put_schedule(schedule, (plan(1, 1), Controls::default())).unwrap();
        rig.commit();
        rig
    }

    fn go_to(&mut self, now: Timestamp) {
        self.now = now;
        self.scheduler.advance(now);
    }

    /// Does what the schedule runner does at a time, with this as the sweep that it reads.
    fn keep_with(&mut self, now: Timestamp, plan: &Plan, commit: Option<&str>) {
        self.go_to(now);
        self.scheduler.fire_due();
        for (name, number, _) in
            self.scheduler.actions().into_iter().filter(|it| it.2 == ScheduleAction::Fetch)
        {
            let fetched = Fetched {
                plan: plan.clone(),
                controls: Controls::default(),
                commit: commit.map(String::from),
                reused: vec![],
            };
            let [a, b, c, d] = number.to_be_bytes();
            self.scheduler.launch(&name, number, Ok(fetched), SweepId::from_bytes([0, 0, a, b, c, d]));
        }
    }

    fn keep(&mut self, now: &str) {
        self.keep_with(at(now), &plan(1, 1), None);
    }

    fn runs(&self) -> &[Run] {
        &self.scheduler.control.schedule_states[NAME].runs
    }

    fn latest(&self) -> SweepId {
        self.runs().iter().rev().find_map(|run| run.sweep).unwrap()
    }

    fn assessments(&self) -> Vec<Option<(Conclusion, Option<Alert>)>> {
        self.runs().iter().map(|run| run.assessment.as_ref().map(|it| (it.conclusion, it.alert))).collect()
    }

    /// Runs the latest sweep's two trials, with a call of this cost in each, as far as its budget lets it.
    fn spend(&mut self, cost: u64) {
        while let Some(Assignment { lease, .. }) = self.trial_for(&offer("worker")) {
            if self.scheduler.allow(lease, Money::ZERO, need(cost)).total < Money(cost) {
                self.deliver(lease, 1, Progress::Suspended(Suspension::Budget(Money(cost))));
            } else {
                self.deliver(lease, 1, call(cost));
                self.deliver(lease, 2, outcome(Verdict::Passed));
            }
        }
    }
}

#[test]
fn a_year_of_nights_fires_each_once_through_both_clock_changes_and_any_crash() {
    // In each, the time of day is skipped on one night of the year, or repeated on another, or both.
    for (cron, zone) in [
        ("30 2 * * *", "Europe/Berlin"),
        ("30 1 * * *", "America/New_York"),
        ("15 2 * * *", "Australia/Lord_Howe"),
    ] {
        let (time_zone, mut random) = (TimeZone::get(zone).unwrap(), ChaCha8Rng::seed_from_u64(1));
        let [start, end] = [2027, 2028]
            .map(|year| date(year, 1, 1).to_zoned_datetime(time_zone.clone()).unwrap().timestamp());
        let (mut rig, mut crashes) = (Rig::scheduled(schedule(cron, zone), &start.to_string()), 0);

        while rig.now < end {
            // A new leader's clock may be behind the old one's.
            let step = jiff::SignedDuration::from_mins(random.random_range(-10..90));
            rig.keep_with(rig.now + step, &plan(1, 1), None);
            let has_fired = !rig.scheduler.output().control.is_empty();
            if random.random_bool(0.8) {
                rig.run_all(|_| Verdict::Passed);
                rig.commit_and_close();
            }
            if has_fired && random.random_bool(0.3) {
                rig.crash();
                rig.scheduler.declare(vec![schedule(cron, zone)]);
                crashes += 1;
            }
        }

        let days: BTreeSet<_> =
            rig.runs().iter().map(|run| run.slot.to_zoned_datetime(time_zone.clone()).date()).collect();
        assert_eq!([rig.runs().len(), days.len(), rig.scheduler.control.sweeps.len()], [365; 3], "{zone}");
        assert!(crashes > 50 && rig.runs().iter().all(|run| run.missed == 0 && run.sweep.is_some()));
    }
}

#[test]
fn a_skipped_time_fires_as_the_clocks_change_and_a_repeated_one_the_first_time() {
    let slots = |cron, after| {
        let rig = Rig::scheduled(schedule(cron, "Europe/Berlin"), after);
        rig.scheduler.control.schedule_states[NAME]
            .slots()
            .take(2)
            .map(|slot| slot.to_string())
            .collect::<Vec<_>>()
    };

    assert_eq!(slots("30 2 * * *", "2027-03-27T12:00Z"), ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]);
    assert_eq!(slots("30 2,14 * * *", "2027-10-30T23:00Z"), ["2027-10-31T00:30:00Z", "2027-10-31T13:30:00Z"]);
    assert_eq!(slots("30 * * * *", "2027-10-31T00:00Z"), ["2027-10-31T00:30:00Z", "2027-10-31T01:30:00Z"]);
}

#[test]
fn of_the_slots_that_an_outage_missed_only_the_latest_is_run() {
    let mut rig = Rig::scheduled(schedule("0 2 * * *", "UTC"), "2027-01-01T12:00Z");

    rig.keep("2027-01-05T09:00Z");

    assert_eq!(
        Vec::from_iter(rig.runs().iter().map(|run| (run.slot, run.missed))),
        [(at("2027-01-05T02:00Z"), 3)]
    );
}

#[test]
fn a_run_that_is_still_going_has_slots_skipped_and_one_that_is_stuck_is_cancelled() {
    let mut rig = Rig::scheduled(schedule("0 2 * * *", "UTC"), "2027-01-01T12:00Z");
    for day in 2..=4 {
        rig.keep(&format!("2027-01-0{day}T02:00Z"));
    }
    let first = rig.latest();
    assert_eq!(
        rig.assessments(),
        [None, Some((Conclusion::Skipped, Some(Alert::Pending))), Some((Conclusion::Skipped, None))]
    );
    assert!(matches!(rig.scheduler.trigger(NAME, "now".into()), Err(RequestError::Untimely(_))));

    for name in ["p0", "p1"] {
        let lease = rig.trial().lease;
        rig.deliver(
            lease,
            1,
            Progress::Suspended(Suspension::Provider { name: name.into(), reason: "no credit".into() }),
        );
    }
    rig.keep("2027-01-04T02:00:30Z");
    assert_eq!(rig.assessments()[0], Some((Conclusion::Unfinished, Some(Alert::Pending))));

    let [number, again] = [(); 2].map(|()| rig.scheduler.trigger(NAME, "now".into()).unwrap());
    assert_eq!((rig.status(first).phase, number, again), (Phase::Cancelled, 4, 4));
}

#[test]
fn a_run_whose_provider_has_recovered_is_not_taken_for_stuck() {
    let mut rig = Rig::scheduled(schedule("0 2 * * *", "UTC"), "2027-01-01T12:00Z");
    rig.keep_with(at("2027-01-02T02:00Z"), &Plan { arms: plan(1, 1).arms[..1].into(), ..plan(3, 1) }, None);
    let lease = rig.trial().lease;
    rig.deliver(
        lease,
        1,
        Progress::Suspended(Suspension::Provider { name: "p0".into(), reason: "down".into() }),
    );

    rig.go_to(at("2027-01-02T02:02Z"));
    let lease = rig.trial().lease;
    rig.deliver(lease, 1, call(1));

    assert!(matches!(rig.scheduler.trigger(NAME, "now".into()), Err(RequestError::Untimely(_))));
}

#[test]
fn the_runs_of_a_month_never_spend_more_than_its_budget_whatever_is_resumed_or_retried() {
    let capped = Schedule { monthly_budget: Some(Money(100_000)), ..schedule("0 0 * * *", "Asia/Tokyo") };
    let mut rig = Rig::scheduled(capped, "2027-01-26T12:00+09:00");

    rig.keep("2027-01-27T00:00+09:00");
    let first = rig.latest();
    rig.scheduler.cancel(first, &[]).unwrap();
    for (day, cost) in [(28, 20_000), (29, 40_000)] {
        rig.commit_and_close();
        rig.keep(&format!("2027-01-{day}T00:00+09:00"));
        rig.spend(cost);
    }
    let stuck = rig.latest();
    assert_eq!((rig.status(stuck).phase, rig.status(stuck).budget), (Phase::Paused, Some(Money(60_000))));
    let more = Resumption { budget: Some(Money(80_000)), ..Resumption::default() };
    assert!(matches!(rig.scheduler.resume(stuck, more), Err(RequestError::Invalid(_))));

    rig.keep("2027-01-30T00:00+09:00");
    assert_eq!(rig.assessments()[3], Some((Conclusion::Skipped, Some(Alert::Pending))));
    rig.commit_and_close();
    rig.load(first);
    rig.scheduler.retry(first).unwrap();
    rig.spend(15_000);
    rig.commit_and_close();
    assert_eq!(rig.journal.keys().map(|id| rig.replay(*id).sweep.charged()).sum::<Money>(), Money(95_000));

    // It is still January in UTC. The run that was retried is stuck, and is cancelled like any other.
    rig.keep("2027-02-01T00:00+09:00");
    assert_eq!(
        (rig.status(first).phase, rig.status(rig.latest()).budget),
        (Phase::Cancelled, Some(Money(100_000)))
    );
}

#[test]
fn old_runs_lose_their_records_but_for_the_baseline() {
    let kept = Schedule {
        keep_transcripts: Some(36 * HOUR),
        baseline: Some("000000000001".into()),
        ..schedule("0 2 * * *", "UTC")
    };
    let mut rig = Rig::scheduled(kept, "2027-01-01T12:00Z");
    for day in 2..=5 {
        rig.keep(&format!("2027-01-0{day}T02:00Z"));
        rig.run_all(|_| Verdict::Passed);
    }

    rig.commit_and_close();
    let second = "000000000002".parse().unwrap();
    assert_eq!(rig.scheduler.due_for_pruning(), [second]);

    rig.load(second);
    rig.scheduler.prune(second);
    rig.commit_and_close();

    assert_eq!(rig.scheduler.due_for_pruning(), []);
    let pruned = rig.control.sweeps.iter().map(|sweep| rig.replay(sweep.id).sweep.is_pruned);
    assert_eq!(Vec::from_iter(pruned), [false, true, false, false]);
}

#[test]
fn a_bad_expression_zone_or_budget_is_refused_with_its_cause() {
    let usual = || schedule("0 2 * * *", "UTC");
    let git = |repository: &str, file: &str| {
        SweepSource::Git(GitSource { repository: repository.into(), branch: None, file: file.into() })
    };
    for (schedule, cause) in [
        (schedule("0 2 * *", "UTC"), "has 4 fields, not 5"),
        (schedule("0 0 2 * * *", "UTC"), "has 6 fields"),
        (schedule("0 25 * * *", "UTC"), "cannot have `25` as its hour"),
        (schedule("@reboot", "UTC"), "cannot be read"),
        (schedule("0 2 30 2 *", "UTC"), "never comes"),
        (schedule("0 2 * * *", "Berlin"), "Did you mean `Europe/Berlin`?"),
        (schedule("0 2 * * *", "America/New_Yrok"), "Did you mean `America/New_York`?"),
        (schedule("0 2 * * *", "+02:00"), "Write an IANA name"),
        (Schedule { monthly_budget: Some(Money::ZERO), ..usual() }, "would run nothing"),
        (
            Schedule { budget: Some(Money(2)), monthly_budget: Some(Money(1)), ..usual() },
            "more than the month's",
        ),
        (
            Schedule { source: git("https://me:secret@host.test/evals", "sweep.toml"), ..usual() },
            "has a user or a password",
        ),
        (
            Schedule { source: git("evals", "../sweep.toml"), ..usual() },
            "not a path from the repository's top",
        ),
    ] {
        let refusal = check_schedule(&schedule, at("2027-01-01T00:00Z")).unwrap_err().0;

        assert!(refusal.contains(cause) && !refusal.contains("secret"), "{refusal}");
    }
}
