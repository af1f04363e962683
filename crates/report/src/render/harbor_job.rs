//! A sweep's results as the files of a Harbor job, which Harbor's viewer and its other tools read.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use loopyard_core::{Arm, Digest, Money, Rewards, Row, Stop, Usage, Verdict};
use serde_json::{Value, json};

/// What Harbor calls the set of a task that is in none.
const NO_DATASET: &str = "adhoc";

/// A trial's `config.json`.
pub fn trial_config(row: &Row, name: &str) -> Value {
    json!({"task": {"path": row.task, "source": dataset(row)}, "trial_name": name, "agent": agent_config(row)})
}

/// A trial's `result.json`. `uri` is that of its folder.
pub fn trial_result(row: &Row, name: &str, uri: &str) -> Value {
    let model = model(row).map(|model| match model.split_once('/') {
        Some((provider, name)) => json!({"name": name, "provider": provider}),
        None => json!({"name": model}),
    });
    let tokens = tokens(row);
    json!({
        "id": uuid(row.trial.as_deref().unwrap_or(name)),
        "task_name": row.task,
        "trial_name": name,
        "trial_uri": uri,
        "task_id": {"path": row.task},
        "source": dataset(row),
        "task_checksum": row.task_hash.as_deref().unwrap_or_default(),
        "config": trial_config(row, name),
        "agent_info": {"name": row.arm, "version": env!("CARGO_PKG_VERSION"), "model_info": model},
        "agent_result": {
            "n_input_tokens": tokens.prompt(),
            "n_cache_tokens": tokens.cache_read,
            "n_output_tokens": tokens.output,
            "cost_usd": row.billed.map(Money::usd),
            "metadata": {"loopyard": row},
        },
        "verifier_result": rewards(row).map(|rewards| json!({"rewards": rewards})),
        "exception_info": exception(row).map(|kind| json!({
            "exception_type": kind,
            "exception_message": row.stop_in_words(usize::MAX),
            "exception_traceback": "",
            "occurred_at": row.ended_at.unwrap_or_default(),
        })),
        "started_at": started_at(row),
        "finished_at": row.ended_at,
    })
}

/// The job's `config.json`.
pub fn job_config(name: &str, trials: &[(String, &Row)]) -> Value {
    let agents: BTreeMap<_, _> = trials.iter().map(|(_, row)| (&row.arm, agent_config(row))).collect();
    let tasks: BTreeMap<_, _> = trials
        .iter()
        .map(|(_, row)| (&row.task, json!({"path": row.task, "source": dataset(row)})))
        .collect();
    let repeats = trials.iter().filter_map(|(_, row)| row.repeat).max().unwrap_or_default() + 1;
    json!({"job_name": name, "n_attempts": repeats, "agents": Vec::from_iter(agents.values()), "tasks": Vec::from_iter(tasks.values())})
}

/// The job's `result.json`. Each trial comes with its folder's name.
pub fn job_result(name: &str, trials: &[(String, &Row)]) -> Value {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (name, row) in trials {
        let model = model(row).map(|model| model.split_once('/').map_or(model, |(_, id)| id));
        let key = [Some(row.arm.as_str()), model, Some(dataset(row).unwrap_or(NO_DATASET))];
        groups
            .entry(Vec::from_iter(key.into_iter().flatten()).join("__"))
            .or_default()
            .push((name.as_str(), *row));
    }

    let rows = || trials.iter().map(|(_, row)| *row);
    let total = |count: fn(Usage) -> u64| rows().map(|row| count(tokens(row))).sum::<u64>();
    json!({
        "id": uuid(&format!("{name} {:?}", trials.first().map(|(_, row)| &row.trial))),
        "started_at": rows().filter_map(started_at).min().unwrap_or_default(),
        "finished_at": rows().filter_map(|row| row.ended_at).max(),
        "n_total_trials": trials.len(),
        "stats": {
            "n_completed_trials": trials.len(),
            "n_errored_trials": rows().filter_map(exception).count(),
            "n_cancelled_trials": rows().filter(|row| row.stop == Some(Stop::Cancelled)).count(),
            "evals": groups.iter().map(|(key, trials)| (key, statistics(trials))).collect::<BTreeMap<_, _>>(),
            "n_input_tokens": total(|tokens| tokens.prompt()),
            "n_cache_tokens": total(|tokens| tokens.cache_read),
            "n_output_tokens": total(|tokens| tokens.output),
            "cost_usd": rows().filter_map(|row| row.billed).map(Money::usd).reduce(|sum, cost| sum + cost),
        },
    })
}

/// A trial's rewards. A task that gives none has 1 for passing.
pub fn rewards(row: &Row) -> Option<Value> {
    let verdict = row.verdict?;
    let of_verdict = json!({"reward": f64::from(u8::from(verdict == Verdict::Passed))});
    Some(if row.rewards == Rewards::default() { of_verdict } else { json!(row.rewards) })
}

/// As in Harbor, a trial with no reward counts as 0 in the mean.
fn statistics(trials: &[(&str, &Row)]) -> Value {
    let mut by_reward = BTreeMap::<String, BTreeMap<String, Vec<&str>>>::new();
    let mut by_exception = BTreeMap::<&str, Vec<&str>>::new();
    let mut means = BTreeMap::<String, f64>::new();
    for (trial, row) in trials {
        for (name, value) in rewards(row).as_ref().and_then(Value::as_object).into_iter().flatten() {
            by_reward.entry(name.clone()).or_default().entry(value.to_string()).or_default().push(trial);
            *means.entry(name.clone()).or_default() +=
                value.as_f64().unwrap_or_default() / trials.len() as f64;
        }
        exception(row).into_iter().for_each(|kind| by_exception.entry(kind).or_default().push(trial));
    }
    let metrics =
        if means.len() > 1 { json!(means) } else { json!({"mean": means.values().next().unwrap_or(&0.0)}) };
    json!({
        "n_trials": trials.iter().filter(|(_, row)| row.verdict.is_some()).count(),
        "n_errors": by_exception.values().map(Vec::len).sum::<usize>(),
        "metrics": [metrics],
        "reward_stats": by_reward,
        "exception_stats": by_exception,
    })
}

/// Harbor's own name for how a trial ended, where it has one.
fn exception(row: &Row) -> Option<&'static str> {
    Some(match row.stop? {
        Stop::Finished => return None,
        Stop::Limit if row.stop_detail.as_deref() == Some("time") => "AgentTimeoutError",
        Stop::Limit => "LimitExceededError",
        Stop::Violation => "NonZeroAgentExitCodeError",
        Stop::Context => "ContextWindowExceededError",
        Stop::Filtered => "AgentSafetyRefusalError",
        Stop::Cancelled | Stop::Dropped => "CancelledError",
        Stop::Error | Stop::Invalid => "RuntimeRequestError",
    })
}

fn agent_config(row: &Row) -> Value {
    json!({"name": row.arm, "model_name": model(row)})
}

fn model(row: &Row) -> Option<&str> {
    row.models.get(Arm::AGENT).map(|used| used.model.as_str())
}

fn dataset(row: &Row) -> Option<&str> {
    row.dataset.as_deref()?.split(' ').next()
}

fn tokens(row: &Row) -> Usage {
    let mut sum = Usage::default();
    row.models.values().for_each(|used| sum += used.tokens);
    sum
}

fn started_at(row: &Row) -> Option<Timestamp> {
    row.ended_at?.checked_sub(SignedDuration::try_from_secs_f64(row.duration_seconds?).ok()?).ok()
}

/// A UUID that is the same in every export.
fn uuid(name: &str) -> String {
    let hex = Digest::of(name).to_string();
    format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}
