//! A report's main figures as messages, for programs that would rather not read JSON.

use loopyard_api::pb;
use loopyard_report::{ArmSummary, Comparison, Correlation, Movement, Pair, Report};

fn estimate(value: Option<f64>, low: Option<f64>, high: Option<f64>) -> Option<pb::Estimate> {
    Some(pb::Estimate { value: value?, low, high })
}

fn number(count: Option<usize>) -> Option<f64> {
    count.map(|count| count as f64)
}

pub(super) fn of_report(report: Report) -> pb::AggregateResponse {
    pb::AggregateResponse {
        headline: report.headline,
        warnings: report.warnings,
        groups: report.arms.into_iter().map(of_arm).collect(),
        pairs: report.pairs.into_iter().map(of_pair).collect(),
        correlations: report.correlations.into_iter().map(of_correlation).collect(),
        report_json: String::new(),
    }
}

fn of_arm(arm: ArmSummary) -> pb::Group {
    pb::Group {
        trials: arm.trials,
        graded: arm.graded,
        dropped: arm.dropped,
        successes: arm.successes,
        ssr: estimate(arm.ssr, arm.ssr_low, arm.ssr_high),
        resolved_rate: estimate(arm.resolved_rate, arm.resolved_rate_low, arm.resolved_rate_high),
        rank: estimate(number(arm.rank), number(arm.rank_low), number(arm.rank_high)),
        cost_per_trial_usd: estimate(
            arm.cost_per_trial_usd,
            arm.cost_per_trial_low_usd,
            arm.cost_per_trial_high_usd,
        ),
        cost_per_success_usd: estimate(
            arm.cost_per_success_usd,
            arm.cost_per_success_low_usd,
            arm.cost_per_success_high_usd,
        ),
        billed_usd: arm.billed_usd,
        evoscore: estimate(arm.evolution.evoscore, arm.evolution.evoscore_low, arm.evolution.evoscore_high),
        name: arm.arm,
        keys: arm.keys,
        setting: arm.setting,
    }
}

fn of_pair(
    Pair {
        setting,
        a,
        b,
        tasks,
        difference,
        low,
        high,
        p,
        p_adjusted,
        p_these_tasks,
        p_these_tasks_adjusted,
        ..
    }: Pair,
) -> pb::Pair {
    let difference = estimate(Some(difference), Some(low), Some(high));
    pb::Pair {
        setting,
        a,
        b,
        tasks: tasks as u64,
        difference,
        p,
        p_adjusted,
        p_these_tasks,
        p_these_tasks_adjusted,
    }
}

pub(super) fn of_correlation(it: Correlation) -> pb::Correlation {
    pb::Correlation {
        groups: it.arms as u64,
        tasks: it.tasks as u64,
        spearman: estimate(it.spearman, it.spearman_low, it.spearman_high),
        kendall: estimate(it.kendall, it.kendall_low, it.kendall_high),
        reversed_pairs: estimate(number(it.reversed_pairs), it.reversed_pairs_low, it.reversed_pairs_high),
        a: it.a,
        b: it.b,
    }
}

pub(super) fn of_comparison(Comparison { arms, unmatched, doubts, .. }: Comparison) -> pb::CompareResponse {
    let movement = |it: Movement| pb::Movement {
        tasks: it.tasks as u64,
        ssr_before: it.ssr_before,
        ssr_after: it.ssr_after,
        difference: estimate(Some(it.difference), Some(it.low), Some(it.high)),
        p: it.p,
        p_adjusted: it.p_adjusted,
        p_these_tasks: it.p_these_tasks,
        p_these_tasks_adjusted: it.p_these_tasks_adjusted,
        is_regression: it.is_regression,
        cost_difference_usd: it
            .cost_usd
            .and_then(|cost| estimate(Some(cost.difference), cost.low, cost.high)),
        is_costlier: it.is_costlier,
        changes: it.changes,
        name: it.arm,
        setting: it.setting,
        gained: it.gained,
        lost: it.lost,
        changed_tasks: it.changed_tasks,
    };
    pb::CompareResponse {
        movements: arms.into_iter().map(movement).collect(),
        unmatched,
        doubts,
        comparison_json: String::new(),
    }
}
