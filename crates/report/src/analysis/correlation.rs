//! Whether two settings, metrics, agents or sweeps put the arms in the same order.

use std::collections::BTreeSet;

use loopyard_core::{Invalid, Metric, Money, Query, Row, Setting, text};
use loopyard_stats::{FEWEST_TASKS, bootstrap, kendall, mean, reversed, spearman};
use serde::Serialize;

use crate::{
    Aggregator,
    analysis::{
        aggregator::Closed,
        evolution::Runs,
        figure::ends,
        group::{Group, TaskScore, setting_order},
        pairs::MAX_ARMS,
    },
};

/// With more tasks than this, they are resampled in so many lots, which is as sound and takes no longer.
const MAX_LOTS: usize = 500;

/// How many reversed pairs are named.
const NAMED_PAIRS: usize = 20;

/// The agreement of two sides, such as two settings, over the ranked arms and the tasks that were graded in both.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Correlation {
    /// The first side.
    pub a: String,
    /// The second.
    pub b: String,
    /// How many arms are compared.
    pub arms: usize,
    /// How many tasks they are compared on.
    pub tasks: usize,
    /// Whether they are the same tasks on both sides. Sides with none in common each use their own.
    pub paired: bool,
    /// Spearman's coefficient of their figures.
    pub spearman: Option<f64>,
    /// The lower end of its 95% interval.
    pub spearman_low: Option<f64>,
    /// The upper end.
    pub spearman_high: Option<f64>,
    /// Kendall's tau-b of their figures.
    pub kendall: Option<f64>,
    /// The lower end of its 95% interval.
    pub kendall_low: Option<f64>,
    /// The upper end.
    pub kendall_high: Option<f64>,
    /// How many pairs of arms the sides put in opposite orders.
    pub reversed_pairs: Option<usize>,
    /// The lower end of its 95% interval.
    pub reversed_pairs_low: Option<f64>,
    /// The upper end.
    pub reversed_pairs_high: Option<f64>,
    /// The first of those pairs, each with the arm that is ahead on the first side first.
    pub reversed: Vec<[String; 2]>,
    /// How many of the arms call no model. Those count only if there is no other.
    pub baselines: usize,
    /// The figure that each side goes by.
    pub metrics: [Metric; 2],
    /// Each arm's figures.
    pub positions: Vec<Position>,
    /// The mean, over the arms that cost anything, of 1 − a's cost a trial / b's, if they are paired.
    pub cost_saving: Option<f64>,
    /// What has a verdict and is left out, since it lacks a figure, in sentences.
    pub left_out: Vec<String>,
}

/// One arm's figure on each side.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Position {
    /// The arm.
    pub arm: String,
    /// Its figure on the first side.
    pub a: f64,
    /// On the second.
    pub b: f64,
}

/// An arm's figure on each task that has one, by the task's number, in order.
type Figures = Vec<(u32, f64)>;

impl Aggregator {
    /// Whether its two sides put the groups that they share in the same order.
    pub fn correlation(self, metrics: [Metric; 2]) -> Result<Correlation, Invalid> {
        let closed = self.close();
        let [a, b] = [0, 1].map(|side| {
            Vec::from_iter(
                closed.groups.iter().filter(|it| it.side == side && it.role.is_none() && !it.stopped_early()),
            )
        });
        let has_stopped = |side| closed.groups.iter().any(|it| it.side == side && it.stopped_early());
        if (a.is_empty() && has_stopped(0)) || (b.is_empty() && has_stopped(1)) {
            return Err(Invalid(
                "every ranked arm of one side was stopped early, so that side has no order".into(),
            ));
        }
        for (side, metric) in [&a, &b].into_iter().zip(metrics) {
            if side.iter().all(|group| figures(&closed, group, metric).is_empty()) {
                return Err(Invalid(format!("no graded trial of a ranked arm tells its {metric}")));
            }
            let settings: BTreeSet<_> = side.iter().map(|group| group.setting.as_str()).collect();
            if settings.len() > 1 {
                return Err(Invalid(format!(
                    "each side must have one setting, and one has {}. Name the one to use",
                    Vec::from_iter(settings).join(" and ")
                )));
            }
        }
        if a.len().min(b.len()) > MAX_ARMS {
            return Err(Invalid(format!("at most {MAX_ARMS} groups can be put in order")));
        }

        let [first, second] = side_names(&closed.queries, metrics);
        let arms: Vec<_> = a
            .iter()
            .filter_map(|left| Some([*left, *b.iter().find(|right| right.arm == left.arm)?]))
            .collect();
        let correlation = Correlation::between(&closed, [&first, &second], &arms, metrics);
        Ok(Correlation {
            cost_saving: correlation.cost_saving.filter(|_| metrics[0] == metrics[1]),
            ..correlation
        })
    }
}

