//! The gate that a schedule's nights go through, on seeded nights. `--nocapture` prints the figures.

use loopyard_core::{ModelUse, Money, Row};
use loopyard_report::{Baseline, Comparison};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const NIGHTS: u32 = 400;

#[derive(Debug, Clone, Copy)]
struct Schedule {
    arms: usize,
    tasks: usize,
    repeats: u32,
    rate: f64,
    /// How many earlier nights a night is held against.
    recent: usize,
    /// Whether a task's chance is drawn anew each night, so that pairing by task gains nothing.
    is_fickle: bool,
}

const USUAL: Schedule = Schedule { arms: 1, tasks: 100, repeats: 3, rate: 0.5, recent: 7, is_fickle: false };

/// A chance from the beta distribution under which two repeats have a correlation of 0.5, by Jöhnk's method.
fn chance(random: &mut ChaCha8Rng, rate: f64) -> f64 {
    loop {
        let [a, b] = [rate, 1.0 - rate].map(|shape| random.random::<f64>().powf(1.0 / shape));
        if a + b <= 1.0 && a + b > 0.0 {
            return a / (a + b);
        }
    }
}

fn spread(random: &mut ChaCha8Rng) -> f64 {
    ((0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0).exp()
}

impl Schedule {
    /// The share of nights on which some comparison meets a condition, when the first arm's rate is lower by `drop`
    /// and its cost is multiplied. Costs are log-normal, among tasks and among trials.
    fn share(self, drop: f64, dearer: f64, condition: fn(&Comparison) -> bool) -> f64 {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let met = (0..NIGHTS).filter(|_| {
            let cells: Vec<_> = (0..self.arms * self.tasks)
                .map(|_| (chance(&mut random, self.rate), spread(&mut random)))
                .collect();
            let mut baseline = Baseline::new("before".into());
            (0..self.recent)
                .for_each(|_| baseline.add(self.night(&cells, [1.0; 2], &mut random).into_iter()));
            let tonight = self.night(&cells, [1.0 - drop / self.rate, dearer], &mut random);
            condition(&baseline.compare("tonight".into(), tonight.into_iter()))
        });
        let share = met.count() as f64 / f64::from(NIGHTS);
        println!("{self:?}, a drop of {drop} at {dearer} times the cost: {share:.3}");
        share
    }

    fn night(self, cells: &[(f64, f64)], factors: [f64; 2], random: &mut ChaCha8Rng) -> Vec<Row> {
        let mut rows = Vec::new();
        for (index, (own, cost)) in cells.iter().enumerate() {
            let [keeps, dearer] = if index < self.tasks { factors } else { [1.0; 2] };
            let chance = keeps * if self.is_fickle { chance(random, self.rate) } else { *own };
            for _ in 0..self.repeats {
                let row = trial(index / self.tasks, index % self.tasks, random.random_bool(chance));
                rows.push(Row { cost: Money::from_usd(dearer * cost * spread(random).sqrt()).ok(), ..row });
            }
        }
        rows
    }
}

fn trial(arm: usize, task: usize, success: bool) -> Row {
    Row { arm: arm.to_string(), task: task.to_string(), success: Some(success), ..Row::default() }
}

fn is_alarm(comparison: &Comparison) -> bool {
    comparison.has_regression() || comparison.is_incomplete
}

#[test]
fn an_unchanged_model_raises_an_alarm_of_any_kind_on_at_most_one_night_in_twenty() {
    for schedule in [
        USUAL,
        Schedule { recent: 1, ..USUAL },
        Schedule { is_fickle: true, tasks: 40, ..USUAL },
        Schedule { arms: 5, tasks: 30, recent: 3, ..USUAL },
        Schedule { rate: 0.05, repeats: 1, ..USUAL },
        Schedule { rate: 0.1, tasks: 30, ..USUAL },
        Schedule { rate: 0.9, tasks: 30, ..USUAL },
        Schedule { tasks: 4, ..USUAL },
    ] {
        assert!(schedule.share(0.0, 1.0, is_alarm) <= 0.05, "{schedule:?}");
    }
}

#[test]
fn nights_in_a_row_do_too_though_those_with_an_alarm_are_left_out_of_the_baseline() {
    let (mut random, mut nights) = (ChaCha8Rng::seed_from_u64(1), Vec::<(Vec<Row>, bool)>::new());
    let cells: Vec<_> =
        (0..USUAL.tasks).map(|_| (chance(&mut random, USUAL.rate), spread(&mut random))).collect();

    for _ in 0..=5 * NIGHTS {
        let (mut baseline, tonight) =
            (Baseline::new("before".into()), USUAL.night(&cells, [1.0; 2], &mut random));
        let good = nights.iter().rev().take(USUAL.recent).filter(|(_, has_alarm)| !has_alarm);
        good.for_each(|(rows, _)| baseline.add(rows.iter().cloned()));
        let has_alarm =
            !nights.is_empty() && is_alarm(&baseline.compare("tonight".into(), tonight.iter().cloned()));
        nights.push((tonight, has_alarm));
    }

    let share = nights.iter().filter(|(_, has_alarm)| *has_alarm).count() as f64 / f64::from(5 * NIGHTS);
    println!("{USUAL:?}, in a row: {share:.3}");
    assert!(share <= 0.05);
}

#[test]
fn a_drop_of_ten_points_is_caught_and_so_is_a_rise_of_a_third_in_cost() {
    let has_fallen = |it: &Comparison| it.arms[0].is_regression;
    for schedule in [USUAL, Schedule { recent: 1, ..USUAL }, Schedule { arms: 3, recent: 1, ..USUAL }] {
        assert!(schedule.share(0.1, 1.0, has_fallen) >= 0.7, "{schedule:?}");
    }
    assert!(Schedule { recent: 1, ..USUAL }.share(0.0, 1.33, |it| it.arms[0].is_costlier) >= 0.9);
}

#[test]
fn a_hardened_test_is_a_changed_task_once_and_its_old_results_never_count_again() {
    let night = |version: &'static str| {
        (0..40).map(move |task| {
            let hash = if task < 15 { version } else { "steady" };
            Row { task_hash: Some(hash.into()), ..trial(0, task, hash != "hardened") }
        })
    };
    let tonight = |earlier: [&'static str; 3]| {
        let mut baseline = Baseline::new("before".into());
        earlier.into_iter().for_each(|version| baseline.add(night(version)));
        baseline.compare("tonight".into(), night("hardened"))
    };

    let [first, second] = [["lax"; 3], ["hardened", "lax", "lax"]].map(tonight);

    assert!(!is_alarm(&first) && !is_alarm(&second));
    assert_eq!(
        [&first, &second].map(|it| (it.arms[0].tasks, it.arms[0].changed_tasks.len())),
        [(25, 15), (40, 0)]
    );
}

