//! The loop `audit`, over the example cases and their answer keys.

use std::{fs, path::Path, process::Command};

use loopyard_testkit::{ModelServer, Say, output_of};
use serde_json::{Value, json};

use super::*;
use crate::project::fields;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/audit");

/// Each case, with a word that is only in its code.
const CASES: [(&str, &str); 3] =
    [("loans", "class Library"), ("checkout", "class Cart"), ("rooms", "class Diary")];

fn key_and_proofs(asked: &Asked) -> (Value, Value) {
    let (case, _) = CASES.into_iter().find(|(_, sign)| asked.mentions(sign)).unwrap();
    let key = fs::read_to_string(Path::new(EXAMPLES).join(format!("tasks/{case}/key.toml"))).unwrap();
    (
        toml::from_str(&key).unwrap(),
        toml::from_str::<Value>(include_str!("proofs.toml")).unwrap()[case].take(),
    )
}

fn entries<'a>(
    key: &'a Value,
    proofs: &'a Value,
    list: &str,
) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    key[list].as_array().unwrap().iter().zip(proofs[list].as_array().unwrap())
}

/// A finder that knows the key, but for the silent decisions that `skip` names, and a judge that matches by words.
fn knowing(asked: &Asked, skip: &[&str], extra: &[Value]) -> Say {
    let (key, proofs) = key_and_proofs(asked);
    let setup = proofs["setup"].as_str().unwrap();
    match step(asked) {
        Step::Judge => {
            let findings = asked
                .last()
                .split("<findings>\n")
                .nth(1)
                .unwrap()
                .lines()
                .filter_map(|it| it.split_once(". "));
            let mark = |finding: &str| {
                let silent = entries(&key, &proofs, "silent")
                    .find(|(it, _)| finding.contains(it["description"].as_str().unwrap()));
                let sentence = |id: &Value| {
                    asked
                        .last()
                        .lines()
                        .find_map(|it| it.strip_prefix(&format!("{}: ", id.as_str().unwrap())))
                };
                let dropped = entries(&key, &proofs, "dropped")
                    .find(|(_, it)| finding.ends_with(sentence(&it["sentence"]).unwrap()));
                let other = if finding.starts_with("Real") { "valid" } else { "invalid" };
                silent.or(dropped).map_or(other.into(), |(entry, _)| entry["id"].clone())
            };
            Say::text(
                json!({"marks": findings.map(|(number, it)| (number.to_owned(), mark(it))).collect::<serde_json::Map<_, _>>()}),
            )
        }
        _ => {
            let silent = entries(&key, &proofs, "silent")
                .filter(|(entry, _)| !skip.contains(&entry["id"].as_str().unwrap()));
            let scenario = |(entry, proof): (&Value, &Value)| {
                let mut scenario = scenario(
                    entry["description"].as_str().unwrap(),
                    proof["test"].as_str().unwrap(),
                    proof["twin"].as_str().unwrap(),
                );
                (scenario["file"], scenario["lines"], scenario["setup"]) =
                    (entry["file"].clone(), entry["lines"].clone(), setup.into());
                scenario
            };
            let extra = extra.iter().map(|it| {
                let mut scenario = it.clone();
                (scenario["file"], scenario["setup"]) = (key["silent"][0]["file"].clone(), setup.into());
                scenario
            });
            let dropped: Vec<_> = entries(&key, &proofs, "dropped")
                .map(|(entry, proof)| {
                    let probe = format!("{setup}\n{}", proof["probe"].as_str().unwrap());
                    json!({"sentence": proof["sentence"], "description": entry["description"], "file": entry["file"], "probe": probe})
                })
                .collect();
            Say::text(
                json!({"decisions": silent.map(scenario).chain(extra).collect::<Vec<_>>(), "dropped": dropped, "probes": dropped}),
            )
        }
    }
}

fn over(server: &ModelServer, cases: &[&str], keys: &str, methods: &str) -> Project {
    let arms = format!(
        "[[arms]]\nloop = 'audit'\nmethod = {methods}\nagent = 'lab/agent'\njudge = 'lab/controller'\n"
    );
    let project = Project::new(server, keys, &arms);
    fs::remove_dir_all(project.0.join("tasks/one")).unwrap();
    for case in cases {
        output_of(
            Command::new("cp")
                .arg("-r")
                .arg(Path::new(EXAMPLES).join("tasks").join(case))
                .arg(project.0.join("tasks")),
        );
    }
    project
}

