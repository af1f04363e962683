//! What is refused in a Harbor task before anything runs, and how Harbor's own results are read.

use loopyard_testkit::{Folder, ModelServer};
use serde_json::{Value, json};

use super::{BASELINES, VERIFIER, project, saying};
use crate::project::{Project, SOLO, diligent, fields};

#[test]
fn a_feature_that_loopyard_lacks_is_refused_by_name() {
    let server = saying(Vec::new());
    let cases = [
        ("[environment.tpu]\ntype = 'v5e'", "this Harbor task needs a TPU"),
        ("[environment]\nos = 'windows'", "task.toml:2: this Harbor task needs a system other than Linux"),
        ("[[environment.mcp_servers]]\nname = 'tools'", "the MCP server `tools` has no `"),
        (
            "[agent]\nnetwork_mode = 'allowlist'\nallowed_hosts = ['https://example.com']",
            "is not a host's name",
        ),
        ("artifacts = [{ source = '/data', service = 'db' }]", "`db`"),
        ("schema_version = '2.0'", "the schema \"2.0\""),
        ("[environment]\nenv = { A = '${LOOPYARD_UNSET}' }", "the variable `LOOPYARD_UNSET` is not set"),
        ("[[steps]]\nname = '../own'", "cannot be a folder's name"),
        ("[agent]\ntimeout_sec = -1", "a number of seconds"),
    ];
    for (settings, message) in cases {
        project(&server, settings, VERIFIER, BASELINES).run("plan sweep.toml").expect(2).says(message);
    }

    let compose = [
        ("services: {main: {privileged: true}}", "would reach its host, through Compose's `privileged`"),
        ("services: {db: {image: x, network_mode: host}}", "through Compose's `network_mode`"),
        ("services: {db: {image: x, pid: host}}", "through Compose's `pid`"),
        ("services: {main: {volumes: ['/var/run/docker.sock:/s']}}", "through Compose's `volumes`, at /s"),
        ("services: {main: {volumes: ['../../..:/up']}}", "through Compose's `volumes`, at /up"),
        ("services: {db: {build: ../../..}}", "through Compose's `build.context`"),
        ("services: {main: {env_file: /etc/passwd}}", "through Compose's `env_file`"),
        ("volumes: {data: {driver_opts: {device: /}}}", "through Compose's `driver_opts`"),
        ("services: {db: {image: x, sysctls: [a=1]}}", "needs Compose's `sysctls`"),
        ("services: {db: {image: x, depends_on: [db]}}", "`db` depends on itself"),
        ("services: {db: {}}", "has neither `image` nor `build`"),
        ("services: [", "not a valid Compose file"),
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
    project.run("plan sweep.toml --sandbox local").expect(2).says("container image");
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
fn refusals_are_tallied_by_reason_and_a_report_says_what_was_skipped() {
    let project = Project::new(&saying(Vec::new()), "", BASELINES);
    for (name, settings) in [("a", "os = 'windows'"), ("b", "tpu = {}"), ("c", "tpu = {}")] {
        project.0.write(&format!("tasks/{name}/task.toml"), format!("[environment]\n{settings}"));
        for file in ["instruction.md", "environment/Dockerfile", "tests/test.sh"] {
            project.0.write(&format!("tasks/{name}/{file}"), "FROM base");
        }
    }

    project
        .run("run sweep.toml")
        .expect(2)
        .says("3 of the 4 tasks cannot be run")
        .says("2  this Harbor task needs a TPU, which Loopyard lacks (b, c)\n     1  this Harbor task needs a system");
    project.run("plan sweep.toml --task ![abc]").expect(0).says("Tasks: one");
    project.run("plan sweep.toml --task !*").expect(2).says("leaves no task");
    project.run("plan sweep.toml --task [abc] --skip-unsupported").expect(2).says("3 of the 3 tasks");

    project.run("run sweep.toml --skip-unsupported").expect(0);
    project.run("report test").expect(0).says("3 tasks");
    assert_eq!(project.rows("")[0]["skipped_tasks"], 3);
}

#[test]
fn jobs_with_and_without_skills_or_with_other_models_are_not_pooled() {
    let with = |checksum: &str, config: Value| {
        let mut trial: Value = serde_json::from_str(&trial("a1", "a", json!(1), None)).unwrap();
        (trial["task_checksum"], trial["config"]) = (checksum.into(), config);
        trial["agent_info"]["model_info"].take();
        trial.to_string()
    };
    let project = Project(Folder::with(&[
        ("jobs/a/with-skills/a1/result.json", &with("1", json!({"agent": {"model_name": "big"}}))),
        ("jobs/a/without/a1/result.json", &with("2", json!({"agent": {"model_name": "big"}}))),
        ("jobs/b/one/a1/result.json", &with("1", json!({"agent": {"model_name": "small"}}))),
        ("jobs/b/two/a1/result.json", &with("1", json!({"agent": {"model_name": "small", "skills": ["x"]}}))),
    ]));

    project.run("import jobs --name test").expect(0).says("each job is an arm of its own");

    let mut arms: Vec<_> =
        project.rows("").iter().map(|row| fields(row, "arm").chars().take(21).collect::<String>()).collect();
    arms.sort();
    assert_eq!(arms[..3], ["codex:big@with-skills", "codex:big@without", "codex:small"]);
    assert!(arms[3].starts_with("codex:small[skills="), "{arms:?}");
}

#[test]
fn an_exported_job_is_read_back_with_the_same_results() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 2", &format!("{SOLO}[[arms]]\nloop = 'idle'"));
    project.run("run sweep.toml").expect(0);

    project.run("export test --format harbor --out jobs/one").expect(0).says("4 trials");
    project.run("export test --format harbor --out jobs/one").expect(2).says("not empty");

    let job: Value = serde_json::from_str(&project.0.read("jobs/one/result.json")).unwrap();
    assert_eq!(job["stats"]["evals"]["solo__agent__adhoc"]["metrics"], json!([{"mean": 1.0}]));
    assert_eq!(
        job["stats"]["evals"]["idle__adhoc"]["reward_stats"]["reward"]["0.0"].as_array().unwrap().len(),
        2
    );
    let report = project.run("report jobs/one --json").expect(0).json();
    let arms: Vec<_> = report["arms"]
        .as_array()
        .unwrap()
        .iter()
        .map(|arm| fields(arm, "arm graded ssr billed_usd"))
        .collect();
    assert_eq!(arms[0], "solo:lab/agent 2 1.0 0.012");
    assert!(arms[1].starts_with("idle 2 0.0"), "{arms:?}");
}
