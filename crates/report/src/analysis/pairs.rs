//! Which arms are shown to differ, and the ranks that follow from that.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroUsize,
    panic, thread,
};

use loopyard_core::Metric;
use loopyard_stats::{Paired, Span, change_on_these_tasks, holm, paired};
use serde::Serialize;

use crate::{
    ArmSummary, LEVEL, TIE,
    analysis::{evolution::Runs, group::Group},
};

/// More arms in one setting than this, as when trials are grouped by task, are not compared two by two.
pub(crate) const MAX_ARMS: usize = 200;

/// Fewer pairs than this are not worth a thread.
const LEAST_PAIRS_A_THREAD: usize = 256;

/// How one arm stands to another, on the tasks that both have a verdict on.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Pair {
    /// The setting.
    pub setting: String,
    /// The arm that the report lists first.
    pub a: String,
    /// The other.
    pub b: String,
    /// How many tasks they share.
    pub tasks: usize,
    /// The mean over those of a's figure less b's.
    pub difference: f64,
    /// The lower end of its 95% interval, which is not corrected.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// The chance of so large a difference between arms that are alike on tasks like these.
    pub p: f64,
    /// The same, corrected for all the report's pairs.
    pub p_adjusted: f64,
    /// The chance of so large a difference in rate between arms that are alike on these very tasks.
    pub p_these_tasks: Option<f64>,
    /// The same, corrected for all the report's pairs.
    pub p_these_tasks_adjusted: Option<f64>,
    /// The standard deviation of one task's difference.
    pub spread: f64,
}

impl Pair {
    /// Whether the two are shown to differ on tasks like these.
    pub fn differs(&self) -> bool {
        self.p_adjusted < LEVEL
    }

    /// Whether they are shown to differ on these very tasks, where repeats are evidence.
    pub fn differs_on_these_tasks(&self) -> bool {
        self.p_these_tasks_adjusted.is_some_and(|p| p < LEVEL)
    }

    /// The better arm and the worse.
    pub(crate) fn winner_and_loser(&self) -> [&str; 2] {
        if self.difference > 0.0 { [&self.a, &self.b] } else { [&self.b, &self.a] }
    }

    pub(crate) fn of_rates(groups: &[&Group]) -> Vec<Self> {
        Self::all(groups, |a, b| {
            let trials: Vec<_> =
                groups[a].shared_with(groups[b]).map(|both| both.map(|it| it.graded)).collect();
            let has_repeats = trials.iter().flatten().any(|side| side.trials > 1);
            let differences = trials.iter().map(|[a, b]| a.rate() - b.rate()).collect();
            (differences, Evidence::Trials(has_repeats.then(|| change_on_these_tasks(&trials))))
        })
    }

    pub(crate) fn of_evoscores(groups: &[&Group], gamma: f64) -> Vec<Self> {
        let scores =
            groups.iter().map(|group| Runs::of(group).by_task(|run| run.evoscore(gamma)).unwrap_or_default());
        let scores: Vec<_> = scores.collect();
        Self::all(groups, |a, b| {
            let differences = scores[a].iter().filter_map(|(task, score)| Some(score - scores[b].get(task)?));
            (differences.collect(), Evidence::Tasks)
        })
    }

    /// Rewards are scaled by their span for the test, which takes differences from -1 to 1.
    pub(crate) fn of_rewards(groups: &[&Group]) -> Vec<Self> {
        let rewards: Vec<_> = groups.iter().map(|group| BTreeMap::from_iter(group.mean_rewards())).collect();
        let width = Span::default().with(rewards.iter().flat_map(BTreeMap::values).copied()).width();

        let mut pairs = Self::all(groups, |a, b| {
            let difference = |(task, reward): (&u32, &f64)| Some((reward - rewards[b].get(task)?) / width);
            (rewards[a].iter().filter_map(difference).collect(), Evidence::Tasks)
        });
        for pair in &mut pairs {
            for figure in [&mut pair.difference, &mut pair.low, &mut pair.high, &mut pair.spread] {
                *figure *= width;
            }
        }
        pairs
    }