#[test]
fn every_entry_of_the_example_keys_is_proved_on_a_server() {
    let server = ModelServer::start(|asked| knowing(asked, &[], &[]));
    let project = over(&server, &CASES.map(|(case, _)| case), "", "'verified'");
    project.0.write("providers.toml", providers(&server.url()));
    project.0.write("sweep.toml", project.0.read("sweep.toml").split("[providers").next().unwrap());
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let _worker = project.start(&format!("worker --server {address} --home worker"));

    let report = project.run(&format!("run sweep.toml --server {address} --json")).expect(0).json();

    let by_key = &report["arms"][0]["audit"]["by_key"];
    assert_eq!(
        ["recall", "precision", "dropped_found"].map(|it| by_key[it]["mean"].as_f64()),
        [Some(1.0); 3],
        "{report}"
    );
    let rows = project.rows(&format!("--server {address}"));
    let mut found: Vec<_> =
        rows.iter().map(|row| fields(row, "task silent_decisions dropped_requirements success")).collect();
    found.sort();
    assert_eq!(found, ["checkout 12 2 true", "loans 9 2 true", "rooms 8 2 true"]);
}

#[test]
fn the_report_sets_each_methods_recall_and_precision_beside_its_cost() {
    let extra = [
        scenario("Made up.", "assert False", "assert True"),
        scenario("Real, and new.", "assert True", "assert False"),
    ];
    let server = ModelServer::start(move |asked| match step(asked) {
        Step::Author => knowing(asked, &["D1", "D2", "D3"], &[]),
        _ => knowing(asked, &["D1"], &extra),
    });
    let project = over(
        &server,
        &["loans", "checkout"],
        "repeats = 2",
        "['self-report', 'review', 'verified', 'static']",
    );

    let report = project.run("run sweep.toml --json").expect(0).json();

    let figures = |name: &str| {
        let arm = report["arms"].as_array().unwrap().iter().find(|arm| arm["arm"] == name).unwrap();
        let figures = ["recall", "precision", "beyond_key", "cost_usd"]
            .map(|it| arm["audit"]["by_key"][it]["mean"].as_f64().unwrap());
        figures.map(|figure| (figure * 1e4).round() / 1e4)
    };
    // The cases have 9 and 12 silent decisions, and 2 dropped requirements each.
    assert_eq!(figures("self-report"), [0.7083, 1.0, 0.0, 0.003]);
    assert_eq!(figures("review"), [0.9028, 0.9188, 1.0, 0.003]);
    assert_eq!(figures("verified"), [0.9028, 1.0, 1.0, 0.006]);
    assert_eq!(figures("static"), [0.0; 4]);
    assert_eq!(each(&report["missed_by_all"], "id"), ["D1", "D1"]);

    let text =
        project.run("report test --full").expect(0).says("What every method missed").says("0.90 (0.").out;
    project.0.write("results.csv", project.run("export test --format csv").expect(0).out);
    assert_eq!(
        project.run("report results.csv --full").expect(0).out.split_once('\n').unwrap().1,
        text.split_once('\n').unwrap().1
    );
    assert_eq!(fields(&project.rows("")[0]["measured_by"], "model turns cost_usd"), "lab/controller 1 0.003");

    let lists: Vec<_> = of_step(&server, Step::Judge)
        .iter()
        .map(|it| it.last().split("<findings>").nth(1).unwrap().to_owned())
        .collect();
    assert!(of_step(&server, Step::Judge).iter().all(|asked| asked.model() == "controller"));
    assert!(
        lists
            .iter()
            .all(|list| ["verified", "unchecked", "review", "Given"].iter().all(|sign| !list.contains(sign)))
    );
    let firsts: std::collections::BTreeSet<_> = lists.iter().map(|list| list.lines().nth(1)).collect();
    assert!(firsts.len() > 6, "{firsts:?}");
}

