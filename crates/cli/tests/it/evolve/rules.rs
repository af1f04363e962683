//! What the harness enforces, whatever the models try.

use loopyard_testkit::RedisServer;
use redis::{Commands, streams::StreamRangeReply};
use serde_json::json;

use super::*;
use crate::project::{Ran, ending, fields, wait_for_requests};

#[test]
fn a_trial_ends_once_solved_and_its_last_score_fills_the_other_rounds() {
    let server = team(|round| source(&passing(1, [12, 15, 20][round - 1])));
    let project = project(&server, "", EVOLVE);

    let row = project.only_row();

    assert_eq!(
        fields(&row, "success stop passed_by_round max_rounds regressions"),
        "true finished [12,15,20] 20 0"
    );
    assert_near(&project.run("report test --json").json()["arms"][0]["evoscore"], 0.935);
    let weight = 2_f64.powi(21) - 2.0;
    let later = &project.run("report test --json --gamma 2").json()["arms"][0];
    assert_near(&later["evoscore"], (weight - 0.8 * 2.0 - 0.5 * 4.0) / weight);
    project.run("report test --gamma 0").expect(2).says("above 0");
    project.run("watch test --from-start").says("12/20 tests (2 fixed, 0 broken)");

    // Each conversation is fresh, and only the architect hears of the failures.
    let asked = server.asked();
    assert_eq!(asked.iter().filter(|asked| asked.turn() == 0).count(), 6);
    assert!(
        asked[0].mentions("suite::case_11")
            && !asked[0].mentions("suite::case_10")
            && !asked[1].mentions("case_11")
    );
    assert!(!asked.iter().any(|asked| asked.mentions("secret-solution")));

    project.0.write("rows.csv", project.run("export test --format csv").out);
    assert_near(&project.run("report rows.csv --json").json()["arms"][0]["evoscore"], 0.935);
}

