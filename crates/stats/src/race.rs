//! A race among arms that meet the same blocks in the same random order, for the best few places on all those blocks.
//!
//! Each two arms are compared on the blocks that both have ended. One leads the other once the blocks that are left are
//! very unlikely to overturn its margin, and an arm is ruled out when it is led by as many arms as there are places.
//! Errors may fall on just the tasks that an arm would fail, so a lead must hold whatever the missing verdicts are.

use statrs::distribution::{ContinuousCDF, Normal};

use crate::{
    MOST_UNGRADED, Span, TIE,
    history::spread,
    outlook::{Outlook, Remainder},
};

// Simulation set these. docs/adaptive.md has what they achieve.

/// Looking after every block errs about as often as an independent look after so many would, and never less than
/// the fewest do.
const BLOCKS_A_LOOK: f64 = 60.0;
const FEWEST_LOOKS: f64 = 6.0;

/// Each pair is assumed to have differed by the whole span of the scores on so many more blocks, so that a short run of
/// luck is no lead.
const MADE_UP_DIFFERENCES: f64 = 2.0;

/// The arms that are still in are there because they looked alike, so they differ more than they seem to, by this factor.
const HIDDEN_SPREAD: f64 = 6.0;

/// The state of a race.
#[derive(Debug, Clone)]
pub struct Race {
    blocks: usize,
    places: usize,
    /// The standard errors that make a lead.
    threshold: f64,
    runners: Vec<Runner>,
    /// Each arm with each before it.
    pairs: Vec<Vec<Margin>>,
    field: Field,
    span: Span,
    /// Set if a history has ordered the blocks.
    outlook: Option<Outlook>,
}

#[derive(Debug, Clone, Default)]
struct Runner {
    /// Its score in each block so far, where it had a verdict.
    scores: Vec<Option<f64>>,
    is_out: bool,
    /// How many arms that are still in lead it.
    led_by: usize,
}

/// How an arm stands to an earlier one, on the blocks in which both had a verdict.
#[derive(Debug, Clone, Copy, Default)]
struct Margin {
    shared: f64,
    /// The sum of the differences.
    net: f64,
    /// The sum of their squares.
    squares: f64,
    /// How far the verdicts that just one of the two lacks could lower `net`, and how far they could raise it.
    could_fall: f64,
    could_rise: f64,
    /// Whether it leads (`true`) or is led.
    lead: Option<bool>,
}

/// Sums over the pairs that are still in, which tell how much of an early margin is luck.
#[derive(Debug, Clone, Copy, Default)]
struct Field {
    /// Of the square of the true difference in mean, estimated without bias.
    spread: f64,
    /// Of the variance of one block's difference.
    noise: f64,
}

impl Race {
    /// A race for so many places, which should end with just the best arms in all but `risk` of the blocks' orders.
    pub fn new(arms: usize, blocks: usize, places: usize, risk: f64) -> Self {
        Self {
            blocks,
            places,
            threshold: threshold(blocks as f64, places, risk),
            runners: vec![Runner::default(); arms],
            pairs: (0..arms).map(|arm| vec![Margin::default(); arm]).collect(),
            field: Field::default(),
            span: Span::default(),
            outlook: None,
        }
    }

    /// The same, given the earlier rate of each block's task. If any has one, a history has ordered the blocks.
    pub fn with_history(arms: usize, rates: &[Option<f64>], places: usize, risk: f64) -> Self {
        let plain = Self::new(arms, rates.len(), places, risk);
        if rates.iter().all(Option::is_none) {
            return plain;
        }
        // A block that all arms solve is no look at them.
        let telling = rates.iter().map(|rate| spread(rate.unwrap_or(0.5))).sum();
        Self {
            threshold: threshold(telling, places, risk),
            outlook: Some(Outlook::new(arms, rates)),
            ..plain
        }
    }

    /// The block whose result an arm is to give next, unless it is out or has given them all.
    pub fn next_block(&self, arm: usize) -> Option<usize> {
        let Runner { scores, is_out, .. } = &self.runners[arm];
        Some(scores.len()).filter(|block| !is_out && *block < self.blocks)
    }

    /// Takes an arm's score in its next block, or `None` if that had no verdict.
    pub fn add(&mut self, arm: usize, score: Option<f64>) {
        let block = self.runners[arm].scores.len();
        self.runners[arm].scores.push(score);
        self.span = self.span.with(score);

        let rivals =
            self.runners.iter().enumerate().filter(|(rival, runner)| *rival != arm && !runner.is_out);
        let rivals: Vec<_> =
            rivals.filter_map(|(rival, runner)| Some((rival, *runner.scores.get(block)?))).collect();

        let left = match &mut self.outlook {
            Some(outlook) => {
                if let Some(own) = score {
                    outlook.add(arm, block, own, rivals.iter().filter_map(|(_, score)| *score));
                }
                outlook.remainder(block + 1, self.span)
            }
            None => Remainder::plain(self.blocks - block - 1),
        };
        for (rival, other) in rivals {
            let scores = if arm > rival { [score, other] } else { [other, score] };
            self.compare(arm.max(rival), arm.min(rival), scores, &left);
        }
    }

    fn compare(&mut self, later: usize, earlier: usize, scores: [Option<f64>; 2], left: &Remainder) {
        let margin = &mut self.pairs[later][earlier];
        self.field.count(margin, -1.0);
        margin.add(scores, self.span);
        self.field.count(margin, 1.0);

        let leads = margin.net > 0.0;
        let leader = if leads { later } else { earlier };
        let drift = self.outlook.as_ref().map_or(0.0, |it| left.drift(it.strength(leader, self.span)));
        let is_safe = margin.errors(left.blocks, drift, self.field, self.span) > self.threshold;
        self.set_lead(later, earlier, is_safe.then_some(leads));
    }

