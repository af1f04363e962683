//! Whether a cheaper setting ranks the arms as a dearer one does, and what it saves.

use std::collections::BTreeSet;

use loopyard_core::Money;
use loopyard_stats::{bootstrap, kendall, mean_rate, spearman};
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
    /// The mean, over the arms that cost anything, of 1 − a's cost a trial / b's.
    pub cost_saving: Option<f64>,
}

/// For each task, an arm's scores in both settings, if it was graded in both.
type Paired = Vec<Option<[TaskScore; 2]>>;

impl Correlation {
    pub(crate) fn all(groups: &[Group<'_>]) -> Vec<Self> {
        let settings: BTreeSet<_> = groups.iter().map(|group| setting_order(group.setting)).collect();
        let pairs =
            settings.iter().flat_map(|a| settings.iter().filter(move |b| a < *b).map(move |b| (a.1, b.1)));
        pairs.map(|(a, b)| Self::between(groups, a, b)).collect()
    }

    fn between(groups: &[Group<'_>], a: &str, b: &str) -> Self {
        let (tasks, arms) = pair_up(groups, a, b);
        let coefficients = |drawn: &[usize]| {
            let rate = |arm: &Paired, side: usize| {
                mean_rate(drawn.iter().filter_map(|task| Some(arm[*task]?[side].graded)))
            };
            let rates: Vec<_> = arms.iter().filter_map(|arm| rate(arm, 0).zip(rate(arm, 1))).collect();
            [spearman(&rates), kendall(&rates)]
        };

        let [spearman, kendall] = coefficients(&(0..tasks).collect::<Vec<_>>());
        let [of_spearman, of_kendall] =
            if spearman.is_some() { bootstrap(tasks, coefficients) } else { [None; 2] };
        Self {
            a: a.to_owned(),
            b: b.to_owned(),
            arms: arms.len(),
            tasks,
            spearman,
            spearman_low: of_spearman.map(|interval| interval.low),
            spearman_high: of_spearman.map(|interval| interval.high),
            kendall,
            kendall_low: of_kendall.map(|interval| interval.low),
            kendall_high: of_kendall.map(|interval| interval.high),
            cost_saving: saving(&arms),
        }
    }
}

/// The number of tasks that some ranked arm has in both settings, and each such arm's scores on them.
fn pair_up(groups: &[Group<'_>], a: &str, b: &str) -> (usize, Vec<Paired>) {
    let ranked =
        |setting| groups.iter().filter(move |group| group.setting == setting && group.role().is_none());
    let arms: Vec<_> =
        ranked(a).filter_map(|left| Some([left, ranked(b).find(|right| right.arm == left.arm)?])).collect();

    let scores = |sides: &[&Group<'_>; 2], task: &str| {
        let [left, right] =
            sides.map(|side| side.tasks.get(task).copied().filter(|score| score.graded.trials > 0));
        Some([left?, right?])
    };
    let tasks: BTreeSet<_> = arms
        .iter()
        .flat_map(|sides| sides[0].tasks.keys().filter(|task| scores(sides, task).is_some()))
        .collect();

    let paired = arms.iter().map(|sides| tasks.iter().map(|task| scores(sides, task)).collect::<Paired>());
    (tasks.len(), paired.filter(|arm| arm.iter().any(Option::is_some)).collect())
}

fn saving(arms: &[Paired]) -> Option<f64> {
    let per_trial = |arm: &Paired, side: usize| {
        let scores = || arm.iter().flatten().map(|scores| scores[side]);
        let cost = scores().map(|score| score.cost).sum::<Option<Money>>()?;
        Some(cost.usd() / scores().map(|score| f64::from(score.graded.trials)).sum::<f64>())
    };
    let costs =
        arms.iter().map(|arm| per_trial(arm, 0).zip(per_trial(arm, 1))).collect::<Option<Vec<_>>>()?;

    let savings: Vec<_> = costs.iter().filter(|(_, b)| *b > 0.0).map(|(a, b)| 1.0 - a / b).collect();
    (!savings.is_empty()).then(|| savings.iter().sum::<f64>() / savings.len() as f64)
}
