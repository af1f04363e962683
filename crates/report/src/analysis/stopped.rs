//! Estimates what the arms that were stopped early would have scored on all their tasks, and notices wrong stops.

use std::collections::BTreeMap;

use loopyard_core::{Filter, Query, RaceMetric};
use loopyard_stats::{PartlyRun, Span, full_mean};

use crate::{
    ArmSummary, LEVEL, TIE,
    analysis::{
        aggregator::Closed,
        correlation::figures,
        group::{Group, TaskScore},
    },
};

pub(crate) fn add_estimates(arms: &mut [(ArmSummary, &Group)], closed: &Closed) {
    // Pooled arms were stopped at different places, so the trials that are left are not like those that were run.
    let needs_one = |group: &Group| group.stopped_early() && !group.pools_arms;
    if !closed.groups.iter().any(needs_one) {
        return;
    }
    for metric in [RaceMetric::Ssr, RaceMetric::Reward, RaceMetric::Evoscore] {
        let scores = |group| BTreeMap::from_iter(figures(closed, group, metric.into()));
        let span = Span::default().with(closed.groups.iter().flat_map(|group| scores(group).into_values()));

        for (arm, group) in arms.iter_mut().filter(|(_, group)| needs_one(group)) {
            let scores = scores(group);
            let tasks: Option<Vec<_>> = group.tasks.iter().map(|task| partly_run(task, &scores)).collect();
            if let Some((mean, interval)) = tasks.and_then(|tasks| full_mean(&tasks, span, LEVEL)) {
                arm.set_estimate(metric, mean, interval);
            }
        }
    }
}

/// Warns of each arm that was ruled out, and that its results now put among the best. Its setting then has no winners.
pub(crate) fn find_wrong_stops(arms: &mut [(ArmSummary, &Group)], query: &Query) -> Vec<String> {
    // On other trials than those of its race, an arm that lost may well be the better one.
    if query.sweeps.len() > 1 || query.filter != Filter::default() || !query.group_by.is_empty() {
        return Vec::new();
    }

    let is_wrong = |(arm, group): &&(ArmSummary, &Group)| {
        let metric = group.raced_on.unwrap_or_default();
        let Some((top, [least, _])) = group.ruled_out_of.zip(arm.estimated_range(metric)) else {
            return false;
        };
        let is_kept = |other: &&ArmSummary| {
            let is_ranked = other.role.is_none() && !other.is_baseline();
            other.setting == arm.setting && is_ranked && (other.is_winner || other.dropped == 0)
        };
        let is_worse = |other: &&ArmSummary| {
            let most = other.estimated_range(metric).map(|[_, most]| most);
            let whole = other.ranking_figure(metric.into()).filter(|_| other.lacking() == 0);
            most.or(whole).is_some_and(|most| most + TIE < least)
        };
        let (worse, rest): (Vec<_>, Vec<_>) =
            arms.iter().map(|(other, _)| other).filter(is_kept).partition(is_worse);
        !worse.is_empty() && rest.len() < top
    };
    let wrong: Vec<_> =
        arms.iter().filter(is_wrong).map(|(arm, _)| (arm.arm.clone(), arm.setting.clone())).collect();

    for (arm, _) in arms {
        arm.is_winner &= wrong.iter().all(|(_, setting)| *setting != arm.setting);
    }
    let warning = |(arm, setting)| {
        format!(
            "{arm} was ruled out in {setting}, and now looks better than an arm that was kept. A retry, a regrade or a \
             ruling can cause that. To run it after all, remove `[adaptive]` and use `run --reuse`."
        )
    };
    wrong.into_iter().map(warning).collect()
}

/// It is `None` for a task that has a verdict and no such score. Nobody knows then which of the unmet tasks would have one.
fn partly_run(task: &TaskScore, scores: &BTreeMap<u32, f64>) -> Option<PartlyRun> {
    let graded = task.graded.trials;
    let sum = if graded == 0 { 0.0 } else { scores.get(&task.task)? * f64::from(graded) };
    Some(PartlyRun {
        sum,
        graded,
        left: task.ungraded,
        lost: task.lost,
        earlier_rate: task.history_rate.map(f64::from),
    })
}
