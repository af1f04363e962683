//! What is the `local` backend's own.

use std::{collections::BTreeSet, fs, sync::Arc};

use loopyard_core::{Environment, SandboxKind};
use loopyard_sandbox::{Exit, Options, Purpose, SandboxError, Sandboxes, Workdir};
use loopyard_testkit::{eventually, processes_mentioning};
use rustix::process::{Pid, Signal, kill_process};

use crate::{LONG, Rig, conformance, run, try_run};

async fn rig(adjust: impl FnOnce(&mut Options)) -> Rig {
    Rig::new(SandboxKind::Local, adjust).await
}

#[tokio::test]
async fn without_control_groups_only_cpus_is_not_enforced() {
    let rig = rig(|options| options.cgroups = false).await;

    conformance::a_command_that_exhausts_memory_dies_alone(&rig).await;
    conformance::memory_bounds_the_sum_of_what_is_used_and_not_what_is_reserved_or_shared(&rig).await;
    conformance::a_command_that_forks_without_end_dies_alone(&rig).await;

    assert_eq!(rig.sandboxes.caveats(), ["`cpus` is not enforced"]);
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
async fn files_in_memory_count_against_its_limit_and_the_sandbox_goes_on() {
    let rig = rig(|_| {}).await;
    let mut sandbox = rig.open_with(Environment { memory: 32 << 20, ..Environment::default() }).await;

    let output = run(&mut sandbox, "head -c 1G /dev/zero > /dev/shm/filler").await;

    assert!(output.exit == Exit::Status(137) && output.text.contains("limited to 32 MiB"), "{output:?}");
    assert!(sandbox.write("file", "still here".into()).await.unwrap().is_ok());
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

#[tokio::test]
#[ignore = "needs root"]
async fn sandboxes_on_one_template_see_nothing_of_each_other_and_it_goes_with_the_last() {
    let rig = rig(|_| {}).await;
    assert!(rig.sandboxes.has_templates().await.unwrap());
    let environment = Environment::default();
    let open =
        async |workdir| rig.sandboxes.open_on(&environment, Purpose::Work(None), workdir).await.unwrap();

    let template = Arc::new(rig.sandboxes.new_template().unwrap());
    let mut maker = open(Workdir::Template(Arc::clone(&template))).await;
    run(&mut maker, "mkdir folder; echo shared > folder/file; touch first").await;
    assert!(template.move_to_layer("first", "one").unwrap());
    assert!(!template.move_to_layer("absent", "other").unwrap());
    let mut one = open(Workdir::Overlay(Arc::clone(&template), "one")).await;
    let mut other = open(Workdir::Overlay(template, "other")).await;

    let rename =
        "echo mine >> folder/file && perl -e 'rename \"folder\", \"moved\" or die' && ls && cat moved/file";
    assert_eq!(run(&mut one, rename).await.text, "first\nmoved\nshared\nmine\n");
    drop((maker, one));
    rig.sandboxes.wait_until_removed().await;
    assert_eq!(run(&mut other, "ls && cat folder/file").await.text, "folder\nshared\n");

    drop(other);
    rig.sandboxes.wait_until_removed().await;
    let left = fs::read_dir(rig.sandboxes.scratch_folder()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.collect::<BTreeSet<_>>(), ["etc".into(), "supervisor".into()].into());
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains("template-"));
    rig.sandboxes.close().await;
}
