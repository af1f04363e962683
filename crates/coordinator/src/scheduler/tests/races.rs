//! Adaptive sweeps.

use loopyard_core::{RaceMetric, Reuse, Rewards, Script, StageScripts, TrialId};

use super::*;
use crate::scheduler::RequestError;

/// Four arms, which solve ever more of the tasks.
fn field(tasks: usize, top: u32, funnel: Option<Setting>) -> Plan {
    let mut plan = Plan {
        adaptive: Some(Adaptive { top, risk: 0.05, funnel, stop_winners: false, metric: RaceMetric::Ssr }),
        ..plan(tasks, 1)
    };
    plan.arms = (0..4).map(|arm| Arm { name: format!("arm{arm}"), ..plan.arms[arm % 2].clone() }).collect();
    if funnel.is_some() {
        plan.settings = vec![Setting::Slice, Setting::Full];
        for task in &mut plan.tasks {
            task.slice = Some(Slice { workspace: task.workspace, after: 0, stage: task.stages[0].clone() });
        }
    }
    plan
}

fn verdict(cell: Cell) -> Verdict {
    Verdict::passed_if(cell.subject.task().unwrap() % 10 < [1, 3, 7, 9][cell.arm])
}

fn counts(cells: &[Cell], setting: Setting) -> [usize; 4] {
    [0, 1, 2, 3].map(|arm| cells.iter().filter(|cell| (cell.arm, cell.setting) == (arm, setting)).count())
}

#[test]
fn a_sweep_stops_the_same_arms_at_the_same_trials_as_its_rehearsal() {
    for seed in 0..5 {
        let mut rig = Rig::new();
        let whole = rig.submit(Plan { adaptive: None, ..field(100, 2, None) }, Controls::default());
        rig.run_all(verdict);
        let id = rig.submit(Plan { seed, ..field(100, 2, None) }, Controls::default());
        let cells = rig.run_all(verdict);
        rig.commit();

        let mut script = loopyard_report::Script::default();
        rig.replay(whole).rows(0).for_each(|(_, row)| script.add(row));
        let rehearsal =
            script.rehearse(None, field(1, 2, None).adaptive.unwrap(), &[], [seed].into_iter()).unwrap();

        let [worst, _, leaders @ ..] = counts(&cells, Setting::Full);
        assert_eq!((cells.len() as u64, leaders), (rehearsal.runs[0].trials, [100; 2]));
        assert!(worst < 30 && rehearsal.runs[0].chosen == ["arm3", "arm2"]);
        assert_eq!((rig.status(id).phase, rig.status(id).lacking()), (Phase::Finished, 0));
    }
}

#[test]
fn results_that_come_early_wait_for_a_slow_trial_and_a_crash_forgets_nothing() {
    let mut rig = Rig::new();
    let id = rig.submit(field(100, 3, None), Controls::default());
    let slow = rig.trial();
    let ahead: Vec<_> = (0..200).map(|_| rig.trial()).collect();
    for it in ahead {
        rig.deliver(
            it.lease,
            1,
            outcome(verdict(rig.scheduler.sweeps[&id].grid.cell(it.job.trial().unwrap()))),
        );
    }
    assert_eq!((trial_work(slow.clone()).arm.name, rig.status(id).dropped), ("arm0".into(), 0));

    rig.commit();
    rig.crash();
    rig.deliver(slow.lease, 1, outcome(Verdict::Failed));

    assert_eq!(rig.status(id).dropped, 49);
    assert_eq!(rig.row(id, 396).stop_in_words(100).unwrap(), "dropped: ruled out of the best 3");
}

#[test]
fn a_funnel_runs_every_arm_on_slices_and_then_only_the_leaders_in_full() {
    let mut rig = Rig::new();
    let id = rig.submit(field(10, 2, Some(Setting::Slice)), Controls::default());

    let cells = rig.run_all(verdict);

    assert!(
        cells.is_sorted_by_key(|cell| cell.setting)
            && counts(&cells, Setting::Slice).iter().all(|count| *count > 3)
    );
    assert_eq!((counts(&cells, Setting::Full), rig.status(id).phase), ([0, 0, 10, 10], Phase::Finished));

    rig.scheduler.resume(id, Resumption { repeats: Some(2), ..Resumption::default() }).unwrap();
    assert_eq!(counts(&rig.run_all(verdict), Setting::Full), [0, 0, 10, 10]);
}

#[test]
fn a_funnel_that_is_cancelled_and_retried_is_still_a_funnel() {
    let mut rig = Rig::new();
    let id = rig.submit(field(10, 2, Some(Setting::Slice)), Controls::default());

    rig.scheduler.cancel(id, &[]).unwrap();
    rig.scheduler.retry(id).unwrap();

    assert_eq!(counts(&rig.run_all(verdict), Setting::Full), [0, 0, 10, 10]);
}

