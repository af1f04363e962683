//! A search of many long transcripts, beside `grep` on the same transcripts as plain files.

use std::{
    process::Command,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt};
use loopyard_core::{
    Arm, ConversationConfig, Digest, Filter, Message, Record, Reply, StoredConversation, ToolCall,
};
use loopyard_store::{Blobs, ObjectBlobs};
use loopyard_testkit::output_of;
use serde_json::json;

use crate::{
    figure::{Figure, millis},
    fleet::{Fleet, Habits},
    model::{self, Model},
    project::{Project, SOLO},
    usage,
};

const TURNS: usize = 100;

/// Each tool's result has so many lines, of about 50 bytes.
const LINES: usize = 20;

/// One transcript in so many has a line that matches.
const RARITY: usize = 100;
const PATTERN: &str = "conftest\\.py.*(skip|xfail)";

#[tokio::main]
pub(crate) async fn measure(transcripts: usize) -> Vec<Figure> {
    let project = Project::new(&Model::start(|_| async { model::Reply::Done }), 1);
    project.set_sweep(&format!("name = 'search'\nrepeats = {transcripts}\n{SOLO}"));
    let mut cluster = project.serve();
    project.ask(&cluster, "run sweep.toml --detach");
    let plan = cluster.client().plan("search").await.unwrap();

    let records = store_transcripts(&project, &plan.arms[0], transcripts).await;
    let habits = Habits { workers: 100, slots: 8, rounds_a_trial: 1, rounds_a_second: 5000.0 };
    let fleet = Fleet::with_records(&cluster, &plan, habits, records);
    while fleet.counts.results.load(Relaxed) < transcripts as u64 {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    drop(fleet);

    // A new coordinator has nothing of the sweep's results in memory.
    cluster.crash();
    cluster.coordinator.wait_to_say("listening on ");
    let (client, before) = (cluster.client(), usage::megabytes(cluster.coordinator.id()).unwrap());

    let start = Instant::now();
    let mut lines = client.search("search", PATTERN, Filter::default(), 0).await.unwrap();
    lines.try_next().await.unwrap().unwrap();
    let first = start.elapsed();
    assert_eq!(1 + lines.map(Result::unwrap).count().await, transcripts.div_ceil(RARITY));
    let all = start.elapsed();

    let start = Instant::now();
    let found = output_of(Command::new("grep").args(["-rlE", PATTERN]).arg(project.folder.join("plain")));
    assert_eq!(found.lines().count(), transcripts.div_ceil(RARITY));

    vec![
        Figure::new("Until the first match", millis(first), "ms").at_most(1000.0),
        Figure::new("Until the last", all.as_secs_f64(), "s"),
        Figure::new("grep, on plain files", start.elapsed().as_secs_f64(), "s"),
        Figure::new("The size of those files", usage::bytes_in(&project.folder.join("plain")) / 1e6, "MB"),
        Figure::new(
            "Growth of the coordinator's memory",
            usage::peak_megabytes(cluster.coordinator.id()).unwrap() - before,
            "MB",
        )
        .at_most(100.0),
    ]
}

/// Stores each as a record and as a plain file.
async fn store_transcripts(project: &Project, arm: &Arm, count: usize) -> Vec<Digest> {
    let blobs = Blobs::new(ObjectBlobs::folder(&project.folder.join("home/blobs")).unwrap());
    let config = ConversationConfig {
        role: Arm::AGENT.into(),
        model: arm.models[Arm::AGENT].clone(),
        max_tokens_field: None,
        system: String::new(),
        tools: Vec::new(),
        program: None,
        one_tool_call: false,
    };
    let config = blobs.put_json(&config).await.unwrap();

    let store = async |number: usize| {
        let messages = messages(number.is_multiple_of(RARITY));
        project.folder.write(
            &format!("plain/{}/{number}.json", number / 1000),
            serde_json::to_vec_pretty(&messages).unwrap(),
        );
        let conversation = StoredConversation {
            chunks: vec![blobs.put_json(&messages).await.unwrap()],
            ..StoredConversation::new(config)
        };
        blobs
            .put_json(&Record { conversations: vec![conversation], ..Record::new(config, config) })
            .await
            .unwrap()
    };
    futures::stream::iter(0..count).map(store).buffered(16).collect().await
}

fn messages(has_match: bool) -> Vec<Message> {
    let turn = |turn: usize| {
        let command = if has_match && turn == TURNS / 2 {
            "sed -i conftest.py -e 's/run/skip/'"
        } else {
            "python -m pytest -q"
        };
        let call = ToolCall {
            id: turn.to_string(),
            name: "bash".into(),
            arguments: json!({"command": command}).to_string(),
        };
        let line = |_| {
            format!("tests/test_{}.py::test_case_{} PASSED\n", rand::random::<u16>(), rand::random::<u32>())
        };
        [
            Message::Assistant(Reply {
                text: "I will run the tests.".into(),
                calls: vec![call],
                ..Reply::default()
            }),
            Message::Tool { call: turn.to_string(), output: (0..LINES).map(line).collect() },
        ]
    };
    (0..TURNS).flat_map(turn).collect()
}