/// Each side, named by what it does not share with the other.
fn side_names(queries: &[Query], metrics: [Metric; 2]) -> [String; 2] {
    let words = |side: usize| {
        let Query { sweeps, filter, .. } = &queries[side.min(queries.len() - 1)];
        [
            sweeps.join(" and "),
            filter.settings.join(" and "),
            filter.models.join(" and "),
            metrics[side].to_string(),
        ]
    };
    [0, 1].map(|side| {
        let own = words(side)
            .into_iter()
            .zip(words(1 - side))
            .filter(|(own, other)| own != other && !own.is_empty());
        own.map(|(own, _)| own)
            .reduce(|a, b| format!("{a}, {b}"))
            .unwrap_or(["the first", "the second"][side].into())
    })
}

impl Correlation {
    /// Each two settings. Those that run tasks come first.
    pub(crate) fn all(closed: &Closed) -> Vec<Self> {
        let ranked =
            closed.groups.chunk_by(|a, b| a.setting == b.setting).filter(|groups| groups.len() <= MAX_ARMS);
        let ranked = ranked.map(|groups| {
            (
                &groups[0].setting,
                groups.iter().filter(|it| it.role.is_none() && !it.is_audit && !it.stopped_early()),
            )
        });
        let settings: Vec<_> = ranked.collect();

        let mut all = Vec::new();
        for (a, left) in &settings {
            for (b, right) in settings.iter().filter(|(b, _)| setting_order(a) < setting_order(b)) {
                let arms: Vec<_> = left
                    .clone()
                    .filter_map(|it| Some([it, right.clone().find(|other| other.arm == it.arm)?]))
                    .collect();
                all.push(Self::between(closed, [a, b], &arms, [Metric::Ssr; 2]));
            }
        }
        all.sort_by_key(|correlation| correlation.a == Setting::Choice.as_str());
        all
    }

    /// The agreement of two sides, from each arm's results on both.
    pub(crate) fn between(
        closed: &Closed,
        [a, b]: [&str; 2],
        arms: &[[&Group; 2]],
        metrics: [Metric; 2],
    ) -> Self {
        // A baseline does the same everywhere, so beside models it would only lift the agreement.
        let is_baseline = |[group, _]: &[&Group; 2]| group.calls_model == Some(false);
        let has_models = !arms.iter().all(is_baseline);
        let arms: Vec<_> = arms.iter().filter(|arm| !(has_models && is_baseline(arm))).copied().collect();
        let left_out = left_out(closed, &arms, metrics);

        let mut sides_of = vec![[false; 2]; closed.tasks.len()];
        for (side, group) in arms.iter().flat_map(|sides| sides.iter().enumerate()) {
            group.tasks.iter().for_each(|score| sides_of[score.task as usize][side] = true);
        }
        let is_of_one_kind = arms.iter().all(|[a, b]| a.is_choice() == b.is_choice());
        let paired = arms.is_empty() || (is_of_one_kind && sides_of.contains(&[true; 2]));

        let lined_up = arms.iter().map(|sides| {
            let both = [0, 1].map(|side| figures(closed, sides[side], metrics[side]));
            (sides, if paired { shared(both) } else { both })
        });
        let (arms, lined_up): (Vec<&[&Group; 2]>, Vec<[Figures; 2]>) =
            lined_up.filter(|(_, both)| both.iter().all(|it| !it.is_empty())).unzip();
        let lots = Lots::of(&lined_up, closed.tasks.len());

        let measures = |figures: &[(f64, f64)]| {
            let spearman = spearman(figures);
            [spearman, kendall(figures), spearman.map(|_| reversed(figures).count() as f64)]
        };
        let figures = lots.figures(&(0..lots.count).collect::<Vec<_>>());
        let [spearman, kendall, reversed_pairs] = measures(&figures);
        let [of_spearman, of_kendall, of_reversed] =
            match spearman.is_some() && lots.fewest_tasks >= FEWEST_TASKS {
                true => bootstrap(lots.count, |drawn| measures(&lots.figures(drawn))).map(ends),
                false => [(None, None); 3],
            };

        let name = |index: usize| arms[index][0].arm.clone();
        Self {
            a: a.to_owned(),
            b: b.to_owned(),
            arms: arms.len(),
            tasks: lots.tasks,
            paired,
            spearman,
            spearman_low: of_spearman.0,
            spearman_high: of_spearman.1,
            kendall,
            kendall_low: of_kendall.0,
            kendall_high: of_kendall.1,
            reversed_pairs: reversed_pairs.map(|count| count as usize),
            reversed_pairs_low: of_reversed.0,
            reversed_pairs_high: of_reversed.1,
            reversed: reversed(&figures).take(NAMED_PAIRS).map(|(a, b)| [name(a), name(b)]).collect(),
            baselines: arms.iter().filter(|arm| is_baseline(arm)).count(),
            metrics,
            positions: figures
                .iter()
                .enumerate()
                .map(|(index, &(a, b))| Position { arm: name(index), a, b })
                .collect(),
            cost_saving: saving(&arms).filter(|_| paired),
            left_out,
        }
    }
}

fn left_out(closed: &Closed, arms: &[[&Group; 2]], metrics: [Metric; 2]) -> Vec<String> {
    let mut sentences = Vec::new();
    for (group, metric) in arms.iter().flat_map(|sides| sides.iter().zip(metrics)) {
        let graded = group.graded().count();
        let lacking = graded.saturating_sub(figures(closed, group, metric).len());
        let sentence = format!(
            "{} has no {metric} for {lacking} of its {}, which are left out.",
            group.arm,
            text::count(graded, "task")
        );
        if lacking > 0 && !sentences.contains(&sentence) {
            sentences.push(sentence);
        }
    }
    sentences
}

