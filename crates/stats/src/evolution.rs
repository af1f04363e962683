//! SWE-CI's scores, from how many required tests pass after each round.

/// How far a count has come: 1 at the target, 0 as at the start, and −1 with every test lost.
pub fn normalised_change(initial: u32, target: u32, passed: u32) -> f64 {
    let change = f64::from(passed.min(target.max(initial))) - f64::from(initial);
    let room = if change < 0.0 { initial } else { target.saturating_sub(initial) };
    if room == 0 { 0.0 } else { change / f64::from(room) }
}

/// The normalised change after each of so many rounds. After an early end, the last count fills the rest.
pub fn curve(initial: u32, target: u32, passed: &[u32], rounds: usize) -> Vec<f64> {
    let counts = passed.iter().chain(std::iter::repeat(passed.last().unwrap_or(&initial)));
    counts.take(rounds).map(|passed| normalised_change(initial, target, *passed)).collect()
}

/// The mean of a curve in which round i weighs γ to the power i. γ is above 0.
pub fn evoscore(curve: &[f64], gamma: f64) -> Option<f64> {
    // Powers are taken from the heaviest round, so that none overflows.
    let heaviest = if gamma > 1.0 { curve.len() as f64 - 1.0 } else { 0.0 };
    let weights = (0..curve.len()).map(|round| gamma.powf(round as f64 - heaviest));
    let weighed: f64 = weights.clone().zip(curve).map(|(weight, change)| weight * change).sum();
    (!curve.is_empty()).then(|| weighed / weights.sum::<f64>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn scores_are_those_worked_out_by_hand() {
        for (initial, target, passed, rounds, gamma, expected) in [
            (10, 20, &[12, 15, 20][..], 20, 1.0, 0.935),
            (10, 20, &[15, 0, 15, 18], 4, 1.0, 0.2),
            (6, 13, &[6, 7, 7, 7, 0], 5, 1.0, -0.114_286),
            (10, 20, &[15, 20], 2, 3.0, 0.875),
            (10, 20, &[15, 20], 2, 0.5, 0.666_667),
            (0, 4, &[0, 9], 2, 1.0, 0.5),
            (5, 5, &[], 3, 1.0, 0.0),
        ] {
            let score = evoscore(&curve(initial, target, passed, rounds), gamma).unwrap();
            assert!((score - expected).abs() < 1e-6, "{passed:?} scores {score}");
        }
    }

    proptest! {
        #[test]
        fn a_score_lies_between_minus_one_and_one(
            initial in 0..50_u32,
            target in 0..50_u32,
            passed in prop::collection::vec(0..60_u32, 0..30),
            rounds in 1..500_usize,
            exponent in -300.0..300.0_f64,
        ) {
            let score = evoscore(&curve(initial, target, &passed, rounds), 10_f64.powf(exponent)).unwrap();
            prop_assert!((-1.0..=1.0).contains(&score), "{score}");
        }

        #[test]
        fn a_greater_gamma_favours_the_later_of_two_equal_gains(
            early in 0..10_usize,
            late in 10..20_usize,
            gain in 1..=10_u32,
            gamma in 1.0..2.0_f64,
            more in 0.01..1.0_f64,
        ) {
            let score = |round: usize, gamma| {
                let passed: Vec<_> = (0..20).map(|each| if each == round { 10 + gain } else { 10 }).collect();
                evoscore(&curve(10, 20, &passed, 20), gamma).unwrap()
            };
            let favour = |gamma| score(late, gamma) / score(early, gamma);

            prop_assert!((favour(1.0) - 1.0).abs() < 1e-9);
            prop_assert!(favour(gamma + more) > favour(gamma));
        }
    }
}
