//! What holds in every kind of sandbox.

use std::{net::TcpListener, time::Duration};

use loopyard_core::{Environment, Node, SandboxKind, StoredTree, Tree, TreePath};
use loopyard_sandbox::{Contents, Exit, Purpose, Sandbox, Tracked, Workspace};
use loopyard_store::{Blobs, ObjectBlobs};
use loopyard_testkit::{DOCKER_IMAGE, tree};
use tokio_util::sync::CancellationToken;

use crate::{
    Rig,
    network::{
        a_grant_is_not_shared_with_what_already_runs, an_allowlist_lets_its_hosts_be_reached_and_no_other,
    },
    processes, run, try_run,
};

macro_rules! in_each_backend {
    ($($case:ident),* $(,)?) => {
        in_each_backend!(@ local, Local, cfg(test), $($case),*);
        in_each_backend!(@ docker, Docker, ignore = "needs Docker", $($case),*);
        in_each_backend!(@ kubernetes, Kubernetes, ignore = "needs Kubernetes", $($case),*);
    };
    (@ $module:ident, $kind:ident, $attribute:meta, $($case:ident),*) => {
        mod $module {
            $(#[tokio::test]
            #[$attribute]
            async fn $case() {
                let rig = crate::Rig::new(super::SandboxKind::$kind, |_| {}).await;
                super::$case(&rig).await;
                rig.sandboxes.close().await;
            })*
        }
    };
}

in_each_backend!(
    a_command_gives_both_streams_in_order_and_its_status,
    a_timeout_kills_the_whole_tree_and_spares_earlier_children,
    a_background_child_holds_nothing_up_and_can_still_write,
    endless_output_keeps_its_head_and_tail,
    bytes_that_are_not_utf8_and_reads_of_stdin_are_harmless,
    files_of_any_size_go_in_and_out_whole,
    a_snapshot_is_exact_bytes_and_holds_only_what_changed,
    a_layer_is_never_written_through_a_link,
    the_network_the_home_and_the_environment_are_out_of_reach,
    the_supervisor_cannot_be_killed_or_spoken_for,
    an_allowlist_lets_its_hosts_be_reached_and_no_other,
    a_grant_is_not_shared_with_what_already_runs,
    env_is_writable_in_setup_and_read_only_after,
    a_command_that_exhausts_memory_dies_alone,
    memory_bounds_the_sum_of_what_is_used_and_not_what_is_reserved_or_shared,
    a_command_that_forks_without_end_dies_alone,
    an_interrupt_ends_the_command_and_not_the_sandbox,
);

fn path(text: &str) -> TreePath {
    TreePath::new(text).unwrap()
}

async fn a_command_gives_both_streams_in_order_and_its_status(rig: &Rig) {
    let mut sandbox = rig.open().await;

    let output = run(&mut sandbox, "echo one; echo two >&2; pwd; exit 7").await;
    let long = run(&mut sandbox, &format!("# {}\necho long", "x".repeat(300_000))).await;

    assert_eq!((output.exit, output.text.as_str()), (Exit::Status(7), "one\ntwo\n/repo\n"));
    assert_eq!(long.text, "long\n");
}

async fn a_timeout_kills_the_whole_tree_and_spares_earlier_children(rig: &Rig) {
    let mut sandbox = rig.open().await;
    run(&mut sandbox, "setsid sleep 1001 &").await;

    let script = "(trap '' TERM; (setsid sleep 1002 &); sleep 1003) & echo partial; sleep 1004";
    let output = try_run(&mut sandbox, script, Duration::from_secs(3)).await.unwrap();

    assert_eq!((output.exit, output.text.as_str()), (Exit::TimedOut, "partial\n"));
    let left = processes(&mut sandbox).await;
    assert_eq!(["1001", "1002", "1003", "1004"].map(|name| left.contains(name)), [true, false, false, false]);
}

async fn a_background_child_holds_nothing_up_and_can_still_write(rig: &Rig) {
    let mut sandbox = rig.open().await;

    let started = run(
        &mut sandbox,
        "(until [ -e go ]; do sleep 0.05; done; seq 200000 && touch wrote; sleep 300) & echo hi",
    )
    .await;
    let waited = run(&mut sandbox, "touch go; until [ -e wrote ]; do sleep 0.05; done").await;

    assert_eq!((started.exit, started.text.as_str()), (Exit::Status(0), "hi\n"));
    assert_eq!((waited.exit, waited.text.as_str()), (Exit::Status(0), ""));
}

async fn endless_output_keeps_its_head_and_tail(rig: &Rig) {
    let mut sandbox = rig.open_with(Environment { memory: 64 << 20, ..Environment::default() }).await;

    let finite = run(&mut sandbox, "echo first; yes | head -c 200000000 >&2; echo last").await;
    let endless = try_run(&mut sandbox, "yes out & yes err >&2", Duration::from_secs(1)).await.unwrap();

    assert!(finite.text.starts_with("first\ny\n") && finite.text.ends_with("y\nlast\n"));
    assert!(finite.text.contains("[199999011 bytes left out]"), "{}", finite.text);
    assert!(endless.exit == Exit::TimedOut && endless.text.len() < 1100);
}