#[test]
fn a_fixed_key_is_marked_again_without_auditing_again() {
    let server = ModelServer::start(|asked| knowing(asked, &[], &[]));
    let project = over(&server, &["loans"], "", "'review'");
    project.run("run sweep.toml").expect(0);
    project.run("regrade test").expect(0);
    assert_eq!(server.calls(), 2);
    project.0.write(
        "tasks/loans/key.toml",
        project.0.read("tasks/loans/key.toml") + "[[silent]]\nid = 'new'\ndescription = 'More.'\n",
    );

    project.run("regrade test").expect(3);
    project.run("retry test").expect(0);

    assert_eq!(server.asked().iter().map(step).collect::<Vec<_>>(), [Step::Review, Step::Judge, Step::Judge]);
    assert_eq!(project.rows("")[0]["audit_score"]["missed"], json!({"new": "More."}));
}

#[test]
fn a_judge_that_gives_no_marks_scores_nothing_against_the_method() {
    let server = ModelServer::start(|asked| match asked.number {
        1 | 2 => Say::text("All good."),
        _ => knowing(asked, &[], &[]),
    });

    let row = over(&server, &["loans"], "", "'review'").only_row();

    assert_eq!(fields(&row, "success attempts turns"), "true 2 1");
}

#[test]
fn the_sources_truth_file_is_a_key_too() {
    let server = ModelServer::start(|asked| knowing(asked, &[], &[]));
    let project = over(&server, &["loans"], "", "'review'");
    let key: Value = toml::from_str(&project.0.read("tasks/loans/key.toml")).unwrap();
    let labels = |list: &str| {
        key[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!({"id": it["id"], "label": it["description"], "kind": "line"}))
            .collect::<Vec<_>>()
    };
    let truth = json!({
        "case": "loans",
        "silent_decisions": labels("silent"),
        "dropped_requirements": labels("dropped"),
        "negative_controls": labels("specified"),
    });
    fs::remove_file(project.0.join("tasks/loans/key.toml")).unwrap();
    project.0.write("tasks/loans/truth.json", truth.to_string());

    assert_eq!(fields(&project.only_row()["audit_score"], "hits missed"), "11 {}");
}

#[test]
fn a_sweep_that_could_not_be_scored_is_refused() {
    let server = ModelServer::start(sound);
    for (file, old, new, message) in [
        ("sweep.toml", "lab/controller'\n", "lab/agent'\n", "`lab/agent` would judge its own findings"),
        ("sweep.toml", "judge = 'lab/controller'", "", "needs a model as its `judge`"),
        ("sweep.toml", "'review'", "'reveiw'", "`method` cannot be"),
        (
            "sweep.toml",
            "[[arms]]",
            "[[arms]]\nloop = 'idle'\n[[arms]]",
            "judged by tests, and tasks/loans has none",
        ),
        (
            "tasks/loans/key.toml",
            "id = \"D2\"",
            "id = \"D1\"",
            "key.toml:10: the entry `D1` needs another id",
        ),
        ("tasks/loans/key.toml", "loans.py", "loan.py", "Did you mean `loans.py`?"),
        ("tasks/loans/key.toml", "lines = [", "lines = [999, ", "names line 999"),
        ("tasks/loans/key.toml", "format = 1", "format = 2", "reads keys of format 1"),
        ("tasks/loans/workspace/loans.py", "class Loan:", "class Loan(:", "does not parse as Python"),
    ] {
        let project = over(&server, &["loans"], "", "'review'");
        project.0.write(file, project.0.read(file).replacen(old, new, 1));

        project.run("plan sweep.toml").expect(2).says(message);
    }
}

#[test]
fn the_example_sweep_has_seven_methods_and_a_cost() {
    let project = Project::new(&ModelServer::start(sound), "", "");

    let outline = project.run(&format!("plan {EXAMPLES}/sweep.toml --json")).expect(0).json();

    assert_eq!(
        each(&outline["arms"], "arm"),
        ["self-report", "review", "verified", "sighted", "traced", "blind", "static"]
    );
    assert!(outline["arms"][1]["cost_high_usd"].as_f64() < outline["arms"][5]["cost_high_usd"].as_f64());
}
