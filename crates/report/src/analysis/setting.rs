//! What one setting's tasks can show, and which of them did the showing.

use loopyard_core::{Extras, Metric, Setting};
use loopyard_stats::{Cluster, detectable, fewest_wins, tasks_needed, wins_to_expect};
use serde::Serialize;

use crate::{
    LEVEL, Pair,
    analysis::{group::Group, pairs::MAX_ARMS},
};

/// The difference in a rate that people most often care about.
const USUAL_DIFFERENCE: f64 = 0.05;

/// How many of the tasks that separate the arms are listed.
const LISTED: usize = 10;

/// A grid has at most so many columns of tasks, which is about the pixels that it is drawn in.
const MAX_COLUMNS: usize = 500;

/// One setting, over all its arms.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SettingSummary {
    /// The setting.
    pub setting: String,
    /// What its arms are ranked by.
    pub ranked_by: Metric,
    /// The tasks that some arm has a verdict on.
    pub tasks: usize,
    /// Those that its typical pair of arms share.
    pub shared_tasks: Option<usize>,
    /// The smallest true difference in rate that this pair would show four times in five, once corrected, if any would be.
    pub detectable: Option<f64>,
    /// The same for one pair that was named beforehand, and so needs no correction.
    pub detectable_alone: Option<f64>,
    /// The difference that the next field is about.
    pub detect: f64,
    /// How many more tasks it would take to show that, once corrected.
    pub more_tasks_needed: Option<u64>,
    /// The tasks that no trial solved. Baselines count here and below only if there is no other arm.
    pub unsolved: Vec<String>,
    /// Those that every trial solved.
    pub always_solved: Vec<String>,
    /// Those on which the better and the worse half of the arms differ most.
    pub separating: Vec<Separating>,
    /// Each arm's result on each task, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grid: Option<TaskGrid>,
}

/// A task that tells the arms apart.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Separating {
    /// Its id.
    pub task: String,
    /// The rate on it of the half of the arms that do better in all.
    pub better_half: f64,
    /// That of the other half.
    pub worse_half: f64,
}

/// Each arm's result on each task, with the easiest tasks first.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TaskGrid {
    /// The arms, the best first.
    pub arms: Vec<String>,
    /// The first task of each column.
    pub tasks: Vec<String>,
    /// How many tasks a column sums.
    pub tasks_a_column: usize,
    /// For each arm and column: the successes, and the graded trials.
    pub cells: Vec<Vec<[u32; 2]>>,
    /// Where a column sums several tasks: every task, in the columns' order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub all_tasks: Vec<String>,
}

impl SettingSummary {
    pub(crate) fn is_choice(&self) -> bool {
        self.setting == Setting::Choice.as_str()
    }

    /// `groups` are the setting's, in the report's order, and `pairs` are all the report's.
    pub(crate) fn of(
        ids: &[String],
        groups: &[&Group],
        pairs: &[Pair],
        ranked_by: Metric,
        extras: Extras,
    ) -> Self {
        let setting = groups[0].setting.clone();
        let mut contenders: Vec<_> =
            groups.iter().copied().filter(|group| group.calls_model != Some(false)).collect();
        if contenders.is_empty() {
            contenders = groups.to_vec();
        }
        // Nothing can be said of a task that only the leaders met.
        let mut all = sums(ids, &contenders);
        for stopped in contenders.iter().filter(|group| group.stopped_early()) {
            let unmet = stopped.tasks.iter().filter(|score| score.graded.trials == 0);
            unmet.for_each(|score| all[score.task as usize] = Cluster::default());
        }
        contenders.retain(|group| !group.stopped_early() && group.graded().next().is_some());
        let tasks_where = |condition: fn(&Cluster) -> bool| {
            ids.iter()
                .zip(&all)
                .filter(|(_, it)| it.trials > 0 && condition(it))
                .map(|(id, _)| id.clone())
                .collect()
        };

        let contends =
            |arm: &String| contenders.len() < 2 || contenders.iter().any(|group| group.arm == *arm);
        let mut own: Vec<_> =
            pairs.iter().filter(|it| it.setting == setting && contends(&it.a) && contends(&it.b)).collect();
        own.sort_by(|a, b| a.spread.total_cmp(&b.spread));
        let typical = own.get(own.len() / 2);

        let (corrected, detect) =
            (LEVEL / pairs.len().max(1) as f64, extras.detect.unwrap_or(USUAL_DIFFERENCE));
        // The least that one arm can win a task by is one of its repeats.
        let repeats =
            groups.iter().flat_map(|group| &group.tasks).map(|task| task.graded.trials).max().unwrap_or(1);
        let gain_needed = |level| wins_to_expect(level) / f64::from(repeats);
        let least = |level| {
            let pair = typical.filter(|pair| pair.tasks as u64 >= fewest_wins(level))?;
            let least = detectable(pair.spread, pair.tasks as u64, level)?
                .max(gain_needed(level) / pair.tasks as f64);
            (least < 1.0).then_some(least)
        };
        Self {
            ranked_by,
            tasks: sums(ids, groups).iter().filter(|task| task.trials > 0).count(),
            shared_tasks: typical.map(|pair| pair.tasks),
            detectable: least(corrected),
            detectable_alone: least(LEVEL),
            detect,
            more_tasks_needed: typical.filter(|pair| pair.tasks > 1).and_then(|pair| {
                let floor = fewest_wins(corrected).max((gain_needed(corrected) / detect).ceil() as u64);
                Some(
                    tasks_needed(pair.spread, detect, corrected)?
                        .max(floor)
                        .saturating_sub(pair.tasks as u64),
                )
            }),
            unsolved: tasks_where(|task| task.successes == 0),
            always_solved: tasks_where(|task| task.successes == task.trials),
            separating: separating(ids, &mut contenders),
            grid: (extras.grid && groups.len() <= MAX_ARMS).then(|| TaskGrid::of(ids, groups)),
            setting,
        }
    }
}

