//! Harbor's own results: a `result.json` for each trial of a job.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use loopyard_core::{Digest, InputError, Money, RewardRule, Rewards, Row, Source, Stop, Verdict, text};
use serde::Deserialize;
use serde_json::Value;

/// The name of such a file, in `JOB/TRIAL/`. The job has one of its own, which only sums them up.
pub const HARBOR_RESULT_FILE: &str = "result.json";

/// How much of an exception's message a row keeps, in bytes.
const DETAIL_BYTES: usize = 300;

/// A longer option of an agent may be a prompt or a key, so an arm's name has only its hash. In bytes.
const OPTION_BYTES: usize = 16;

/// Parts of the names of the exceptions that are no agent's doing. They cover all that void a reward in Harbor 0.26.
const OUTAGES: [&str; 28] = [
    "API",
    "Api",
    "Authentication",
    "BadRequest",
    "Budget",
    "Connection",
    "Dspy",
    "EnvironmentStart",
    "GKE",
    "Healthcheck",
    "InternalServer",
    "Memory",
    "MissingExtra",
    "ModelNotFound",
    "PermissionDenied",
    "RateLimit",
    "Regrade",
    "RewardFile",
    "RuntimeRequest",
    "SSH",
    "Sandbox",
    "Service",
    "SetupTimeout",
    "TestsDir",
    "Unprocessable",
    "Unsupported",
    "Vercel",
    "Verifier",
];

#[derive(Deserialize)]
struct Trial {
    trial_name: String,
    task_name: String,
    #[serde(default)]
    task_id: TaskId,
    source: Option<String>,
    task_checksum: Option<String>,
    agent_info: Agent,
    #[serde(default)]
    config: Value,
    #[serde(flatten)]
    step: Step,
    step_results: Option<Vec<Step>>,
    /// Older releases leave it out.
    reward_valid: Option<bool>,
    started_at: Option<String>,
    finished_at: Option<String>,
}

#[derive(Default, Deserialize)]
struct TaskId {
    path: Option<String>,
}

#[derive(Deserialize)]
struct Agent {
    name: String,
    model_info: Option<Model>,
}

#[derive(Deserialize)]
struct Model {
    name: String,
    provider: Option<String>,
}

#[derive(Deserialize)]
struct Step {
    agent_result: Option<Work>,
    verifier_result: Option<Verified>,
    exception_info: Option<Exception>,
}

#[derive(Deserialize)]
struct Work {
    cost_usd: Option<f64>,
}

#[derive(Deserialize)]
struct Verified {
    rewards: Option<Rewards>,
}

#[derive(Deserialize)]
struct Exception {
    exception_type: String,
    exception_message: String,
}

impl Exception {
    fn detail(&self) -> String {
        match self.exception_type.as_str() {
            "AgentTimeoutError" => "time".into(),
            kind => text::shorten(&format!("{kind}: {}", self.exception_message), DETAIL_BYTES),
        }
    }

    fn is_outage(&self) -> bool {
        let kind = self.exception_type.as_str();
        matches!(kind, "Timeout" | "NotFoundError") || OUTAGES.iter().any(|part| kind.contains(part))
    }

    /// What it means for a trial that was graded all the same.
    fn stop(&self) -> Stop {
        match self.exception_type.as_str() {
            name if name.starts_with("Context") => Stop::Context,
            name if name.contains("Refusal") || name.contains("ContentPolicy") => Stop::Filtered,
            name if name.contains("Timeout") || name.contains("Exceeded") => Stop::Limit,
            _ => Stop::Violation,
        }
    }
}

/// The agent's options, as the end of its arm's name, so that jobs which differ in them are not pooled.
fn options(config: &Value) -> String {
    let show = |(name, value): (&String, &Value)| {
        let shown = value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_plain = shown.len() <= OPTION_BYTES && !name.contains("key");
        format!("{name}={}", if is_plain { shown } else { Digest::of(shown).to_string()[..6].into() })
    };
    let mut options: Vec<_> = config["agent"]["kwargs"].as_object().into_iter().flatten().map(show).collect();
    let additions = [
        ("skills", &config["agent"]["skills"]),
        ("mcp", &config["agent"]["mcp_servers"]),
        ("instructions", &config["extra_instructions"]),
        ("instruction_files", &config["extra_instruction_paths"]),
    ];
    let given =
        additions.into_iter().filter(|(_, list)| list.as_array().is_some_and(|list| !list.is_empty()));
    options.extend(
        given.map(|(name, list)| format!("{name}={}", &Digest::of_json(list.clone()).to_string()[..6])),
    );
    options.sort();
    if options.is_empty() { String::new() } else { format!("[{}]", options.join(",")) }
}

/// One of Harbor's trials.
pub struct HarborTrial {
    /// Its row, which has no `repeat` yet.
    pub row: Row,
    /// Harbor's hash of its task's files.
    pub task_checksum: Option<String>,
}

