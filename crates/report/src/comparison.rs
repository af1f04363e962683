//! How each arm has changed from one set of results to another, paired by task.

use std::collections::BTreeSet;

use loopyard_stats::{Paired, fewest_wins, holm, mean, paired};
use serde::{Deserialize, Serialize};

use crate::{
    Difference, LEVEL, Ledger,
    group::{Group, TaskScore},
};

/// An arm with more than this part of its trials ungraded may be failing in a way that no rate shows.
const MOST_UNGRADED: f64 = 0.1;

/// Two sets of results, side by side.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
}

/// How one arm did in the second set, beside the first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    /// The chance of so large a difference if nothing had changed.
    pub p: f64,
    /// The same, corrected for all the arms.
    pub p_adjusted: f64,
    /// Whether its rate is shown to have fallen.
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
}

impl Comparison {
    /// Whether some arm's rate is shown to have fallen.
    pub fn has_regression(&self) -> bool {
        self.arms.iter().any(|arm| arm.is_regression)
    }
}

impl Ledger {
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
        for old in sides.0 {
            let gap = |why: &str| format!("{} in {} {why}", old.arm, old.setting);
            let new = sides.1.iter().find(|new| is_match(old, new));
            let found = new.map(|new| Movement::of(&closed.tasks, old, new));
            let doubt = doubt(old, new.zip(found.as_ref().and_then(Option::as_ref)), sides.0.len());
            doubts.extend(doubt.map(|why| gap(&why) + "."));
            match found {
                Some(Some(movement)) => arms.push(movement),
                Some(None) => unmatched.push(gap("has no task that is the same, and has a verdict, in both")),
                None => unmatched.push(gap(&format!("is only in {before}"))),
            }
        }
        let new = sides.1.iter().filter(|new| !sides.0.iter().any(|old| is_match(old, new)));
        unmatched.extend(new.map(|new| format!("{} in {} is only in {after}", new.arm, new.setting)));

        let corrected = holm(&arms.iter().map(|arm| arm.p).collect::<Vec<_>>());
        for (arm, p) in arms.iter_mut().zip(corrected) {
            (arm.p_adjusted, arm.is_regression) = (p, p < LEVEL && arm.difference < 0.0);
        }
        Comparison { before, after, arms, unmatched, doubts }
    }
}

/// Why one of so many arms may have fallen unseen, as the rest of a sentence about it.
fn doubt(old: &Group, compared: Option<(&Group, &Movement)>, arms: usize) -> Option<String> {
    let Some((new, movement)) = compared else { return Some("was not compared".into()) };
    let [graded, ungraded] =
        new.tasks.iter().fold([0, 0], |[a, b], task| [a + task.graded.trials, b + task.ungraded]);

    if 2 * movement.tasks < old.tasks.len() {
        Some(format!("was compared on only {} of its {} tasks", movement.tasks, old.tasks.len()))
    } else if f64::from(ungraded) > MOST_UNGRADED * f64::from(graded + ungraded) {
        Some(format!("now has no verdict in {ungraded} of its {} trials", graded + ungraded))
    } else {
        let has_too_few = (movement.tasks as u64) < fewest_wins(LEVEL / arms as f64);
        (has_too_few && movement.difference < 0.0)
            .then(|| "fell, on too few tasks for any fall to be shown".into())
    }
}

impl Movement {
    fn of(ids: &[String], old: &Group, new: &Group) -> Option<Self> {
        let has_changed = |[a, b]: &[&TaskScore; 2]| a.version.zip(b.version).is_some_and(|(a, b)| a != b);
        let (changed, same): (Vec<_>, Vec<_>) = old.shared_with(new).partition(has_changed);

        let rates = |side: usize| same.iter().map(|both| both[side].graded.rate()).collect::<Vec<_>>();
        let differences: Vec<_> = same.iter().map(|[a, b]| b.graded.rate() - a.graded.rate()).collect();
        let Paired { difference, interval, p, .. } = paired(&differences)?;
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
            is_regression: false,
            cost_usd: costs.and_then(|costs| Difference::of(&costs)),
            gained: moved(1.0),
            lost: moved(-1.0),
            changed_tasks: changed.iter().map(id).collect(),
            unshared_tasks: old.graded().count() + new.graded().count() - 2 * (same.len() + changed.len()),
        })
    }
}
