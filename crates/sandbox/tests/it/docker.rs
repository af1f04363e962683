//! What is the `docker` backend's own.

use std::collections::HashMap;

use bollard::{
    Docker,
    models::ContainerCreateBody,
    query_parameters::{
        ListContainersOptionsBuilder, ListVolumesOptionsBuilder, RemoveContainerOptionsBuilder,
    },
};
use loopyard_core::{Environment, SandboxKind};
use loopyard_sandbox::{Exit, Options, Purpose, SandboxError};
use loopyard_testkit::{DOCKER_IMAGE, docker_host};

use crate::{LONG, Rig, run, try_run};

async fn engine() -> Docker {
    Docker::connect_with_host(&docker_host()).unwrap().negotiate_version().await.unwrap()
}

async fn containers(installation: &str) -> Vec<String> {
    let filters = HashMap::from([("label", vec![format!("loopyard.installation={installation}")])]);
    let options = ListContainersOptionsBuilder::new().all(true).filters(&filters).build();
    engine()
        .await
        .list_containers(Some(options))
        .await
        .unwrap()
        .into_iter()
        .filter_map(|container| container.id)
        .collect()
}

async fn leave_behind(installation: &str) -> String {
    let labels = [("loopyard.installation", installation), ("loopyard.owner", "dead-worker")];
    let container = ContainerCreateBody {
        image: Some(DOCKER_IMAGE.into()),
        cmd: Some(vec!["true".into()]),
        labels: Some(labels.map(|(name, value)| (name.into(), value.into())).into()),
        ..Default::default()
    };
    engine().await.create_container(None, container).await.unwrap().id
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn a_reaper_removes_this_installations_orphans_and_nothing_else() {
    let rig = Rig::new(SandboxKind::Docker, |_| {}).await;
    let (ours, theirs) = (rig.home.read("installation"), format!("not-{}", rig.home.read("installation")));
    let mut live = rig.open().await;
    let (orphan, stranger) = (leave_behind(&ours).await, leave_behind(&theirs).await);

    rig.sandboxes.reap().await;

    assert!(matches!(&containers(&ours).await[..], [only] if *only != orphan));
    assert_eq!(containers(&theirs).await, [stranger.as_str()]);
    assert_eq!(run(&mut live, "echo alive").await.text, "alive\n");

    drop(live);
    rig.sandboxes.close().await;
    assert!(containers(&ours).await.is_empty());
    engine().await.remove_container(&stranger, None).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn an_eviction_is_the_infrastructures_fault() {
    let rig = Rig::new(SandboxKind::Docker, |_| {}).await;
    let mut sandbox = rig.open().await;
    run(&mut sandbox, "true").await;

    let force = RemoveContainerOptionsBuilder::new().force(true).build();
    engine()
        .await
        .remove_container(&containers(&rig.home.read("installation")).await[0], Some(force))
        .await
        .unwrap();

    assert!(matches!(try_run(&mut sandbox, "true", LONG).await, Err(SandboxError::Lost { .. })));
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn any_user_of_the_image_can_work_in_any_folder() {
    let rig = Rig::new(SandboxKind::Docker, |_| {}).await;
    let environment =
        Environment { user: Some("1234".into()), workdir: "/srv/app".into(), ..Environment::default() };

    assert_eq!(
        run(&mut rig.open_with(environment).await, "touch file && pwd && id -u").await.text,
        "/srv/app\n1234\n"
    );
    rig.sandboxes.close().await;
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn what_the_image_has_in_the_working_directory_is_hidden() {
    let rig = Rig::new(SandboxKind::Docker, |_| {}).await;
    let workdir = "/usr/lib/python3/dist-packages";

    assert!(run(&mut rig.open().await, &format!("ls {workdir}")).await.text.contains("pytest"));
    assert_eq!(
        run(
            &mut rig.open_with(Environment { workdir: workdir.into(), ..Environment::default() }).await,
            "ls -A"
        )
        .await
        .text,
        ""
    );
    rig.sandboxes.close().await;
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn an_image_that_cannot_be_pulled_is_named() {
    let rig = Rig::new(SandboxKind::Docker, |_| {}).await;
    let environment = Environment { image: Some("127.0.0.1:1/none".into()), ..Environment::default() };

    let error = rig.sandboxes.open(&environment, Purpose::Work(None)).await.err().unwrap().to_string();

    assert!(error.starts_with("the sandbox failed while pulling its image: 127.0.0.1:1/none"), "{error}");
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn a_container_mounts_nothing_of_the_host_and_its_volumes_go_with_the_worker() {
    let rig = Rig::new(SandboxKind::Docker, |_| {}).await;
    let (folder, installation) = (rig.sandboxes.new_env().unwrap(), rig.home.read("installation"));
    std::fs::write(folder.join("file"), "shared").unwrap();
    let environment =
        Environment { image: Some(DOCKER_IMAGE.into()), user: Some("1234".into()), ..Environment::default() };
    let volumes = async || {
        let filters = HashMap::from([("label", vec![format!("loopyard.installation={installation}")])]);
        let listed = engine()
            .await
            .list_volumes(Some(ListVolumesOptionsBuilder::new().filters(&filters).build()))
            .await;
        listed.unwrap().volumes.unwrap_or_default()
    };

    let open = || rig.sandboxes.open(&environment, Purpose::Work(Some(folder.clone())));
    let (mut first, second) = tokio::try_join!(open(), open()).unwrap();

    let shared_volumes = volumes().await.iter().filter(|volume| !volume.name.ends_with("-workspace")).count();
    assert_eq!((run(&mut first, "cat /env/file").await.text.as_str(), shared_volumes), ("shared", 1));
    let inspected =
        engine().await.inspect_container(&containers(&installation).await[0], None).await.unwrap();
    assert!(
        inspected
            .mounts
            .unwrap()
            .iter()
            .all(|mount| mount.name.as_ref().is_some_and(|name| !name.is_empty()))
    );
    drop((first, second));
    rig.sandboxes.close().await;
    assert_eq!(volumes().await.len(), 0);
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn an_image_whose_programs_are_for_another_architecture_is_named() {
    let rig = Rig::new(SandboxKind::Docker, |_| {}).await;
    let mut sandbox = rig.open().await;
    // 250 is no machine's number, so no emulator takes it.
    let patch = "python3 -c \"b = bytearray(open('/bin/bash', 'rb').read()); b[18] = 250; open('/bin/new', 'wb').write(b)\"";
    run(&mut sandbox, &format!("{patch}; chmod +x /bin/new; mv /bin/new /bin/bash")).await;

    let error = try_run(&mut sandbox, "true", LONG).await.unwrap_err();

    assert!(
        matches!(&error, SandboxError::Unavailable(words) if words.contains("is for another architecture")),
        "{error}"
    );
}

/// Connecting a UDP socket looks up a route, and sends nothing.
#[tokio::test]
#[ignore = "needs Docker"]
async fn a_network_leads_to_no_link_local_address_and_under_tokens_to_no_private_one_but_for_dns() {
    let script = "import socket
for address in [('169.254.7.7', 80), ('169.254.7.7', 53), ('10.7.7.7', 80), ('203.0.113.7', 80)]:
    print(socket.socket(type=socket.SOCK_DGRAM).connect_ex(address) == 0, end=' ')";
    for (shares_host_network, routes) in [(true, "False True True True "), (false, "False True False True ")]
    {
        let adjust = |options: &mut Options| options.shares_host_network = shares_host_network;
        let rig = Rig::new(SandboxKind::Docker, adjust).await;
        let mut sandbox = rig.open_with(Environment { network: true, ..Environment::default() }).await;
        sandbox.write("routes.py", script.into()).await.unwrap().unwrap();

        assert_eq!(run(&mut sandbox, "python3 routes.py").await.text, routes);
        assert!(run(&mut sandbox, "/.loopyard/supervisor restrict").await.text.contains("not permitted"));
        drop(sandbox);
        rig.sandboxes.close().await;
    }
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn a_kill_by_the_kernel_at_the_tasks_own_limit_is_no_fault() {
    let rig = Rig::new(SandboxKind::Docker, |_| {}).await;
    let environment =
        Environment { from_image: true, workdir: "/".into(), memory: 128 << 20, ..Environment::default() };
    let mut sandbox = rig.open_with(environment).await;
    let hold = "python3 -c 'import time; held = b\"x\" * (80 << 20); time.sleep(100)'";

    assert_eq!(run(&mut sandbox, &format!("{hold} & {hold} & wait -n")).await.exit, Exit::Status(137));
}