#[test]
fn a_task_that_was_broken_for_a_night_is_compared_with_its_earlier_self_once_fixed() {
    let night = |hash: &str, success| {
        [Row { task_hash: Some(hash.into()), success, ..trial(0, 0, true) }].into_iter()
    };
    let mut baseline = Baseline::new("before".into());
    baseline.add(night("broken", None));
    baseline.add(night("sound", Some(true)));

    let comparison = baseline.compare("tonight".into(), night("sound", Some(true)));

    assert_eq!((comparison.arms[0].tasks, comparison.is_incomplete), (1, false));
}

#[test]
fn too_little_overlap_is_no_pass_and_a_new_prompt_or_model_id_is_pointed_out() {
    let night = |tasks, prompts: &'static str, id: &'static str| {
        let used = ModelUse { model: "lab/m".into(), returned: vec![id.into()], ..ModelUse::default() };
        (0..tasks).map(move |task| Row {
            prompts_hash: Some(prompts.into()),
            models: [("agent".into(), used.clone())].into(),
            ..trial(0, task, true)
        })
    };
    let mut baseline = Baseline::new("before".into());
    baseline.add(night(20, "a", "m-0301"));

    let comparison = baseline.compare("tonight".into(), night(9, "b", "m-0402"));

    assert!(comparison.is_incomplete && !comparison.has_regression());
    assert_eq!(
        comparison.findings()[1..],
        [
            "0 in full was compared on only 9 of its 20 tasks.",
            "0 in full: Its prompts have changed. The agent's provider now returns the model id m-0402, where it returned m-0301."
        ]
    );
}

#[test]
fn false_alarms_stay_rare_with_any_number_of_tasks_and_repeats() {
    for (tasks, repeats) in
        [10, 30, 100].into_iter().flat_map(|tasks| [1, 3, 10].map(|repeats| (tasks, repeats)))
    {
        for (recent, rate) in [(1, 0.5), (3, 0.9)] {
            let schedule = Schedule { tasks, repeats, recent, rate, ..USUAL };

            assert!(schedule.share(0.0, 1.0, is_alarm) <= 0.05, "{schedule:?}");
        }
    }
}

#[test]
fn four_of_twelve_tasks_that_collapse_are_caught_with_eight_repeats() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let schedule = Schedule { tasks: 12, repeats: 8, ..USUAL };

    for (others, recent) in [(0.95, 1), (0.5, 1), (0.5, 7)] {
        let cells =
            |chance| Vec::from_iter((0..12).map(|task| (if task < 4 { chance } else { others }, 1.0)));
        let caught = (0..NIGHTS).filter(|_| {
            let mut baseline = Baseline::new("before".into());
            (0..recent)
                .for_each(|_| baseline.add(schedule.night(&cells(0.95), [1.0; 2], &mut random).into_iter()));
            let tonight = schedule.night(&cells(0.05), [1.0; 2], &mut random);
            baseline.compare("tonight".into(), tonight.into_iter()).arms[0].is_regression
        });

        let share = caught.count() as f64 / f64::from(NIGHTS);
        println!("with the other tasks at {others}, against {recent} nights: {share:.3}");
        assert!(share >= 0.95);
    }
}

#[test]
fn a_fall_that_is_not_shown_is_still_told_of() {
    let night = |solved| (0..20).map(move |task| trial(0, task, task < solved));
    let mut baseline = Baseline::new("before".into());
    baseline.add(night(20));

    let comparison = baseline.compare("tonight".into(), night(17));

    assert!(!comparison.has_regression() && comparison.has_large_fall());
    assert!(comparison.findings()[0].ends_with("The rate fell from 100.00% to 85.00%, which may be chance."));
}

#[test]
fn work_that_several_nights_reuse_is_evidence_once() {
    let mut baseline = Baseline::new("before".into());
    for _ in 0..7 {
        baseline.add(
            (0..3).map(|task| Row { reused_from: Some(format!("first-{task}")), ..trial(0, task, true) }),
        );
    }

    let comparison = baseline.compare("tonight".into(), (0..3).map(|task| trial(0, task, false)));

    assert!((comparison.arms[0].p_these_tasks - 0.25).abs() < 1e-9);
}
