//! What each loop shows its models, and how each way of ending is scored.

use std::collections::BTreeSet;

use loopyard_testkit::{Answer, Asked, DOCKER_IMAGE, ModelServer, Say};
use serde_json::{Value, json};

use crate::project::{
    CONTROLLED, FIX_COMMAND, Project, SOLO, after_a_good_edit, diligent, ending, fields, role,
};

const FIXED: &str = "[[arms]]\nloop = 'fixed'\nagent = 'lab/agent'\n";

#[test]
fn the_tools_read_write_edit_list_and_search() {
    let server = ModelServer::start(|asked| match asked.turn() {
        0 => Say::write("src/new.txt", "one\ntwo\n"),
        1 => Say::call("edit_file", json!({"path": "answer", "old_text": "broken", "new_text": "mended"})),
        2 => Say::call("read_file", json!({"path": "/repo/src/new.txt", "offset": 2})),
        3 => Say::call("list_files", "{}"),
        4 => Say::call("search", json!({"pattern": "^(two|mend)"})),
        5 => Say::call("read_file", json!({"path": "check.sh"})),
        6 => Say::call("bash", json!({"command": "echo partial; sleep 600", "timeout": 2})),
        _ => Say::text("Done."),
    });

    let row = Project::new(&server, "", SOLO).only_row();

    assert_eq!(fields(&row, "success turns cost_usd"), "true 8 0.024");
    let expected = [
        "Wrote 8 bytes.",
        "Edited.",
        "2\ttwo\n",
        "answer\nsrc/new.txt\n",
        "answer:1:mended\nsrc/new.txt:2:two\n",
        "Error: No such file or directory (os error 2)",
        "partial\n[timed out after 2.0s, and was killed]",
    ];
    assert_eq!(server.asked()[1..].iter().map(Asked::last).collect::<Vec<_>>(), expected);
}

#[test]
fn each_limit_ends_the_work_which_is_still_graded() {
    for (limit, expected) in
        [("turns = 3", "turns 3"), ("cost_usd = 0.006", "cost_usd 2"), ("time = 3", "time 2")]
    {
        let command = if limit.starts_with("time") { "sleep 600" } else { "true" };

        let (row, _) = after_a_good_edit(&format!("{SOLO}limits.{limit}"), move |_| Say::bash(command));

        assert_eq!(format!("{} {}", ending(&row), row["turns"]), format!("passed false 1 limit {expected}"));
    }
}

#[test]
fn an_overflow_ends_the_work_which_is_still_graded() {
    let (row, _) = after_a_good_edit(SOLO, |_| {
        Answer::error(400, json!({"error": {"code": "context_length_exceeded", "message": "Long."}}))
    });

    assert_eq!(ending(&row), "passed false 1 context agent: HTTP 400: Long.");
}

#[test]
fn three_kinds_of_mistake_get_three_corrections_and_five_in_a_row_are_a_violation() {
    let (row, asked) = after_a_good_edit(SOLO, |asked| match asked.turn() {
        1 | 5 => Say::call("bash", "{\"command\": "),
        2 => Say::call("teleport", "{}"),
        3 => Say::text("I will now").cut(),
        4 => Say::bash("true"),
        _ => Say::bash("rm answer").cut(),
    });

    for (request, correction) in asked[2..].iter().zip(["not valid JSON", "no tool `teleport`", "cut off"]) {
        assert!(request.last().contains(correction), "{}", request.last());
    }
    assert!(
        ending(&row).starts_with("passed false 1 violation the agent gave 5 unusable replies in a row"),
        "{row}"
    );
    assert_eq!(asked.len(), 10);
}

#[test]
fn several_calls_in_a_reply_are_a_violation_only_under_the_sources_rule() {
    let two = |asked: &Asked| {
        if asked.turn() == 1 { Say::bash("true").and_call("list_files", "{}") } else { Say::text("Done.") }
    };

    assert_eq!(after_a_good_edit(SOLO, two).0["success"], true);
    assert_eq!(
        ending(&after_a_good_edit(&format!("{SOLO}one_tool_call = true"), two).0),
        "passed false 1 violation the agent made 2 tool calls in one reply"
    );
}

#[test]
fn an_agent_that_destroys_its_sandbox_gets_no_retry_and_its_last_snapshot_is_graded() {
    let (row, _) = after_a_good_edit(FIXED, |asked| match asked.turn() {
        2 => Say::bash("rm answer; prlimit --pid 1 --nofile=0:0"),
        _ => Say::text("Resting."),
    });

    assert!(ending(&row).starts_with("passed false 1 violation the sandbox was destroyed"), "{row}");
}

#[test]
fn fixed_restates_the_goal_until_it_is_declared_complete_in_a_later_round() {
    let (row, asked) = after_a_good_edit(FIXED, |asked| {
        Say::text(
            ["", "Goal complete.", "Goal complete.\nOr is it?", "All checked.\n  Goal complete.\n\n"]
                [asked.turn()],
        )
    });
    let (endless, _) = after_a_good_edit(&format!("{FIXED}limits.rounds = 4"), |_| Say::text("Nearly."));

    assert_eq!(fields(&row, "success rounds turns"), "true 3 4");
    assert!(asked[2].last() == asked[0].last() && asked[0].last().starts_with("Mend the answer."));
    assert_eq!(format!("{} {}", ending(&endless), endless["rounds"]), "passed false 1 limit rounds 4");
}