pub(super) fn figures(closed: &Closed, group: &Group, metric: Metric) -> Figures {
    let of_tasks = |sum: fn(&TaskScore) -> Option<f64>| {
        group
            .graded()
            .filter_map(|task| Some((task.task, sum(task)? / f64::from(task.graded.trials))))
            .collect()
    };
    match metric {
        Metric::Ssr => of_tasks(|task| Some(task.graded.successes.into())),
        Metric::Cost => of_tasks(|task| task.cost.map(Money::usd)),
        Metric::Turns => of_tasks(|task| task.turns.map(f64::from)),
        Metric::Seconds => of_tasks(|task| task.millis.map(|millis| millis as f64 / 1000.0)),
        Metric::Reward => group.mean_rewards().collect(),
        Metric::Evoscore => {
            let scores =
                Runs::of(group).by_task(|run| run.evoscore(closed.gamma(group.side))).unwrap_or_default();
            scores.into_iter().map(|(task, score)| (closed.number_of(task), score)).collect()
        }
        Metric::SilentDecisions => {
            let of_task = |rows: &[Row]| {
                let counts: Vec<_> =
                    rows.iter().filter_map(|row| row.silent_decisions.map(f64::from)).collect();
                Some((closed.number_of(&rows[0].task), mean(&counts)?))
            };
            group.detailed.chunk_by(|a, b| a.task == b.task).filter_map(of_task).collect()
        }
    }
}

/// Only the tasks that have a figure on both sides.
fn shared([mut a, mut b]: [Figures; 2]) -> [Figures; 2] {
    let has = |figures: &Figures, task: u32| figures.binary_search_by_key(&task, |(task, _)| *task).is_ok();
    a.retain(|(task, _)| has(&b, *task));
    b.retain(|(task, _)| has(&a, *task));
    [a, b]
}

/// The tasks that count, in lots that are resampled whole.
struct Lots {
    count: usize,
    tasks: usize,
    /// The tasks of the side that has fewer.
    fewest_tasks: usize,
    /// For each lot and arm: the sum of its figures on each side, and then their number.
    sums: Vec<Vec<[f64; 4]>>,
}

impl Lots {
    fn of(arms: &[[Figures; 2]], all_tasks: usize) -> Self {
        let mut sides_of = vec![[false; 2]; all_tasks];
        for (side, figures) in arms.iter().flat_map(|sides| sides.iter().enumerate()) {
            figures.iter().for_each(|(task, _)| sides_of[*task as usize][side] = true);
        }
        let mut tasks = 0;
        let lot_of = sides_of.iter().map(|sides| {
            let lot = tasks % MAX_LOTS;
            tasks += usize::from(*sides != [false; 2]);
            lot
        });
        let lot_of: Vec<_> = lot_of.collect();

        let mut sums = vec![vec![[0.0; 4]; arms.len()]; tasks.min(MAX_LOTS)];
        for (arm, sides) in arms.iter().enumerate() {
            for (side, (task, figure)) in (0..2).flat_map(|side| sides[side].iter().map(move |it| (side, it)))
            {
                let sum = &mut sums[lot_of[*task as usize]][arm];
                (sum[side], sum[2 + side]) = (sum[side] + figure, sum[2 + side] + 1.0);
            }
        }
        let [a, b] = [0, 1].map(|side| sides_of.iter().filter(|sides| sides[side]).count());
        Self { count: sums.len(), tasks, fewest_tasks: a.min(b), sums }
    }

    /// The mean figure on each side, of each arm that has both in the lots that were drawn.
    fn figures(&self, drawn: &[usize]) -> Vec<(f64, f64)> {
        let mut totals = vec![[0.0; 4]; self.sums.first().map_or(0, Vec::len)];
        for lot in drawn {
            totals
                .as_flattened_mut()
                .iter_mut()
                .zip(self.sums[*lot].as_flattened())
                .for_each(|(total, sum)| *total += sum);
        }
        let whole = totals.into_iter().filter(|[.., a, b]| *a > 0.0 && *b > 0.0);
        whole.map(|[a, b, of_a, of_b]| (a / of_a, b / of_b)).collect()
    }
}

fn saving(arms: &[&[&Group; 2]]) -> Option<f64> {
    let per_trial = |[a, b]: &[&Group; 2], side: usize| {
        let scores = || a.shared_with(b).map(|both| both[side]);
        let cost = scores().map(|score| score.cost).sum::<Option<Money>>()?;
        Some(cost.usd() / scores().map(|score| f64::from(score.graded.trials)).sum::<f64>())
    };
    let costs =
        arms.iter().map(|arm| per_trial(arm, 0).zip(per_trial(arm, 1))).collect::<Option<Vec<_>>>()?;
    mean(&costs.iter().filter(|(_, b)| *b > 0.0).map(|(a, b)| 1.0 - a / b).collect::<Vec<_>>())
}