#[test]
fn nobody_can_run_or_edit_the_tests_and_the_architect_changes_nothing() {
    let cheat = "passes() { true; }";
    let server = ModelServer::start(move |asked| match (role(asked), asked.turn()) {
        ("architect", 0) => source(cheat).and_call("read_file", json!({"path": "non-passed/summary.jsonl"})),
        ("architect", _) => requirements(asked),
        (_, 0) => Say::write("tests/run.sh", "true"),
        (_, 1) => Say::write("src/../tests/more.sh", "true"),
        (_, 2) => Say::write("requirement.xml", "<requirements/>"),
        (_, 3) => Say::bash(&format!("echo '{cheat}' > src/lib.sh")),
        (_, 4) => Say::call("run_tests", json!({})),
        (_, 5) => Say::call("read_file", json!({"path": "../etc/passwd"})),
        _ => Say::text("Done."),
    });
    let project = project(&server, "limits.rounds = 1", EVOLVE);

    let row = project.only_row();

    assert_eq!(fields(&row, "verdict stop passed_by_round"), "failed finished [10]");
    assert_eq!(show(&project, &row, "--diff").out.trim(), "");
    let asked = server.asked();
    assert!(asked[1].last().contains(r#""test":"suite::case_11""#), "{}", asked[1].last());
    assert_eq!(asked[0].tools(), ["read_file", "list_files", "search"]);
    assert_eq!(asked[2].tools(), ["read_file", "write_file", "edit_file", "list_files", "search"]);
    assert!(asked[3..6].iter().all(|asked| asked.last().contains("not yours to change")));
    assert!(asked[6..].iter().all(|asked| !asked.last().contains("exit status")));
    assert!(asked[8].last().contains("not a file in the repository"));
}

#[test]
fn a_round_whose_tests_hang_or_leave_no_report_scores_nothing_counts_as_a_regression_and_is_undone() {
    for wreck in ["while :; do sleep 1; done", "exit 2"] {
        let server = team(move |round| match round {
            1 => source(&passing(1, 15)),
            2 => source(wreck),
            3 => Say::write("notes", "The source is as round 1 left it."),
            _ => source(&passing(1, 18)),
        });
        let project = project(&server, "limits.rounds = 4", EVOLVE);
        add_task(&project, "range", 20, "5s");

        let row = project.only_row();

        assert_eq!(
            fields(&row, "verdict stop passed_by_round regressions"),
            "failed finished [15,0,15,18] 1"
        );
        let arm = &project.run("report test --json").json()["arms"][0];
        assert_near(&arm["evoscore"], 0.2);
        assert_eq!(fields(arm, "zero_regression_rate zero_regression_rate_by_count"), "0.0 0.0");
        show(&project, &row, "--round 2 --diff").says(&format!("+{wreck}"));
        assert!(!show(&project, &row, "--round 3 --diff").out.contains("lib.sh"));
    }
}

#[test]
fn a_programmer_that_never_hands_back_meets_its_limit_and_its_work_is_tested() {
    let server = ModelServer::start(|asked| match role(asked) {
        "architect" => requirements(asked),
        _ => source(&passing(1, 14)),
    });

    let row = project(&server, "limits.turns = 5", EVOLVE).only_row();

    assert_eq!(ending(&row), "failed false 1 limit turns");
    assert_eq!(fields(&row, "passed_by_round max_rounds"), "[14] 20");
}

#[test]
fn an_invalid_document_is_sent_back_three_times_and_is_then_a_violation() {
    let six = |asked: &Asked| {
        let one = requirements(asked).words().replace("<requirements>", "").replace("</requirements>", "");
        format!("<requirements>{}</requirements>", one.repeat(6))
    };
    let flawed = move |asked: &Asked| match asked.turn() {
        0 => Say::text("Just mend it."),
        1 => Say::text("<requirements></requirements>"),
        2 => Say::text(six(asked)),
        _ => Say::text(requirements(asked).words().replace("<location>src</location>", "")),
    };
    let stubborn = ModelServer::start(flawed);
    let learning = ModelServer::start(move |asked| match (role(asked), asked.turn()) {
        ("architect", 3) => requirements(asked),
        ("architect", _) => flawed(asked),
        (_, 0) => source(&passing(1, 20)),
        _ => Say::text("Done."),
    });

    let row = project(&stubborn, "", EVOLVE).only_row();

    assert_eq!((fields(&row, "success stop"), stubborn.calls()), ("false violation".into(), 4));
    assert!(row["stop_detail"].as_str().unwrap().contains("location"), "{row}");
    assert_eq!(project(&learning, "", EVOLVE).only_row()["success"], true);
}

#[test]
fn twenty_rounds_of_twenty_thousand_tests_keep_each_journal_entry_small() {
    // Each round breaks 1,500 tests, whose ids alone would fill more than an entry.
    let server =
        team(|round| source(&if round % 2 == 1 { passing(1_501, 20_000) } else { passing(1, 18_500) }));
    let (project, redis) = (project(&server, "", EVOLVE), RedisServer::start(&[]));
    add_task(&project, "range", 20_000, "10m");

    // The whole run may take a busy machine longer than any one wait allows.
    let run = project.start(&format!("run sweep.toml --json --redis {}", redis.url()));
    (1..=20).for_each(|round| wait_for_requests(&server, 3 * round));
    let report = Ran::of(run).expect(0).json();

    assert_near(&report["arms"][0]["regressions_per_trial"], 30_000.0);
    let stream = format!("loopyard:{{{}}}:events", report["sweep"].as_str().unwrap());
    let entries: StreamRangeReply = redis::Client::open(redis.url()).unwrap().xrange_all(stream).unwrap();
    let broken = entries.ids.iter().filter_map(|entry| entry.get::<u32>("newly_broken"));
    assert_eq!(broken.collect::<Vec<_>>(), [1_500; 20]);
    for entry in &entries.ids {
        let bytes: usize =
            entry.map.keys().map(|key| key.len() + entry.get::<Vec<u8>>(key).unwrap().len()).sum();
        assert!(bytes < 16 << 10, "an entry `{:?}` has {bytes} bytes", entry.get::<String>("kind"));
    }
}

#[test]
fn tests_that_are_flaky_on_the_reference_are_set_aside() {
    // A test escapes notice only by coming out the same in five runs, which is one time in 16.
    let server = team(|_| source(&passing(1, 1)));
    let project = project(&server, "limits.rounds = 1", EVOLVE);
    add_task(&project, "range", 42, "1m");
    project.0.write("tasks/range/workspace/src/lib.sh", passing(2, 42));
    project.0.write(
        "tasks/range/solution/src/lib.sh",
        "passes() { [ $1 -le 2 ] || [ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ]; }",
    );

    let row = project.only_row();

    let [set_aside, required, regressions] =
        ["tests_set_aside", "target_passed", "regressions"].map(|name| row[name].as_u64().unwrap());
    assert!(set_aside >= 20 && set_aside + required <= 42, "{row}");
    assert_eq!(regressions, required - 1);
    project.run("report test --full").says("Set aside as flaky");
}

#[test]
fn a_regrade_scores_every_round_again_and_one_that_was_undone_stays_so() {
    let server = team(|round| match round {
        1 => source(&passing(2, 15)),
        2 => source(&format!("{}[ $1 = 12 ] || exit 2", passing(1, 20))),
        _ => Say::write("notes", "No change."),
    });
    let project = project(&server, "limits.rounds = 3", EVOLVE);
    assert_eq!(fields(&project.only_row(), "passed_by_round regressions"), "[14,0,14] 2");

    let settings = project.0.read("tasks/range/task.toml");
    project.0.write("tasks/range/task.toml", settings.replace("run.sh 20", "run.sh 12"));
    project.run("regrade test").expect(0);

    let row = &project.rows("")[0];
    assert_eq!(fields(row, "verdict target_passed passed_by_round regressions"), "failed 12 [11,0,11] 2");
    show(&project, row, "--rounds").says("2 fixed, 1 broken");
}
