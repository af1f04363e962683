//! Where a sweep's arms stand on its leaderboard.

use std::collections::{BTreeMap, HashMap};

use loopyard_core::{BoardArm, Metric, Plan, Row};
use loopyard_stats::{Board, PartlyRun, Place};
use serde::Serialize;

use crate::score_of;

/// A leaderboard, with the places of a sweep's arms on it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Standings {
    /// The files and sweeps that the leaderboard is from.
    pub sources: Vec<String>,
    /// What the scores are.
    pub metric: Metric,
    /// The leaderboard's own arms, the best first.
    pub board: Vec<BoardEntry>,
    /// Those of its arms that were stopped early, or lack too many verdicts.
    pub left_out: Vec<String>,
    /// The sweep's arms that have a verdict, the best first.
    pub newcomers: Vec<Placement>,
}

/// One arm of a leaderboard.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BoardEntry {
    /// Its name.
    pub arm: String,
    /// Its mean on the sweep's tasks.
    pub score: f64,
}

/// Where one arm stands on a leaderboard. The sweep's other arms take no place.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Placement {
    /// Its name.
    pub arm: String,
    /// Its likeliest place, from 1.
    pub place: usize,
    /// The best that it may have.
    pub place_low: usize,
    /// The worst.
    pub place_high: usize,
    /// Whether a full run would show no difference from any arm in that range.
    pub is_among_ties: bool,
    /// The estimate of its mean if every trial had been run.
    pub score: f64,
    /// The lower end of its interval, which allows for the order of the tasks and for the stopping.
    pub score_low: f64,
    /// The upper end.
    pub score_high: f64,
    /// Whether none of its trials is still to come.
    pub has_ended: bool,
}

/// The mathematics' form of a leaderboard's arms.
pub fn board_of(arms: &[BoardArm]) -> Board {
    Board::new(arms.iter().map(|arm| arm.scores.clone()).collect())
}

impl Standings {
    /// The standings of a sweep that has this plan and these rows, if it has a leaderboard.
    pub fn of(plan: &Plan, rows: impl Iterator<Item = Row>) -> Option<Self> {
        let (leaderboard, rule) = plan.leaderboard.as_ref().zip(plan.adaptive)?;
        let numbers: HashMap<_, _> = plan.tasks.iter().map(|task| task.id.as_str()).zip(0..).collect();
        let unmet: Vec<_> = (0..plan.tasks.len())
            .map(|task| PartlyRun::unmet(plan.repeats, plan.earlier_rate(task)))
            .collect();

        let contenders = plan.contenders(*plan.settings.first()?).into_iter();
        let mut arms: BTreeMap<_, _> =
            contenders.map(|arm| (plan.arms[arm].name.as_str(), (unmet.clone(), true))).collect();
        for row in rows {
            let Some((tasks, has_ended)) = arms.get_mut(row.arm.as_str()) else { continue };
            *has_ended &= row.has_ended();
            let Some(task) = numbers.get(row.task.as_str()) else { continue };
            let task: &mut PartlyRun = &mut tasks[*task];
            match score_of(&row, rule.metric) {
                Some(score) => task.add(score),
                None => task.lost += u32::from(row.is_lost()),
            }
        }

        let board = board_of(&leaderboard.arms);
        let placement = |(arm, (tasks, has_ended)): (&str, (Vec<_>, bool))| {
            Some(Placement::new(arm, board.place(&tasks, rule.risk)?, has_ended))
        };
        let mut newcomers: Vec<_> = arms.into_iter().filter_map(placement).collect();
        newcomers.sort_by(|a, b| b.score.total_cmp(&a.score));

        let entry = |(arm, score): (&BoardArm, &f64)| BoardEntry { arm: arm.name.clone(), score: *score };
        let mut entries: Vec<_> = leaderboard.arms.iter().zip(board.means()).map(entry).collect();
        entries.sort_by(|a, b| b.score.total_cmp(&a.score));

        Some(Self {
            sources: [&leaderboard.files[..], &leaderboard.sweeps].concat(),
            metric: rule.metric.into(),
            board: entries,
            left_out: leaderboard.left_out.clone(),
            newcomers,
        })
    }
}

impl Placement {
    fn new(arm: &str, place: Place, has_ended: bool) -> Self {
        Self {
            arm: arm.into(),
            place: place.likeliest,
            place_low: place.best,
            place_high: place.worst,
            is_among_ties: place.is_among_ties,
            score: place.mean,
            score_low: place.interval.low,
            score_high: place.interval.high,
            has_ended,
        }
    }
}
