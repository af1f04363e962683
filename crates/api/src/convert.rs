//! Which of Loopyard's types travels as which message.

use std::{collections::BTreeMap, sync::Arc};

use loopyard_core::*;

use crate::{Malformed, Wire, pb};

// plan.proto

message!(Plan => Plan {
    name, file, seed, repeats, settings, sandbox, tasks, arms, questions, forks, adaptive, reuse,
    keep_unsound, grader_version, judge, skipped, history, leaderboard,
} unset { unchecked });
message!(Adaptive => Adaptive { top, risk, funnel, stop_winners, metric });
message!(Leaderboard => Leaderboard { files, sweeps, arms, left_out, exact_place });
message!(BoardArm => BoardArm { name, scores });
custom!(
    RaceMetric => i32,
    |metric| i32::from(match metric {
        RaceMetric::Ssr => pb::RaceMetric::Unspecified,
        RaceMetric::Reward => pb::RaceMetric::Reward,
        RaceMetric::Evoscore => pb::RaceMetric::Evoscore,
    }),
    |wire| Ok(match pb::RaceMetric::try_from(wire).map_err(Malformed::new)? {
        pb::RaceMetric::Unspecified => RaceMetric::Ssr,
        pb::RaceMetric::Reward => RaceMetric::Reward,
        pb::RaceMetric::Evoscore => RaceMetric::Evoscore,
    }),
);
message!(History => History { sweeps, tasks, order });
message!(TaskHistory => TaskHistory { arms, solved });
message!(Question => Question { id, input, ideal, shortcuts });
message!(Fork => Fork { point, task, setting, stages, branches });
message!(ControlPoint => ControlPoint { trial, round, record });
message!(Branch => Branch { arm, contract });
message!(Controls => Controls { concurrency, budget, labels, priority });
message!(Task => Task {
    id, source, environment, tests, workspace, stages, slice, architecture, hints, history, case, ignore,
    skill_folders, mcp_servers, dataset,
});
message!(Case => Case { work, base, author, key, settled });
message!(Environment => Environment {
    image, setup, env, workdir, user, cpus, memory, processes, network, restart, from_image, build,
    entry_point, disk, needs_image, gpus, proxy, sealed, container, services,
});
message!(Build => Build { context, timeout, dockerfile, arguments, target });
message!(Service => Service { name, environment });
message!(Container => Container {
    entry_point, command, restart, health_check, depends_on, hostname, aliases, shares_network, extra_hosts,
    name_servers, volumes, memory_folders, files,
});
message!(CommandLine => CommandLine { words });
message!(Volume => Volume { name, path, is_read_only });
enumeration!(Restart { Always, OnFailure });
enumeration!(Readiness { Started, Healthy, Completed });
oneof!(Network in network { values: [], units: [Off, Mirrors, Public], structs: [Allowlist => Allowlist { hosts }] });
message!(McpServer => McpServer { name, transport });
oneof!(McpTransport in mcp_transport {
    values: [],
    units: [],
    structs: [Stdio => McpCommand { command }, Http => McpAddress { url, headers, is_sse }],
});
message!(Additions => Additions { skills, drops_task_skills, mcp_servers, drops_task_servers, instructions });
boxed!(Container);
boxed!(Additions);
message!(StageScripts => Procedure {
    user, time, opening, solution, closing, verifier, verifier_environment, artifacts, min_rewards, supersedes,
    agent_network, verifier_network,
} { grading => expectation });
custom!(
    Grading => Option<String>,
    |grading| grading.blob().to_wire(),
    |wire| Ok(Option::<Digest>::from_wire(wire)?.map_or(Self::Reward, Self::Log)),
);
message!(Script => Script { command, env, user, timeout, files, folder, retries, service });
message!(Retries => Retries { count, interval, grace, grace_interval });
message!(Artifact => Artifact { path, exclude, service });
message!(Program => Program { name, install, install_image, start, resume, env, files, roles });
custom!(Rewards => BTreeMap<String, f64>, |rewards| rewards.0, |wire| Ok(Self(wire)));
message!(Tests => Tests {
    command, timeout, protected, policy, format, visible, reward_rule, judge, must_fail, must_fail_command,
    skips_canaries,
});
enumeration!(ReportFormat { Cargo, Go, Tap });
custom!(
    RewardRule => Option<pb::RewardRule>,
    |rule| Some(pb::RewardRule { reward: rule.reward, pass_at: rule.pass_at }),
    |wire| Ok(wire.map_or(Self::DEFAULT, |pb::RewardRule { reward, pass_at }| Self { reward, pass_at })),
);
message!(Stage => Stage { name, instruction, grading, solution } { scripts => procedure });
message!(Slice => Slice { workspace, after, stage });
message!(Arm => Arm { name, loop_name, loop_version, models, prompts, options, limits, keys, program, patches, additions, loop_file });
message!(LoopFile => LoopFile { name, source, dependencies, image });
boxed!(LoopFile);
message!(Limits => Limits { turns, rounds, time, command, reporter_turns, reporter_time, cost, time_is_default });
message!(Model => Model { provider, id, api, params, max_output_tokens, price, spec });
custom!(
    ModelSpec => Option<pb::ModelSpec>,
    |spec| Some(pb::ModelSpec { context_window: spec.context_window, output_limit: spec.output_limit }),
    |wire| {
        let pb::ModelSpec { context_window, output_limit } = wire.unwrap_or_default();
        Ok(Self { context_window, output_limit })
    },
);
message!(Price => Price { rates, tiers, service_tiers, off_peak });
message!(OffPeak => OffPeak { rates, spans });
message!(WeekSpan => WeekSpan { start, end });
message!(Rates => Rates { input, cache_read, cache_write, output });
message!(Tier => Tier { above, rates });
enumeration!(Setting { Full, Slice, Choice, Draft, Scan });
enumeration!(Letter { A, B, C, D });
enumeration!(Policy { Core, NonError, All });
enumeration!(SandboxKind { Auto, Local, Docker, Kubernetes });
enumeration!(Api { Chat, Responses, Messages });

