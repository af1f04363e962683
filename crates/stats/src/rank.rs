//! Rank correlations. Each is undefined for fewer than three pairs, or when one side has no spread.

use std::cmp::Ordering;

/// Two rates that differ by less than this differ only by rounding, and are tied.
const TIE: f64 = 1e-12;

const FEWEST_PAIRS: usize = 3;

fn order(a: f64, b: f64) -> Ordering {
    if (a - b).abs() < TIE { Ordering::Equal } else { a.total_cmp(&b) }
}

/// Spearman's coefficient: Pearson's, on ranks where ties take their average.
pub fn spearman(pairs: &[(f64, f64)]) -> Option<f64> {
    let (mut product, mut left_spread, mut right_spread) = (0.0, 0.0, 0.0);
    for (left, right) in pairs {
        // Twice a rank's distance from the mean rank is the count below it less the count above it.
        let left: f64 = pairs.iter().map(|other| f64::from(order(*left, other.0) as i8)).sum();
        let right: f64 = pairs.iter().map(|other| f64::from(order(*right, other.1) as i8)).sum();
        product += left * right;
        left_spread += left * left;
        right_spread += right * right;
    }
    normalised(pairs, product, left_spread, right_spread)
}

/// Kendall's tau-b.
pub fn kendall(pairs: &[(f64, f64)]) -> Option<f64> {
    let (mut agreement, mut left_untied, mut right_untied) = (0.0, 0.0, 0.0);
    for (index, one) in pairs.iter().enumerate() {
        for other in &pairs[..index] {
            let (left, right) =
                (f64::from(order(one.0, other.0) as i8), f64::from(order(one.1, other.1) as i8));
            agreement += left * right;
            left_untied += left.abs();
            right_untied += right.abs();
        }
    }
    normalised(pairs, agreement, left_untied, right_untied)
}

/// The indices of each two pairs that the two sides put in opposite orders, the first ahead on the left.
pub fn reversed(pairs: &[(f64, f64)]) -> impl Iterator<Item = (usize, usize)> {
    let all = (0..pairs.len()).flat_map(|a| (0..pairs.len()).map(move |b| (a, b)));
    all.filter(|(a, b)| order(pairs[*a].0, pairs[*b].0).is_gt() && order(pairs[*a].1, pairs[*b].1).is_lt())
}

fn normalised(pairs: &[(f64, f64)], product: f64, left: f64, right: f64) -> Option<f64> {
    (pairs.len() >= FEWEST_PAIRS && left > 0.0 && right > 0.0).then(|| product / (left * right).sqrt())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Successes of five controllers on slices and on full tasks, from LoopArena (arXiv 2608.28281).
    const LOOPARENA: [(f64, f64); 5] = [(39.0, 19.0), (37.0, 16.0), (30.0, 13.0), (42.0, 20.0), (39.0, 17.0)];

    #[test]
    fn the_papers_coefficients_are_reproduced_with_their_tie() {
        assert!((spearman(&LOOPARENA).unwrap() - 0.974_679).abs() < 1e-6);
        assert!((kendall(&LOOPARENA).unwrap() - 0.948_683).abs() < 1e-6);
    }

    #[test]
    fn too_few_pairs_or_no_spread_give_nothing() {
        for pairs in [
            &LOOPARENA[..2],
            &[(1.0, 1.0), (1.0, 2.0), (1.0, 3.0)],
            &[(0.3, 1.0), (0.1 + 0.2, 2.0), (0.3, 3.0)],
        ] {
            assert_eq!((spearman(pairs), kendall(pairs)), (None, None));
        }
    }

    proptest! {
        #[test]
        fn reversing_one_side_reverses_the_sign(counts in prop::collection::vec((0..9_u8, 0..9_u8), 3..12)) {
            let pairs: Vec<_> = counts.iter().map(|(a, b)| (f64::from(*a), f64::from(*b))).collect();
            let reversed: Vec<_> = pairs.iter().map(|(a, b)| (*a, -b)).collect();

            for measure in [spearman, kendall] {
                prop_assert_eq!(measure(&pairs), measure(&reversed).map(|value| -value));
                prop_assert!(measure(&pairs).is_none_or(|value| value.abs() <= 1.0));
            }
        }
    }
}