    fn set_lead(&mut self, later: usize, earlier: usize, lead: Option<bool>) {
        let led = |leads: bool| if leads { earlier } else { later };
        if let Some(leads) = std::mem::replace(&mut self.pairs[later][earlier].lead, lead) {
            self.runners[led(leads)].led_by -= 1;
        }
        if let Some(leads) = lead {
            self.runners[led(leads)].led_by += 1;
        }
    }

    /// Takes an arm out, so that it leads no other.
    pub fn withdraw(&mut self, arm: usize) {
        if std::mem::replace(&mut self.runners[arm].is_out, true) {
            return;
        }
        for rival in 0..self.runners.len() {
            if !self.runners[rival].is_out {
                let (later, earlier) = (arm.max(rival), arm.min(rival));
                self.set_lead(later, earlier, None);
                self.field.count(&self.pairs[later][earlier], -1.0);
            }
        }
    }

    /// Withdraws an arm that is ruled out, if there is one. Those that lead it stay, so the places are always filled.
    pub fn drop_one(&mut self) -> Option<usize> {
        let (arm, runner) = self.runners.iter().enumerate().max_by_key(|(_, runner)| runner.led_by)?;
        (runner.led_by >= self.places.max(1)).then(|| {
            self.withdraw(arm);
            arm
        })
    }

    /// The arms that have not been withdrawn.
    pub fn still_in(&self) -> impl Iterator<Item = usize> {
        (0..self.runners.len()).filter(|arm| !self.runners[*arm].is_out)
    }

    /// Whether all the other arms are out, so that those which are still in are the best.
    pub fn is_decided(&self) -> bool {
        self.runners.len() > self.places && self.still_in().count() <= self.places
    }

    /// Those of the arms that are still in that fill the places or tie for the last, the best first, by their margins.
    /// After them come any that lack too many verdicts to be placed, since a fault is never held against an arm.
    pub fn leaders(&self) -> Vec<usize> {
        let is_known = |arm: &usize| {
            let verdicts = self.runners[*arm].scores.iter().flatten().count();
            verdicts > 0 && (self.blocks - verdicts) as f64 <= MOST_UNGRADED * self.blocks as f64
        };
        let (known, unknown): (Vec<_>, Vec<_>) = self.still_in().partition(is_known);

        let is_ahead = |a: usize, b: usize| a != b && self.pairs[a.max(b)][a.min(b)].sure_lead(a > b) > TIE;
        let mut placed: Vec<_> = known
            .iter()
            .map(|arm| (known.iter().filter(|rival| is_ahead(**rival, *arm)).count(), *arm))
            .collect();
        placed.sort_unstable();

        let last = placed.iter().take(self.places).next_back().map_or(0, |(ahead, _)| *ahead);
        placed.into_iter().filter(|(ahead, _)| *ahead <= last).map(|(_, arm)| arm).chain(unknown).collect()
    }
}

/// The standard errors that make a lead. Each further place is another arm that can be wrongly dropped, but takes another
/// rival to do it.
fn threshold(blocks: f64, places: usize, risk: f64) -> f64 {
    let looks = (blocks / BLOCKS_A_LOOK).max(FEWEST_LOOKS);
    let level = risk / (looks * (places as f64).cbrt());
    -Normal::standard().inverse_cdf(level.clamp(0.0, 0.5))
}

impl Field {
    fn count(&mut self, &Margin { shared, net, squares, .. }: &Margin, sign: f64) {
        if shared > 1.0 {
            self.spread += sign * (net * net - squares) / (shared * (shared - 1.0));
            self.noise += sign * squares / shared;
        }
    }

    /// The part of a margin over so many blocks that can be expected to go on. Among arms that are all alike it is 0.
    fn persistence(self, blocks: f64) -> f64 {
        let signal = blocks * self.spread * HIDDEN_SPREAD;
        if signal > 0.0 { signal / (signal + self.noise.max(0.0)) } else { 0.0 }
    }
}

impl Margin {
    /// Takes the later arm's score in a block, and the earlier's.
    fn add(&mut self, scores: [Option<f64>; 2], span: Span) {
        let [lowest, highest] = [0.0, 1.0].map(|end| span.score(end));
        match scores {
            [Some(own), Some(other)] => {
                self.shared += 1.0;
                self.net += own - other;
                self.squares += (own - other).powi(2);
            }
            [Some(own), None] => {
                self.could_fall += highest - own;
                self.could_rise += own - lowest;
            }
            [None, Some(other)] => {
                self.could_fall += other - lowest;
                self.could_rise += highest - other;
            }
            [None, None] => {}
        }
    }

    /// The least that the later arm, or else the earlier, is ahead by, whatever the missing verdicts are.
    fn sure_lead(&self, of_later: bool) -> f64 {
        if of_later { self.net - self.could_fall } else { -self.net - self.could_rise }
    }

    /// How many standard errors from 0 the final margin that it predicts is, with so many blocks left.
    fn errors(&self, left: f64, drift: f64, field: Field, span: Span) -> f64 {
        let sure = self.sure_lead(self.net > 0.0);
        if sure <= TIE {
            return 0.0;
        }

        // The margin is expected to grow by this factor, and not knowing the true rates widens the variance by it too.
        let growth = 1.0 + field.persistence(self.shared) * left / self.shared;
        let made_up = MADE_UP_DIFFERENCES * span.width().powi(2);
        let squares = self.squares + made_up - self.net * self.net / self.shared;
        let drift = drift * squares / self.shared;
        let variance = left * squares / self.shared + drift * drift / growth;
        sure * (growth / variance).sqrt()
    }
}
