//! How each arm has changed from one set of results to another, paired by task.

use std::collections::BTreeSet;

use loopyard_stats::{
    Cluster, MOST_UNGRADED, Paired, change_in_rate, change_on_these_tasks, holm, mean, paired, sign_flip,
};
use serde::Serialize;

use crate::{
    Aggregator, Difference, LEVEL, TIE,
    analysis::group::{Group, TaskScore},
};

/// A rise in cost is shown if its corrected p-value is below this. Half of it, and half of a rate's level, are the
/// chance that an unchanged model fails the gate.
const COST_LEVEL: f64 = 0.02;

/// A smaller rise in cost is not worth a word, however sure it is.
const LEAST_COST_RISE: f64 = 0.1;

/// A fall in a rate by the first is told of, shown or not. With one by the second, a night has not simply passed.
const NOTABLE_FALL: f64 = 0.02;
const LARGE_FALL: f64 = 0.1;

/// How the reason ends, for an arm that is not compared since an adaptive sweep stopped it.
pub(crate) const STOPPED: &str = "was stopped early";

/// Two sets of results, side by side.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    /// The first, which the second is measured against.
    pub before: String,
    /// The second.
    pub after: String,
    /// Each arm that both have, in each setting.
    pub arms: Vec<Movement>,
    /// Why each other arm could not be compared.
    pub unmatched: Vec<String>,
    /// What keeps it from being a pass, though it may show no fall, in sentences.
    pub doubts: Vec<String>,
    /// Whether some doubt is of results that are missing, and not only of how few trials there are.
    pub is_incomplete: bool,
}

/// How one arm did in the second set, beside the first.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Movement {
    /// Its name in the second.
    pub arm: String,
    /// Its name in the first, which is another only if each set has one arm.
    pub arm_before: String,
    /// The setting.
    pub setting: String,
    /// The tasks that have a verdict in both, and are the same in both. Every figure is of these alone.
    pub tasks: usize,
    /// Its rate in the first.
    pub ssr_before: f64,
    /// In the second.
    pub ssr_after: f64,
    /// The second, less the first.
    pub difference: f64,
    /// The lower end of its 95% interval, which is not corrected.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// The chance of so large a difference if nothing had changed on tasks like these.
    pub p: f64,
    /// The same, corrected for all the arms.
    pub p_adjusted: f64,
    /// The chance of so large a difference if nothing had changed on these very tasks, where repeats are evidence.
    pub p_these_tasks: f64,
    /// The same, corrected for all the arms.
    pub p_these_tasks_adjusted: f64,
    /// Whether its rate is shown to have fallen on these tasks.
    pub is_regression: bool,
    /// The change in a trial's cost at list price.
    pub cost_usd: Option<Difference>,
    /// The tasks whose rate rose.
    pub gained: Vec<String>,
    /// Those whose rate fell.
    pub lost: Vec<String>,
    /// Those that are left out, since they themselves have changed.
    pub changed_tasks: Vec<String>,
    /// How many more are left out, since only one set has a verdict on them.
    pub unshared_tasks: usize,
    /// The second's cost over the first's.
    pub cost_ratio: Option<f64>,
    /// The chance of so steady a change in cost if nothing had changed, corrected for all the arms.
    pub cost_p_adjusted: Option<f64>,
    /// Whether its cost is shown to have risen, by a tenth or more.
    pub is_costlier: bool,
    /// How its prompts or models differ, in sentences.
    pub changes: Vec<String>,
}

impl Comparison {
    /// Whether some arm's rate is shown to have fallen, or its cost to have risen.
    pub fn has_regression(&self) -> bool {
        self.arms.iter().any(|arm| arm.is_regression || arm.is_costlier)
    }

    /// Whether some arm's rate fell by ten points or more, whether or not that is shown to be more than chance.
    pub fn has_large_fall(&self) -> bool {
        self.arms.iter().any(|arm| arm.difference < TIE - LARGE_FALL)
    }
}