/// Some groups' trials of each task, by its number.
fn sums(ids: &[String], groups: &[&Group]) -> Vec<Cluster> {
    let mut sums = vec![Cluster::default(); ids.len()];
    for score in groups.iter().flat_map(|group| &group.tasks) {
        sums[score.task as usize].successes += score.graded.successes;
        sums[score.task as usize].trials += score.graded.trials;
    }
    sums
}

fn separating(ids: &[String], groups: &mut [&Group]) -> Vec<Separating> {
    // A rate is not negative, so its bits are in its own order.
    let rate =
        |group: &Group| loopyard_stats::mean_rate(group.graded().map(|task| task.graded)).unwrap_or_default();
    groups.sort_by_cached_key(|group| std::cmp::Reverse(rate(group).to_bits()));

    let half = groups.len() / 2;
    let (better, worse) = (sums(ids, &groups[..half]), sums(ids, &groups[groups.len() - half..]));
    let both =
        ids.iter().zip(better.into_iter().zip(worse)).filter(|(_, (a, b))| a.trials > 0 && b.trials > 0);

    let mut gaps: Vec<_> =
        both.map(|(id, (a, b))| (id, a.rate(), b.rate())).filter(|(_, a, b)| a != b).collect();
    gaps.sort_by(|a, b| (b.1 - b.2).abs().total_cmp(&(a.1 - a.2).abs()));
    let listed = gaps.into_iter().take(LISTED);
    listed
        .map(|(task, better_half, worse_half)| Separating { task: task.clone(), better_half, worse_half })
        .collect()
}

impl TaskGrid {
    fn of(ids: &[String], groups: &[&Group]) -> Self {
        let all = sums(ids, groups);
        let mut order: Vec<_> = (0..ids.len()).filter(|task| all[*task].trials > 0).collect();
        order.sort_by(|a, b| all[*b].rate().total_cmp(&all[*a].rate()));
        let tasks_a_column = order.len().div_ceil(MAX_COLUMNS).max(1);

        let row = |group: &&Group| {
            let own = sums(ids, &[group]);
            let sum = |tasks: &[usize]| {
                tasks.iter().fold([0, 0], |[a, b], task| [a + own[*task].successes, b + own[*task].trials])
            };
            order.chunks(tasks_a_column).map(sum).collect()
        };
        Self {
            arms: groups.iter().map(|group| group.arm.clone()).collect(),
            tasks: order.iter().step_by(tasks_a_column).map(|task| ids[*task].clone()).collect(),
            tasks_a_column,
            cells: groups.iter().map(row).collect(),
            all_tasks: match tasks_a_column {
                1 => Vec::new(),
                _ => order.iter().map(|task| ids[*task].clone()).collect(),
            },
        }
    }

    /// Every task, from the easiest.
    pub(crate) fn every_task(&self) -> &[String] {
        if self.all_tasks.is_empty() { &self.tasks } else { &self.all_tasks }
    }
}
