//! Whether a cheaper setting ranks the arms as a dearer one does, and what it saves.

use std::collections::BTreeSet;

use loopyard_core::{Money, Setting};
use loopyard_stats::{FEWEST_TASKS, bootstrap, kendall, mean_rate, spearman};
use serde::Serialize;

use crate::summary::{Group, TaskScore, setting_order};

/// The agreement of two settings, over the ranked arms and the tasks that were graded in both.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Correlation {
    /// The first setting.
    pub a: String,
    /// The second.
    pub b: String,
    /// How many arms are compared.
    pub arms: usize,
    /// How many tasks they are compared on.
    pub tasks: usize,
    /// Whether they are the same tasks on both sides. Sides with none in common each use their own.
    pub paired: bool,
    /// Spearman's coefficient of their rates.
    pub spearman: Option<f64>,
    /// The lower end of its 95% interval.
    pub spearman_low: Option<f64>,
    /// The upper end.
    pub spearman_high: Option<f64>,
    /// Kendall's tau-b of their rates.
    pub kendall: Option<f64>,
    /// The lower end of its 95% interval.
    pub kendall_low: Option<f64>,
    /// The upper end.
    pub kendall_high: Option<f64>,
    /// The mean, over the arms that cost anything, of 1 − a's cost a trial / b's, if they are paired.
    pub cost_saving: Option<f64>,
}

/// For each task, an arm's scores on both sides, where they count.
type Scores = Vec<[Option<TaskScore>; 2]>;

impl Correlation {
    /// Each two settings. Those that run tasks come first.
    pub(crate) fn all(groups: &[Group<'_>]) -> Vec<Self> {
        let settings: BTreeSet<_> = groups.iter().map(|group| setting_order(group.setting)).collect();
        let pairs =
            settings.iter().flat_map(|a| settings.iter().filter(move |b| a < *b).map(move |b| (a.1, b.1)));

        let ranked =
            |setting| groups.iter().filter(move |group| group.setting == setting && group.role().is_none());
        let between = |(a, b)| {
            let arms =
                ranked(a).filter_map(|left| Some([left, ranked(b).find(|right| right.arm == left.arm)?]));
            Self::between(a, b, &arms.collect::<Vec<_>>())
        };
        let mut all: Vec<_> = pairs.map(between).collect();
        all.sort_by_key(|correlation| correlation.a == Setting::Choice.as_str());
        all
    }

    /// The agreement of two sides, from each arm's results on both.
    pub(crate) fn between(a: &str, b: &str, arms: &[[&Group<'_>; 2]]) -> Self {
        let ids = |side: usize| {
            arms.iter().flat_map(|arm| arm[side].tasks.keys().copied()).collect::<BTreeSet<_>>()
        };
        let paired = arms.is_empty() || (a != Setting::Choice.as_str() && !ids(0).is_disjoint(&ids(1)));
        let (tasks, arms) = line_up(arms, &ids(0) | &ids(1), paired);

        let coefficients = |drawn: &[usize]| {
            let rate = |arm: &Scores, side: usize| {
                mean_rate(drawn.iter().filter_map(|task| Some(arm[*task][side]?.graded)))
            };
            let rates: Vec<_> = arms.iter().filter_map(|arm| rate(arm, 0).zip(rate(arm, 1))).collect();
            [spearman(&rates), kendall(&rates)]
        };
        let tasks_of =
            |side: usize| (0..tasks).filter(|task| arms.iter().any(|arm| arm[*task][side].is_some())).count();
        let has_enough = tasks_of(0).min(tasks_of(1)) >= FEWEST_TASKS;

        let [spearman, kendall] = coefficients(&(0..tasks).collect::<Vec<_>>());
        let [of_spearman, of_kendall] =
            if spearman.is_some() && has_enough { bootstrap(tasks, coefficients) } else { [None; 2] };
        Self {
            a: a.to_owned(),
            b: b.to_owned(),
            arms: arms.len(),
            tasks,
            paired,
            spearman,
            spearman_low: of_spearman.map(|interval| interval.low),
            spearman_high: of_spearman.map(|interval| interval.high),
            kendall,
            kendall_low: of_kendall.map(|interval| interval.low),
            kendall_high: of_kendall.map(|interval| interval.high),
            cost_saving: saving(&arms).filter(|_| paired),
        }
    }
}

/// The number of tasks that count, and the scores on them of each arm that has some on both sides.
fn line_up(arms: &[[&Group<'_>; 2]], mut tasks: BTreeSet<&str>, paired: bool) -> (usize, Vec<Scores>) {
    let scores = |sides: &[&Group<'_>; 2], task: &str| {
        let both = sides.map(|side| side.tasks.get(task).copied().filter(|score| score.graded.trials > 0));
        if paired && both.iter().any(Option::is_none) { [None; 2] } else { both }
    };
    tasks.retain(|task| arms.iter().any(|sides| scores(sides, task).iter().any(Option::is_some)));

    let lined_up = arms.iter().map(|sides| tasks.iter().map(|task| scores(sides, task)).collect::<Scores>());
    let has_both = |arm: &Scores| (0..2).all(|side| arm.iter().any(|scores| scores[side].is_some()));
    (tasks.len(), lined_up.filter(has_both).collect())
}

fn saving(arms: &[Scores]) -> Option<f64> {
    let per_trial = |arm: &Scores, side: usize| {
        let scores = || arm.iter().filter_map(|scores| scores[side]);
        let cost = scores().map(|score| score.cost).sum::<Option<Money>>()?;
        Some(cost.usd() / scores().map(|score| f64::from(score.graded.trials)).sum::<f64>())
    };
    let costs =
        arms.iter().map(|arm| per_trial(arm, 0).zip(per_trial(arm, 1))).collect::<Option<Vec<_>>>()?;

    let savings: Vec<_> = costs.iter().filter(|(_, b)| *b > 0.0).map(|(a, b)| 1.0 - a / b).collect();
    (!savings.is_empty()).then(|| savings.iter().sum::<f64>() / savings.len() as f64)
}
