//! A frozen home with one sweep of each kind, in `tests/frozen/VERSION-studies`.

use std::{fs, path::Path};

use loopyard_core::JOURNAL_VERSION;
use loopyard_testkit::{Asked, ModelServer, Say};
use serde_json::Value;

use super::{FROZEN, SQLITE, answer, assert_holds, copy, frozen, remove_garbage};
use crate::{
    audit, evolve, harbor, looparena,
    project::{CONTROLLED, Project, SOLO, diligent, fields, providers},
    swe_bench,
};

/// Calls cost $0.003, so this budget ends in the middle of a trial.
const UNFINISHED: &str = "repeats = 3\nconcurrency = 1\nbudget_usd = 0.014";

/// A project whose task has enough files to be stored file by file.
fn large_project(server: &ModelServer, keys: &str, arms: &str) -> Project {
    let project = Project::new(server, keys, arms);
    for folder in ["workspace", "solution"] {
        for number in 0..40 {
            project.0.write(&format!("tasks/one/{folder}/data/{number}"), format!("{number}\n").repeat(500));
        }
    }
    project
}

/// Runs a project's sweep under a name, and returns its first trial's id.
fn run(project: &Project, name: &str, place: &str, status: i32) -> String {
    project.0.write("sweep.toml", project.0.read("sweep.toml").replace("'test'", &format!("'{name}'")));
    project.run(&format!("run sweep.toml {place}")).expect(status);
    fields(&answer(project, &format!("export {name}"), place)[0], "trial")
}

fn run_studies(place: &str) {
    let server = evolve::team(|round| evolve::source(&evolve::passing(1, 10 + 5 * round)));
    run(&evolve::project(&server, "", evolve::EVOLVE), "evolve", place, 0);

    let server = ModelServer::start(audit::sound);
    audit::wallet(&server).run(&format!("{} {place}", audit::AUDIT)).expect(0);

    let server = ModelServer::start(|_: &Asked| Say::text("Answer: C"));
    let question = looparena::question("one", looparena::choice::CANDIDATES, "C");
    run(&looparena::choice::project(&server, &question), "choice", place, 0);

    let server = looparena::forks::server();
    let project = Project::new(&server, "", CONTROLLED);
    let parent = run(&project, "parent", place, 0);
    project.run(&format!("fork {parent} --round 2 --contract stop {place}")).expect(0);
}

fn run_other_formats(place: &str) {
    let server = ModelServer::start(diligent);
    run(
        &harbor::project(&server, "", harbor::VERIFIER, &format!("{SOLO}{}", harbor::BASELINES)),
        "harbor",
        place,
        0,
    );
    run(&swe_bench::project(&server, harbor::BASELINES), "swe-bench", place, 0);
}

fn run_schedule_and_leave_one_unfinished(place: &str) {
    let server = ModelServer::start(diligent);
    let project = large_project(&server, "", SOLO);
    project.0.write("providers.toml", providers(&server.url()));
    for line in ["schedule add sweep.toml --cron @yearly", "schedule trigger test", "schedule trigger test"] {
        project.run(&format!("{line} {place}")).expect(0);
    }
    run(&large_project(&server, UNFINISHED, SOLO), "unfinished", place, 3);
}

/// Each sweep's rows, and each trial's rounds, diff and transcript.
fn answers(project: &Project) -> Value {
    let mut questions = vec!["list --json".to_owned()];
    for sweep in answer(project, "list --json", SQLITE)[0].as_array().unwrap() {
        let export = format!("export {}", fields(sweep, "sweep"));
        for row in answer(project, &export, SQLITE).as_array().unwrap() {
            questions.push(format!("show {} --transcript --json", fields(row, "trial")));
        }
        questions.push(export);
    }
    questions.into_iter().map(|question| (question.clone(), answer(project, &question, SQLITE))).collect()
}

#[test]
fn every_kind_of_sweep_gives_the_rows_diffs_and_transcripts_that_its_release_gave() {
    for version in frozen("-studies") {
        let project = Project(loopyard_testkit::Folder::with(&[]));
        copy(&version.join("."), project.0.path());
        let answers: Value = project.0.read("answers.json").parse().unwrap();

        // `gc` must know every blob that the old events name.
        assert_eq!(fields(&answer(&project, "gc --json", SQLITE)[0], "removed recent"), "0 0");
        for (question, frozen) in answers.as_object().unwrap() {
            assert_holds(&answer(&project, question, SQLITE), frozen, question);
        }
    }
}

#[test]
fn an_unfinished_sweep_goes_on_with_what_was_paid_for_and_its_later_trials_are_marked() {
    for version in frozen("-studies") {
        let server = ModelServer::start(diligent);
        let project = large_project(&server, UNFINISHED, SOLO);
        copy(&version.join("."), project.0.path());
        let rows = || answer(&project, "export unfinished", SQLITE).as_array().unwrap().clone();
        let (finished, unfinished): (Vec<_>, _) = rows().into_iter().partition(|row| row["success"] == true);

        project.0.write("sweep.toml", project.0.read("sweep.toml").replace("'test'", "'unfinished'"));
        project.run(&format!("run sweep.toml --budget-usd 1 {SQLITE}")).expect(0).says("Resuming");

        let (rows, is_current) = (rows(), version.ends_with(format!("{JOURNAL_VERSION}-studies")));
        assert_eq!((rows.len(), &rows[..finished.len()]), (3, &finished[..]));
        for row in &rows[finished.len()..] {
            assert_eq!(fields(row, "success turns"), "true 2");
            assert_eq!(fields(row, "exceptions").contains("upgraded"), !is_current);
        }
        let billed = |rows: &[Value]| rows.iter().filter_map(|row| row["billed_usd"].as_f64()).sum::<f64>();
        assert!(billed(&finished) + billed(&unfinished) > 0.0 && (billed(&rows) - 0.018).abs() < 1e-9);
    }
}

#[test]
#[ignore = "it writes into the checkout. Run it once for each new format"]
fn freeze_this_format() {
    let version = Path::new(FROZEN).join(format!("{JOURNAL_VERSION}-studies"));
    assert!(!version.exists(), "a format that is frozen stays as it is");

    let project = Project(loopyard_testkit::Folder::with(&[]));
    let place = format!("--home {}", project.0.join("home").display());
    run_studies(&place);
    run_other_formats(&place);
    run_schedule_and_leave_one_unfinished(&place);
    remove_garbage(&project, &place);
    let answers = answers(&project);

    fs::create_dir_all(version.join("home")).unwrap();
    for path in ["home/journal.sqlite", "home/blobs"] {
        copy(&project.0.join(path), &version.join(path));
    }
    fs::write(version.join("answers.json"), format!("{answers}\n")).unwrap();
}