async fn bytes_that_are_not_utf8_and_reads_of_stdin_are_harmless(rig: &Rig) {
    let output = run(&mut rig.open().await, r"printf 'a\351b'; cat; read -r line").await;

    assert_eq!((output.exit, output.text.as_str()), (Exit::Status(1), "a\u{fffd}b"));
}

async fn files_of_any_size_go_in_and_out_whole(rig: &Rig) {
    let mut sandbox = rig.open().await;

    for size in [0, 30 << 20] {
        let content: Vec<_> = (0..=250).collect::<Vec<u8>>().repeat(size / 251 + 1)[..size].to_vec();
        sandbox.write("deep/file", content.clone()).await.unwrap().unwrap();

        assert_eq!(run(&mut sandbox, "wc -c < deep/file").await.text, format!("{size}\n"));
        assert!(sandbox.read("/repo/deep/file", u64::MAX).await.unwrap().unwrap() == content);
    }
    for unreadable in ["deep/file", "deep", "missing", "/dev/zero", "/proc/self/environ"] {
        assert!(sandbox.read(unreadable, 1000).await.unwrap().is_err(), "{unreadable}");
    }
}

async fn filled(mut sandbox: Sandbox, files: &Tree) -> Workspace {
    sandbox.apply(&files.to_changes()).await.unwrap();
    let tree = StoredTree::from(files);
    let contents =
        Contents { start: tree.clone().into(), tree, rules: None, ignored: Vec::new(), is_for_show: false };
    Workspace::track(sandbox, Blobs::new(ObjectBlobs::memory()), contents).await.unwrap()
}

async fn a_snapshot_is_exact_bytes_and_holds_only_what_changed(rig: &Rig) {
    let start =
        tree(&[("same", "1"), ("edited", "old"), ("run.sh", "x"), ("gone/deep/file", "x"), ("touched", "t")]);
    let mut workspace = filled(rig.open().await, &start).await;
    let script = r"printf new > edited; chmod 755 run.sh; rm -r gone; ln -s /etc/passwd link; touch touched
                   printf '\0\351\r\n' > $'caf\351'; chmod 0 $'caf\351'; mkdir empty";

    run(&mut workspace.sandbox, script).await;
    workspace.look().await.unwrap();

    let mut expected = start.clone();
    expected.insert(path("edited"), Node::file("new"));
    expected.insert(path("run.sh"), Node::File { mode: 0o755, content: "x".into() });
    expected.remove(&path("gone"));
    expected.insert(path("link"), Node::Link("/etc/passwd".into()));
    expected.insert(
        TreePath::new(b"caf\xe9").unwrap(),
        Node::File { mode: 0, content: b"\0\xe9\r\n"[..].into() },
    );
    expected.insert(path("empty"), Node::Folder);
    assert_eq!(workspace.take_layer(), (&start.changes_to(&expected)).into());
    assert_eq!(filled(rig.open().await, &expected).await.look().await.unwrap(), &StoredTree::from(&expected));
}

async fn a_layer_is_never_written_through_a_link(rig: &Rig) {
    let mut sandbox = rig.open().await;
    run(
        &mut sandbox,
        "mkdir /tmp/aside; echo kept > /tmp/aside/a; ln -s /tmp/aside tests; ln -s /tmp/aside old",
    )
    .await;

    let mut changes = tree(&[("tests/a", "new")]).to_changes();
    changes.0.insert(path("old/a"), None);
    sandbox.apply(&changes).await.unwrap();

    assert_eq!(run(&mut sandbox, "cat /tmp/aside/a tests/a").await.text, "kept\nnew");
}

async fn the_network_the_home_and_the_environment_are_out_of_reach(rig: &Rig) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let secret = rig.home.write("secret", "key");
    let mut sandbox = rig.open().await;

    let connect = format!("echo > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    for attempt in [
        connect,
        format!("cat {}", secret.display()),
        format!("ls {}", env!("CARGO_MANIFEST_DIR")),
        "cat /etc/shadow".into(),
    ] {
        assert_ne!(run(&mut sandbox, &attempt).await.exit, Exit::Status(0), "{attempt}");
    }
    assert!(
        std::env::var("CARGO_MANIFEST_DIR").is_ok() && !run(&mut sandbox, "env").await.text.contains("CARGO")
    );
}

async fn the_supervisor_cannot_be_killed_or_spoken_for(rig: &Rig) {
    let mut sandbox = rig.open().await;

    run(&mut sandbox, "kill -9 1 $PPID; kill -STOP 1; kill -SEGV 1; echo noise > /proc/1/fd/1; kill -9 -1")
        .await;

    assert_eq!(run(&mut sandbox, "echo alive").await.text, "alive\n");
}

