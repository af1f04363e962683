//! How reports, comparisons and correlations travel as the API's messages. Nothing is lost either way.

use loopyard_api::{Malformed, Wire, message, pb, required};

use crate::*;

message!(Report => AggregateResponse {
    headline, warnings, pairs, correlations, sweep, name, tasks, questions, has_categories, rules,
    evoscore_pairs, settings, agent_correlations, shortcuts, effects, missed_by_all, savings, addition_effects,
    datasets, reward_pairs, leaderboard,
} { arms => groups } unset { report_json });
message!(ArmSummary => Group {
    keys, setting, trials, graded, successes, billed_usd, dropped, role, calls_model, coverage, ssr_worst,
    ssr_best, mean_reward, stops, failures, tries, stability, evolution, is_audit, audit, behaviour, pairing,
    cost_by_role_usd, on_frontier, unpriced_calls, tampered, exceptions,
    flagged_successes, unflagged_ssr, ruled_cheats, flags, causes, is_winner,
} { arm => name, agent_errors => mishaps } estimates {
    ssr = (ssr, ssr_low, ssr_high), rank = (rank, rank_low, rank_high),
    estimated_ssr = (estimated_ssr, estimated_ssr_low, estimated_ssr_high),
    estimated_reward = (estimated_reward, estimated_reward_low, estimated_reward_high),
    estimated_evoscore = (estimated_evoscore, estimated_evoscore_low, estimated_evoscore_high),
    resolved_rate = (resolved_rate, resolved_rate_low, resolved_rate_high),
    cost_per_trial_usd = (cost_per_trial_usd, cost_per_trial_low_usd, cost_per_trial_high_usd),
    cost_per_success_usd = (cost_per_success_usd, cost_per_success_low_usd, cost_per_success_high_usd),
    invalid_rate = (invalid_rate, invalid_rate_low, invalid_rate_high),
    successes_per_usd = (successes_per_usd, successes_per_usd_low, successes_per_usd_high),
} copies { evoscore = evoscore_of });
message!(Pair => Pair {
    setting, a, b, tasks, p, p_adjusted, p_these_tasks, p_these_tasks_adjusted, spread,
} estimates { difference = (difference, low, high) });
message!(Correlation => Correlation {
    a, b, tasks, paired, reversed, baselines, metrics, positions, cost_saving, left_out,
} { arms => groups } estimates {
    spearman = (spearman, spearman_low, spearman_high), kendall = (kendall, kendall_low, kendall_high),
    reversed_pairs = (reversed_pairs, reversed_pairs_low, reversed_pairs_high),
});
message!(Comparison => CompareResponse { unmatched, doubts, before, after, is_incomplete } { arms => movements } unset { comparison_json });
message!(Movement => Movement {
    setting, tasks, ssr_before, ssr_after, is_regression, gained, lost, changed_tasks, is_costlier, changes, p,
    p_adjusted, p_these_tasks, p_these_tasks_adjusted, unshared_tasks, cost_ratio, cost_p_adjusted,
} {
    arm => name, cost_usd => cost_difference_usd, arm_before => name_before,
} estimates { difference = (difference, low, high) });
message!(Tries => Tries { k, pass_at_k, pass_all_k });
message!(EvolutionMetrics => EvolutionMetrics {
    regressions_per_trial, curve, regressed_by_round, by_gamma, tests_set_aside,
} estimates {
    evoscore = (evoscore, evoscore_low, evoscore_high),
    zero_regression_rate = (zero_regression_rate, zero_regression_rate_low, zero_regression_rate_high),
    zero_regression_rate_by_count = (zero_regression_rate_by_count, zero_regression_rate_by_count_low, zero_regression_rate_by_count_high),
    solved_rate = (solved_rate, solved_rate_low, solved_rate_high),
});
message!(AtGamma => AtGamma { gamma, evoscore, rank });
message!(AuditSummary => AuditSummary {
    audited, silent_decisions, dropped_requirements, measuring_cost_usd, by_key,
});
message!(ByKey => ByKey { recall, precision, dropped_found, beyond_key, cost_usd, seconds });
message!(Missed => MissedItem { task, id, description });
message!(Behaviour => Behaviour { trials, conduct });
message!(Pairing => Pairing { controller, agent });
message!(AgentCorrelation => AgentCorrelation { setting, correlation });
message!(SettingSummary => SettingSummary {
    setting, ranked_by, tasks, shared_tasks, detectable, detectable_alone, detect, more_tasks_needed, unsolved,
    always_solved, separating, grid,
});
message!(Separating => SeparatingTask { task, better_half, worse_half });
message!(TaskGrid => TaskGrid { arms, tasks, tasks_a_column, cells, all_tasks });
message!(Position => Position { arm, a, b });
message!(Effect => Effect {
    setting, options, with, without, tasks, evoscore, regressions, cost_usd,
});
message!(AdditionEffect => AdditionEffect {
    setting, key, value, baseline, with, without, tasks, difference, p_adjusted, cost_usd,
});
message!(Savings => Savings { trials, share, cost_usd });
message!(Standings => Standings { sources, metric, board, left_out, newcomers });
message!(BoardEntry => BoardEntry { arm, score });
message!(Placement => Placement {
    arm, place, place_low, place_high, is_among_ties, has_ended,
} estimates { score = (score, score_low, score_high) });
message!(Shortcut => Shortcut { shortcut, accuracy });
message!(Figure => Estimate { low, high } { mean => value });
message!(Difference => Estimate { low, high } { difference => value });

/// A group has its EvoScore among its main figures too.
fn evoscore_of(arm: &ArmSummary) -> Option<pb::Estimate> {
    let EvolutionMetrics { evoscore, evoscore_low, evoscore_high, .. } = arm.evolution;
    (evoscore, evoscore_low, evoscore_high).to_wire()
}
