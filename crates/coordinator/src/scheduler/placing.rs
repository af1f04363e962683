//! Feeds each arm of a sweep that has a leaderboard its results, in the order of the blocks, until its place is known.

use loopyard_core::Setting;
use loopyard_report::board_of;
use loopyard_stats::{Board, Newcomer, Place};

use crate::state::Sweep;

pub(super) struct Placing {
    pub(super) setting: Setting,
    board: Board,
    /// The arms that have no place yet, each with its index in the plan.
    newcomers: Vec<(usize, Newcomer)>,
}

impl Placing {
    /// That of a sweep that has a leaderboard.
    pub(super) fn new(Sweep { plan, narrowing, .. }: &Sweep) -> Option<Self> {
        let (leaderboard, rule) = plan.leaderboard.as_ref().zip(plan.adaptive)?;
        let setting = *plan.settings.first()?;
        let earlier: Vec<_> = (0..plan.tasks.len()).map(|task| plan.earlier_rate(task)).collect();
        let newcomer = Newcomer::new(&earlier, plan.repeats, rule.risk, leaderboard.exact_place);

        let arms =
            plan.contenders(setting).into_iter().filter(|arm| narrowing.dropped_arm(*arm, setting).is_none());
        let newcomers = arms.map(|arm| (arm, newcomer.clone())).collect();
        Some(Self { setting, board: board_of(&leaderboard.arms), newcomers })
    }

    /// Takes in the results that are next in order, and returns the arms that they place, each with its place in words.
    pub(super) fn catch_up(&mut self, sweep: &Sweep) -> Vec<(usize, String)> {
        let mut placed = Vec::new();
        for (arm, newcomer) in &mut self.newcomers {
            while let Some(block) = newcomer.next_block() {
                let trial = sweep.grid.index(block as u64, *arm);
                let task = sweep.has_ended(trial).then(|| sweep.grid.cell(trial).subject.task()).flatten();
                let Some(task) = task else { break };
                newcomer.add(&self.board, task, sweep.score(trial));
            }
            placed
                .extend(newcomer.place().map(|place| (*arm, in_words(place, self.board.means().len() + 1))));
        }
        self.newcomers.retain(|(_, newcomer)| newcomer.place().is_none());
        placed
    }
}

fn in_words(Place { best, worst, .. }: Place, places: usize) -> String {
    let range = if best == worst { best.to_string() } else { format!("{best} to {worst}") };
    format!("placed {range} of {places} on the leaderboard")
}
