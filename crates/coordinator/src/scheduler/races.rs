//! Runs an adaptive sweep's races: one a setting, fed each arm's results in the order of the blocks.
//!
//! A race follows from its sweep's fold, so it is kept only to save making it anew for each result.

use std::collections::BTreeMap;

use loopyard_core::{Adaptive, Change, Setting, SweepId, text};
use loopyard_stats::Race;

use super::{Scheduler, placing::Placing};
use crate::state::{Sweep, TrialState};

pub(super) struct Track {
    race: Race,
    blocks: Vec<u64>,
    /// The index in the plan of each of the race's arms.
    arms: Vec<usize>,
}

impl Track {
    fn new(sweep: &Sweep, setting: Setting, Adaptive { top, risk, .. }: Adaptive) -> Self {
        let (blocks, arms) =
            (sweep.grid.blocks_in(setting).collect::<Vec<_>>(), sweep.plan.contenders(setting));
        let task_of = |block: &u64| sweep.grid.cell(sweep.grid.index(*block, 0)).subject.task();
        let earlier: Vec<_> = blocks.iter().map(|block| sweep.plan.earlier_rate(task_of(block)?)).collect();
        let mut race = Race::with_history(arms.len(), &earlier, top as usize, risk);
        for (runner, arm) in arms.iter().enumerate() {
            let is_cancelled =
                |block: &u64| sweep.queue.get(sweep.grid.index(*block, *arm)) == Some(TrialState::Cancelled);
            if sweep.narrowing.dropped_arm(*arm, setting).is_some() || blocks.iter().any(is_cancelled) {
                race.withdraw(runner);
            }
        }
        Self { race, blocks, arms }
    }

    /// Takes in the results that are next in order, and returns the arms that they rule out.
    ///
    /// A result that came early waits for those before it, or the quick trials would speak for the slow.
    fn catch_up(&mut self, sweep: &Sweep) -> Vec<usize> {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for (runner, arm) in self.arms.iter().enumerate() {
                let trial =
                    self.race.next_block(runner).map(|block| sweep.grid.index(self.blocks[block], *arm));
                if let Some(trial) = trial.filter(|trial| sweep.has_ended(*trial)) {
                    self.race.add(runner, sweep.score(trial));
                    has_moved = true;
                }
            }
        }
        std::iter::from_fn(|| self.race.drop_one()).map(|runner| self.arms[runner]).collect()
    }

    /// Takes the best arms out of the race, once all the others are out, and returns their indices in the plan.
    fn take_winners(&mut self) -> Vec<usize> {
        if !self.race.is_decided() {
            return Vec::new();
        }
        let winners: Vec<_> = self.race.still_in().collect();
        winners.iter().for_each(|runner| self.race.withdraw(*runner));
        winners.into_iter().map(|runner| self.arms[runner]).collect()
    }

    /// The leaders' indices in the plan, once every arm that is still in has ended every block.
    fn leaders(&self) -> Option<Vec<usize>> {
        let is_over = (0..self.arms.len()).all(|runner| self.race.next_block(runner).is_none());
        is_over.then(|| self.race.leaders().into_iter().map(|runner| self.arms[runner]).collect())
    }
}

impl Scheduler {
    /// Drops the arms that a sweep's results rule out, and lets a funnel's leaders go on once they are known.
    pub(super) fn run_races(&mut self, id: SweepId) {
        let Some(adaptive) = self.sweeps.get(&id).and_then(|sweep| sweep.plan.adaptive) else { return };
        let mut contest = self.races.remove(&id).unwrap_or_else(|| match Placing::new(&self.sweeps[&id]) {
            Some(placing) => Contest::Places(placing),
            None => Contest::Best(BTreeMap::new()),
        });

        match &mut contest {
            Contest::Best(tracks) => self.find_best(id, adaptive, tracks),
            Contest::Places(placing) => {
                for (arm, reason) in placing.catch_up(&self.sweeps[&id]) {
                    self.drop_arm(id, arm, placing.setting, &reason);
                }
            }
        }
        self.races.insert(id, contest);
    }

    fn find_best(&mut self, id: SweepId, adaptive: Adaptive, tracks: &mut BTreeMap<Setting, Track>) {
        let mut settings = self.sweeps[&id].plan.settings.clone();
        settings.sort();
        for setting in settings {
            let sweep = &self.sweeps[&id];
            if !sweep.narrowing.is_screened && sweep.plan.settings_past_funnel().any(|it| it == setting) {
                break;
            }
            let track = tracks.entry(setting).or_insert_with(|| Track::new(sweep, setting, adaptive));
            for arm in track.catch_up(sweep) {
                self.drop_arm(id, arm, setting, &format!("{} {}", Adaptive::RULED_OUT, adaptive.top));
            }
            // Arms that lost with nothing left to drop are back in a race that is made anew, and must not win it.
            if adaptive.stop_winners && !self.sweeps[&id].narrowing.has_winners(setting) {
                for arm in track.take_winners() {
                    self.drop_arm(id, arm, setting, &format!("{} {}", Adaptive::WINNER, adaptive.top));
                }
            }

            // With nothing held, as after a cancel, the choice is left until a retry or more repeats need it.
            let is_screening =
                adaptive.funnel == Some(setting) && self.sweeps[&id].queue.count(TrialState::Held) > 0;
            if let Some(leaders) = is_screening.then(|| track.leaders()).flatten() {
                self.screen(id, setting, &leaders);
            }
        }
    }

    fn screen(&mut self, id: SweepId, screen: Setting, leaders: &[usize]) {
        let (plan, mut dropped) = (&self.sweeps[&id].plan, Vec::new());

        for setting in plan.settings_past_funnel() {
            let beaten = plan
                .contenders(setting)
                .into_iter()
                .filter(|arm| !leaders.contains(&plan.stand_in(*arm, screen)));
            dropped.extend(beaten.map(|arm| (arm, setting)));
        }

        let reason = format!("not among the {} in {screen}", text::count(leaders.len(), "leader"));
        for (arm, setting) in dropped {
            self.drop_arm(id, arm, setting, &reason);
        }
        self.emit(id, Change::Screened);
    }

    /// An arm that loses with nothing left to drop was not stopped early.
    fn drop_arm(&mut self, id: SweepId, arm: usize, setting: Setting, reason: &str) {
        if self.sweeps[&id].unbegun(arm, setting).next().is_some() {
            self.emit(id, Change::Dropped { arm: arm as u32, setting, reason: reason.into() });
        }
    }
}

/// What an adaptive sweep is finding out.
pub(super) enum Contest {
    /// Which arms are the best, in each setting.
    Best(BTreeMap<Setting, Track>),
    /// Where each arm stands on a leaderboard.
    Places(Placing),
}

pub(super) type Races = BTreeMap<SweepId, Contest>;