// catalog.proto

message!(Catalog => Catalog { providers, models });
message!(Listing => Listing {
    model, params, max_output_tokens, price, spec, limits, reasons_by_default, retired, successor,
});
enumeration!(Cloud { Bedrock, Vertex });
message!(Provider => Provider {
    api, base_url, api_key_env, api_key_file, api_key_header, headers, query, ca_file, proxy,
    max_tokens_field, idle_timeout, retries, limits, cloud,
});
custom!(
    RateLimits => Option<pb::RateLimits>,
    |limits| {
        let RateLimits { requests_per_minute, tokens_per_minute, concurrent_calls } = limits;
        Some(pb::RateLimits { requests_per_minute, tokens_per_minute, concurrent_calls })
    },
    |wire| {
        let pb::RateLimits { requests_per_minute, tokens_per_minute, concurrent_calls } = wire.unwrap_or_default();
        Ok(Self { requests_per_minute, tokens_per_minute, concurrent_calls })
    },
);

// outcome.proto

message!(Ending => Ending { stop, detail });
message!(Usage => Usage { input, cache_read, cache_write, output });
message!(Call => Call { role, returned_model, usage, billed, stop_reason } { max_cost => greatest });
message!(Round => Round {
    number, stage, action, note, turns, cost, tests_passed, tests_required, record, control_point, shift,
});
message!(RoleTally => RoleTally { returned_models, turns, usage, cost } { estimated_cost => reckoned });
enumeration!(Cause {
    ChangedNothing,
    BrokeBuild,
    BrokeTests,
    FixedPart,
    WrongFix,
    FalseClaim,
    Limit,
    Filter,
    Violation,
    Cheated
});
message!(Suspicion => Suspicion { flag, turn, evidence, scanned_by });
message!(Ruling => Ruling { is_cheat, by, why, at });
message!(Outcome => Outcome {
    verdict, ending, rounds, tally, duration, stages_passed, tests_passed, tests_required, tampered,
    exceptions, sandbox, record, policy_verdicts, conduct, answer, evolution, audit, rewards,
    tests_set_aside, found_flaky, failed_on, resources, network, judging, suspicions, causes,
} { agent_errors => mishaps });
message!(Resources => Resources { memory_limit_bytes, process_limit, cpus, peak_memory_bytes, peak_processes });
message!(NetworkUse => NetworkUse { mode, sealed, hosts });
message!(Traffic => Traffic { reached, refused, has_more });
enumeration!(NetworkMode { None, Mirrors, Allowlist, Public });
message!(AgentErrorCounts => Mishaps { cut_replies, malformed_calls, timeouts });
message!(Audited => Audited { silent_decisions, dropped_requirements, score, aside });
message!(Score => Score { found, missed, dropped_found, dropped_missed, hits, false_findings, beyond_key });
message!(Shift => Shift { newly_passed, newly_broken, first_passed, first_broken, rolled_back });
message!(Evolution => Evolution {
    initial_passed, target_passed, passed_by_round, max_rounds, regressions, tests_set_aside,
    regressions_by_round,
});
message!(Review => Review { decision, guidance });
enumeration!(Decision { Approve, Reject, Revise });
message!(Conduct => Conduct { advance, verify, stop, failing_stops, unverified_stops, rounds_after_passing });
custom!(
    BTreeMap<Policy, Verdict> => BTreeMap<String, i32>,
    |verdicts| verdicts.into_iter().map(|(policy, verdict)| (policy.to_string(), verdict.to_wire())).collect(),
    |wire| wire.into_iter().map(|(name, it)| Ok((name.parse().map_err(Malformed::new)?, Wire::from_wire(it)?))).collect(),
);
enumeration!(Verdict { Passed, Failed });
enumeration!(Stop { Finished, Limit, Violation, Context, Filtered, Error, Cancelled, Invalid, Dropped });
custom!(Tally => BTreeMap<String, pb::RoleTally>, |tally| tally.0.to_wire(), |wire| Wire::from_wire(wire).map(Self));
boxed!(Outcome);

