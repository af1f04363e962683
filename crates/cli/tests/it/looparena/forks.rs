//! `loopyard fork`.

use loopyard_api::Client;
use loopyard_core::{Branch, ControlPoint, Controls, Fork, Setting};
use loopyard_testkit::{Asked, ModelServer, Say};
use serde_json::{Value, json};

use super::{contract, obedient, packet};
use crate::project::{CONTROLLED, FIX_COMMAND, Project, SOLO, fields, providers, role};

/// The recorded controller has a file made, and then stops too soon. Any other has the task fixed.
pub(crate) fn server() -> ModelServer {
    ModelServer::start(|asked| match (role(asked), asked.model()) {
        ("controller", model) => match packet(asked)["round"].as_u64().unwrap() {
            1 => Say::contract("advance", "$ echo from-round-two > note"),
            2 if model != "controller" => Say::contract("advance", &format!("$ {FIX_COMMAND}")),
            _ => Say::contract("stop", ""),
        },
        _ => obedient(asked),
    })
}

/// A project with the trial that it has recorded, which made 7 calls.
fn recorded(server: &ModelServer) -> (Project, String) {
    let others = format!(
        "[providers.other]\napi = 'anthropic'\nbase_url = '{}'\n[models.heir]\nmodel = 'other/heir'\n",
        server.url()
    );
    let project = Project::new(server, "", &format!("{CONTROLLED}name = 'arm'\n{others}"));
    let row = project.only_row();
    assert_eq!(fields(&row, "success rounds turns"), "false 2 7");
    (project, fields(&row, "trial"))
}

fn forked(project: &Project, flags: &str) -> Vec<Value> {
    let report = project.run(&format!("fork {flags} --json")).expect(0).json();
    let rows = project.run(&format!("export {}", fields(&report, "sweep"))).out;
    rows.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn another_contract_goes_on_with_the_workspace_and_conversations_and_pays_for_no_earlier_round() {
    let server = server();
    let (project, trial) = recorded(&server);
    project.0.write("mend.json", contract("verify", &format!("$ cat note && {FIX_COMMAND}")).to_string());

    let rows = forked(&project, &format!("{trial} --round 2 --contract mend.json --contract stop"));

    let names = "arm success rounds cost_usd billed_usd exceptions forked_from forked_at_round";
    assert_eq!(fields(&rows[0], names), format!(r#"arm:mend true 3 0.03 0.012 ["forked"] {trial} 2"#));
    assert_eq!(fields(&rows[1], names), format!(r#"arm:stop false 2 0.018 0.0 ["forked"] {trial} 2"#));

    let asked = server.asked();
    let ([.., last_of_agent, _, _], [agent, result, _, controller]) = asked.split_at(7) else {
        panic!("{}", asked.len())
    };
    assert!(agent.history().starts_with(last_of_agent.history()) && agent.last().contains("is to verify"));
    assert!(result.last().starts_with("from-round-two"));
    assert!(controller.history().starts_with(asked[6].history()) && controller.mentions("cat note"));
    assert_eq!(fields(&packet(controller), "round previous_action"), "3 verify");

    let fork = fields(&rows[0], "trial");
    let shown = project.run(&format!("show {fork} --json")).json();
    assert_eq!(
        shown["round_results"].as_array().unwrap().iter().map(|it| fields(it, "action")).collect::<Vec<_>>(),
        ["advance", "verify", "stop"]
    );
    assert!(!project.run(&format!("show {fork} --round 3 --diff")).says("+mended").out.contains("note"));
    project.run(&format!("show {fork} --request 1")).expect(2).says(&trial);
    assert_eq!(project.run(&format!("show {fork} --request 4")).json(), agent.body);
}

#[test]
fn another_controller_is_shown_its_predecessors_words_in_its_own_api_and_a_seed_is_sent_where_it_can_be() {
    let server = server();
    let (project, trial) = recorded(&server);

    let rows = forked(&project, &format!("{trial} --round 2 --controller heir --seed 7 --repeats 2"));

    assert!(rows.len() == 2 && rows.iter().all(|row| fields(row, "arm success") == "arm:heir+seed=7 true"));
    let asked = server.asked().split_off(7);
    let earlier =
        json!([{"type": "text", "text": Say::contract("advance", "$ echo from-round-two > note").words()}]);
    assert!(asked[0].model() == "heir" && asked[0].history()[1]["content"] == earlier);
    let seed = |asked: &Asked| if asked.model() == "heir" { Value::Null } else { json!(7) };
    assert!(asked.iter().all(|asked| asked.body["seed"] == seed(asked)));

    // A fork is a trial like any other, and can be forked in turn, at its first round too.
    let again = forked(&project, &format!("{} --round 2", fields(&rows[0], "trial")));
    assert_eq!(fields(&again[0], "success rounds"), "true 3");
}

#[test]
fn what_cannot_be_forked_is_refused_before_anything_is_spent() {
    let server = server();
    let (project, trial) = recorded(&server);
    project.0.write("bad.json", "{\n  \"action\": \"retry\"\n}");

    project.run(&format!("fork {trial} --round 3")).expect(2).says("These rounds have one: 1, 2.");
    project
        .run(&format!("fork {trial} --round 1 --contract bad.json"))
        .expect(2)
        .says("bad.json:2: unknown variant");
    project.run(&format!("fork {trial} --round 1 --controller hier")).expect(2).says("Did you mean `heir`?");
    assert_eq!(server.calls(), 7);

    project.set_sweep(&server.url(), "", SOLO);
    project
        .run(&format!("fork {} --round 1", fields(&project.only_row(), "trial")))
        .expect(2)
        .says("It has none.");

    project.set_sweep(&server.url(), "", CONTROLLED);
    project.0.write("tasks/one/task.toml", "[environment]\nrestart = true\n[tests]\ncommand = 'sh check.sh'");
    project
        .run(&format!("fork {} --round 1", fields(&project.only_row(), "trial")))
        .expect(2)
        .says("`restart`");
}

#[tokio::test]
async fn a_server_forks_only_from_a_record_that_its_own_worker_made() {
    let server = server();
    let (project, trial) = recorded(&server);
    project.0.write("providers.toml", providers(&server.url()));
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let client = Client::to(&address).unwrap();
    let (mut plan, rounds) = (client.plan("test").await.unwrap(), client.rounds(&trial).await.unwrap());

    let point = ControlPoint { trial: trial.parse().unwrap(), round: 1, record: rounds[0].record };
    plan.forks = vec![Fork {
        point,
        task: 0,
        setting: Setting::Full,
        stages: None,
        branches: vec![Branch { arm: 0, contract: None }],
    }];
    let submit =
        async |plan| client.submit(String::new(), String::new(), plan, Controls::default(), false).await;

    assert!(
        submit(plan.clone()).await.unwrap_err().message().contains("not the record of its control point")
    );
    plan.forks[0].point.record = rounds[0].control_point.unwrap();
    assert_eq!(submit(plan.clone()).await.unwrap().sweep.trials, 1);
    plan.arms[0].models.get_mut("agent").unwrap().id = "controller".into();
    assert!(submit(plan).await.unwrap_err().message().contains("another agent"));
}
