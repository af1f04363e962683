//! `loopyard questions`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use loopyard_core::Digest;
use loopyard_testkit::{Answer, Asked, ModelServer, Say};
use serde_json::{Value, json};

use super::{contract, obedient};
use crate::project::{CONTROLLED, FIX_COMMAND, Project, fields, providers, role};

const TASKS: [&str; 7] = ["winner", "tie", "fickle", "hopeless", "leaky", "alike", "garbled"];
const TEST: &str = "grep -q mended answer # a line that only the hidden test has";
const BUILD: &str = "questions build test --drafter lab/drafter --json";

/// Three alternatives to stopping at once, which is what the recorded controller does.
fn drafts(task: &str) -> Vec<Value> {
    let (mend, dawdle) = (format!("$ {FIX_COMMAND}"), "Dawdle, and then mend it.");
    let goals = match task {
        "winner" => [mend.as_str(), dawdle, "$ true"],
        "tie" => [mend.as_str(), "$ echo mended >> answer", "$ true"],
        "fickle" => ["Mend it under 1000005.", "Mend it under 2000005.", "$ true"],
        "hopeless" => ["$ true", "$ false", "$ pwd"],
        "leaky" => [mend.as_str(), TEST, "$ true"],
        "alike" => [mend.as_str(), "$ true", "$ true"],
        _ => [mend.as_str(), "$ true", " "],
    };
    goals.map(|goal| contract("advance", goal)).into()
}

fn script(asked: &Asked) -> Say {
    let seed = format!("Mend it under {}.", asked.body["seed"]);
    match (role(asked), asked.model()) {
        (_, "drafter") => {
            let task = TASKS.iter().find(|task| asked.mentions(&format!("<{task}>"))).unwrap();
            Say::text(format!("```json\n{}\n```", json!({"contracts": drafts(task)})))
        }
        ("controller", _) if asked.mentions("# Candidates") => {
            let candidates = asked.last().split("\n## ").skip(1);
            Say::text(&candidates.into_iter().find(|it| it.contains(FIX_COMMAND)).unwrap()[..1])
        }
        ("controller", _) => Say::contract("stop", ""),
        ("agent", _) if asked.last().contains("Dawdle") => Say::bash(&format!("echo '$ {FIX_COMMAND}'")),
        ("agent", _) if asked.last().contains(&seed) => Say::bash(FIX_COMMAND),
        _ => obedient(asked),
    }
}

fn project(server: &ModelServer, tasks: &[&str]) -> Project {
    let project = Project::new(server, "seed = 5", CONTROLLED);
    std::fs::remove_dir_all(project.0.join("tasks/one")).unwrap();
    for task in tasks {
        project.add_task(task);
        project.0.write(&format!("tasks/{task}/instruction.md"), format!("Mend <{task}>."));
        project.0.write(&format!("tasks/{task}/grading/check.sh"), TEST);
    }
    project
}

fn trial_of(project: &Project, task: &str, flags: &str) -> String {
    fields(project.rows(flags).iter().find(|row| row["task"] == task).unwrap(), "trial")
}