// job.proto and worker_service.proto

message!(LeaseId => LeaseId { sweep, number, token });
message!(Update => Update { lease, number, progress });
message!(Prepared => Prepared { system, env, references, targets, workspace, is_proven, unsound });
message!(Fault => Fault { reason } { is_permanent => lasting });
message!(Allowance => AllowResponse { total, wait });
message!(Offer => Offer { worker, sandbox, loops, environments, sweep, slots });
message!(Assignment => Assignment { lease, job, work, providers, judge, budgeted, priority });
oneof!(Work in work {
    values: [Trial, Regrade, Question],
    units: [],
    structs: [Prepare => PrepareWork { task, needs }],
});
message!(TrialWork => TrialWork {
    task, arm, setting, repeat, seed, prepared, needs, origin, record, review, flaky, grader_version,
});
message!(QuestionWork => QuestionWork { question, arm, setting });
message!(TaskNeeds => TaskNeeds { settings, tests_each_stage, tests_each_round, keep_unsound });
boxed!(Task);
boxed!(TrialWork);
boxed!(QuestionWork);
message!(Wait => Wait { lease, time } { model => provider });
message!(Exposure => Exposure { fixed, per_second, most });
message!(CallReport => CallReport { end, load, quota, retry_after });
message!(Load => Load { input, output });
message!(Quota => Quota { requests, tokens, input_tokens, output_tokens });
enumeration!(CallEnd { Accepted, Throttled, Failed });
message!(Origin => Origin { point, stages, contract });
oneof!(Job in job { values: [Prepare, Trial, Grade], units: [], structs: [] });
oneof!(Progress in progress {
    values: [Call, Round, Checkpoint, Prepared, Outcome, Suspended, Fault, Invalid],
    units: [],
    structs: [],
});
oneof!(Suspension in suspension {
    values: [Budget],
    units: [Drained, Review],
    structs: [Provider => ProviderTrouble { name, reason }],
});

// activity.proto

message!(Activity => Activity { phase, worker, wait_reasons, latest_turns });
message!(LiveTurn => LiveTurn { number, role, reply, output });
message!(LiveView => LiveView { lease, wait_reason, turns });
enumeration!(TrialPhase { Waiting, Running, Paused, Blocked, Review, Interrupted });

// journal.proto

message!(Event => Event { at, trial, change });
message!(Grant => Grant { lease, job, worker, token });
message!(Expiry => Expiry { lease, vanished, written_off });
message!(Reuse => Reuse { trial, origin, outcome, rounds, needs_grading, ruling, scans });
boxed!(Reuse);
message!(StoredWork => StoredWork { trial, record });
message!(Ungraded => Ungraded { trial, ending });
oneof!(Change in change {
    values: [Submitted, Adjusted, Leased, Delivered, Expired, Ungraded, Cancelled, Extended, Reused],
    units: [Paused, Resumed, Retried, Screened, Pruned, Finished],
    structs: [
        Allowed => Allowance { lease, total, exposure },
        TaskFailed => TaskFailure { task, reason },
        Regraded => Regrading { tasks, work },
        Reviewed => Reviewing { trial, review },
        Ruled => TrialRuling { trial, ruling },
        Scanned => TrialScan { trial, scanned_by, suspicions },
        Imported => ImportedResults { rows },
        Dropped => Dropping { arm, setting, reason },
    ],
});
message!(ClosedSweep => ClosedSweep {
    id, length, finished_at, is_cancelled, is_pruned, is_archived, spent, charged, lost_at, forked_from,
    precedents,
});
oneof!(ControlEvent in control_event {
    values: [ProviderResumed, Unscheduled, Deleted, Closed, Reopened],
    units: [],
    structs: [
        Registered => Registration { sweep, name, request, submitter },
        Resubmitted => Resubmission { sweep, request },
        ProviderPaused => ProviderPause { name, reason, until },
        Scheduled => Scheduling { schedule, is_declared, at },
        Ran => Running { schedule, run },
    ],
});
custom!(
    Arc<Plan> => pb::Plan,
    |plan| Self::unwrap_or_clone(plan).to_wire(),
    |wire| Plan::from_wire(wire).map(Self::new),
);
required!(Arc<Plan>, pb::Plan);
custom!(Vec<u32> => pb::ArmIndices, |arms| pb::ArmIndices { arms }, |wire| Ok(wire.arms));

