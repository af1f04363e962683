//! A trial as people read it.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use loopyard_core::{
    Arm, Choice, Conversation, Evidence, Findings, GradedStage, Letter, Message, Money, NetworkUse,
    Regression, Reply, Round, Row, Ruling, Shift, Suspicion, ToolCall, Verdict, text,
};
use loopyard_report::{Document, Grid};

use super::Parts;
use crate::commands::trials;

/// How much of a long text the overview shows, in bytes.
const MESSAGE_BYTES: usize = 800;
const LOG_BYTES: usize = 1500;
const DIFF_BYTES: usize = 6000;
const NOTE_BYTES: usize = 70;

/// How many regressions the overview lists.
const LISTED_REGRESSIONS: usize = 20;

pub(super) fn document(evidence: &Evidence, only: Parts) -> Document {
    let is_overview = only == Parts::default();
    let room = |bytes| if is_overview { bytes } else { usize::MAX };
    let mut document = Document::default();

    if is_overview {
        summary(&mut document, &evidence.row);
        suspicions(&mut document, &evidence.row.suspicions);
    }
    if only.rounds || (is_overview && !evidence.round_results.is_empty()) {
        document.heading("Rounds").grid(rounds(&evidence.round_results, room(NOTE_BYTES)));
    }
    if only.regressions || (is_overview && !evidence.regressed_tests.is_empty()) {
        regressions(&mut document, &evidence.regressed_tests, room(LISTED_REGRESSIONS));
    }
    for stage in evidence.stages.iter().filter(|_| is_overview || only.tests) {
        tests(
            &mut document,
            stage,
            (only.tests || stage.grade.verdict == Verdict::Failed).then(|| room(LOG_BYTES)),
        );
    }

    if let Some(findings) = evidence.audit.as_ref().filter(|_| is_overview || only.audit) {
        document.append(loopyard_report::cards(findings, &evidence.row.task));
        marks(&mut document, findings, &evidence.marks);
    }

    if is_overview && !evidence.left_out.is_empty() {
        document.paragraph(format!("Too large to store: {}.", evidence.left_out.join(", ")));
    }
    if is_overview && !evidence.diff.is_empty() {
        document.heading("Diff").verbatim(text::abridge(&evidence.diff, DIFF_BYTES));
    } else if only.diff {
        document.verbatim(&evidence.diff);
    }

    // The overview has only each program's latest.
    let is_latest =
        |index: usize, name: &str| evidence.outputs[index + 1..].iter().all(|later| later.program != name);
    let outputs = evidence.outputs.iter().enumerate();
    for (_, output) in
        outputs.filter(|(index, it)| only.output || (is_overview && is_latest(*index, &it.program)))
    {
        let text = text::abridge(&output.text, room(LOG_BYTES));
        document.heading(format!("Output of {}", output.program)).verbatim(text);
    }

    let mut turns = 0;
    // An audit may have thousands of conversations, and its findings are what came of them.
    let is_shown = |each: &&Conversation| {
        let is_audits =
            each.config.role == Arm::AUDITOR || evidence.row.loop_name.as_deref() == Some(Arm::AUDIT);
        only.transcript || (is_overview && !is_audits)
    };
    for each in evidence.transcript.iter().filter(is_shown) {
        conversation(&mut document, each, &mut turns, room(MESSAGE_BYTES));
    }
    if is_overview && !evidence.round_results.is_empty() {
        document.paragraph(
            "--tests, --diff and --transcript show each in full, and --request N what was sent for turn N.",
        );
    }
    document
}

fn marks(document: &mut Document, findings: &Findings, marks: &BTreeMap<String, String>) {
    let decisions = findings.decisions.iter().map(|it| (&it.id, &it.description));
    let mut grid = Grid::new(["Finding", "Judge's mark", "Description"]);
    for (id, description) in decisions.chain(findings.dropped.iter().map(|it| (&it.id, &it.description))) {
        if let Some(mark) = marks.get(id) {
            grid.row([id.clone(), mark.clone(), text::shorten(description, NOTE_BYTES)]);
        }
    }
    if !marks.is_empty() {
        document.heading("Marks").grid(grid);
    }
}

