//! Makes a history or a leaderboard of earlier results, and orders tasks by a history.

use std::collections::BTreeMap;

use loopyard_core::{
    BoardArm, History, Invalid, Leaderboard, RaceMetric, Row, Stop, TaskHistory, seeded_draw, text,
};
use loopyard_stats::{MOST_UNGRADED, Span, mean, order_by_history, order_for_placing};

use crate::{
    analysis::{
        group::{is_audit, setting_order},
        score::has_metric,
    },
    score_of,
};

/// The arms of a new sweep are more like the best of the earlier ones than like the rest.
const BEST_ARMS: usize = 20;

/// A task's id in a message is cut to this.
const ID_BYTES: usize = 100;

/// The results of one sweep or file, as they are gathered for a history or a leaderboard.
pub struct EarlierResults {
    metric: RaceMetric,
    has_metric: bool,
    /// By setting and name.
    arms: BTreeMap<String, BTreeMap<String, EarlierArm>>,
}

#[derive(Default)]
struct EarlierArm {
    is_unranked: bool,
    was_stopped: bool,
    /// For each task, the sum of its scores and their number.
    tasks: BTreeMap<String, [f64; 2]>,
}

impl EarlierArm {
    fn score(&self, task: &str) -> Option<f64> {
        self.tasks.get(task).map(|[sum, count]| sum / count)
    }
}

impl EarlierResults {
    /// None yet. They are to be scored by this metric.
    pub fn new(metric: RaceMetric) -> Self {
        Self { metric, has_metric: false, arms: BTreeMap::new() }
    }

    /// Adds a trial, if it is a model's.
    pub fn add(&mut self, row: Row) {
        let (score, is_dropped) = (score_of(&row, self.metric), row.stop == Some(Stop::Dropped));
        if row.is_baseline() || is_audit(&row) || (score.is_none() && !is_dropped) {
            return;
        }
        self.has_metric |= has_metric(&row, self.metric);
        let arm = self.arms.entry(row.setting_name().into()).or_default().entry(row.arm).or_default();
        arm.is_unranked |= row.role.is_some();
        arm.was_stopped |= is_dropped;
        if let Some(score) = score {
            let [sum, count] = arm.tasks.entry(row.task).or_default();
            *sum += score;
            *count += 1.0;
        }
    }

    /// How the best arms did on some tasks, in the setting that runs most of a task.
    pub fn history(&self, ids: &[&str]) -> Result<Vec<(String, TaskHistory)>, Invalid> {
        let settings = self.arms.iter().filter(|(_, arms)| arms.values().any(|arm| !arm.tasks.is_empty()));
        let last = settings.max_by_key(|(setting, _)| setting_order(setting)).filter(|_| self.has_metric);
        let scores = |arm: &EarlierArm| ids.iter().filter_map(|id| Some((*id, arm.score(id)?))).collect();

        let tasks = of_best_arms(last.into_iter().flat_map(|(_, arms)| arms.values()).map(scores).collect());
        if tasks.is_empty() { Err(self.lack(ids)) } else { Ok(tasks) }
    }

    fn lack(&self, ids: &[&str]) -> Invalid {
        let what = match self.metric {
            RaceMetric::Ssr => "verdict",
            RaceMetric::Reward => "reward",
            RaceMetric::Evoscore => "EvoScore",
        };
        let own = self.arms.values().flat_map(BTreeMap::values).find_map(|arm| arm.tasks.keys().next());
        let examples = own.zip(ids.first()).filter(|_| self.has_metric).map(|(own, wanted)| {
            let [own, wanted] = [own, *wanted].map(|id| text::shorten(id, ID_BYTES));
            format!(". It has tasks such as `{own}`, and the sweep has tasks such as `{wanted}`")
        });
        Invalid(format!(
            "it has no model's {what} on any of this sweep's tasks{}",
            examples.unwrap_or_default()
        ))
    }