    /// Each two groups of a setting, from their differences by their indices. The groups are in order of setting.
    fn all(
        groups: &[&Group],
        differences: impl Fn(usize, usize) -> (Vec<f64>, Evidence) + Sync,
    ) -> Vec<Self> {
        let tested: Vec<_> = (0..groups.len())
            .filter(|index| !groups[*index].is_audit && !groups[*index].stopped_early())
            .collect();
        let settings = tested
            .chunk_by(|a, b| groups[*a].setting == groups[*b].setting)
            .filter(|it| it.len() <= MAX_ARMS);
        let couples = settings.flat_map(|arms| {
            (0..arms.len()).flat_map(move |first| arms[first + 1..].iter().map(move |b| (arms[first], *b)))
        });

        let pair = |(a, b): (usize, usize)| {
            let (differences, evidence) = differences(a, b);
            let Paired { difference, interval, p, spread } = paired(&differences)?;
            let (setting, a, b) = (groups[a].setting.clone(), groups[a].arm.clone(), groups[b].arm.clone());
            Some(Self {
                setting,
                a,
                b,
                tasks: differences.len(),
                difference,
                low: interval.low,
                high: interval.high,
                p,
                p_adjusted: p,
                p_these_tasks: match evidence {
                    Evidence::Trials(own) => own.or(Some(p)),
                    Evidence::Tasks => None,
                },
                p_these_tasks_adjusted: None,
                spread,
            })
        };
        let mut pairs = on_all_cores(&Vec::from_iter(couples), pair);

        let corrected = holm(&pairs.iter().map(|pair| pair.p).collect::<Vec<_>>());
        pairs.iter_mut().zip(corrected).for_each(|(pair, p)| pair.p_adjusted = p);
        let corrected = holm(&pairs.iter().filter_map(|pair| pair.p_these_tasks).collect::<Vec<_>>());
        pairs.iter_mut().zip(corrected).for_each(|(pair, p)| pair.p_these_tasks_adjusted = Some(p));
        pairs
    }
}

/// The pairs of some couples of groups, in order. With a hundred arms they are most of a report's work.
fn on_all_cores(
    couples: &[(usize, usize)],
    pair: impl Fn((usize, usize)) -> Option<Pair> + Sync,
) -> Vec<Pair> {
    let pairs = &|some: &[(usize, usize)]| some.iter().copied().filter_map(&pair).collect::<Vec<_>>();
    if couples.len() <= LEAST_PAIRS_A_THREAD {
        return pairs(couples);
    }
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let shares = couples.chunks(couples.len().div_ceil(cores).max(LEAST_PAIRS_A_THREAD));
    thread::scope(|scope| {
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || pairs(share))).collect();
        threads
            .into_iter()
            .flat_map(|it| it.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}

/// What a figure lets two arms be compared by.
enum Evidence {
    /// One value a task.
    Tasks,
    /// Each trial too, with the p-value that they give if there are repeats. With none, the two tests are one.
    Trials(Option<f64>),
}

/// Which of a setting's arms have a rank. Beside an arm that calls a model, a baseline has none.
fn is_ranked_among(arms: &[ArmSummary]) -> impl Fn(&ArmSummary) -> bool + Copy + use<> {
    let has_models = arms.iter().any(|arm| !arm.is_baseline());
    move |arm| arm.role.is_none() && arm.graded > 0 && arm.dropped == 0 && !(has_models && arm.is_baseline())
}

/// What a setting's arms are ranked by, unless an adaptive sweep chose that.
pub(crate) fn usual_metric(arms: &[ArmSummary]) -> Metric {
    let is_ranked = is_ranked_among(arms);
    let mut ranked = arms.iter().filter(|arm| is_ranked(arm)).peekable();
    let evolves = ranked.peek().is_some() && ranked.all(|arm| arm.evolution.evoscore.is_some());
    if evolves { Metric::Evoscore } else { Metric::Ssr }
}

/// Ranks one setting's arms by a metric, given the pairs of that.
///
/// An arm may have any place that no shown difference rules out, so all the intervals hold together.
pub(crate) fn rank(arms: &mut [ArmSummary], metric: Metric, pairs: &[Pair]) {
    let is_ranked = is_ranked_among(arms);
    let figure = |arm: &ArmSummary| arm.ranking_figure(metric).filter(|_| is_ranked(arm));
    let mut figures: Vec<_> = arms.iter().filter_map(figure).collect();
    figures.sort_by(|a, b| b.total_cmp(a));

    // For each ranked arm: how many are shown to be better, and how many worse.
    let mut shown: HashMap<_, _> =
        arms.iter().filter(|arm| is_ranked(arm)).map(|arm| (arm.arm.clone(), [0, 0])).collect();
    for pair in pairs.iter().filter(|it| it.setting == arms[0].setting && it.differs()) {
        let [winner, loser] = pair.winner_and_loser();
        if [loser, winner].iter().all(|arm| shown.contains_key(*arm)) {
            for (index, arm) in [loser, winner].into_iter().enumerate() {
                shown.entry(arm.into()).or_default()[index] += 1;
            }
        }
    }

    for arm in arms {
        let Some((own, [better, worse])) = figure(arm).zip(shown.get(&arm.arm).copied()) else { continue };
        let rank = 1 + figures.partition_point(|other| *other > own + TIE);
        (arm.rank, arm.rank_low, arm.rank_high) =
            (Some(rank), Some(rank.min(1 + better)), Some(rank.max(figures.len() - worse)));
    }
}
