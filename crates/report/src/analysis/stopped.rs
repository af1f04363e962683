//! Estimates what the arms that were stopped early would have scored on all their tasks.

use std::collections::BTreeMap;

use loopyard_core::RaceMetric;
use loopyard_stats::{PartlyRun, Span, full_mean};

use crate::{
    ArmSummary, LEVEL,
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

/// It is `None` for a task that has a verdict and no such score. Nobody knows then which of the unmet tasks would have one.
fn partly_run(task: &TaskScore, scores: &BTreeMap<u32, f64>) -> Option<PartlyRun> {
    let graded = task.graded.trials;
    let sum = if graded == 0 { 0.0 } else { scores.get(&task.task)? * f64::from(graded) };
    Some(PartlyRun { sum, graded, left: task.ungraded, earlier_rate: task.history_rate.map(f64::from) })
}