    /// Adds the ranked arms of a setting to a leaderboard of some tasks. Each replaces any that has its name.
    pub fn add_to(&self, board: &mut Leaderboard, setting: &str, ids: &[&str]) -> Result<(), Invalid> {
        self.history(ids)?;
        let arms = self.arms.get(setting).ok_or_else(|| {
            Invalid(format!(
                "it has no results in the setting `{setting}`. {}",
                text::choices(setting, self.arms.keys())
            ))
        })?;

        let (mut added, mut most_met) = (Vec::new(), 0);
        for (name, arm) in arms.iter().filter(|(_, arm)| !arm.is_unranked) {
            let scores: Vec<_> = ids.iter().map(|id| arm.score(id)).collect();
            most_met = most_met.max(scores.iter().flatten().count());
            match board_arm(name, &scores).filter(|_| !arm.was_stopped) {
                Some(arm) => added.push(arm),
                None => board.left_out.push(name.clone()),
            }
        }
        if added.is_empty() {
            return Err(Invalid(format!(
                "a leaderboard needs a ranked arm that was not stopped early, with verdicts on nine in ten of the sweep's \
                 tasks. The most that any has is {most_met} of {}",
                ids.len()
            )));
        }
        // Each of its arms would have a rate of 100%.
        let has_only_successes =
            arms.values().flat_map(|arm| arm.tasks.values()).all(|[sum, count]| sum == count);
        let has_gaps = arms.values().any(|arm| ids.iter().any(|id| arm.score(id).is_none()));
        if has_only_successes && has_gaps {
            return Err(Invalid(
                "it has no failure, and lacks some tasks, so it seems to list only the solved ones".into(),
            ));
        }

        board.arms.retain(|earlier| added.iter().all(|arm| arm.name != earlier.name));
        board.arms.extend(added);
        board.left_out.retain(|name| board.arms.iter().all(|arm| arm.name != *name));
        Ok(())
    }
}

/// An arm with these scores, unless it lacks too many to have a place.
pub(super) fn board_arm(name: &str, scores: &[Option<f64>]) -> Option<BoardArm> {
    let known: Vec<_> = scores.iter().flatten().copied().collect();
    let (usual, lacking) = (mean(&known)?, scores.len() - known.len());
    (lacking as f64 <= MOST_UNGRADED * scores.len() as f64).then(|| BoardArm {
        name: name.into(),
        scores: scores.iter().map(|it| it.unwrap_or(usual)).collect(),
    })
}

/// How the best arms of a leaderboard did on its tasks.
pub fn history_of_board(arms: &[BoardArm], ids: &[&str]) -> Vec<(String, TaskHistory)> {
    of_best_arms(
        arms.iter().map(|arm| ids.iter().copied().zip(arm.scores.iter().copied()).collect()).collect(),
    )
}

/// A history holds scores that are scaled to lie from 0 to 1.
fn of_best_arms(mut arms: Vec<Vec<(&str, f64)>>) -> Vec<(String, TaskHistory)> {
    let span = Span::default().with(arms.iter().flatten().map(|(_, score)| *score));

    // By the tasks solved, since an arm that was stopped early has a rate on only some.
    let solved = |scores: &[(&str, f64)]| scores.iter().map(|(_, score)| span.fraction(*score)).sum::<f64>();
    arms.sort_by(|a, b| solved(b).total_cmp(&solved(a)));
    let best = arms.into_iter().take(BEST_ARMS).flatten();
    best.map(|(id, score)| (id.into(), TaskHistory { arms: 1, solved: span.fraction(score) })).collect()
}

/// The indices of some tasks' ids, in the order that a sweep with this history and seed meets them. `is_placing` if the sweep
/// has a leaderboard.
pub fn order_of_tasks(history: &History, seed: u64, ids: &[&str], is_placing: bool) -> Vec<usize> {
    let tasks: Vec<_> = ids.iter().map(|id| (history.rate(id), seeded_draw(seed, id).fraction())).collect();
    if is_placing { order_for_placing(&tasks) } else { order_by_history(&tasks) }
}
