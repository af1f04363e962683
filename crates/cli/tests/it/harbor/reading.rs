//! What is refused in a Harbor task before anything runs, and how Harbor's own results are read.

use loopyard_testkit::Folder;
use serde_json::{Value, json};

use super::{BASELINES, VERIFIER, project, saying};
use crate::project::{Project, fields};

#[test]
fn a_feature_that_loopyard_lacks_is_refused_by_name() {
    let server = saying(Vec::new());
    let cases = [
        ("[environment]\ngpus = 1", "task.toml:2: this Harbor task needs GPUs"),
        ("[environment.tpu]\ntype = 'v5e'", "a TPU"),
        ("[environment]\nos = 'windows'", "a system other than Linux"),
        ("[[environment.mcp_servers]]\nname = 'tools'", "MCP servers"),
        ("[environment]\nskills_dir = '/skills'", "skills"),
        ("[agent]\nnetwork_mode = 'allowlist'\nallowed_hosts = ['example.com']", "a network allowlist"),
        (
            "[agent]\nnetwork_mode = 'no-network'",
            "task.toml:2: this Harbor task needs a network that is switched",
        ),
        ("[verifier.environment]\ngpus = 2", "GPUs"),
        ("[verifier]\nenv = { JUDGE = '${OPENAI_API_KEY}' }", "a secret in its sandbox (`OPENAI_API_KEY`)"),
        ("artifacts = [{ source = '/data', service = 'db' }]", "several Compose services (it names `db`)"),
        ("schema_version = '2.0'", "the schema \"2.0\""),
        ("[environment]\nenv = { A = '${LOOPYARD_UNSET}' }", "the variable `LOOPYARD_UNSET` is not set"),
        ("[[steps]]\nname = '../own'", "cannot be a folder's name"),
        ("[agent]\ntimeout_sec = -1", "a number of seconds"),
    ];
    for (settings, message) in cases {
        project(&server, settings, VERIFIER, BASELINES).run("plan sweep.toml").expect(2).says(message);
    }

    let compose = [
        ("services: {main: {}, db: {image: x}}", "several Compose services (`db`, `main`)"),
        ("services: {main: {privileged: true}}", "(`privileged`)"),
    ];
    for (text, message) in compose {
        let project = project(&server, "", VERIFIER, BASELINES);
        project.0.write("tasks/own/environment/docker-compose.yaml", text);
        project.run("plan sweep.toml").expect(2).says(message);
    }
}

#[test]
fn an_arm_or_a_sandbox_that_cannot_run_such_a_task_is_refused() {
    let server = saying(Vec::new());
    let project = project(&server, "[environment]\ngpus = 0\nmcp_servers = []", VERIFIER, BASELINES);
    project.run("plan sweep.toml --sandbox local").expect(2).says("lives in its image");
    project.run("plan sweep.toml --sandbox kubernetes").expect(2).says("task build DIR --push");

    project.set_sweep(&server.url(), "registry = 'registry.example.com/evals'", BASELINES);
    assert!(!project.run("plan sweep.toml --sandbox kubernetes").expect(0).err.contains("schema"));
    for (arm, message) in [
        ("loop = 'evolve'\nagent = 'lab/agent'", "to evolve"),
        ("loop = 'reference'\nshare = 0.5", "`share`"),
    ] {
        project.set_sweep(&server.url(), "", &format!("[[arms]]\n{arm}"));
        project.run("plan sweep.toml").expect(2).says(message);
    }
}

#[test]
fn a_key_that_harbor_would_pass_over_is_warned_of() {
    let project =
        project(&saying(Vec::new()), "[metadata]\nanything = 1\n[agent]\ntimeout = 5", VERIFIER, BASELINES);

    project.run("plan sweep.toml").expect(0).says("have no effect: agent.timeout\n");
}

fn trial(name: &str, task: &str, reward: Value, exception: Option<&str>) -> String {
    let trial = json!({
        "task_name": format!("suite/{task}"),
        "trial_name": name,
        "agent_info": {"name": "codex", "version": "1", "model_info": {"name": "gpt", "provider": "openai"}},
        "agent_result": {"cost_usd": 0.25},
        "verifier_result": reward.as_f64().map(|reward| json!({"rewards": {"reward": reward}})),
        "exception_info": exception.map(|kind| json!({"exception_type": kind, "exception_message": "So."})),
    });
    format!("{trial:#}")
}

#[test]
fn a_jobs_trials_are_read_with_their_errors_apart_from_their_failures() {
    let project = Project(Folder::with(&[
        ("jobs/one/result.json", r#"{"n_total_trials": 4}"#),
        ("jobs/one/a1/result.json", &trial("a1", "a", json!(1), None)),
        ("jobs/one/a2/result.json", &trial("a2", "a", json!(1), Some("AgentTimeoutError"))),
        ("jobs/one/b1/result.json", &trial("b1", "b", json!(0.5), None)),
        ("jobs/one/b2/result.json", &trial("b2", "b", Value::Null, Some("EnvironmentStartTimeoutError"))),
    ]));

    project.run("import jobs --name test").expect(0);
    let rows: Vec<_> =
        project.rows("").iter().map(|row| fields(row, "task repeat verdict stop success reward")).collect();
    let report = project.run("report jobs/one/result.json --json").json();

    assert_eq!(
        rows,
        [
            "a 0 passed finished true 1.0",
            "a 1 passed limit false 1.0",
            "b 0 failed finished false 0.5",
            "b 1 null error null null"
        ]
    );
    assert_eq!(fields(&report["arms"][0], "arm graded ssr billed_usd"), "codex:openai/gpt 3 0.25 1.0");
    assert_eq!(report["arms"][0]["mean_reward"]["mean"], 0.75);
    project.run("compare jobs/one test").expect(0).says("codex:openai/gpt");
}

#[test]
fn jobs_that_differ_in_an_agents_options_are_two_arms_and_no_key_is_shown() {
    let with = |effort: &str| {
        let mut trial: Value = serde_json::from_str(&trial("a1", "a", json!(1), None)).unwrap();
        trial["config"] = json!({"agent": {"kwargs": {"effort": effort, "api_key": "secret"}}});
        trial.to_string()
    };
    let project = Project(Folder::with(&[
        ("jobs/one/a1/result.json", &with("low")),
        ("jobs/two/a1/result.json", &with("high")),
    ]));

    project.run("import jobs --name test").expect(0);

    let arms: Vec<_> = project.rows("").iter().map(|row| fields(row, "arm")).collect();
    assert_eq!(arms, ["low", "high"].map(|it| format!("codex:openai/gpt[api_key=2bb80d,effort={it}]")));
    project.run("list").says("$0.500");
}

#[test]
fn every_refused_task_is_named_at_once_and_can_be_left_out() {
    let project = project(&saying(Vec::new()), "", VERIFIER, BASELINES);
    for name in ["gpu-a", "gpu-b"] {
        project.0.write(&format!("tasks/{name}/task.toml"), "[environment]\ngpus = 1");
        for file in ["instruction.md", "environment/Dockerfile", "tests/test.sh"] {
            project.0.write(&format!("tasks/{name}/{file}"), project.0.read(&format!("tasks/own/{file}")));
        }
    }

    project.run("plan sweep.toml").expect(2).says("gpu-a/task.toml:2").says("gpu-b/task.toml:2");
    project.run("plan sweep.toml --task !gpu-*").expect(0).says("Tasks: own");
    project.run("plan sweep.toml --task !*").expect(2).says("leaves no task");
}