impl Aggregator {
    /// How its second side differs from its first. Groups are matched by name and setting, or if each side has only
    /// one name, by setting alone.
    pub fn comparison(self) -> Comparison {
        let closed = self.close();
        let [before, after] =
            [0, 1].map(|side| closed.queries.get(side).map(|it| it.sweeps.join(" and ")).unwrap_or_default());
        let sides = closed.groups.split_at(closed.groups.partition_point(|group| group.side == 0));

        let has_one_name =
            |groups: &[Group]| groups.iter().map(|group| &group.arm).collect::<BTreeSet<_>>().len() == 1;
        let by_setting_alone = has_one_name(sides.0) && has_one_name(sides.1);
        let is_match = |a: &Group, b: &Group| a.setting == b.setting && (by_setting_alone || a.arm == b.arm);

        let (mut arms, mut unmatched, mut doubts) = (Vec::new(), Vec::new(), closed.warnings.clone());
        let mut too_small = Vec::new();
        for old in sides.0 {
            let gap = |why: &str| format!("{} in {} {why}", old.arm, old.setting);
            let new = sides.1.iter().find(|new| is_match(old, new));
            if old.stopped_early() || new.is_some_and(Group::stopped_early) {
                doubts.extend(
                    (!old.stopped_early()).then(|| gap("is now stopped early, and was not compared.")),
                );
                unmatched.push(gap(STOPPED));
                continue;
            }
            let found = new.map(|new| Movement::of(&closed.tasks, old, new));
            let doubt = doubt(old, new.zip(found.as_ref().and_then(Option::as_ref)));
            let is_blind = |it: &Movement| {
                it.difference < 0.0 && new.is_some_and(|new| is_too_small(old, new, sides.0.len()))
            };
            if doubt.is_none() && found.iter().flatten().any(is_blind) {
                too_small.push(gap("fell, on too few trials for any fall to be shown."));
            }
            doubts.extend(doubt.map(|why| format!("{} in {} {why}.", new.unwrap_or(old).arm, old.setting)));
            match found {
                Some(Some(movement)) => arms.push(movement),
                Some(None) => unmatched.push(gap("has no task that is the same, and has a verdict, in both")),
                None => unmatched.push(gap(&format!("is only in {before}"))),
            }
        }
        let new = sides.1.iter().filter(|new| !sides.0.iter().any(|old| is_match(old, new)));
        unmatched.extend(new.map(|new| format!("{} in {} is only in {after}", new.arm, new.setting)));

        let corrected = holm(&arms.iter().map(|arm| arm.p).collect::<Vec<_>>());
        arms.iter_mut().zip(corrected).for_each(|(arm, p)| arm.p_adjusted = p);
        let corrected = holm(&arms.iter().map(|arm| arm.p_these_tasks).collect::<Vec<_>>());
        for (arm, p) in arms.iter_mut().zip(corrected) {
            (arm.p_these_tasks_adjusted, arm.is_regression) = (p, p < LEVEL && arm.difference < 0.0);
        }
        let corrected = holm(&arms.iter().filter_map(|arm| arm.cost_p_adjusted).collect::<Vec<_>>());
        for (arm, p) in arms.iter_mut().filter(|arm| arm.cost_p_adjusted.is_some()).zip(corrected) {
            (arm.cost_p_adjusted, arm.is_costlier) =
                (Some(p), p < COST_LEVEL && arm.cost_ratio >= Some(1.0 + LEAST_COST_RISE));
        }
        Comparison {
            before,
            after,
            arms,
            unmatched,
            is_incomplete: !doubts.is_empty(),
            doubts: [doubts, too_small].concat(),
        }
    }
}

/// Whether not even a fall from every trial to none would be shown, among so many arms.
fn is_too_small(old: &Group, new: &Group, arms: usize) -> bool {
    let collapse = |[a, b]: [&TaskScore; 2]| {
        [Cluster { successes: a.graded.trials, ..a.graded }, Cluster { successes: 0, ..b.graded }]
    };
    change_on_these_tasks(&old.shared_with(new).map(collapse).collect::<Vec<_>>()) >= LEVEL / arms as f64
}