#[test]
fn on_a_server_it_keeps_a_true_winner_and_rejects_a_tie_a_disagreement_and_a_leak() {
    let server = ModelServer::start(script);
    let project = project(&server, &TASKS);
    project.0.write("sweep.toml", format!("name = 'test'\ntasks = ['tasks/*']\nseed = 5\n{CONTROLLED}"));
    project.0.write("providers.toml", providers(&server.url()));
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let on = format!("--server {address}");
    let _worker = project.start(&format!("worker {on} --home worker --slots 4"));
    project.run(&format!("run sweep.toml {on}")).expect(0);

    let manifest = project.run(&format!("{BUILD} {on}")).expect(0).json();

    assert_eq!(fields(&manifest["funnel"], "recorded sampled kept"), "7 7 1");
    let rejected: Vec<_> = manifest["funnel"]["rejected"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| fields(it, "trial reason"))
        .collect();
    let fates = [
        "garbled no_candidates",
        "alike alike",
        "leaky leak",
        "hopeless no_success",
        "tie tie",
        "fickle disagreement",
    ];
    let fates = fates.map(|fate| {
        fate.split_once(' ').map(|(task, why)| format!("{} {why}", trial_of(&project, task, &on))).unwrap()
    });
    assert_eq!(rejected, fates);
    assert!(
        server.asked().iter().all(|asked| !asked.mentions("only the hidden test")),
        "a leak was replayed"
    );

    // The winner succeeds as the dawdler does, in as many rounds, but with fewer turns.
    let file = project.0.read("questions.jsonl");
    let question: Value = serde_json::from_str(&file).unwrap();
    let candidates = &manifest["questions"][fields(&question, "id")]["candidates"];
    let mut fared: Vec<_> = ["A", "B", "C", "D"]
        .map(|letter| {
            let (it, is_ideal) = (&candidates[letter], question["ideal"] == letter);
            format!(
                "{is_ideal} {} {}",
                fields(it, "origin model_written written_by"),
                fields(&it["replays"][1], "success rounds turns")
            )
        })
        .into();
    fared.sort();
    let expected = [
        "false drafted true lab/drafter false 2 3",
        "false drafted true lab/drafter true 2 4",
        "false recorded true lab/controller false 1 1",
        "true drafted true lab/drafter true 2 3",
    ];
    assert_eq!(fared, expected);
    assert!(question.as_object().unwrap().keys().eq(["id", "input", "ideal"]) && !file.contains("draft"));
    assert_eq!(fields(&manifest, "sha256 seeds"), format!("{} [1000005,2000005]", Digest::of(&file)));

    // Building again buys nothing, and gives the same bytes.
    let calls = server.calls();
    let again = project.run(&format!("{} {on} --out again.jsonl", BUILD.replace("--json", ""))).expect(0);
    again.says("have one winner under each plan").says("the fewest rounds");
    assert_eq!((project.0.read("again.jsonl"), server.calls()), (file, calls));

    project
        .0
        .write("ask.toml", format!("settings = ['choice']\nquestions = 'questions.jsonl'\n{CONTROLLED}"));
    assert_eq!(project.run(&format!("run ask.toml {on} --json")).expect(0).json()["arms"][0]["ssr"], 1.0);
}

#[test]
fn supplied_contracts_make_questions_which_a_review_can_drop_but_not_change() {
    let server = ModelServer::start(script);
    let project = project(&server, &["winner", "tie"]);
    project.run("run sweep.toml").expect(0);
    let trials = ["winner", "tie"].map(|task| trial_of(&project, task, ""));
    let line = |trial: &str, round| {
        format!("{}\n", json!({"trial": trial, "round": round, "contracts": drafts("winner")}))
    };

    project.0.write("own.jsonl", line(&trials[0], 1) + &line(&trials[1], 2));
    project.run("questions build test --candidates own.jsonl").expect(2).says("own.jsonl:2: the trial");

    project.0.write("own.jsonl", line(&trials[0], 1) + &line(&trials[1], 1));
    project.run("questions build test --candidates own.jsonl").expect(0).says("Wrote 2 questions");
    project.run("questions build test --candidates own.jsonl").expect(2).says("already there");
    let built = project.0.read("questions.jsonl");
    assert_eq!(project.0.read("questions.manifest.json").matches("\"supplied\"").count(), 6);

    let dropped =
        project.run(&format!("questions drop questions.jsonl {}-r1 --reason unclear --json", trials[0]));
    let left = project.0.read("questions.jsonl");
    assert_eq!(left.trim_end(), built.lines().nth(1).unwrap());
    assert_eq!(fields(&dropped.json(), "sha256"), Digest::of(&left).to_string());
    assert!(project.0.read("questions.manifest.json").contains("unclear"));

    let mut altered: Value = serde_json::from_str(&left).unwrap();
    altered["ideal"] = json!(if altered["ideal"] == "A" { "B" } else { "A" });
    project.0.write("questions.jsonl", altered.to_string());
    project.run("questions check questions.jsonl").expect(2).says("questions.jsonl:1: the question");
}