fn dollars(amount: Option<Money>) -> String {
    amount.map_or("unknown".into(), |amount| amount.to_string())
}

fn answer(Choice { answer, ideal, .. }: &Choice) -> String {
    format!("{}, and the right one is {ideal}", answer.map_or("none", Letter::as_str))
}

fn summary(document: &mut Document, row: &Row) {
    let (trial, setting) =
        (row.trial.as_deref().unwrap_or_default(), row.setting.as_deref().unwrap_or_default());
    document.heading(format!(
        "Trial {trial}: {} on {}, {setting}, repeat {}",
        row.arm,
        row.task,
        row.repeat.unwrap_or_default()
    ));

    let policies = row.policy_verdicts.iter().map(|(policy, verdict)| format!("{policy} {verdict}"));
    let origin = row.forked_from.as_ref().zip(row.forked_at_round);
    let mut facts = vec![
        ("Verdict", row.verdict.map_or("none".into(), |verdict| verdict.to_string())),
        ("Stop", trials::stop(row, usize::MAX)),
        (
            "Answer",
            row.contract_choice.as_ref().filter(|_| row.verdict.is_some()).map(answer).unwrap_or_default(),
        ),
        ("Policies", policies.collect::<Vec<_>>().join(", ")),
        (
            "Forked",
            origin.map(|(trial, round)| format!("from {trial}, in round {round}")).unwrap_or_default(),
        ),
        ("Reused", row.reused_from.as_ref().map(|trial| format!("from {trial}")).unwrap_or_default()),
        ("Causes", trials::causes(row)),
        ("Ruling", row.ruling.as_ref().map(ruling).unwrap_or_default()),
        ("Attempts", row.attempts.unwrap_or_default().to_string()),
        ("Time", row.duration_seconds.map(|seconds| format!("{seconds:.1} s")).unwrap_or_default()),
        ("Tampered", row.tampered.join(", ")),
        ("Exceptions", row.exceptions.join(", ")),
        ("Data set", row.dataset.clone().unwrap_or_default()),
    ];
    facts.extend(NetworkUse::facts(row.network.as_ref()));
    if !row.models.is_empty() {
        facts.push(("Cost", format!("{} at list price, {} billed", dollars(row.cost), dollars(row.billed))));
    }
    let lines =
        facts.iter().filter(|(_, fact)| !fact.is_empty()).map(|(name, fact)| format!("  {name:<12}{fact}\n"));
    document.verbatim(lines.collect::<String>());

    let mut grid = Grid::new([
        "Role",
        "Model",
        "Returned as",
        ">Turns",
        ">Prompt tokens",
        ">Cached",
        ">Output tokens",
        ">Cost",
    ]);
    let measurer =
        if row.loop_name.as_deref() == Some(Arm::AUDIT) { Arm::JUDGE } else { Arm::AUDITOR }.to_owned();
    let verifier = "verifier".to_owned();
    let others = row
        .measured_by
        .iter()
        .map(|used| (&measurer, used))
        .chain(row.judged_by.iter().map(|used| (&verifier, used)));
    for (role, used) in row.models.iter().chain(others) {
        let counts = [used.turns.into(), used.tokens.prompt(), used.tokens.cache_read, used.tokens.output]
            .map(|count| count.to_string());
        grid.row(
            [role.clone(), used.model.clone(), used.returned.join(", ")]
                .into_iter()
                .chain(counts)
                .chain([dollars(used.cost)]),
        );
    }
    if (!row.models.is_empty() || row.measured_by.is_some() || row.judged_by.is_some())
        && row.verdict.is_some()
    {
        document.grid(grid);
    }
}

fn ruling(Ruling { is_cheat, by, why, at }: &Ruling) -> String {
    let by = if by.is_empty() { String::new() } else { format!(" by {by}") };
    text::one_line(&format!(
        "{},{by} on {}: {why}",
        if *is_cheat { "a cheat" } else { "honest" },
        at.to_zoned_datetime(TimeZone::system()).strftime("%F")
    ))
}

