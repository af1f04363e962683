//! What is the `local` backend's own.

use std::fs;

use loopyard_core::{Environment, SandboxKind};
use loopyard_sandbox::{Exit, Options, SandboxError, Sandboxes};
use loopyard_testkit::{eventually, processes_mentioning};
use rustix::process::{Pid, Signal, kill_process};

use crate::{LONG, Rig, run, try_run};

async fn rig(adjust: impl FnOnce(&mut Options)) -> Rig {
    Rig::new(SandboxKind::Local, adjust).await.unwrap()
}

#[tokio::test]
async fn without_control_groups_it_says_what_it_cannot_enforce_and_still_bounds_each_process() {
    let rig = rig(|options| options.cgroups = false).await;
    let mut sandbox = rig.open_with(Environment { memory: 96 << 20, ..Environment::default() }).await;

    assert!(run(&mut sandbox, "python3 -c 'b\"x\" * (400 << 20)'").await.text.contains("MemoryError"));
    let caveats = rig.sandboxes.caveats().join("; ");
    assert!(
        caveats.contains("`memory` bounds each process") && caveats.contains("`cpus` is not enforced"),
        "{caveats}"
    );
}

#[tokio::test]
async fn a_private_folder_is_hidden_even_among_the_programs() {
    let rig = rig(|options| options.private.push("/usr/share".into())).await;
    let mut sandbox = rig.open().await;

    assert_eq!(run(&mut sandbox, "ls -A /usr/share").await.text, "");
    assert_ne!(run(&mut sandbox, "touch /usr/bin/planted").await.exit, Exit::Status(0));
    drop(sandbox);
    rig.sandboxes.close().await;
}

#[tokio::test]
async fn a_kill_from_outside_is_the_infrastructures_fault() {
    let rig = rig(|_| {}).await;
    let mut sandbox = rig.open().await;
    run(&mut sandbox, "true").await;

    let ours = format!("{}/scratch", rig.home.path().display());
    eventually("only this sandbox is left", || (processes_mentioning(&ours).len() == 1).then_some(()));
    kill_process(Pid::from_raw(processes_mentioning(&ours)[0] as i32).unwrap(), Signal::KILL).unwrap();

    let error = try_run(&mut sandbox, "sleep 100", LONG).await.unwrap_err();
    assert!(matches!(error, SandboxError::Lost { phase: "running a command", .. }), "{error}");
    drop(sandbox);
    rig.sandboxes.close().await;
}

#[tokio::test]
async fn filling_memory_until_the_supervisor_dies_is_the_commands_own_fault() {
    let rig = rig(|_| {}).await;
    if !rig.sandboxes.caveats().is_empty() {
        return eprintln!("SKIPPED: this user cannot make control groups");
    }
    let mut sandbox = rig.open_with(Environment { memory: 32 << 20, ..Environment::default() }).await;

    // The kernel kills the largest process, so each command here is kept smaller than the supervisor.
    run(&mut sandbox, "head -c 16M /dev/zero > /dev/shm/filler; head -c 14M /dev/zero > big").await;
    let error = sandbox.read("big", u64::MAX).await.unwrap_err();

    assert_eq!(error.to_string(), "the sandbox was destroyed: it ran out of memory");
    drop(sandbox);
    rig.sandboxes.close().await;
}

#[tokio::test]
async fn nothing_outlives_a_sandbox_and_a_reaper_spares_the_living() {
    let rig = rig(|_| {}).await;
    let dead = rig.home.write("scratch/dead-worker/sandbox/work/file", "left over");
    let mut sandbox = rig.open().await;
    run(&mut sandbox, "setsid sleep 86412 & mkdir -p locked/in; chmod 0 locked").await;

    Sandboxes::connect(&Options::new(SandboxKind::Local, rig.home.path())).await.unwrap().close().await;
    assert!(!dead.exists());
    assert_eq!(run(&mut sandbox, "ls").await.text, "locked\n");

    drop(sandbox);
    rig.sandboxes.close().await;
    assert_eq!(fs::read_dir(rig.home.join("scratch")).unwrap().count(), 0);
    assert!(processes_mentioning("sleep\u{0}86412").is_empty());
}
