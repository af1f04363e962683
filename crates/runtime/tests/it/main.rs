//! The runtime's records and runners, with no sandbox and no second process.

#![allow(clippy::unwrap_used)]

use loopyard_core::{
    Api, Arm, Conversation, ConversationConfig, Digest, Limits, Message, Model, Record, StageRecord,
    StoredTree,
};
use loopyard_runtime::{
    LoopDefinition, Recorder, StageRunner, TrialRunner,
    loops::{IDLE, SOLO},
    read_state,
};
use loopyard_sandbox::{Options, Sandboxes};
use loopyard_store::{Blobs, ObjectBlobs};
use loopyard_tasks::TaskRuntime;
use loopyard_testkit::{Folder, tree};

fn runtime(home: &Folder) -> TaskRuntime {
    let sandboxes = Sandboxes::absent(&Options::new(loopyard_core::SandboxKind::Auto, home.path())).unwrap();
    let blobs = Blobs::new(ObjectBlobs::memory());
    TaskRuntime::new(sandboxes, blobs, home.path(), |_| unreachable!("no task is graded"))
}

fn files(answer: &str) -> StoredTree {
    (&tree(&[("answer", answer)])).into()
}

async fn blank(runtime: &TaskRuntime) -> Record {
    Record::new(runtime.blobs.store_tree(&files("start")).await.unwrap(), Digest::of("tests"))
}

fn conversation() -> Conversation {
    let model = Model {
        provider: "lab".into(),
        id: "agent".into(),
        api: Api::Chat,
        params: Default::default(),
        max_output_tokens: None,
        price: None,
        spec: Default::default(),
    };
    let config = ConversationConfig {
        role: Arm::AGENT.into(),
        model,
        max_tokens_field: None,
        system: "Work.".into(),
        tools: Vec::new(),
        program: None,
        one_tool_call: false,
    };
    Conversation { config, messages: vec![Message::User("first".into())] }
}

#[tokio::test]
async fn each_save_stores_only_the_new_messages_and_another_worker_reads_them_all() {
    let home = Folder::with(&[]);
    let runtime = runtime(&home);
    let mut recorder = Recorder::open(&runtime, None, blank(&runtime).await).await.unwrap();

    recorder.transcript.0.push(conversation());
    recorder.save().await.unwrap();
    let unchanged = recorder.save().await.unwrap();

    let mut resumed = Recorder::open(&runtime, Some(unchanged), blank(&runtime).await).await.unwrap();
    resumed.transcript.0[0].messages.push(Message::User("second".into()));
    let latest = resumed.save().await.unwrap();

    let read = Recorder::open(&runtime, Some(latest), blank(&runtime).await).await.unwrap();
    assert_eq!(read.record.conversations[0].chunks.len(), 2);
    assert!(matches!(
        &read.transcript.0[0].messages[..],
        [Message::User(first), Message::User(second)] if first == "first" && second == "second"
    ));
}

#[tokio::test]
async fn the_workspace_can_be_rebuilt_as_it_was_after_any_snapshot() {
    let home = Folder::with(&[]);
    let runtime = runtime(&home);
    let mut recorder = Recorder::open(&runtime, None, blank(&runtime).await).await.unwrap();

    let mut before = files("start");
    for (stage, snapshots) in [["a", "b"], ["b", "c"]].into_iter().enumerate() {
        recorder.record.stages.push(StageRecord::default());
        for answer in snapshots {
            recorder.add_layer(stage, &before.changes_to(&files(answer))).await.unwrap();
            before = files(answer);
        }
    }

    // The second stage's first snapshot changed nothing, and so is no layer.
    for (stage, layers, answer) in [(0, 0, "start"), (0, 1, "a"), (1, 0, "b"), (1, 1, "c")] {
        let stored = recorder.tree_within(stage, layers).await.unwrap();
        assert_eq!(runtime.blobs.load(&stored).await.unwrap(), tree(&[("answer", answer)]));
    }
}

#[test]
fn the_stage_runner_takes_only_a_steppable_loop_whose_tests_are_hidden() {
    let mut arm = Arm {
        name: "arm".into(),
        loop_name: IDLE.name.into(),
        loop_version: IDLE.version,
        models: Default::default(),
        prompts: Default::default(),
        options: Default::default(),
        limits: Limits::default(),
        keys: Default::default(),
        program: None,
        patches: None,
        additions: None,
        loop_file: None,
    };
    assert!(StageRunner.accepts(&arm, &IDLE) && StageRunner.accepts(&arm, &SOLO));
    assert!(!StageRunner.accepts(&arm, &LoopDefinition::DEFAULT));

    arm.options.insert(Arm::EVOLVES.into(), true.into());
    assert!(!StageRunner.accepts(&arm, &IDLE));
}

#[test]
fn a_loop_state_that_cannot_be_read_is_a_fault_and_never_a_fresh_start() {
    assert_eq!(read_state::<u32>(None), Ok(0));
    assert_eq!(read_state::<u32>(Some(7.into())), Ok(7));
    assert!(read_state::<u32>(Some("seven".into())).is_err_and(|fault| fault.is_permanent));
}