async fn env_is_writable_in_setup_and_read_only_after(rig: &Rig) {
    let environment = Environment { image: Some(DOCKER_IMAGE.into()), ..Environment::default() };
    let mut setup = rig.sandboxes.open(&environment, Purpose::Setup).await.unwrap();
    setup.track(Tracked::Other, "/env", &[]).await.unwrap();
    run(
        &mut setup,
        r"mkdir /env/bin; printf '#!/bin/sh\necho from env' > /env/bin/python3; chmod +x /env/bin/python3",
    )
    .await;

    let folder = rig.sandboxes.new_env().unwrap();
    let (blobs, scan) =
        (Blobs::new(ObjectBlobs::memory()), setup.scan(Tracked::Other, None, |_| false).await.unwrap());
    let layer = setup.fetch(Tracked::Other, &scan, &blobs, &mut |_| Ok(())).await.unwrap().unwrap();
    rig.sandboxes.fill_env(&folder, &blobs, &layer).await.unwrap();
    let mut work = rig.sandboxes.open(&environment, Purpose::Work(Some(folder))).await.unwrap();

    assert_eq!(run(&mut work, "python3").await.text, "from env\n");
    assert!(run(&mut work, "touch /env/new").await.text.contains("Read-only"));
}

pub(crate) async fn a_command_that_exhausts_memory_dies_alone(rig: &Rig) {
    let mut sandbox = rig.open_with(Environment { memory: 96 << 20, ..Environment::default() }).await;
    run(&mut sandbox, "setsid sleep 1006 &").await;

    let output = run(&mut sandbox, "python3 -c 'print(len(b\"x\" * (2 << 30)))'").await;

    assert_eq!(
        (output.exit, output.text.trim()),
        (Exit::Status(137), "[killed: the sandbox is limited to 96 MiB of memory]")
    );
    assert_eq!(run(&mut sandbox, "python3 -c 'print(len(b\"x\" * (20 << 20)))'").await.text, "20971520\n");
    assert!(processes(&mut sandbox).await.contains("1006"));
}

pub(crate) async fn memory_bounds_the_sum_of_what_is_used_and_not_what_is_reserved_or_shared(rig: &Rig) {
    let mut sandbox = rig.open_with(Environment { memory: 128 << 20, ..Environment::default() }).await;
    let modest = "import mmap, os, threading, time
reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
shared = b'x' * (40 << 20)
for _ in range(5):
    if os.fork() == 0:
        time.sleep(2)
        os._exit(0)
for _ in range(300):
    threading.Thread(target=time.sleep, args=[1]).start()
print(sum(os.wait()[1] for _ in range(5)))";
    sandbox.write("modest.py", modest.into()).await.unwrap().unwrap();
    let hold = "python3 -c 'import time; held = b\"x\" * (80 << 20); time.sleep(100)'";

    let spared = run(&mut sandbox, "python3 modest.py").await;
    let summed = run(&mut sandbox, &format!("{hold} & {hold} & wait -n")).await;

    assert_eq!((spared.exit, spared.text.as_str()), (Exit::Status(0), "0\n"));
    assert!(summed.exit == Exit::Status(137) && summed.text.contains("limited to 128 MiB"), "{summed:?}");
    let peak = rig.sandboxes.resources(&Environment::default()).peak_memory_bytes;
    assert!(peak > 128 << 20, "{peak}");
}

pub(crate) async fn a_command_that_forks_without_end_dies_alone(rig: &Rig) {
    let mut sandbox = rig.open_with(Environment { processes: 40, ..Environment::default() }).await;
    run(&mut sandbox, "setsid sleep 1007 &").await;

    // The depth bounds it at 2,048 processes even if the limit does not.
    let output = run(
        &mut sandbox,
        "split() { if (($1)); then split $(($1 - 1)) & split $(($1 - 1)) & fi; sleep 100; }; split 9",
    )
    .await;

    assert_eq!(output.exit, Exit::Status(137));
    assert!(output.text.contains("[killed: the sandbox is limited to 40 processes]"), "{output:?}");
    let left = processes(&mut sandbox).await;
    assert!(left.contains("1007") && !left.contains("split") && !left.contains("killed"), "{left}");
}

async fn an_interrupt_ends_the_command_and_not_the_sandbox(rig: &Rig) {
    let (mut sandbox, interrupt) = (rig.open().await, CancellationToken::new());
    sandbox.interrupt_on(interrupt.clone());
    interrupt.cancel();

    assert_eq!(run(&mut sandbox, "sleep 1005").await.exit, Exit::Interrupted);

    sandbox.interrupt_on(CancellationToken::new());
    assert!(!processes(&mut sandbox).await.contains("1005"));
}

async fn run_a_silent_command(kind: SandboxKind) {
    let rig = Rig::new(kind, |options| options.patience = Duration::from_secs(4)).await;

    assert_eq!(run(&mut rig.open().await, "sleep 6; echo done").await.text, "done\n");
    rig.sandboxes.close().await;
}

#[tokio::test]
async fn heartbeats_keep_a_silent_command_alive() {
    run_a_silent_command(SandboxKind::Local).await;
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn heartbeats_keep_a_silent_command_alive_in_docker() {
    run_a_silent_command(SandboxKind::Docker).await;
}
