//! What a report claims, and what it keeps apart.

use loopyard_core::{Metric, ModelUse, Query, RewardRule};
use loopyard_report::{Aggregator, read_harbor_trial, read_swe_bench_run};
use serde_json::json;

use super::*;

/// An arm's trials of so many tasks, of which it solves the first few.
fn solving(arm: &str, solved: usize, tasks: usize, dollars: f64) -> Vec<Row> {
    (0..tasks).map(|task| row(arm, &format!("t{task}"), Some(task < solved), Some(dollars))).collect()
}

fn source(value: serde_json::Value) -> Source {
    Source::new(Path::new("file.json"), Ok(value.to_string().into())).unwrap()
}

#[test]
fn the_headline_names_the_best_arm_though_it_is_not_ranked_and_a_free_one_as_the_cheapest() {
    let solo = solving("solo", 10, 10, 0.0).into_iter().map(|row| Row { role: Some(Role::Reference), ..row });

    let headline = report(&[solo.collect(), solving("controlled", 8, 10, 1.0)].concat()).headline;

    assert!(
        headline[0].starts_with("solo, which is not ranked, has the highest success rate, 100.0%"),
        "{headline:?}"
    );
    assert!(
        headline[0].contains("controlled is 80.0%") && headline[2].contains("cheapest with solo"),
        "{headline:?}"
    );
}

#[test]
fn a_lead_that_is_shown_is_not_then_called_too_small_to_show() {
    let headline = report(&[solving("a", 15, 15, 1.0), solving("b", 9, 15, 1.0)].concat()).headline;

    assert!(
        headline[0].contains("is shown to be better") && headline[1].contains("is often missed"),
        "{headline:?}"
    );
}

#[test]
fn repeats_show_a_difference_on_these_tasks_and_not_on_tasks_like_them() {
    let once = [solving("a", 3, 3, 1.0), solving("b", 0, 3, 1.0)].concat();

    let report = report(&[once.clone(), once.clone(), once].concat());

    assert!(report.pairs[0].differs_on_these_tasks() && !report.pairs[0].differs());
    assert!(
        report.headline[0].ends_with("is shown to beat b on these tasks, though not on tasks like them.")
    );
}

#[test]
fn an_arm_with_no_verdict_is_in_neither_half_and_a_mean_reward_stays_in_its_range() {
    let rewarded =
        solving("a", 1, 2, 1.0).into_iter().map(|row| Row { reward: row.success.map(f64::from), ..row });
    let ungraded = vec![row("c", "t0", None, None)];

    let report = report(&[rewarded.collect(), solving("b", 0, 2, 1.0), ungraded].concat());

    assert_eq!(report.settings[0].separating[0].task, "t0");
    assert_eq!(report.arms[0].mean_reward.map(|it| (it.low, it.high)), Some((Some(0.0), Some(1.0))));
}

#[test]
fn two_versions_of_a_task_are_two_tasks_and_arms_meet_only_on_the_same() {
    let version =
        |arm, hash: &str, success| Row { task_hash: Some(hash.into()), ..row(arm, "t", Some(success), None) };

    let report =
        report(&[version("a", "lax", true), version("a", "hard", false), version("b", "hard", false)]);

    assert_eq!((report.tasks, report.pairs[0].tasks, report.pairs[0].difference), (2, 1, 0.0));
}

#[test]
fn a_correlation_leaves_baselines_out_and_tells_of_tasks_that_lack_a_figure() {
    let mut aggregator = Aggregator::new(Query::default());
    for side in 0..2 {
        for (solved, arm) in ["a", "b", "c", "reference"].into_iter().enumerate() {
            for mut row in solving(arm, solved, 4, solved as f64 + 1.0) {
                row.loop_name = Some("any".into());
                row.models.extend((arm != "reference").then(|| ("agent".into(), ModelUse::default())));
                row.cost = row.cost.filter(|_| (arm, row.task.as_str()) != ("a", "t0"));
                aggregator.add(row, "");
            }
        }
        (side == 0).then(|| aggregator.turn_to(Query::default()));
    }

    let found = aggregator.correlation([Metric::Cost, Metric::Ssr]).unwrap();

    assert_eq!((found.arms, found.baselines), (3, 0));
    assert_eq!(found.left_out, ["a has no cost for 1 of its 4 tasks, which are left out."]);
}

#[test]
fn an_imported_outage_is_ungraded_in_any_release_of_harbor() {
    let stop = |kind: &str| {
        let trial = json!({
            "task_name": "t", "trial_name": "t__a", "agent_info": {"name": "agent"},
            "verifier_result": {"rewards": {"reward": 0}}, "exception_info": {"exception_type": kind, "exception_message": ""},
        });
        let row = read_harbor_trial(&source(trial), &RewardRule::default()).unwrap().row;
        (row.stop.unwrap(), row.success)
    };

    for kind in [
        "ApiUsageLimitError",
        "RateLimitError",
        "Timeout",
        "NetworkConnectionError",
        "EnvironmentStartTimeoutError",
    ] {
        assert_eq!(stop(kind), (Stop::Error, None), "{kind}");
    }
    let graded = ["AgentTimeoutError", "AgentSafetyRefusalError", "NonZeroAgentExitCodeError"].map(stop);
    assert_eq!(graded, [Stop::Limit, Stop::Filtered, Stop::Violation].map(|stop| (stop, Some(false))));
}

#[test]
fn an_instance_that_swe_benchs_cloud_has_not_graded_is_kept_and_is_ungraded() {
    let run = json!({
        "resolved_ids": ["a-1"], "unresolved_ids": ["a-2"], "pending_ids": ["a-3"], "failed_ids": ["a-4"],
        "submitted_ids": ["a-1", "a-2", "a-3", "a-4", "a-5"],
    });

    let (rows, _) = read_swe_bench_run(&source(run)).unwrap();

    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row.success)),
        [Some(true), Some(false), None, None, None]
    );
}
