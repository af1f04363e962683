//! How often a race ends with the best arms, in seeded fields that it was not made for. `--nocapture` prints the figures.

use loopyard_stats::Race;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RUNS: u32 = 400;

/// Arms whose true skills are spread so widely, on a scale where 0.1 is about two points, beside some hopeless ones.
#[derive(Debug, Clone, Copy)]
struct Field {
    arms: usize,
    spread: f64,
    hopeless: usize,
    tasks: usize,
    repeats: usize,
    top: usize,
}

const PLAIN: Field = Field { arms: 30, spread: 1.0, hopeless: 0, tasks: 300, repeats: 1, top: 1 };

fn normal(random: &mut ChaCha8Rng) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

impl Field {
    /// Each arm's success in each block. An arm has its own knack for a task, which its repeats share.
    fn results(self, random: &mut ChaCha8Rng) -> Vec<Vec<bool>> {
        let eases: Vec<_> = (0..self.tasks).map(|_| 1.5 * normal(random)).collect();
        let of_arm = |arm| {
            let skill = if arm < self.arms { self.spread * normal(random) } else { -5.0 };
            let knack = if self.repeats > 1 { 1.5 } else { 0.0 };
            let chances: Vec<_> = eases
                .iter()
                .map(|ease| {
                    1.0 / (1.0 + (-skill - ease - knack * (2.0 * random.random::<f64>() - 1.0)).exp())
                })
                .collect();
            (0..self.repeats).flat_map(|_| &chances).map(|chance| random.random_bool(*chance)).collect()
        };
        (0..self.arms + self.hopeless).map(of_arm).collect()
    }

    /// The share of the runs that end with the best, and the mean share of the trials.
    fn measure(self, risk: f64) -> (f64, f64) {
        let (mut random, mut right, mut trials) = (ChaCha8Rng::seed_from_u64(1), 0, 0);
        let (arms, blocks) = (self.arms + self.hopeless, self.tasks * self.repeats);
        for _ in 0..RUNS {
            let (results, mut race) = (self.results(&mut random), Race::new(arms, blocks, self.top, risk));
            for arm in (0..blocks).flat_map(|_| 0..arms) {
                if let Some(block) = race.next_block(arm) {
                    trials += 1;
                    race.add(arm, Some(results[arm][block].into()));
                    while race.drop_one().is_some() {}
                }
            }

            let total = |arm: usize| results[arm].iter().filter(|success| **success).count();
            let mut totals: Vec<_> = (0..arms).map(total).collect();
            totals.sort_by(|a, b| b.cmp(a));
            right += u32::from(
                race.leaders().into_iter().map(total).take(self.top).eq(totals.into_iter().take(self.top)),
            );
        }
        let found =
            (f64::from(right) / f64::from(RUNS), trials as f64 / (RUNS as usize * arms * blocks) as f64);
        println!("{self:?}, risk {risk}: right in {:.3}, with {:.3} of the trials", found.0, found.1);
        found
    }
}

#[test]
fn the_best_are_found_whether_the_field_is_wide_tight_or_all_alike() {
    for field in [
        PLAIN,
        Field { top: 3, ..PLAIN },
        Field { top: 10, spread: 0.3, ..PLAIN },
        Field { spread: 0.15, arms: 50, ..PLAIN },
        Field { spread: 0.0, arms: 50, ..PLAIN },
        Field { spread: 0.0, top: 3, ..PLAIN },
        Field { spread: 0.0, arms: 25, hopeless: 15, tasks: 200, ..PLAIN },
        Field { spread: 0.03, arms: 10, hopeless: 10, tasks: 2000, ..PLAIN },
        Field { spread: 0.0, arms: 2, ..PLAIN },
        Field { spread: 0.3, arms: 7, tasks: 27, repeats: 3, top: 2, ..PLAIN },
    ] {
        assert!(field.measure(0.05).0 >= 0.95, "{field:?}");
    }
}

#[test]
fn a_wide_field_takes_a_small_part_of_the_trials_and_a_stricter_rule_errs_less_for_more() {
    let alike = Field { spread: 0.0, arms: 25, hopeless: 15, tasks: 200, ..PLAIN };
    let [usual, strict] = [0.05, 0.01].map(|risk| alike.measure(risk));

    assert!(PLAIN.measure(0.05).1 < 0.3);
    assert!(strict.0 >= 0.99 && strict.0 > usual.0 && strict.1 > usual.1);
}

#[test]
fn an_arm_that_lags_behind_or_lacks_verdicts_is_not_ruled_out_by_what_it_has_not_met() {
    let mut race = Race::new(3, 100, 1, 0.05);
    for _ in 0..60 {
        race.add(0, Some(1.0));
        race.add(1, None);
    }
    assert_eq!(race.drop_one(), None);

    (0..10).for_each(|_| race.add(2, Some(0.0)));
    assert_eq!([race.drop_one(), race.drop_one()], [Some(2), None]);
}

#[test]
fn errors_on_just_the_tasks_that_an_arm_would_fail_rule_out_no_better_arm() {
    let mut race = Race::new(2, 400, 1, 0.05);

    // The first arm solves three in ten, and the second seven, though only half of those three.
    for block in 0..400 {
        race.add(0, (block % 20 < 6).then_some(1.0));
        race.add(1, Some((3..17).contains(&(block % 20)).into()));
        assert_eq!(race.drop_one(), None, "at block {block}");
    }
}

#[test]
fn a_few_errors_and_tasks_that_are_broken_for_all_only_delay_a_decision() {
    let mut race = Race::new(2, 400, 1, 0.05);

    for block in 0..60 {
        let is_broken = block % 3 == 0;
        race.add(0, (!is_broken && block % 10 != 1).then_some(1.0));
        race.add(1, (!is_broken).then_some((block % 5 == 0).into()));
    }

    assert_eq!(race.drop_one(), Some(1));
}

#[test]
fn an_arm_that_is_ahead_only_thanks_to_its_errors_shares_the_last_place() {
    let mut race = Race::new(3, 100, 1, 0.05);

    for block in 0..100 {
        race.add(0, (block >= 9).then_some((block < 62).into()));
        race.add(1, Some((block < 60).into()));
        race.add(2, Some((block < 20).into()));
    }

    assert_eq!(race.leaders(), [0, 1]);
}
