//! Races whose tasks a history has ordered, rightly or wrongly. `--nocapture` prints the figures.

use loopyard_stats::{PartlyRun, Race, Span, full_mean, order_by_history};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

const RUNS: u32 = 100;
const ARMS: usize = 20;
const TASKS: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Earlier {
    Absent,
    Right,
    Shuffled,
    /// It calls the easy tasks hard, and the hard ones easy.
    Reversed,
    /// Its arms are much stronger than these, which differ most on the tasks that it calls easy.
    Stronger,
}

#[derive(Debug, Default)]
struct Found {
    right: f64,
    trials: f64,
    coverage: f64,
}

fn normal(random: &mut ChaCha8Rng) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

fn chance(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// Each arm has its own skill, and feels a task's difficulty more or less than the others do.
fn results(eases: &[f64], earlier: Earlier, random: &mut ChaCha8Rng) -> Vec<Vec<bool>> {
    let of_arm = |_| {
        let (skill, slope) = match earlier {
            Earlier::Stronger => (-1.0 + 0.15 * normal(random), 0.6 + 0.1 * normal(random)),
            _ => (0.5 + 0.5 * normal(random), 1.0 + 0.15 * normal(random)),
        };
        eases.iter().map(|ease| random.random_bool(chance(skill + slope * ease))).collect()
    };
    (0..ARMS).map(of_arm).collect()
}

fn measure(earlier: Earlier) -> Found {
    let (mut found, mut stopped) = (Found::default(), 0.0);
    for seed in 0..RUNS {
        let random = &mut ChaCha8Rng::seed_from_u64(seed.into());
        let eases: Vec<_> = (0..TASKS).map(|_| 1.0 + 3.5 * normal(random)).collect();
        let results = results(&eases, earlier, random);

        let sign = if earlier == Earlier::Reversed { -1.0 } else { 1.0 };
        let rate = |ease: &f64| (earlier != Earlier::Absent).then(|| chance(sign * ease).clamp(0.024, 0.976));
        let mut rates: Vec<_> = eases.iter().map(rate).collect();
        if earlier == Earlier::Shuffled {
            rates.shuffle(random);
        }
        let order = order_by_history(&rates.iter().map(|rate| (*rate, random.random())).collect::<Vec<_>>());
        let rates: Vec<_> = order.iter().map(|task| rates[*task]).collect();

        let (mut race, mut met) = (Race::with_history(ARMS, &rates, 2, 0.05), [0; ARMS]);
        for arm in (0..TASKS).flat_map(|_| 0..ARMS) {
            if let Some(block) = race.next_block(arm).filter(|_| !race.is_decided()) {
                met[arm] += 1;
                race.add(arm, Some(results[arm][order[block]].into()));
                while race.drop_one().is_some() {}
            }
        }

        let total = |arm: usize| results[arm].iter().filter(|success| **success).count();
        let best_two = |mut totals: Vec<usize>| {
            totals.sort_by(|a, b| b.cmp(a));
            [totals[0], totals[1]]
        };
        found.right += f64::from(
            best_two(race.still_in().map(total).collect()) == best_two((0..ARMS).map(total).collect()),
        );
        found.trials += met.iter().sum::<usize>() as f64 / (ARMS * TASKS) as f64;

        for arm in (0..ARMS).filter(|arm| met[*arm] < TASKS) {
            let task = |block: usize| {
                let mut task = PartlyRun::unmet(1, rates[block]);
                if block < met[arm] {
                    task.add(results[arm][order[block]].into());
                }
                task
            };
            let (_, interval) =
                full_mean(&Vec::from_iter((0..TASKS).map(task)), Span::default(), 0.05).unwrap();
            found.coverage +=
                f64::from((interval.low..=interval.high).contains(&(total(arm) as f64 / TASKS as f64)));
            stopped += 1.0;
        }
    }
    let runs = f64::from(RUNS);
    let found =
        Found { right: found.right / runs, trials: found.trials / runs, coverage: found.coverage / stopped };
    println!("{earlier:?}: {found:.3?}");
    found
}

#[test]
fn a_right_history_saves_trials_and_a_wrong_one_costs_only_trials() {
    let all = [Earlier::Absent, Earlier::Right, Earlier::Shuffled, Earlier::Reversed, Earlier::Stronger]
        .map(measure);

    assert!(all.iter().all(|found| found.right >= 0.95 && found.coverage >= 0.93), "{all:?}");
    assert!(all[1].trials < 0.8 * all[0].trials, "{all:?}");
}

#[test]
fn an_arm_that_met_every_task_has_its_own_rate_and_no_doubt() {
    let task = |number: u32| PartlyRun { sum: (number % 2).into(), graded: 2, ..PartlyRun::unmet(0, None) };

    let (rate, interval) = full_mean(&Vec::from_iter((0..10).map(task)), Span::default(), 0.05).unwrap();

    assert_eq!([interval.low, rate, interval.high], [0.25; 3]);
}

#[test]
fn an_arm_that_seldom_succeeds_may_still_solve_one_of_the_few_tasks_that_are_left() {
    let mut tasks = vec![PartlyRun::unmet(1, None); 100];
    (0..97).for_each(|task| tasks[task].add((task < 3).into()));

    let (_, interval) = full_mean(&tasks, Span::default(), 0.05).unwrap();

    assert!(interval.high >= 0.04, "{interval:?}");
}
