//! What a sweep gives to other tools: trajectories, predictions and schemas.

use std::fs;

use loopyard_testkit::{ModelServer, Say};
use serde_json::{Value, json};

use crate::project::{CONTROLLED, FIX_COMMAND, Project, SOLO, diligent, fields, role};

#[test]
fn a_trajectory_has_the_agents_steps_with_the_reporter_and_the_controller_inside() {
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("reporter", _) => Say::report("See [E1]."),
        ("controller", _) => Say::contract("stop", ""),
        (_, 0) => Say::bash(FIX_COMMAND).and_call("bash", "{broken"),
        _ => Say::text("Done."),
    });
    let project = Project::new(&server, "", CONTROLLED);
    let row = project.only_row();

    project.run("export test --format atif").expect(2).says("--out");
    project.run("export test --format atif --out out").expect(0).says("Wrote 1 file");

    let trajectory: Value =
        serde_json::from_str(&project.0.read(&format!("out/{}.json", fields(&row, "trial")))).unwrap();
    let (steps, inner) =
        (trajectory["steps"].as_array().unwrap(), trajectory["subagent_trajectories"].as_array().unwrap());
    let sources: Vec<_> = steps.iter().map(|step| fields(step, "step_id source")).collect();
    assert_eq!(sources, ["1 system", "2 user", "3 agent", "4 agent", "5 system", "6 system"]);
    assert_eq!(steps[2]["tool_calls"][0]["arguments"], json!({"command": FIX_COMMAND}));
    assert_eq!(steps[2]["tool_calls"][1]["extra"]["raw_arguments"], "{broken");
    assert_eq!(
        steps[2]["observation"]["results"][0],
        json!({"source_call_id": "call-0-0", "content": "[exit status 0]"})
    );
    assert_eq!(fields(&steps[2]["metrics"], "prompt_tokens completion_tokens cost_usd"), "1000 100 0.003");

    for ((step, inner), role) in steps[4..].iter().zip(inner).zip(["reporter", "controller"]) {
        assert_eq!(
            step["observation"]["results"][0]["subagent_trajectory_ref"][0]["trajectory_id"],
            inner["trajectory_id"]
        );
        assert_eq!(inner["agent"]["extra"]["role"], role);
    }
    assert_eq!((inner.len(), &trajectory["final_metrics"]["total_cost_usd"]), (2, &row["billed_usd"]));
}

#[test]
fn exported_predictions_give_back_the_same_bytes_when_they_are_graded() {
    let work = r"printf 'caf\351\r\n' >latin; printf '\0\1' >binary; printf x >'no end'; chmod +x answer; ln -s answer link; rm old; echo mended >answer";
    let server =
        ModelServer::start(move |asked| if asked.turn() == 0 { Say::bash(work) } else { Say::text("Done.") });
    let project = Project::new(&server, "repeats = 2", SOLO);
    project.0.write("tasks/one/workspace/old", "to go\n");
    project.0.write("tasks/one/workspace/.gitattributes", "* text=auto\n");
    let check = r"printf 'caf\351\r\n\0\1x' >wanted; cat latin binary 'no end' | cmp - wanted && [ -x answer -a -L link -a ! -e old ]";
    project.0.write("tasks/one/grading/check.sh", check);
    fs::remove_dir_all(project.0.join("tasks/one/solution")).unwrap();
    project.run("run sweep.toml").expect(0);

    project.run("export test --format predictions").expect(2).says("2 files of predictions");
    project.run("export test --format predictions --out out").expect(0).says("out/solo.full.1.jsonl");
    project.set_sweep(&server.url(), "", "");
    project.add_task("two");
    project
        .run("run sweep.toml --predictions out/solo.full.1.jsonl")
        .expect(0)
        .says("no prediction for 1 task");

    let mut rows: Vec<_> = project.rows("").iter().map(|row| fields(row, "task arm loop success")).collect();
    rows.sort();
    assert_eq!(rows, ["one solo predictions true", "two solo predictions false"]);
}

#[test]
fn a_file_of_predictions_that_cannot_be_meant_is_refused() {
    let project = Project::new(&ModelServer::start(diligent), "", "");
    let cases = [
        ("{\"instance_id\": \"other\", \"model_patch\": \"\"}", "for none of the sweep's tasks"),
        ("{\"instance_id\": \"one\", \"patch\": \"\"}", "missing field `model_patch`"),
        (
            "{\"instance_id\": \"one\", \"model_patch\": \"\"}\n{\"instance_id\": \"one\", \"model_patch\": \"\"}",
            "in.jsonl:2: there are two",
        ),
        ("", "no record"),
    ];
    for (text, message) in cases {
        project.0.write("in.jsonl", text);
        project.run("plan sweep.toml --predictions in.jsonl").expect(2).says(message);
    }
}

#[test]
fn a_schema_has_the_keys_that_the_file_does_and_says_what_they_are_for() {
    let project = Project::new(&ModelServer::start(diligent), "", SOLO);

    let [sweep, task] = ["sweep", "task"].map(|file| project.run(&format!("schema {file}")).expect(0).json());

    let arm = &sweep["properties"]["arms"]["items"]["properties"];
    assert_eq!(arm["controller"]["description"], "A model, as `PROVIDER/ID` or an alias. For `controlled`.");
    assert_eq!(
        [&arm["share"], &arm["autonomy"], &arm["summarise"], &arm["method"]]
            .map(|key| fields(&key["anyOf"][0], "type")),
        ["number", "number", "boolean", "string"]
    );
    assert_eq!(
        (&sweep["additionalProperties"], &task["definitions"]["TestsTable"]["required"]),
        (&json!(false), &json!(["command"]))
    );
    assert!(!format!("{sweep}{task}").contains("null"));
}
