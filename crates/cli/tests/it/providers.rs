//! What a provider's endings, errors and prices make of a trial and of a budget.

use std::time::Duration;

use loopyard_testkit::{Answer, ModelServer, Process, Say};
use tokio_util::sync::CancellationToken;

use crate::project::{
    FIX_COMMAND, Project, Ran, SOLO, after_a_good_edit, diligent, ending, fields, wait_for_requests,
};

/// A model with a frontier model's price, and no cap on its replies.
const DEAR: &str =
    "[[arms]]\nloop = 'solo'\nagent = 'lab/dear'\n[models.'lab/dear']\nprice = { input = 5, output = 25 }\n";

#[test]
fn a_filter_has_a_stop_and_a_column_of_its_own_and_its_tool_call_is_not_run() {
    let server = ModelServer::start(|asked| match asked.turn() {
        0 => Say::bash(FIX_COMMAND),
        _ => Say::bash("rm answer").ending("content_filter"),
    });
    let project = Project::new(&server, "", SOLO);

    let row = project.only_row();

    assert_eq!(ending(&row), "passed false 1 filtered agent: content_filter");
    project.run("report test --full").expect(0).says("filtered");
    let transcript =
        project.run(&format!("show {} --json", fields(&row, "trial"))).json()["transcript"].take();
    let reasons = [1, 3].map(|place| fields(&transcript[0]["messages"][place]["assistant"], "stop_reason"));
    assert_eq!(reasons, ["tool_calls", "content_filter"]);
}

#[test]
fn an_empty_reply_is_corrected_and_hands_nothing_back() {
    let (row, asked) =
        after_a_good_edit(SOLO, |asked| Say::text(if asked.number == 1 { "" } else { "Done." }));

    assert_eq!(fields(&row, "success turns"), "true 3");
    assert!(asked[2].last().contains("no text and no tool call"));
}

#[test]
fn one_models_404_does_not_stop_the_others() {
    let server = ModelServer::start(|asked| match asked.model() {
        "agent" => diligent(asked).into(),
        _ => Answer::error(404, "The model does not exist."),
    });
    let project = Project::new(
        &server,
        "repeats = 4\nconcurrency = 1",
        "[[arms]]\nloop = 'solo'\nagent = ['lab/gone', 'lab/agent']",
    );

    project.run("run sweep.toml").expect(3).says("The model `lab/gone` is paused");

    assert_eq!(project.rows("").iter().filter(|row| row["success"] == true).count(), 4);
}

#[test]
fn time_for_which_the_run_was_stopped_is_not_the_agents() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start(move |asked| diligent(asked).after(&held));
    let project = Project::new(&server, "", &format!("{SOLO}limits.time = '6s'"));
    let run = project.start("run sweep.toml");
    wait_for_requests(&server, 1);

    run.freeze();
    gate.cancel();
    std::thread::sleep(Duration::from_secs(8));
    run.thaw();

    Ran::of(run).expect(0);
    assert_eq!(ending(&project.rows("")[0]), "passed true 1 finished null");
}

#[test]
fn kills_and_interruptions_cost_a_budget_only_what_the_cut_calls_can_have() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start(move |asked| diligent(asked).after(&held));
    let project = Project::new(&server, "budget_usd = 10\nrepeats = 4\nconcurrency = 4", DEAR);

    for (round, is_killed) in (1..).zip([true, true, false]) {
        let mut run = project.start("run sweep.toml");
        wait_for_requests(&server, 4 * round);
        if is_killed {
            run.kill();
        } else {
            run.interrupt();
            run.wait();
        }
    }
    gate.cancel();

    project
        .run("run sweep.toml")
        .expect(0)
        .says("for 8 trials whose workers were lost")
        .says("calls that were cut off");
    assert!(project.rows("").iter().all(|row| row["success"] == true));
}

#[test]
fn a_dollar_is_enough_for_a_first_run_with_any_built_in_model() {
    let server = ModelServer::start(diligent);
    let models: Vec<_> = loopyard_plan::builtin_catalog().models.into_keys().collect();
    let providers: std::collections::BTreeSet<_> =
        models.iter().map(|name| name.split_once('/').unwrap().0).collect();
    let tables: String =
        providers.iter().map(|name| format!("[providers.{name}]\nbase_url = '{}'\n", server.url())).collect();
    let arms = format!("[[arms]]\nloop = 'solo'\nagent = {models:?}\n{tables}");
    let project = Project::new(&server, "budget_usd = 1", &arms);

    project.run("run sweep.toml").expect(0).says("`deepseek/deepseek-v4-flash` is retired");

    assert_eq!(project.rows("").iter().filter(|row| row["success"] == true).count(), models.len());
}

#[test]
fn plan_shows_each_arms_reasoning_and_an_alias_may_have_a_price() {
    let server = ModelServer::start(diligent);
    let alias = "[models.deep]\nmodel = 'lab/agent'\nparams.reasoning.effort = 'high'\nprice = { input = 20, output = 100 }\n";
    let project = Project::new(
        &server,
        "",
        &format!("[[arms]]\nloop = 'solo'\nagent = ['deep', 'openai/gpt-5.4-mini']\n{alias}"),
    );

    project.run("plan sweep.toml").expect(0).says("reasoning.effort=high").says("off by default");
    project.run("run sweep.toml --arm deep").expect(0);

    assert_eq!(fields(&project.rows("")[0], "cost_usd billed_usd"), "0.06 0.06");
}

#[test]
fn a_request_to_bedrock_is_signed_with_the_clouds_credentials() {
    let server = ModelServer::start(diligent);
    let table = format!("[providers.aws]\ncloud = 'bedrock'\nbase_url = '{}'\n", server.url());
    let project =
        Project::new(&server, "", &format!("{}{table}", SOLO.replace("lab/agent", "aws/anthropic.claude")));
    let credentials =
        [("AWS_ACCESS_KEY_ID", "AKID"), ("AWS_SECRET_ACCESS_KEY", "secret"), ("AWS_REGION", "us-east-1")];

    Ran::of(Process::start(project.command("run sweep.toml").envs(credentials))).expect(0);

    let signature = server.asked()[0].headers["authorization"].to_str().unwrap().to_owned();
    assert!(
        signature.starts_with("AWS4-HMAC-SHA256 Credential=AKID/")
            && signature.contains("/us-east-1/bedrock-mantle/")
    );
}
