//! The whole thing: Redis, a coordinator and two workers, on the real releases of cachetools.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::Path,
};

use loopyard_core::Usage;
use loopyard_testkit::{Asked, Folder, ModelServer, RedisServer, Say, eventually};
use redis::{
    Commands,
    streams::{StreamReadOptions, StreamReadReply},
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::project::{Project, Ran, fields};

const SWEEP: &str = "
name = 'test'
tasks = ['tasks/*']
settings = ['slice', 'full']
repeats = 2

[[arms]]
loop = ['solo', 'fixed']
agent = 'chat/agent'

[[arms]]
loop = 'controlled'
agent = 'chat/agent'
controller = ['messages/careful', 'responses/hasty']
";

/// At 1,000 prompt tokens and 100 of output, a call costs $0.003, $0.0075 and $0.0014. The careful
/// controller reads 800 of them from a cache, and so is billed $0.0039.
fn providers(url: &str) -> String {
    format!(
        "providers.chat = {{ api = 'openai', base_url = '{url}', api_key_env = 'LAB_KEY' }}
         providers.messages = {{ api = 'anthropic', base_url = '{url}' }}
         providers.responses = {{ api = 'openai-responses', base_url = '{url}' }}
         models.'chat/agent'.price = {{ input = 2, output = 10 }}
         models.'messages/careful'.price = {{ input = 5, output = 25, cache_read = 0.5 }}
         models.'responses/hasty'.price = {{ input = 1, output = 4 }}"
    )
}

fn model(asked: &Asked, task: &Path, gate: &CancellationToken) -> Say {
    let cached = Usage { input: 200, cache_read: 800, cache_write: 0, output: 100 };
    match asked.model() {
        "careful" if asked.turn() == 0 => Say::contract("advance", "Write the fix.").using(cached),
        "careful" => Say::contract("stop", "").using(cached).after(gate),
        "hasty" => Say::contract("stop", ""),
        _ if !asked.tools().contains(&"bash") => Say::report("See [E1]."),
        _ => agent(asked, task),
    }
}

/// Writes the fix when it is told a second time. Left alone, it manages only the first and the last stage.
fn agent(asked: &Asked, task: &Path) -> Say {
    let goal = asked.history()[1]["content"].as_str().unwrap();
    let version = goal.rsplit_once("behaves as cachetools ").unwrap().1.split(' ').next().unwrap();
    let is_alone = !goal.contains("hand back");

    if asked.turn() != usize::from(!is_alone) || (is_alone && !["5.3.0", "5.5.2"].contains(&version)) {
        return Say::text("Goal complete.");
    }
    let sources = fs::read_dir(task.join(format!("stages/{version}/solution/src/cachetools")))
        .unwrap()
        .map(Result::unwrap);
    sources.fold(Say::text("Writing."), |say, file| {
        let path = format!("src/cachetools/{}", file.file_name().display());
        say.and_call("write_file", json!({"path": path, "content": fs::read_to_string(file.path()).unwrap()}))
    })
}

/// A stream's entries, as any Redis client can read them.
fn entries(redis: &RedisServer, sweep: &str) -> Vec<HashMap<String, String>> {
    let mut client = redis::Client::open(redis.url()).unwrap();
    let reply: StreamReadReply = client
        .xread_options(&[format!("loopyard:{{{sweep}}}:events")], &["0"], &StreamReadOptions::default())
        .unwrap();
    let plain = |entry: &redis::streams::StreamId| {
        entry.map.keys().filter_map(|key| Some((key.clone(), entry.get(key)?))).collect()
    };
    reply.keys[0].ids.iter().map(plain).collect()
}

fn of_kind<'a>(entries: &'a [HashMap<String, String>], kind: &str) -> Vec<&'a HashMap<String, String>> {
    entries.iter().filter(|entry| entry["kind"] == kind).collect()
}