/// Reads one trial. A task that has no reward of the rule's name is judged by its main one.
pub fn read_harbor_trial(source: &Source, rule: &RewardRule) -> Result<HarborTrial, InputError> {
    let help = "Name the folder of a Harbor job, which has a folder for each trial.";
    let trial: Trial = source.parse_json().map_err(|refusal| refusal.help(help))?;
    let steps = || [&trial.step].into_iter().chain(trial.step_results.iter().flatten());

    let rewards = trial.step.verifier_result.as_ref().and_then(|verified| verified.rewards.clone());
    let exceptions = || steps().filter_map(|step| step.exception_info.as_ref());
    let outage = exceptions().find(|exception| exception.is_outage() && trial.reward_valid != Some(true));
    let rewards =
        rewards.filter(|rewards| !rewards.is_empty() && trial.reward_valid.unwrap_or(outage.is_none()));
    let exception = outage.or_else(|| exceptions().next());
    let stop = match exception {
        Some(exception) if exception.exception_type == "CancelledError" => Stop::Cancelled,
        _ if rewards.is_none() => Stop::Error,
        exception => exception.map_or(Stop::Finished, Exception::stop),
    };
    if let Some(flaw) = rewards.as_ref().filter(|_| rule.reward.is_none()).and_then(|it| rule.ambiguity(it)) {
        return Err(InputError::of(source.path(), flaw)
            .help("Choose with --reward NAME, and if less than 1 passes, --pass-at."));
    }
    let reward = rewards.as_ref().and_then(|it| rule.value(it).or(it.main()));
    let verdict = Verdict::passed_if(reward.is_some_and(|reward| rule.is_enough(reward)));
    let verdict = Some(verdict).filter(|_| rewards.is_some() && stop != Stop::Cancelled);

    let model = trial.agent_info.model_info.as_ref().map(|Model { name, provider }| match provider {
        Some(provider) => format!(":{provider}/{name}"),
        None => format!(":{name}"),
    });
    // Harbor has left out of `model_info` a model that was named without its provider.
    let model = model.or(trial.config["agent"]["model_name"].as_str().map(|name| format!(":{name}")));
    let [started, ended] =
        [&trial.started_at, &trial.finished_at].map(|at| at.as_ref()?.parse::<Timestamp>().ok());
    let costs =
        steps().filter_map(|step| step.agent_result.as_ref()?.cost_usd).reduce(|sum, cost| sum + cost);
    // Loopyard knows a task by its folder's name.
    let task = trial.task_id.path.as_ref().unwrap_or(&trial.task_name).trim_end_matches(['/', '\\']);

    let row = Row {
        trial: Some(trial.trial_name.clone()),
        arm: format!("{}{}{}", trial.agent_info.name, model.unwrap_or_default(), options(&trial.config)),
        task: task.rsplit(['/', '\\']).next().unwrap_or(task).into(),
        source: trial.source.clone(),
        verdict,
        stop: Some(stop),
        stop_detail: exception.map(Exception::detail),
        success: verdict.map(|verdict| verdict == Verdict::Passed && stop == Stop::Finished),
        // Harbor's figure has cache prices applied, so it is not comparable with `cost_usd`.
        billed: costs.and_then(|dollars| Money::from_usd(dollars).ok()),
        duration_seconds: started
            .zip(ended)
            .map(|(started, ended)| ended.duration_since(started).as_secs_f64().max(0.0)),
        ended_at: ended,
        reward,
        rewards: rewards.unwrap_or_default(),
        ..Row::default()
    };
    Ok(HarborTrial { row, task_checksum: trial.task_checksum })
}

/// Gives each job an arm of its own, where an agent met different versions of one task, as it does with and without
/// a task's skills. Each trial comes with its job's name. It returns the arms that it split.
pub fn split_by_job(trials: &mut [(String, HarborTrial)]) -> BTreeSet<String> {
    let mut first_seen = BTreeMap::new();
    let mut split = BTreeSet::new();
    for (job, HarborTrial { row, task_checksum }) in &*trials {
        let (first_job, checksum) = *first_seen.entry((&row.arm, &row.task)).or_insert((job, task_checksum));
        if first_job != job && checksum != task_checksum {
            split.insert(row.arm.clone());
        }
    }
    for (job, HarborTrial { row, .. }) in
        trials.iter_mut().filter(|(_, trial)| split.contains(&trial.row.arm))
    {
        row.arm = format!("{}@{job}", row.arm);
    }
    split
}

/// Fails the trials whose verifier left no reward, where another trial of the task passed. That one shows that the
/// verifier works, as a script with `set -e` does.
pub fn fail_missing_rewards(rows: &mut [Row]) {
    let passed = rows.iter().filter(|row| row.verdict == Some(Verdict::Passed));
    let proven: BTreeSet<_> = passed.map(|row| row.task.clone()).collect();
    let lacks_reward =
        |row: &Row| row.stop_detail.as_ref().is_some_and(|it| it.starts_with("RewardFileNotFoundError"));

    for row in
        rows.iter_mut().filter(|row| row.verdict.is_none() && lacks_reward(row) && proven.contains(&row.task))
    {
        (row.verdict, row.success, row.reward) = (Some(Verdict::Failed), Some(false), Some(0.0));
        (row.stop, row.stop_detail) = (Some(Stop::Finished), None);
    }
}
