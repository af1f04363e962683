//! Replays the placing of a newcomer: each arm in turn, on a leaderboard of all the others.

use loopyard_core::{BoardArm, History, Invalid, RaceMetric};
use loopyard_stats::{Board, Newcomer, PartlyRun, mean};
use serde::Serialize;

use super::{Script, script::Table};
use crate::{EarlierResults, TIE, analysis::history::board_arm, board_of, history_of_board, order_of_tasks};

/// How placing a newcomer on a leaderboard would have done, where every result is known.
#[derive(Debug, Clone, Serialize)]
pub struct PlaceRehearsal {
    /// The setting that was replayed.
    pub setting: String,
    /// What the arms were compared by.
    pub metric: RaceMetric,
    /// The risk that the rule was set for.
    pub risk: f64,
    /// How many arms were placed, each among the others.
    pub arms: usize,
    /// On how many tasks.
    pub tasks: usize,
    /// The share of the runs that were right.
    pub accuracy: f64,
    /// The mean share of its trials that a newcomer took.
    pub share_of_trials: f64,
    /// The same of their cost, if every trial's is known.
    pub share_of_cost: Option<f64>,
    /// The mean number of places in the range that a run ended with.
    pub places_in_range: f64,
    /// The mean distance of the likeliest place from the true one.
    pub places_off: f64,
    /// The share of the runs that stopped early whose interval held the arm's true mean, if any did.
    pub interval_coverage: Option<f64>,
    /// What is doubtful about the results, in sentences.
    pub warnings: Vec<String>,
    /// Each run.
    pub runs: Vec<RehearsedPlace>,
}

/// One arm, in one order of the tasks.
#[derive(Debug, Clone, Serialize)]
pub struct RehearsedPlace {
    /// The arm.
    pub arm: String,
    /// The `seed` of a sweep that has that order.
    pub seed: u64,
    /// The trials that it ran.
    pub trials: u64,
    /// Its place on all the tasks.
    pub true_place: usize,
    /// The likeliest place when it stopped.
    pub place: usize,
    /// The best place that it could have had then.
    pub place_low: usize,
    /// The worst.
    pub place_high: usize,
    /// Whether that range holds the true place, and the full results tell the arm from no other in the range.
    pub is_right: bool,
    #[serde(skip)]
    share_of_trials: f64,
    #[serde(skip)]
    share_of_cost: Option<f64>,
    #[serde(skip)]
    is_covered: Option<bool>,
}

/// What every run of one arm shares.
struct Replay<'a> {
    table: &'a Table<'a>,
    arm: usize,
    board: Board,
    history: History,
    risk: f64,
    is_exact: bool,
}

impl Script {
    /// Places each arm of one setting, or else of the last, once for each seed. There must be one.
    pub fn rehearse_places(
        &self,
        setting: Option<&str>,
        risk: f64,
        is_exact: bool,
        earlier: &[EarlierResults],
        seeds: &[u64],
    ) -> Result<PlaceRehearsal, Invalid> {
        let table = &self.table(setting, 2, "placing an arm among the others")?;
        let (history, mut warnings) = (table.history(earlier)?, self.warnings(table));

        let whole = |arm: usize| Some((arm, board_arm(table.arms[arm], &table.scores(arm))?));
        let (arms, entries): (Vec<_>, Vec<BoardArm>) = (0..table.arms.len()).filter_map(whole).unzip();
        if arms.len() < 2 {
            return Err(Invalid(
                "a leaderboard needs two arms with verdicts on nine in ten of the tasks".into(),
            ));
        }
        if arms.len() < table.arms.len() {
            warnings.push(format!(
                "Arms that lack too many verdicts were left out: {}.",
                table.arms.len() - arms.len()
            ));
        }

        let mut runs = Vec::new();
        for (own, arm) in arms.iter().copied().enumerate() {
            let others = [&entries[..own], &entries[own + 1..]].concat();
            let mut history = history.clone();
            history.add(history_of_board(&others, &table.ids()));

            let replay = Replay { table, arm, board: board_of(&others), history, risk, is_exact };
            runs.extend(seeds.iter().filter_map(|seed| replay.run(*seed)));
        }

        let mean_of =
            |figure: fn(&RehearsedPlace) -> f64| runs.iter().map(figure).sum::<f64>() / runs.len() as f64;
        let costs: Option<Vec<_>> = runs.iter().map(|run| run.share_of_cost).collect();
        Ok(PlaceRehearsal {
            setting: table.setting.into(),
            metric: self.metric,
            risk,
            arms: arms.len(),
            tasks: table.tasks.len(),
            accuracy: mean_of(|run| run.is_right.into()),
            share_of_trials: mean_of(|run| run.share_of_trials),
            share_of_cost: costs.and_then(|costs| mean(&costs)),
            places_in_range: mean_of(|run| (run.place_high - run.place_low + 1) as f64),
            places_off: mean_of(|run| run.place.abs_diff(run.true_place) as f64),
            interval_coverage: mean(&Vec::from_iter(
                runs.iter().filter_map(|run| run.is_covered.map(f64::from)),
            )),
            warnings,
            runs,
        })
    }
}

impl Replay<'_> {
    /// Runs the trials one at a time, in a sweep's own order.
    fn run(&self, seed: u64) -> Option<RehearsedPlace> {
        let Self { table, arm, board, history, risk, is_exact } = self;
        let (own, ids) = (&table.trials[*arm], table.ids());
        let order = order_of_tasks(history, seed, &ids, true);
        let earlier: Vec<_> = ids.iter().map(|id| history.rate(id)).collect();

        let mut newcomer = Newcomer::new(&earlier, table.repeats as u32, *risk, *is_exact);
        let (mut trials, mut cost) = (0, 0.0);
        while let Some(block) = newcomer.next_block() {
            let task = order[block % order.len()];
            let played = own[task].get(block / order.len());
            trials += u64::from(played.is_some());
            cost += played.and_then(|it| it.cost).unwrap_or_default();
            newcomer.add(board, task, played.and_then(|it| it.score));
        }
        let place = board.place(newcomer.tasks(), *risk)?;

        let truth = table.mean(*arm);
        let true_place = board.place_of(truth);
        let in_full = self.in_full(&earlier);
        let is_tied =
            |rival: usize| (board.means()[rival] - truth).abs() <= board.least_shown(rival, &in_full) + TIE;
        let all_trials = own.iter().flatten().count() as u64;
        let holds = (place.interval.low - TIE..=place.interval.high + TIE).contains(&truth);

        Some(RehearsedPlace {
            arm: table.arms[*arm].clone(),
            seed,
            trials,
            true_place,
            place: place.likeliest,
            place_low: place.best,
            place_high: place.worst,
            is_right: (place.best..=place.worst).contains(&true_place)
                && board.within(place.interval).all(is_tied),
            share_of_trials: trials as f64 / all_trials as f64,
            share_of_cost: table.cost(*arm).filter(|all| *all > 0.0).map(|all| cost / all),
            is_covered: (trials < all_trials).then_some(holds),
        })
    }

    /// The arm's results on every task.
    fn in_full(&self, earlier: &[Option<f64>]) -> Vec<PartlyRun> {
        let mut tasks: Vec<_> = earlier.iter().map(|rate| PartlyRun::unmet(0, *rate)).collect();
        for (task, repeats) in tasks.iter_mut().zip(&self.table.trials[self.arm]) {
            repeats.iter().filter_map(|it| it.score).for_each(|score| task.add(score));
        }
        tasks
    }
}