#[test]
fn a_sweep_of_four_arms_on_a_real_repository_gives_the_figures_worked_out_by_hand() {
    let project = Project(Folder::with(&[
        ("sweep.toml", SWEEP),
        ("recipe.toml", include_str!("../../../../examples/pypi/recipes/cachetools.toml")),
    ]));
    project.run("task mine recipe recipe.toml --home worker-a").expect(0);

    let (task, gate) = (project.0.join("tasks/cachetools"), CancellationToken::new());
    let held = gate.clone();
    let server = ModelServer::start(move |asked| model(asked, &task, &held));
    project.0.write("providers.toml", providers(&server.url()));

    let redis = RedisServer::start(&[]);
    let (_coordinator, address) =
        project.serve(&format!("--listen 127.0.0.1:0 --providers providers.toml --redis {}", redis.url()));
    let _workers = ["worker-a", "worker-b"].map(|home| {
        let mut command = project.command(&format!("worker --server {address} --slots 3 --home {home}"));
        loopyard_testkit::Process::start(command.env("LAB_KEY", "sk-planted-secret"))
    });
    let mut run = project.start(&format!("run sweep.toml --server {address} --json"));
    let sweep = run.wait_to_say("Submitted test (")[..12].to_owned();

    // The careful controller cannot stop yet, so each of its four trials stands after its first round.
    let live = eventually("a plain client sees those rounds, and all the other arms' too", || {
        Some(entries(&redis, &sweep)).filter(|entries| of_kind(entries, "round").len() == 30 + 4)
    });
    assert!(!run.has_ended() && of_kind(&live, "finished").is_empty());
    let advanced: Vec<_> =
        of_kind(&live, "round").into_iter().filter(|round| round["arm"] == "messages/careful").collect();
    for round in &advanced {
        let shown = ["task", "round", "action", "turns", "cost_usd"].map(|field| round[field].as_str());
        assert_eq!(shown, ["cachetools", "1", "advance", "1", "0.0135"]);
    }
    assert_eq!(advanced.len(), 4);
    gate.cancel();

    let report = Ran::of(run).expect(0).json();
    let figures: BTreeSet<_> = report["arms"]
        .as_array()
        .unwrap()
        .iter()
        .map(|arm| fields(arm, "setting arm role graded ssr cost_per_trial_usd billed_usd"))
        .collect();
    let expected = [
        // Two calls. In full, two more than the one with which it fails the second stage.
        "slice solo reference 2 1.0 0.006 0.012",
        "full solo reference 2 0.0 0.009 0.018",
        // Three calls in each of the four stages.
        "slice fixed reference 2 1.0 0.009 0.018",
        "full fixed reference 2 1.0 0.036 0.072",
        // In each stage, three of the agent's, two of reporters' and two of its own.
        "slice messages/careful null 2 1.0 0.03 0.0456",
        "full messages/careful null 2 1.0 0.12 0.1824",
        // One of each, and then the first stage fails.
        "slice responses/hasty null 2 0.0 0.0074 0.0148",
        "full responses/hasty null 2 0.0 0.0074 0.0148",
    ];
    assert_eq!(figures, expected.map(String::from).into());
    assert_eq!(
        fields(&report["correlations"][0], "a b arms spearman cost_saving"),
        "slice full 2 null 0.375"
    );

    let all = entries(&redis, &sweep);
    let workers: BTreeSet<_> = of_kind(&all, "leased").iter().map(|entry| &entry["worker"]).collect();
    assert_eq!([workers.len(), of_kind(&all, "round").len(), of_kind(&all, "result").len()], [2, 50, 16]);
    assert_eq!(of_kind(&all, "call").len(), server.calls());
    assert!(
        of_kind(&all, "round")
            .iter()
            .any(|round| round.get("tests_passed").is_some_and(|passed| passed == "216"))
    );
    assert!(server.asked().iter().any(|asked| {
        asked.headers.get("authorization").is_some_and(|key| key == "Bearer sk-planted-secret")
    }));
    assert!(!format!("{all:?}").contains("sk-planted-secret"));
}
