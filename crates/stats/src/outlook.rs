//! How much the blocks that a race has left can still separate its arms.
//!
//! A history puts the most telling blocks first, so those that are left count for less than their number. How much less
//! is learnt from the race itself: from how its arms have done on blocks that the history rates alike.

use crate::history::{STRATA, chance, log_odds, spread, stratum};

/// What a block shows of the next stratum counts for this much.
const NEIGHBOUR: f64 = 0.135;

/// Each stratum is taken to have shown so many blocks before its first. Arms differed on them as on the average block, so
/// a stratum that the race has not met counts in full.
const MADE_UP_BLOCKS: f64 = 0.3;

/// A stratum's spread may exceed what the history says by this much, before the history counts as wrong about it.
const TOLERANCE: f64 = 0.35;

/// The blocks that are left, counted in blocks like those that have been seen.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Remainder {
    pub(crate) blocks: f64,
    /// The part that the order has put off, though the history is wrong about it. The margins so far say nothing of it.
    pub(crate) unforeseen: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Outlook {
    blocks: Vec<Block>,
    /// For each stratum, the indices of its blocks.
    members: [Vec<usize>; STRATA],
    seen: [Sums; STRATA],
}

#[derive(Debug, Clone, Copy)]
struct Block {
    stratum: usize,
    /// Over its pairs of arms.
    sums: Sums,
}

/// How many pairs or blocks there are, and the sums of their rates of difference and of success.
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
        Self { blocks, members, seen: Default::default() }
    }

    /// Takes an arm's score in a block, with those of the arms that it is compared with there.
    pub(crate) fn add(&mut self, block: usize, own: f64, rivals: impl Iterator<Item = f64>) {
        let Block { stratum, sums } = &mut self.blocks[block];
        let before = *sums;
        for rival in rivals {
            sums.add(Sums { count: 1.0, differing: (own - rival).abs(), solved: (own + rival) / 2.0 }, 1.0);
        }
        // Each block counts once, however many arms have run it.
        for (sums, sign) in [(before, -1.0), (*sums, 1.0)] {
            if sums.count > 0.0 {
                self.seen[*stratum].add(sums, sign / sums.count);
            }
        }
    }

    /// What is left after so many blocks.
    pub(crate) fn remainder(&self, ended: usize) -> Remainder {
        let rate_of = |stratum| chance(log_odds(stratum));
        let (mut all, mut spreads) = (Sums { count: 1.0, differing: 0.5, solved: 0.0 }, 1.0);
        for (stratum, seen) in self.seen.iter().enumerate() {
            all.add(*seen, 1.0);
            spreads += seen.count * spread(rate_of(stratum));
        }
        let (usual_difference, usual_spread) = (all.differing / all.count, spreads / all.count);
        let seen_for_each_left = all.count / (self.blocks.len() - ended) as f64;

        let mut remainder = Remainder { blocks: 0.0, unforeseen: 0.0 };
        for (own, members) in self.members.iter().enumerate() {
            let left = (members.len() - members.partition_point(|block| *block < ended)) as f64;
            if left == 0.0 {
                continue;
            }
            let mut shown = self.seen[own];
            shown.add(Sums { count: 1.0, differing: usual_difference, solved: rate_of(own) }, MADE_UP_BLOCKS);
            for neighbour in
                [own.wrapping_sub(1), own + 1].into_iter().filter_map(|other| self.seen.get(other))
            {
                shown.add(*neighbour, NEIGHBOUR);
            }

            let surprise = spread(shown.solved / shown.count) - spread(rate_of(own)) - TOLERANCE;
            let put_off = left - self.seen[own].count / seen_for_each_left;
            remainder.blocks += left * shown.differing / shown.count / usual_difference;
            remainder.unforeseen += put_off.max(0.0) * surprise.max(0.0) / usual_spread;
        }
        remainder
    }
}
