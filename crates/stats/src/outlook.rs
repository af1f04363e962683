//! How much the blocks that a race has left can still separate its arms.
//!
//! A history puts the most telling blocks first, so those that are left count for less than their number. How much less
//! is learnt from the race itself: from how its arms have done on blocks that the history rates alike.

use crate::{
    Span,
    history::{STRATA, chance, log_odds, spread, stratum},
};

/// What a block shows of the next stratum counts for this much.
const NEIGHBOUR: f64 = 0.135;

/// Each stratum is taken to have shown so many blocks before its first. Arms differed on them as on the average block, so
/// a stratum that the race has not met counts in full.
const MADE_UP_BLOCKS: f64 = 0.3;

/// A stratum's spread may exceed what the history says by this much, before the history counts as wrong about it.
const TOLERANCE: f64 = 0.35;

/// An arm that is better on hard tasks may be worse on easy ones. On blocks that the order has put off, the standard error
/// of a margin is this share of the differences that their like have shown.
const DRIFT: f64 = 0.12;

/// The same where the scores are not all successes or failures. Those can differ a little on every task, and all one way.
const DRIFT_OF_OTHER_SCORES: f64 = 0.4;

/// The order puts off easy tasks, which is safest for arms that are stronger than the history's. If their rate is above
/// the history's by less than this lead, the drift grows by so many times the shortfall.
const SAFE_LEAD: f64 = 0.075;
const DRIFT_A_SHORTFALL: f64 = 2.5;

/// Blocks that a history is wrong about may all favour one arm. They add so many times their differences, which holds a
/// decision back until the order has come to them.
const UNFORESEEN_WEIGHT: f64 = 3.0;

/// The blocks that are left, counted in blocks like those that have been seen.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Remainder {
    pub(crate) blocks: f64,
    /// How far the blocks that the order has put off may move a margin, for each unit of a block's variance.
    pub(crate) drift: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Outlook {
    blocks: Vec<Block>,
    /// For each stratum, the indices of its blocks.
    members: [Vec<usize>; STRATA],
    seen: [Sums; STRATA],
    /// The sums of the sizes of all the differences, and of their squares.
    sizes: [f64; 2],
}

#[derive(Debug, Clone, Copy)]
struct Block {
    stratum: usize,
    /// Over its pairs of arms.
    sums: Sums,
}

/// How many pairs or blocks there are, and the sums of their squared differences and of their scores.
#[derive(Debug, Clone, Copy, Default)]
struct Sums {
    count: f64,
    differing: f64,
    solved: f64,
}

impl Sums {
    fn add(&mut self, other: Self, weight: f64) {
        self.count += weight * other.count;
        self.differing += weight * other.differing;
        self.solved += weight * other.solved;
    }
}

impl Outlook {
    /// The outlook for blocks whose tasks had these rates.
    pub(crate) fn new(rates: &[Option<f64>]) -> Self {
        let blocks: Vec<_> =
            rates.iter().map(|rate| Block { stratum: stratum(*rate), sums: Sums::default() }).collect();
        let members =
            std::array::from_fn(|own| (0..blocks.len()).filter(|it| blocks[*it].stratum == own).collect());
        Self { blocks, members, seen: Default::default(), sizes: [0.0; 2] }
    }

    /// Takes an arm's score in a block, with those of the arms that it is compared with there.
    pub(crate) fn add(&mut self, block: usize, own: f64, rivals: impl Iterator<Item = f64>) {
        let Block { stratum, sums } = &mut self.blocks[block];
        let before = *sums;
        for rival in rivals {
            let size = (own - rival).abs();
            sums.add(Sums { count: 1.0, differing: size * size, solved: (own + rival) / 2.0 }, 1.0);
            self.sizes = [self.sizes[0] + size, self.sizes[1] + size * size];
        }
        // Each block counts once, however many arms have run it.
        for (sums, sign) in [(before, -1.0), (*sums, 1.0)] {
            if sums.count > 0.0 {
                self.seen[*stratum].add(sums, sign / sums.count);
            }
        }
    }

    /// What is left after so many blocks.
    pub(crate) fn remainder(&self, ended: usize, span: Span) -> Remainder {
        let rate_of = |stratum| chance(log_odds(stratum));
        // What two arms differ by where they do. Between successes it is 1.
        let size = if self.sizes[1] > 0.0 { self.sizes[1] / self.sizes[0] } else { 1.0 };
        let (mut all, mut spreads) = (Sums { count: 1.0, differing: 0.5 * size * size, solved: 0.0 }, 1.0);
        for (stratum, seen) in self.seen.iter().enumerate() {
            all.add(*seen, 1.0);
            spreads += seen.count * spread(rate_of(stratum));
        }
        let (usual_difference, usual_spread) = (all.differing / all.count, spreads / all.count);
        let seen_for_each_left = all.count / (self.blocks.len() - ended) as f64;

        let drift = self.drift(span);

        let mut remainder = Remainder { blocks: 0.0, drift: 0.0 };
        for (own, members) in self.members.iter().enumerate() {
            let left = (members.len() - members.partition_point(|block| *block < ended)) as f64;
            if left == 0.0 {
                continue;
            }
            let mut shown = self.seen[own];
            let expected = Sums { count: 1.0, differing: usual_difference, solved: span.score(rate_of(own)) };
            shown.add(expected, MADE_UP_BLOCKS);
            for neighbour in
                [own.wrapping_sub(1), own + 1].into_iter().filter_map(|other| self.seen.get(other))
            {
                shown.add(*neighbour, NEIGHBOUR);
            }

            let surprise =
                spread(span.fraction(shown.solved / shown.count)) - spread(rate_of(own)) - TOLERANCE;
            let put_off = left - self.seen[own].count / seen_for_each_left;
            let like_these = |differing: f64| differing / shown.count / usual_difference;
            let doubt = drift * like_these(shown.differing - MADE_UP_BLOCKS * usual_difference)
                + UNFORESEEN_WEIGHT * surprise.max(0.0) / usual_spread;
            remainder.blocks += left * like_these(shown.differing);
            remainder.drift += put_off.max(0.0) * doubt / size;
        }
        remainder
    }

    /// The share of their differences by which the blocks that were put off may move a margin.
    fn drift(&self, span: Span) -> f64 {
        let surplus = |(stratum, seen): (usize, &Sums)| {
            seen.solved - seen.count * span.score(chance(log_odds(stratum)))
        };
        let blocks = 1.0 + self.seen.iter().map(|seen| seen.count).sum::<f64>();
        let lead = self.seen.iter().enumerate().map(surplus).sum::<f64>() / span.width() / blocks;

        let are_successes = self.sizes[0] == self.sizes[1];
        let least = if are_successes { DRIFT } else { DRIFT_OF_OTHER_SCORES };
        least + DRIFT_A_SHORTFALL * (SAFE_LEAD - lead).max(0.0)
    }
}