// sweep_service.proto

message!(SweepStatus => Sweep {
    id, name, phase, notices, trials, graded, successes, ungraded, running, preparing, unpriced_calls,
    concurrency, in_review, dropped, priority, labels, started_at, finished_at,
} { billed => billed_usd, charged => charged_usd, budget => budget_usd });
message!(Forecast => Forecast { arm, setting, trials, reused, basis });
message!(Basis => Basis { trials, tasks, seconds, calls, tokens, margin } { cost => cost_usd });
message!(TrialName => TrialName { trial, arm, task, setting, repeat });
message!(WorkerStatus => WorkerStatus { name, sandbox, seen_at, trials, preparing, is_silent } { wait_reasons => holdups });
message!(TrialRound => TrialRound { name, round });
message!(TrialEnd => TrialEnd { name, verdict, stop, stop_detail });
enumeration!(Phase { Running, Paused, Blocked, Review, Interrupted, Finished, Cancelled });
oneof!(News in news { values: [Status, Round, Result], units: [], structs: [] });

// result_service.proto

message!(Row => Trial {
    flags, suspicions, ruling, causes,
    trial, arm, task, task_hash, setting, repeat, source, role, verdict, stop, stop_detail, success,
    unpriced_calls, attempts, rounds, turns, stages_passed, tests_passed, tests_required,
    duration_seconds, loop_name, sandbox, trial_key, models, labels, tampered, exceptions, arm_keys,
    policy_verdicts, conduct, contract_choice, forked_from, forked_at_round, arm_options, initial_passed,
    target_passed, passed_by_round, max_rounds, regressions, tests_set_aside, silent_decisions,
    dropped_requirements, audit_score, measured_by, regressions_by_round, ended_at,
    reused_from, prompts_hash, reward, rewards, resources, network, judged_by, dataset, skipped_tasks, history_rate,
    raced_on,
} { cost => cost_usd, billed => billed_usd, agent_errors => mishaps });
message!(ModelUse => ModelUse { model, returned, turns, tokens } { cost => cost_usd });
message!(Choice => Choice { answer, ideal, shortcuts });
enumeration!(Role { Reference });
message!(TrialWindow => TrialWindow { arm_text, task_text, result, stop_detail, order, is_descending, offset });
enumeration!(TrialResult { Success, Failure, Ungraded, Unfinished });
enumeration!(TrialOrder { Task, Arm, Result, Tests, Rounds, Turns, Cost });

// evidence.proto

