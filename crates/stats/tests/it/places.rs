//! Newcomers on simulated leaderboards. `--nocapture` prints the figures.

use loopyard_stats::{Board, Newcomer, mean, order_for_placing};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RUNS: u32 = 100;
const ARMS: usize = 20;
const TASKS: usize = 400;

fn normal(random: &mut ChaCha8Rng) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

/// The share of the runs whose range holds the true place, the share of the trials, and the places in a range.
///
/// The board's arms have skills about 0, and a slope of 1: that is how much they feel a task's difficulty.
fn measure(skill: f64, slope: f64, is_exact: bool) -> [f64; 3] {
    let (mut right, mut trials, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for seed in 0..RUNS {
        let random = &mut ChaCha8Rng::seed_from_u64(seed.into());
        let eases: Vec<_> = (0..TASKS).map(|_| 2.5 * normal(random)).collect();
        let skills: Vec<_> = (0..ARMS).map(|_| 0.7 * normal(random)).collect();
        let mut results = |skill: f64, slope: f64| -> Vec<f64> {
            eases
                .iter()
                .map(|ease| random.random_bool(1.0 / (1.0 + (-skill - slope * ease).exp())).into())
                .collect()
        };
        let others: Vec<_> = skills.iter().map(|skill| results(*skill, 1.0)).collect();
        let own = results(skill, slope);

        let rate =
            |task: usize| Some((others.iter().map(|arm| arm[task]).sum::<f64>() + 0.5) / (ARMS + 1) as f64);
        let rates: Vec<_> = (0..TASKS).map(rate).collect();
        let order = order_for_placing(&rates.iter().map(|rate| (*rate, random.random())).collect::<Vec<_>>());

        let (board, mut newcomer) = (Board::new(others), Newcomer::new(&rates, 1, 0.05, is_exact));
        while let Some(block) = newcomer.next_block() {
            newcomer.add(&board, order[block], Some(own[order[block]]));
        }

        let place = newcomer.place().unwrap();
        right.push(f64::from((place.best..=place.worst).contains(&board.place_of(mean(&own).unwrap()))));
        trials.push(newcomer.tasks().iter().map(|task| f64::from(task.graded)).sum::<f64>() / TASKS as f64);
        places.push((place.worst - place.best + 1) as f64);
    }
    let found = [right, trials, places].map(|figures| mean(&figures).unwrap());
    println!("skill {skill}, slope {slope}, exact {is_exact}: right, trials and places are {found:.3?}");
    found
}

#[test]
fn the_range_holds_the_place_of_a_newcomer_that_is_like_the_board_or_unlike_it() {
    for (skill, slope) in [(0.0, 1.0), (1.0, 1.0), (-1.0, 1.0), (0.0, 0.3), (0.5, 3.0)] {
        let [right, trials, _] = measure(skill, slope, false);
        assert!(right >= 0.95 && trials < 0.8, "{skill} {slope}");
    }
}

#[test]
fn an_exact_place_takes_most_of_the_trials_unless_the_newcomer_is_far_from_the_rest() {
    let [amid, far_ahead] = [0.0, 4.0].map(|skill| measure(skill, 1.0, true));

    assert!(amid[0] >= 0.95 && amid[1] > 0.6 && amid[2] == 1.0);
    assert!(far_ahead[0] >= 0.95 && far_ahead[1] < 0.25 && far_ahead[2] == 1.0);
}

#[test]
fn trials_without_a_verdict_place_nobody() {
    let board = Board::new(vec![vec![1.0; 100], vec![0.0; 100]]);
    let mut newcomer = Newcomer::new(&[Some(0.5); 100], 1, 0.05, false);

    (0..100).for_each(|task| newcomer.add(&board, task, None));

    assert_eq!((newcomer.place(), newcomer.next_block()), (None, None));
}

#[test]
fn errors_on_just_the_tasks_that_a_newcomer_would_fail_do_not_lift_it() {
    let arm = |tenths: usize| (0..100).map(|task| f64::from(task % 10 < tenths)).collect();
    let board = Board::new(vec![arm(9), arm(7), arm(5)]);
    let mut newcomer = Newcomer::new(&[Some(0.5); 100], 1, 0.05, false);

    while let Some(task) = newcomer.next_block() {
        newcomer.add(&board, task, (task % 10 < 3).then_some(1.0));
    }

    let place = board.place(newcomer.tasks(), 0.05).unwrap();
    assert_eq!((newcomer.place(), place.best, place.worst), (None, 1, 4));
    assert!(place.interval.low <= 0.3 + 1e-9, "{place:?}");
}