#[test]
fn an_arm_that_mostly_met_faults_neither_takes_a_funnels_place_nor_loses_it_and_a_broken_task_holds_up_nothing()
 {
    let mut rig = Rig::new();
    let id = rig.submit(field(10, 1, Some(Setting::Slice)), Controls::default());
    let mut in_full = std::collections::BTreeSet::new();

    while let Some(it) = rig.scheduler.lease(&offer("worker")) {
        let cell = it.job.trial().map(|trial| rig.scheduler.sweeps[&id].grid.cell(trial));
        in_full.extend(cell.filter(|cell| cell.setting == Setting::Full).map(|cell| cell.arm));
        let progress = match cell {
            None if it.work.subject() != "task0" => prepared(),
            Some(cell) if cell.arm > 0 => outcome(verdict(cell)),
            Some(_) if it.work.subject() == "task9" => outcome(Verdict::Passed),
            _ => Progress::Fault(Fault::permanent("broken")),
        };
        rig.deliver(it.lease, 1, progress);
    }

    assert_eq!((in_full, rig.status(id).phase), ([0, 3].into(), Phase::Finished));
}

#[test]
fn a_race_on_rewards_drops_the_arm_with_the_most_successes_and_a_crash_forgets_no_reward() {
    let trials_run = |crashes: bool| {
        let (mut rig, mut plan) = (Rig::new(), field(100, 1, None));
        plan.adaptive.as_mut().unwrap().metric = RaceMetric::Reward;
        for task in &mut plan.tasks {
            task.environment.from_image = true;
            task.environment.image = Some("image".into());
            task.stages[0].scripts = Some(StageScripts::new(Script::new("true", Duration::from_secs(1))));
        }
        let id = rig.submit(plan, Controls::default());

        let mut cells = Vec::new();
        while let Some(it) = rig.trial_for(&Offer { sandbox: SandboxKind::Docker, ..offer("worker") }) {
            let cell = rig.scheduler.sweeps[&id].grid.cell(it.job.trial().unwrap());
            let Progress::Outcome(mut outcome) = outcome(verdict(cell)) else { unreachable!() };
            outcome.rewards = Rewards::of((cell.subject.task().unwrap() % 7) as f64 - 5.0 * cell.arm as f64);
            rig.deliver(it.lease, 1, Progress::Outcome(outcome));
            cells.push(cell);
            if crashes && cells.len() == 10 {
                rig.commit();
                rig.crash();
            }
        }
        counts(&cells, Setting::Full)
    };

    let [best, rest @ ..] = trials_run(false);

    assert!(best == 100 && rest.iter().all(|trials| *trials < 40), "{rest:?}");
    assert_eq!(trials_run(true)[1..], rest);
}

fn stopping_winners() -> Plan {
    let mut plan = field(100, 1, None);
    plan.adaptive.as_mut().unwrap().stop_winners = true;
    plan
}

#[test]
fn more_repeats_are_refused_once_every_arm_is_stopped() {
    let mut rig = Rig::new();
    let id = rig.submit(stopping_winners(), Controls::default());
    rig.run_all(verdict);

    let refused = rig.scheduler.resume(id, Resumption { repeats: Some(2), ..Resumption::default() });

    assert!(
        matches!(&refused, Err(RequestError::Invalid(it)) if it.contains("stopped early")),
        "{refused:?}"
    );
    assert_eq!(rig.status(id).phase, Phase::Finished);
}

#[test]
fn a_retry_that_leaves_only_stopped_arms_trials_ends_the_sweep() {
    let mut rig = Rig::new();
    let id = rig.submit(stopping_winners(), Controls::default());
    let mut is_first = true;
    while let Some(it) = rig.scheduler.lease(&offer("worker")) {
        let progress = match it.job.trial() {
            None if std::mem::take(&mut is_first) => Progress::Fault(Fault::permanent("broken")),
            None => prepared(),
            Some(trial) => outcome(verdict(rig.scheduler.sweeps[&id].grid.cell(trial))),
        };
        rig.deliver(it.lease, 1, progress);
    }
    assert_eq!((rig.status(id).phase, rig.status(id).lacking()), (Phase::Finished, 4));

    rig.scheduler.retry(id).unwrap();

    assert_eq!((rig.status(id).phase, rig.status(id).lacking()), (Phase::Finished, 0));
}

#[test]
fn an_arm_that_lost_with_nothing_left_to_drop_does_not_win_the_added_repeats() {
    let (mut rig, mut plan) = (Rig::new(), stopping_winners());
    plan.arms.truncate(2);
    let id = rig.submit(plan, Controls::default());

    // All the loser's trials are taken from an earlier sweep.
    let cell_of = |rig: &Rig, trial: u64| rig.scheduler.sweeps[&id].grid.cell(trial);
    let reused = (0..200).filter(|trial| cell_of(&rig, *trial).arm == 0).collect::<Vec<_>>();
    for trial in reused {
        let Progress::Outcome(outcome) = outcome(Verdict::Failed) else { unreachable!() };
        let origin = TrialId { sweep: id, index: trial };
        let reuse = Reuse {
            trial,
            origin,
            outcome: *outcome,
            rounds: Vec::new(),
            needs_grading: false,
            ruling: None,
            scans: Default::default(),
        };
        rig.scheduler.emit(id, Change::Reused(reuse.into()));
    }
    assert!(rig.run_all(|_| Verdict::Passed).len() < 100);

    rig.scheduler.resume(id, Resumption { repeats: Some(2), ..Resumption::default() }).unwrap();

    assert_eq!(counts(&rig.run_all(|_| Verdict::Failed), Setting::Full), [100, 0, 0, 0]);
}