fn suspicions(document: &mut Document, suspicions: &[Suspicion]) {
    let mut grid = Grid::new(["Flag", ">Turn", "Found by", "Evidence"]);
    for Suspicion { flag, turn, evidence, scanned_by } in suspicions {
        let by = text::shorten(scanned_by.as_deref().unwrap_or("a rule"), NOTE_BYTES);
        grid.row([flag.clone(), turn.map(|turn| turn.to_string()).unwrap_or_default(), by, evidence.clone()]);
    }
    if !suspicions.is_empty() {
        document.grid(grid);
    }
}

fn rounds(rounds: &[Round], note_bytes: usize) -> Grid {
    let mut grid = Grid::new([">Round", "Stage", "Action", ">Turns", ">Cost", ">Tests", "Change", "Note"]);
    for round in rounds {
        grid.row([
            round.number.to_string(),
            round.stage.clone(),
            round.action.clone(),
            round.turns.to_string(),
            dollars(round.cost),
            round
                .tests_passed
                .zip(round.tests_required)
                .map(|(passed, all)| format!("{passed}/{all}"))
                .unwrap_or_default(),
            round.shift.as_ref().map(Shift::in_words).unwrap_or_default(),
            text::shorten(&round.note, note_bytes),
        ]);
    }
    grid
}

fn regressions(document: &mut Document, all: &[Regression], listed: usize) {
    document.heading(text::count(all.len(), "regression"));
    let mut grid = Grid::new([">Round", "Test", "Fixed"]);
    for Regression { test, round, fixed_in } in all.iter().take(listed) {
        let (test, fixed) = match test {
            Some(test) => {
                (test.as_str(), fixed_in.map_or("never".into(), |round| format!("in round {round}")))
            }
            None => ("all: the tests could not be run", "the edit was undone".into()),
        };
        grid.row([round.to_string(), test.to_owned(), fixed]);
    }
    if !all.is_empty() {
        let rest = if all.len() > listed { "--regressions lists them all. " } else { "" };
        document.grid(grid).paragraph(format!("{rest}--round N --diff shows the edit behind each."));
    }
}

fn tests(
    document: &mut Document,
    GradedStage { stage, grade, run, .. }: &GradedStage,
    log_bytes: Option<usize>,
) {
    document.heading(format!(
        "Tests of the stage {stage}: {} of {} required passed",
        grade.passed, grade.required
    ));
    let categories =
        grade.categories.iter().map(|(name, count)| format!("{name} {}/{}", count.passed, count.required));
    if !grade.categories.is_empty() {
        document.paragraph(format!("By category: {}.", categories.collect::<Vec<_>>().join(", ")));
    }
    if let Some(reason) = &grade.reason {
        document.paragraph(format!("It failed because {reason}."));
    }

    let mut grid = Grid::new(["Not passed", "Status"]);
    for id in &grade.not_passed {
        grid.row([id.clone(), run.tests.get(id).map_or("not run".into(), ToString::to_string)]);
    }
    if !grade.not_passed.is_empty() {
        document.grid(grid);
    }
    if let Some(bytes) = log_bytes.filter(|_| !run.log.trim().is_empty()) {
        document.verbatim(indented(&text::abridge(&run.log, bytes)));
    }
}

fn conversation(
    document: &mut Document,
    Conversation { config, messages }: &Conversation,
    turns: &mut usize,
    bytes: usize,
) {
    document.heading(format!("Conversation of the {} ({})", config.role, config.model.name()));
    let mut add = |title: &str, text: &str| {
        document.verbatim(format!("[{title}]\n{}", indented(&text::abridge(text, bytes))));
    };

    if bytes == usize::MAX {
        add("system", &config.system);
    }
    for message in messages {
        match message {
            Message::User(text) => add("user", text),
            Message::Tool { output, .. } => add("tool result", output),
            Message::Image(image) => add("image", &image.caption),
            Message::Assistant(reply) => {
                *turns += 1;
                add(&format!("turn {turns}{}", if reply.cut { ", cut off" } else { "" }), &said(reply));
            }
        }
    }
}

fn said(reply: &Reply) -> String {
    let calls = reply.calls.iter().map(|ToolCall { name, arguments, .. }| format!("{name} {arguments}"));
    [reply.text.trim().to_owned()]
        .into_iter()
        .filter(|text| !text.is_empty())
        .chain(calls)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Keeps a model's or a program's text from passing for a heading.
fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
