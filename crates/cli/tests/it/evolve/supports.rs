//! The supports of the lower levels of autonomy, and what the report says of them.

use serde_json::json;

use super::*;
use crate::project::fields;

#[test]
fn level_three_gives_every_support_and_added_tests_never_count() {
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("surveyor", _) => Say::text("All of it is one function."),
        ("architect", _) => requirements(asked),
        ("reviewer", _) => Say::text(match () {
            () if round(asked) == 2 => {
                json!({"decision": "reject", "guidance": "That loses the low numbers."})
            }
            () if asked.mentions("-le 12") => json!({"decision": "revise", "guidance": "Go up to 13."}),
            () => json!({"decision": "approve"}),
        }),
        (_, 0) if round(asked) == 1 => source(&passing(1, 12))
            .and_call("write_file", json!({"path": "tests/mine.sh", "content": "passes 1"}))
            .and_call("run_tests", json!({})),
        (_, 0) => source(&passing(if round(asked) == 2 { 5 } else { 1 }, 20)),
        _ if asked.last().contains("Go up to 13.") => source(&passing(1, 13)),
        _ => Say::text("Done."),
    });
    let project = project(&server, "", &format!("{EVOLVE}autonomy = 3"));
    project.0.write("tasks/range/hints.md", "Mind the upper end.");

    let row = project.only_row();

    assert_eq!(
        fields(&row, "success passed_by_round target_passed regressions tampered"),
        "true [13,13,20] 20 0 []"
    );
    show(&project, &row, "--diff").says("tests/mine.sh");
    let asked = server.asked();
    let of = |who: &str, number: usize| {
        asked.iter().filter(|asked| role(asked) == who && round(asked) == number).collect::<Vec<_>>()
    };
    assert_eq!(asked.iter().filter(|asked| role(asked) == "surveyor").count(), 1);
    for first in [of("architect", 1)[0], of("programmer", 3)[0]] {
        assert!(first.mentions("All of it is one function.") && first.mentions("Mind the upper end."));
    }
    assert!(of("programmer", 1)[1].last().contains("[exit status 0]"));
    assert!(of("architect", 3)[0].mentions("That loses the low numbers."));
}

#[test]
fn the_report_pairs_arms_that_differ_in_one_support() {
    // Hints fix 2, 4 or 6 more tests of 10, and a programmer that cannot run the tests breaks one.
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("architect", _) => requirements(asked),
        (_, 0) => {
            let hint = briefing(asked).split_once("Reach ").map(|(_, rest)| rest[..2].parse().unwrap());
            source(&passing(if asked.tools().contains(&"run_tests") { 1 } else { 2 }, hint.unwrap_or(12)))
        }
        _ => Say::text("Done."),
    });
    let arms = format!(
        "{EVOLVE}hints = [false, true]\nrun_tests = [false, true]\n{EVOLVE}name = 'no twin'\ndependents = true\nlimits.turns = 9"
    );
    let project = project(&server, "limits.rounds = 1", &arms);
    for (task, reach) in [("range", 14), ("second", 16), ("third", 18)] {
        add_task(&project, task, 20, "1m");
        project.0.write(&format!("tasks/{task}/hints.md"), format!("Reach {reach}."));
    }

    let report = project.run("run sweep.toml --json").expect(0).json();

    let effects = report["effects"].as_array().unwrap();
    let expected = [
        ("hints", 0.4, 0.0),
        ("hints", 0.4, 0.0),
        ("run_tests", 0.1, -1.0),
        ("run_tests", 0.1, -1.0),
        ("both", 0.5, -1.0),
    ];
    assert_eq!(effects.len(), expected.len());
    for (effect, (option, evoscore, regressions)) in effects.iter().zip(expected) {
        assert_eq!(
            effect["options"],
            if option == "both" { json!(["hints", "run_tests"]) } else { json!([option]) }
        );
        assert_near(&effect["evoscore"]["difference"], evoscore);
        assert_near(&effect["regressions"]["difference"], regressions);
        assert_near(&effect["cost_usd"]["difference"], 0.0);
    }
    assert_near(&effects[0]["evoscore"]["high"], 0.4 + 4.302_653 * 0.2 / 3_f64.sqrt());
    project
        .run("report test --full")
        .says("What does each support change?")
        .says("+0.400 (-0.097 to +0.897)");
}

#[test]
fn the_example_plans_the_papers_arms_and_each_level() {
    let project =
        Project(Folder::with(&[("swe-ci.toml", include_str!("../../../../../examples/swe-ci.toml"))]));
    add_task(&project, "range", 20, "1m");
    project.0.write("tasks/range/task.toml", "environment.image = 'some'\ntests.command = 'true'");
    std::fs::rename(project.0.join("tasks"), project.0.join("swe-ci-tasks")).unwrap();

    let plan = project.run("plan swe-ci.toml --json").expect(0).json();

    assert_eq!(plan["trials"], 8);
    assert_eq!(arm(&plan, "glm-level-3")["models"]["reviewer"], "zai/glm-5.2");
}
