//! `report`, `compare` and `correlate`, on sweeps and on files.

use loopyard_testkit::{Folder, ModelServer, Say};
use serde_json::{Value, json};

use crate::project::{FIX_COMMAND, Project, SOLO, fields};

/// Results on 20 tasks, in which each arm solves the first so many.
fn results(arms: &[(&str, usize)]) -> String {
    let rows = arms.iter().flat_map(|(arm, solved)| {
        (0..20).map(move |task| format!("{arm},task-{task:02},{},v1\n", task < *solved))
    });
    format!("arm,task,success,task_hash\n{}", rows.collect::<String>())
}

#[test]
fn an_export_that_is_imported_gives_the_same_report_which_says_why_trials_failed() {
    let model = ModelServer::start(|asked| match (asked.model(), asked.turn()) {
        ("agent", 0) => Say::bash(FIX_COMMAND),
        ("agent", _) => Say::text("Done."),
        (_, 0) => Say::text("I was going to").cut(),
        (_, 1) => Say::call("bash", "{not json"),
        (_, 2) => Say::bash("sleep 100"),
        _ => Say::bash("true"),
    });
    let arms = format!(
        "{SOLO}[[arms]]\nname = 'lost'\nloop = 'solo'\nagent = 'lab/controller'\n[[arms]]\nloop = 'idle'\n"
    );
    let project = Project::new(&model, "repeats = 2\nlimits.turns = 5\nlimits.command = '2s'", &arms);
    project.add_task("two");
    let report = project.run("run sweep.toml --json").expect(0).json();

    let lost = report["arms"].as_array().unwrap().iter().find(|arm| arm["arm"] == "lost").unwrap();
    assert_eq!(lost["failures"], json!({"limit: turns": 4}));
    assert_eq!(lost["mishaps"], json!({"cut_replies": 4, "malformed_calls": 4, "timeouts": 4}));

    let figures = |mut report: Value| {
        (report["sweep"], report["name"]) = (Value::Null, Value::Null);
        report
    };
    let below_title = |subject: &str| {
        project.run(&format!("report {subject}")).expect(0).out.split_once("\n\n").unwrap().1.to_owned()
    };
    for (file, format) in [("rows.csv", "csv"), ("rows.jsonl", "jsonl")] {
        project.0.write(file, project.run(&format!("export test --format {format}")).out);
        let imported = project.run(&format!("import {file} --json")).expect(0).json();

        for subject in [file, imported["sweep"].as_str().unwrap()] {
            assert_eq!(
                figures(project.run(&format!("report {subject} --json")).json()),
                figures(report.clone()),
                "{subject}"
            );
            assert_eq!(below_title(subject), below_title("test"));
            project.run(&format!("report test {subject}")).says("12 trials").says("given again 12 times");
        }
    }
}

#[test]
fn a_comparison_fails_only_on_a_fall_that_is_shown_and_never_passes_on_too_little() {
    let before = results(&[("a", 16), ("b", 10)]);
    let project = Project(Folder::with(&[
        ("before.csv", &before),
        ("noise.csv", &results(&[("a", 14), ("b", 20)])),
        ("fall.csv", &results(&[("a", 8), ("b", 10)])),
        ("lost.csv", &before.replace("false", "")),
        ("part.csv", &results(&[("a", 16)])),
        ("hardened.csv", &results(&[("a", 2), ("b", 2)]).replace("false,v1", "false,v2")),
    ]));
    project.run("import before.csv").expect(0);

    for first in ["before.csv", "before"] {
        let gate = |second: &str| project.run(&format!("compare {first} {second} --fail-on-regression"));
        gate("noise.csv").expect(0).says("better");
        gate("fall.csv").expect(4).says("REGRESSION").says("task-08, task-09");
        gate("lost.csv").expect(3).says("no verdict in 4 of its 20 trials");
        gate("fall.csv --arm a --task task-00 --task task-09").expect(3).says("on too few trials");
        gate("fall.csv --arm b --arm typo").expect(3).says("the arm `typo`");
        gate("part.csv").expect(3).says("b in full is only in before");
        gate("hardened.csv").expect(3).says("Tasks that changed");
    }

    // Eight tasks fell and none rose, in one of two comparisons.
    let compared = project.run("compare before fall.csv --json").expect(0).json();
    assert_eq!(fields(&compared["arms"][0], "arm difference"), "a -0.4");
    assert!((compared["arms"][0]["p_adjusted"].as_f64().unwrap() - 4.0 / 256.0).abs() < 1e-9);
}

#[test]
fn two_files_are_correlated_and_flags_that_cannot_work_are_refused() {
    let project = Project(Folder::with(&[
        ("one.csv", &results(&[("a", 18), ("b", 12), ("c", 8), ("d", 2)])),
        ("two.csv", &results(&[("a", 18), ("b", 7), ("c", 9), ("d", 2)])),
    ]));

    let found = project.run("correlate one.csv two.csv --json").expect(0).json();

    assert_eq!(fields(&found, "arms reversed_pairs reversed"), r#"4 1 [["b","c"]]"#);
    assert!((found["spearman"].as_f64().unwrap() - 0.8).abs() < 1e-9 && found["spearman_low"].is_f64());
    for (line, words) in [
        ("correlate one.csv", "between two of something"),
        ("report one.csv ./one.csv", "named twice"),
        ("correlate one.csv --metrics ssr,cost", "tells its cost"),
        ("report one.csv --arm z", "matches the filter"),
        ("report one.csv --by colour", "is not one of"),
        ("report one.csv --since yesterday", "2026-03-01"),
        ("report one.csv --detect 0", "from 0.1 to 100"),
    ] {
        project.run(line).expect(2).says(words);
    }
}