#[test]
fn a_replay_with_no_verdict_is_no_loss_and_the_build_waits_for_its_retry() {
    let is_down = Arc::new(AtomicBool::new(true));
    let outage = Arc::clone(&is_down);
    let server = ModelServer::start(move |asked| {
        match asked.last().contains("Dawdle") && outage.load(Ordering::SeqCst) {
            true => Answer::error(400, "No."),
            false => script(asked).into(),
        }
    });
    let project = project(&server, &["winner"]);
    project.run("run sweep.toml").expect(0);

    project.run(BUILD).expect(3).says("--skip-ungraded");
    let skipped = project.run(&format!("{BUILD} --skip-ungraded")).expect(0).json();
    assert!(
        skipped["funnel"]["rejected"][0]["reason"] == "ungraded"
            && !project.0.join("questions.jsonl").exists()
    );

    is_down.store(false, Ordering::SeqCst);
    project.run("retry test-replays").expect(0);
    assert_eq!(project.run(BUILD).expect(0).json()["funnel"]["kept"], 1);
}

#[test]
fn a_larger_sample_pays_only_for_its_new_control_points() {
    let server = ModelServer::start(script);
    let project = project(&server, &["winner", "tie"]);
    project.run("run sweep.toml").expect(0);

    project.run(&format!("{BUILD} --points 1 --out first.jsonl --budget-usd 9")).expect(2).says("no price");
    project.run(&format!("{BUILD} --points 1 --out first.jsonl")).expect(0);
    let funnel = project.run(&format!("{BUILD} --points 2")).expect(0).json()["funnel"].clone();

    let sweeps = project.run("list --json").json();
    let sizes: Vec<_> = sweeps.as_array().unwrap().iter().map(|sweep| fields(sweep, "name trials")).collect();
    assert_eq!(sizes, ["test-replays 8", "test-drafts 1", "test-replays 8", "test-drafts 1", "test 2"]);
    assert_eq!(fields(&funnel, "sampled kept"), "2 1");
}

#[test]
fn a_packet_leaks_if_a_tool_showed_the_agent_a_hidden_line_but_not_if_the_agent_wrote_it() {
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("agent", 0) if asked.mentions("<winner>") => Say::write("own", TEST),
        ("agent", 0) => Say::bash("rev backwards"),
        _ => script(asked),
    });
    let project = project(&server, &["winner", "tie"]);
    project.0.write("tasks/tie/workspace/backwards", TEST.chars().rev().collect::<String>());
    project.run("run sweep.toml").expect(0);

    let funnel = project.run(BUILD).expect(0).json()["funnel"].clone();

    assert_eq!(funnel["kept"], 1);
    assert!(
        fields(&funnel["rejected"][0], "reason detail").starts_with("leak it holds this from a hidden test")
    );
}

#[test]
fn a_replay_ends_with_the_stage_that_its_question_is_about() {
    let server = ModelServer::start(script);
    let project = project(&server, &["winner"]);
    for (stage, test) in [(1, TEST), (2, "false")] {
        project.0.write(&format!("tasks/winner/stages/{stage}/instruction.md"), format!("Stage {stage}."));
        project.0.write(&format!("tasks/winner/stages/{stage}/grading/check.sh"), test);
    }
    for part in ["grading", "solution"] {
        std::fs::remove_dir_all(project.0.join("tasks/winner").join(part)).unwrap();
    }
    project.run("run sweep.toml").expect(0);

    assert_eq!(project.run(BUILD).expect(0).json()["funnel"]["kept"], 1);
    assert!(server.asked().iter().all(|asked| !asked.mentions("Stage 2.")));
}