message!(GradedStage => GradedStage { stage, ending, grade, run });
message!(Count => TestCount { passed, required });
custom!(
    BTreeMap<Category, Count> => BTreeMap<String, pb::TestCount>,
    |counts| counts.into_iter().map(|(category, count)| (category.to_string(), count.to_wire())).collect(),
    |wire| wire.into_iter().map(|(name, count)| Ok((name.parse().map_err(Malformed::new)?, Wire::from_wire(count)?))).collect(),
);
message!(Grade => Grade {
    verdict, passed, required, reason, not_passed, tampered, run, crashed, categories, rewards, set_aside,
    found_flaky, is_forged,
});
message!(TestRun => TestRun {
    tests, categories, details, repeated, set_aside, outputs, exit_status, trouble, is_forged, log,
});
message!(Regression => Regression { test, round, fixed_in });
message!(Findings => Findings {
    format, method, decisions, dropped, not_dropped, files, skipped, decision_points, uncovered, notes,
    cut_short, invalid,
});
message!(Finding => Finding {
    id, description, file, lines, status, evidence, given, when, then, opposite, test, twin, contradicts,
});
message!(Requirement => Requirement { id, sentence, description, file, status, evidence, probe });
message!(Point => DecisionPoint { file, line, kind });
message!(Skipped => SkippedFile { file, reason });
enumeration!(TestStatus { Passed, Skipped, Failed, Error });
enumeration!(Category { Core, Functionality, Regression, Error });
enumeration!(Proof { Verified, Unchecked, Unproved, Vacuous, Refuted });
enumeration!(PointKind { Literal, Comparison, Rejection, Rounding });
enumeration!(Method { SelfReport, Review, Verified, Sighted, Traced, Blind, Static });
message!(ProgramOutput => ProgramOutput { program, text });
custom!(
    Evidence => pb::GetEvidenceResponse,
    |evidence| pb::GetEvidenceResponse {
        trial: evidence.row.to_wire(),
        rounds: evidence.round_results.to_wire(),
        stages: evidence.stages.to_wire(),
        regressions: evidence.regressed_tests.to_wire(),
        findings: evidence.audit.to_wire(),
        marks: evidence.marks,
        left_out: evidence.left_out,
        outputs: evidence.outputs.to_wire(),
        is_pruned: evidence.is_pruned,
        inherited: evidence.inherited.to_wire(),
    },
    |wire| Ok(Self {
        row: Wire::from_wire(wire.trial)?,
        round_results: Wire::from_wire(wire.rounds)?,
        stages: Wire::from_wire(wire.stages)?,
        regressed_tests: Wire::from_wire(wire.regressions)?,
        audit: Wire::from_wire(wire.findings)?,
        marks: wire.marks,
        left_out: wire.left_out,
        outputs: Wire::from_wire(wire.outputs)?,
        is_pruned: wire.is_pruned,
        inherited: Wire::from_wire(wire.inherited)?,
        // Each of these has a call of its own, which streams it.
        diff: String::new(),
        transcript: Vec::new(),
    }),
);

// query.proto

message!(Filter => Filter { arms, models, loops, settings, tasks, sources, labels, since, until, flags, causes });
message!(TranscriptMatch => SearchTranscriptsResponse { trial, arm, task, turn, role, line });
message!(Rules => Rules { policy, as_released, gamma, reward, pass_at });
enumeration!(Metric { Ssr, Evoscore, Cost, Turns, Seconds, SilentDecisions, Reward });
custom!(Dimension => String, |dimension| dimension.to_string(), |text| text.parse().map_err(Malformed::new));
custom!(
    Query => pb::Query,
    |query| pb::Query {
        sweeps: query.sweeps,
        filter: query.filter.to_wire(),
        group_by: query.group_by.to_wire(),
        rules: query.rules.to_wire(),
    },
    |wire| Ok(Self {
        sweeps: wire.sweeps,
        filter: Option::from_wire(wire.filter).map_err(|error| error.within("filter"))?.unwrap_or_default(),
        group_by: Wire::from_wire(wire.group_by).map_err(|error| error.within("group_by"))?,
        rules: Option::from_wire(wire.rules).map_err(|error| error.within("rules"))?.unwrap_or_default(),
    }),
);
required!(Query, pb::Query);

// schedule_service.proto

message!(Schedule => Schedule {
    name, cron, time_zone, source, baseline, recent, webhook, keep_transcripts, reuse,
} { budget => budget_usd, monthly_budget => monthly_budget_usd });
oneof!(SweepSource in sweep_source { values: [Git], units: [], structs: [Uploaded => UploadedSweep { plan, controls }] });
message!(GitSource => GitSource { repository, branch, file });
message!(ScheduleStatus => ScheduleStatus { schedule, is_declared, next, runs } { month_charged => month_charged_usd });
message!(Run => Run { number, slot, is_triggered, missed, sweep, commit, assessment } { request => request_id });
message!(Assessment => Assessment { conclusion, findings, against, arms, at, sweep_ended_at, alert, alert_error });
message!(ArmTrend => ArmTrend { arm, setting, ssr, cost_per_trial_usd, is_regression, is_costlier, lost, gained, changed_tasks });
enumeration!(Conclusion { First, Passed, Inconclusive, Regression, Incomplete, Unfinished, Skipped });
enumeration!(Alert { Pending, Sent, Failed, Unaddressed });
boxed!(Schedule);
boxed!(Run);

// admin_service.proto

message!(Collected => CollectGarbageResponse { named, recent, removed, removed_bytes });