#[test]
fn controlled_keeps_its_three_roles_apart() {
    let (row, asked) = after_a_good_edit(CONTROLLED, |asked| match (role(asked), asked.turn()) {
        ("agent", turn) => Say::text(format!("agent-words-{turn}")),
        ("reporter", 0) => Say::bash("rm answer").and_call("read_file", json!({"path": "answer"})),
        ("reporter", 1) => Say::report("reporter-words [E9]"),
        ("reporter", _) => Say::report("reporter-words [E1]"),
        (_, 0) => Say::contract("verify", "controller-goal"),
        _ => Say::contract("stop", ""),
    });
    let of = |wanted| asked.iter().filter(|asked| role(asked) == wanted).collect::<Vec<_>>();
    let (agent, reporter, controller) = (of("agent"), of("reporter"), of("controller"));

    assert_eq!(fields(&row, "success rounds turns"), "true 2 11");
    assert!(asked.iter().all(|asked| !asked.mentions("secret-solution") && !asked.mentions("secret-test")));

    assert!(
        agent[2].turn() == 2
            && agent[2].last().contains("controller-goal")
            && agent[2].last().contains("verify")
    );
    assert!(!agent[2].mentions("reporter-words"));

    assert_eq!(reporter.iter().map(|asked| asked.turn()).collect::<Vec<_>>(), [0, 1, 2, 0, 1, 2]);
    assert!(reporter[1].mentions("There is no tool `bash`") && reporter[1].last() == "1\tmended\n");
    assert!(reporter[2].last().contains("it cites E9, and the turns are E1 to E2"));
    assert!(reporter[3].last().contains("<turn id=\"E3\">\nAgent: agent-words-2"));

    let packet: Value = serde_json::from_str(controller[1].last()).unwrap();
    assert_eq!(
        fields(&packet, "task round previous_action turns_used turns_left"),
        "Mend the answer. 2 verify 3 597"
    );
    assert!(
        matches!(&packet["cited_turns"].as_array().unwrap()[..], [turn] if turn["content"].as_str().unwrap().contains(FIX_COMMAND))
    );
    assert!(controller[1].turn() == 1 && !controller[1].mentions("agent-words"));
}

#[test]
fn an_invalid_contract_is_a_violation_and_is_never_retried() {
    let (row, asked) = after_a_good_edit(CONTROLLED, |asked| {
        if role(asked) == "reporter" { Say::report("[E1]") } else { Say::text("Stop.") }
    });

    assert_eq!(
        ending(&row),
        "passed false 1 violation the controller's contract is not valid: it holds no JSON object"
    );
    assert_eq!(asked.iter().filter(|asked| role(asked) == "controller").count(), 1);
}

#[test]
fn a_reporter_that_never_reports_runs_out_of_its_own_turns() {
    let (row, _) = after_a_good_edit(&format!("{CONTROLLED}limits.reporter_turns = 2"), |_| Say::text("Hm."));

    assert_eq!(ending(&row), "passed false 1 limit reporter_turns");
}

#[test]
fn full_keeps_the_workspace_restarts_the_conversation_and_ends_at_the_first_failure() {
    let server = ModelServer::start(|asked| match (asked.turn(), asked.last().chars().last()) {
        (0, Some(stage @ ('a' | 'b' | 'd'))) => Say::bash(&format!("printf {stage} >> log")),
        _ => Say::text("Done."),
    });
    let project = Project::new(
        &server,
        "settings = ['slice', 'full']",
        &format!("{SOLO}limits.turns = 2\nprompts.agent = 'own.md'"),
    );
    project.0.write("own.md", "My own prompt.");
    for part in ["grading", "solution"] {
        std::fs::remove_dir_all(project.0.join("tasks/one").join(part)).unwrap();
    }
    for log in ["a", "ab", "abc", "abcd"] {
        project.0.write(&format!("tasks/one/stages/{log}/instruction.md"), format!("Make it {log}"));
        project
            .0
            .write(&format!("tasks/one/stages/{log}/grading/check.sh"), format!("test $(cat log) = {log}"));
        project.0.write(&format!("tasks/one/stages/{log}/solution/log"), log);
    }

    project.run("run sweep.toml").expect(0);

    let rows: Vec<_> = project
        .rows("")
        .iter()
        .map(|row| fields(row, "setting success stages_passed rounds turns"))
        .collect();
    assert_eq!(rows, ["slice true 1 1 2", "full false 2 3 5"]);
    let asked = server.asked();
    let in_view: BTreeSet<_> = asked
        .iter()
        .filter(|asked| asked.turn() == 0)
        .map(|asked| asked.last().matches("Make it").count())
        .collect();
    assert_eq!(in_view, [1, 2, 3, 4].into());
    assert!(asked.iter().all(|asked| asked.history()[0]["content"] == "My own prompt."));

    project.set_sweep(&server.url(), "", &format!("{SOLO}limits.turns = 1"));
    assert_eq!(fields(&project.only_row(), "verdict stop stages_passed"), "failed limit 1");
}

#[test]
#[ignore = "needs Docker"]
fn a_sweep_runs_in_docker_with_setup_and_real_pytest() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "sandbox = 'docker'", &format!("{SOLO}[[arms]]\nloop = 'idle'"));
    let environment =
        format!("[environment]\nimage = '{DOCKER_IMAGE}'\nsetup = 'echo mended > /env/wanted'\n");
    project.0.write(
        "tasks/one/task.toml",
        environment + "[tests]\ncommand = 'python3 -m pytest --junitxml=$LOOPYARD_JUNIT'",
    );
    project.0.write(
        "tasks/one/grading/test_answer.py",
        "def test_it():\n    assert open('/env/wanted').read() in open('answer').read()\n",
    );

    project.run("run sweep.toml").expect(0);

    let rows: Vec<_> =
        project.rows("").iter().map(|row| fields(row, "arm success tests_required sandbox")).collect();
    assert_eq!(rows, ["solo true 1 docker", "idle false 1 docker"]);
}