/// Why an arm may have fallen unseen, as the rest of a sentence about it.
fn doubt(old: &Group, compared: Option<(&Group, &Movement)>) -> Option<String> {
    let Some((new, movement)) = compared else { return Some("was not compared".into()) };
    let [graded, ungraded] =
        new.tasks.iter().fold([0, 0], |[a, b], task| [a + task.graded.trials, b + task.ungraded]);

    if 2 * movement.tasks < old.tasks.len() {
        Some(format!("was compared on only {} of its {} tasks", movement.tasks, old.tasks.len()))
    } else if f64::from(ungraded) > MOST_UNGRADED * f64::from(graded + ungraded) {
        Some(format!("now has no verdict in {ungraded} of its {} trials", graded + ungraded))
    } else {
        None
    }
}

impl Movement {
    /// Whether its rate is shown to have changed on these tasks.
    pub(crate) fn has_changed(&self) -> bool {
        self.p_these_tasks_adjusted < LEVEL
    }

    pub(crate) fn has_notable_fall(&self) -> bool {
        self.difference < TIE - NOTABLE_FALL
    }

    fn of(ids: &[String], old: &Group, new: &Group) -> Option<Self> {
        let has_changed = |[a, b]: &[&TaskScore; 2]| a.version.zip(b.version).is_some_and(|(a, b)| a != b);
        let (changed, same): (Vec<_>, Vec<_>) = old.shared_with(new).partition(has_changed);

        let rates = |side: usize| same.iter().map(|both| both[side].graded.rate()).collect::<Vec<_>>();
        let differences: Vec<_> = same.iter().map(|[a, b]| b.graded.rate() - a.graded.rate()).collect();
        let Paired { difference, interval, .. } = paired(&differences)?;
        let trials: Vec<_> = same.iter().map(|both| both.map(|it| it.graded)).collect();
        let (p, p_these_tasks) = (change_in_rate(&trials), change_on_these_tasks(&trials));
        let (cost_ratio, cost_p_adjusted) = change_in_cost(&same).unzip();
        let costs =
            same.iter().map(|[a, b]| Some(b.mean_cost()? - a.mean_cost()?)).collect::<Option<Vec<_>>>();

        let id = |both: &[&TaskScore; 2]| ids[both[0].task as usize].clone();
        let moved = |sign: f64| {
            same.iter()
                .zip(&differences)
                .filter(|(_, it)| **it * sign > 0.0)
                .map(|(both, _)| id(both))
                .collect()
        };
        Some(Self {
            arm: new.arm.clone(),
            arm_before: old.arm.clone(),
            setting: new.setting.clone(),
            tasks: same.len(),
            ssr_before: mean(&rates(0))?,
            ssr_after: mean(&rates(1))?,
            difference,
            low: interval.low,
            high: interval.high,
            p,
            p_adjusted: p,
            p_these_tasks,
            p_these_tasks_adjusted: p_these_tasks,
            is_regression: false,
            cost_usd: costs.and_then(|costs| Difference::of(&costs)),
            cost_ratio,
            cost_p_adjusted,
            is_costlier: false,
            changes: new.makeup.changes_since(&old.makeup),
            gained: moved(1.0),
            lost: moved(-1.0),
            changed_tasks: changed.iter().map(id).collect(),
            unshared_tasks: old.graded().count() + new.graded().count() - 2 * (same.len() + changed.len()),
        })
    }
}

/// The ratio of the costs, and its p-value. Each task counts by its own relative change, or the dearest would decide.
fn change_in_cost(tasks: &[[&TaskScore; 2]]) -> Option<(f64, f64)> {
    let (mut sums, mut changes) = ([0.0; 2], Vec::new());
    for [a, b] in tasks {
        let (before, after) = (a.mean_cost()?, b.mean_cost()?);
        let usual = (a.cost? + b.cost?).usd() / (f64::from(a.graded.trials) + f64::from(b.graded.trials));
        sums = [sums[0] + before, sums[1] + after];
        changes.extend((usual > 0.0).then(|| (after - before) / usual));
    }

    // Most tasks may have grown cheaper while a few lift the sum. That shows no rise.
    let ratio = (sums[0] > 0.0).then(|| sums[1] / sums[0])?;
    let agrees = (ratio - 1.0) * changes.iter().sum::<f64>() > 0.0;
    Some((ratio, if agrees { sign_flip(&changes) } else { 1.0 }))
}
