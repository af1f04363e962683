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

/// The order puts off easy tasks. An arm can lose its lead there only by failing them, so a lead is safest for an arm that
/// is stronger than the history's. If its rate is above theirs by less than this, the drift grows by so many times the shortfall.
const SAFE_LEAD: f64 = 0.075;
const DRIFT_A_SHORTFALL: f64 = 2.5;

/// Blocks that a history is wrong about may all favour one arm. They add so many times their differences, which holds a
/// decision back until the order has come to them.
const UNFORESEEN_WEIGHT: f64 = 3.0;

/// The blocks that are left.
#[derive(Debug, Clone, Default)]
pub(crate) struct Remainder {
    /// How many they are, counted in blocks like those that have been seen.
    pub(crate) blocks: f64,
    /// What the order has put off, if a history made it.
    put_off: Vec<PutOff>,
    least_drift: f64,
    /// The strength of the average arm.
    field: Strength,
}

/// The blocks of one stratum that a plain order would have come to by now.
#[derive(Debug, Clone, Copy)]
struct PutOff {
    /// Their number, weighed by how much arms have differed on their like.
    differences: f64,
    /// What each unit of spread that the history did not foresee adds to the drift.
    weight_of_surprise: f64,
    /// The rate that the race's arms have had on their like.
    rate: f64,
    /// The most spread that is no surprise.
    foreseen_spread: f64,
}

/// The sums of an arm's scores, or of the average arm's, and of the earlier rates of the same blocks.
#[derive(Debug, Clone, Copy, Default)]
struct Totals {
    blocks: f64,
    scores: f64,
    earlier_rates: f64,
}

/// How well an arm has done so far.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Strength {
    /// Its rate, less the history's on the same blocks.
    lead: f64,
    odds: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Outlook {
    blocks: Vec<Block>,
    /// For each stratum, the indices of its blocks.
    members: [Vec<usize>; STRATA],
    seen: [Sums; STRATA],
    /// The sums of the sizes of all the differences, and of their squares.
    sizes: [f64; 2],
    arms: Vec<Totals>,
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
    /// The outlook for so many arms, on blocks whose tasks had these rates.
    pub(crate) fn new(arms: usize, rates: &[Option<f64>]) -> Self {
        let blocks: Vec<_> =
            rates.iter().map(|rate| Block { stratum: stratum(*rate), sums: Sums::default() }).collect();
        let members =
            std::array::from_fn(|own| (0..blocks.len()).filter(|it| blocks[*it].stratum == own).collect());
        Self {
            blocks,
            members,
            seen: Default::default(),
            sizes: [0.0; 2],
            arms: vec![Totals::default(); arms],
        }
    }

    /// Takes an arm's score in a block, with those of the arms that it is compared with there.
    pub(crate) fn add(&mut self, arm: usize, block: usize, own: f64, rivals: impl Iterator<Item = f64>) {
        let Block { stratum, sums } = &mut self.blocks[block];
        self.arms[arm].add(1.0, own, *stratum);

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
        // What two arms differ by where they do. Between successes it is 1.
        let size = if self.sizes[1] > 0.0 { self.sizes[1] / self.sizes[0] } else { 1.0 };
        let (mut all, mut spreads) = (Sums { count: 1.0, differing: 0.5 * size * size, solved: 0.0 }, 1.0);
        let mut field = Totals::default();
        for (stratum, seen) in self.seen.iter().enumerate() {
            field.add(seen.count, seen.solved, stratum);
            all.add(*seen, 1.0);
            spreads += seen.count * spread(rate_of(stratum));
        }
        let (usual_difference, usual_spread) = (all.differing / all.count, spreads / all.count);
        let seen_for_each_left = all.count / (self.blocks.len() - ended) as f64;

        let are_successes = self.sizes[0] == self.sizes[1];
        let least_drift = if are_successes { DRIFT } else { DRIFT_OF_OTHER_SCORES };
        let mut remainder = Remainder { least_drift, field: field.strength(span), ..Remainder::default() };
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

            let like_these = |differing: f64| differing / shown.count / usual_difference;
            remainder.blocks += left * like_these(shown.differing);

            let put_off = (left - self.seen[own].count / seen_for_each_left) / size;
            remainder.put_off.extend((put_off > 0.0).then(|| PutOff {
                differences: put_off * like_these(shown.differing - MADE_UP_BLOCKS * usual_difference),
                weight_of_surprise: put_off * UNFORESEEN_WEIGHT / usual_spread,
                rate: span.fraction(shown.solved / shown.count),
                foreseen_spread: spread(rate_of(own)) + TOLERANCE,
            }));
        }
        remainder
    }

    /// An arm that leads has often been lucky, so its scores are lowered by the most that their standard error can be.
    pub(crate) fn strength(&self, arm: usize, span: Span) -> Strength {
        let totals = self.arms[arm];
        let luck = totals.blocks.sqrt() * span.width() / 2.0;
        Totals { scores: (totals.scores - luck).max(totals.blocks * span.score(0.0)), ..totals }
            .strength(span)
    }
}

impl Remainder {
    /// So many blocks of a plain order.
    pub(crate) fn plain(blocks: usize) -> Self {
        Self { blocks: blocks as f64, ..Self::default() }
    }

    /// How far the blocks that were put off may move the margin of a leading arm, for each unit of a block's variance.
    pub(crate) fn drift(&self, leader: Strength) -> f64 {
        let shortfall = (SAFE_LEAD - leader.lead.max(self.field.lead)).max(0.0);
        let share = self.least_drift + DRIFT_A_SHORTFALL * shortfall;
        let advantage = (leader.odds / self.field.odds).max(1.0);

        let of_stratum = |it: &PutOff| {
            let leaders_rate = advantage * it.rate / (advantage * it.rate + 1.0 - it.rate);
            let surprise = (spread(leaders_rate) - it.foreseen_spread).max(0.0);
            share * it.differences + surprise * it.weight_of_surprise
        };
        self.put_off.iter().map(of_stratum).sum()
    }
}

impl Totals {
    fn add(&mut self, blocks: f64, scores: f64, stratum: usize) {
        self.blocks += blocks;
        self.scores += scores;
        self.earlier_rates += blocks * rate_of(stratum);
    }

    /// One made-up block keeps a few results from counting in full.
    fn strength(self, span: Span) -> Strength {
        let solved =
            if self.blocks > 0.0 { self.blocks * span.fraction(self.scores / self.blocks) } else { 0.0 };
        Strength {
            lead: (solved - self.earlier_rates) / (self.blocks + 1.0),
            odds: (solved + 0.5) / (self.blocks - solved + 0.5),
        }
    }
}

fn rate_of(stratum: usize) -> f64 {
    chance(log_odds(stratum))
}
