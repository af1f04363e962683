//! What is the `kubernetes` backend's own.

use std::{net::TcpListener, time::Duration};

use loopyard_core::{Environment, SandboxKind};
use loopyard_sandbox::{Options, Purpose, SandboxError};
use loopyard_testkit::{Cut, DOCKER_IMAGE, NODE_ADDRESS, Namespace};
use serde_json::json;

use crate::{LONG, Rig, run, try_run};

async fn rig(adjust: impl FnOnce(&mut Options)) -> Rig {
    Rig::new(SandboxKind::Kubernetes, adjust).await
}

impl Rig {
    fn namespace(&self) -> &Namespace {
        self.namespace.as_ref().unwrap()
    }

    async fn refusal(&self, environment: Environment) -> SandboxError {
        let environment =
            Environment { image: environment.image.or(Some(DOCKER_IMAGE.into())), ..environment };
        self.sandboxes.open(&environment, Purpose::Work(None)).await.err().unwrap()
    }

    async fn wait_reason(&self, words: &str) -> String {
        let look = async {
            loop {
                if let Some(found) = self.sandboxes.wait_reasons().into_iter().find(|it| it.contains(words)) {
                    return found;
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(LONG, look).await.unwrap()
    }

    async fn assert_leaves_no_pod(&self) {
        self.sandboxes.close().await;
        assert_eq!(self.namespace().pods("").len(), 0);
    }
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_pod_has_its_limits_and_placement_and_neither_token_nor_privilege() {
    let rig = rig(|options| {
        options.pods.node_selector = [("kubernetes.io/hostname".into(), "n2".into())].into();
        options.pods.tolerations =
            serde_json::from_value(json!([{"key": "spot", "operator": "Exists"}])).unwrap();
        options.pods.image_pull_secrets = vec!["registry".into()];
    })
    .await;
    rig.namespace().kubectl("wait serviceaccount/default --for=create");
    let mut sandbox = rig
        .open_with(Environment {
            cpus: Some(1.5),
            memory: 1 << 30,
            disk: Some(1 << 30),
            ..Environment::default()
        })
        .await;

    let [pod] = rig.namespace().pods("").try_into().unwrap();
    let (spec, resources) = (&pod["spec"], &pod["spec"]["containers"][0]["resources"]);
    let quantities =
        |kind: &str| ["cpu", "memory"].map(|name| resources[kind][name].as_str().unwrap().to_owned());
    assert_eq!(
        [quantities("limits"), quantities("requests")],
        [["1500m", "1342177280"], ["15m", "335544320"]]
    );
    assert_eq!(resources["requests"]["ephemeral-storage"], resources["limits"]["ephemeral-storage"]);
    assert_eq!(
        spec["nodeSelector"]["kubernetes.io/arch"],
        if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
    );
    assert_eq!(pod["metadata"]["ownerReferences"][0]["kind"], "ServiceAccount");
    assert_eq!(pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"], "true");
    assert!(pod["metadata"]["name"].as_str().unwrap().starts_with("loopyard-sealed-"));
    assert_eq!(
        [&spec["nodeName"], &spec["tolerations"][0]["key"], &spec["imagePullSecrets"][0]["name"]],
        ["n2", "spot", "registry"]
    );
    assert_eq!(pod["metadata"]["labels"]["loopyard.network"], "sealed");

    let inside = run(
        &mut sandbox,
        "ls /var/run/secrets 2>/dev/null; grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status",
    )
    .await;
    assert_eq!(inside.text, "CapEff:\t00000000000000eb\nNoNewPrivs:\t1\nSeccomp:\t2\n");
    drop(sandbox);
    rig.assert_leaves_no_pod().await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_runtime_class_is_asked_for_and_one_that_the_cluster_lacks_is_named() {
    let rig = rig(|options| options.pods.runtime_class_name = Some("kata".into())).await;

    let error = rig.refusal(Environment::default()).await;

    assert!(
        matches!(&error, SandboxError::Unavailable(words) if words.contains(r#"RuntimeClass "kata" not found"#)),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_full_quota_is_waited_out_and_named() {
    let rig = rig(|_| {}).await;
    rig.namespace().kubectl("create quota small --hard=pods=1");
    rig.namespace().kubectl("wait quota/small --for=jsonpath={.status.hard.pods}=1");
    let first = rig.open().await;

    let (mut second, wait_reason) = tokio::join!(rig.open(), async {
        let wait_reason = rig.wait_reason("quota").await;
        drop(first);
        wait_reason
    });

    assert_eq!(wait_reason, "the quota `small` is full (pods=1)");
    assert_eq!(run(&mut second, "echo in").await.text, "in\n");
    assert!(rig.sandboxes.wait_reasons().is_empty());
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_pod_that_no_node_has_room_for_tells_why_and_goes_when_it_is_given_up() {
    let rig = rig(|_| {}).await;

    let wait_reason = tokio::select! {
        _ = rig.open_with(Environment { memory: 1 << 50, ..Environment::default() }) => panic!("it started"),
        wait_reason = rig.wait_reason("nodes") => wait_reason,
    };

    assert_eq!(wait_reason, "0/2 nodes are available: 2 Insufficient memory");
    rig.assert_leaves_no_pod().await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_wait_has_an_end() {
    let rig = rig(|options| options.pods.wait_seconds = 8).await;

    let error = rig.refusal(Environment { memory: 1 << 50, ..Environment::default() }).await.to_string();

    assert!(error.contains("its pod did not run within 8s"), "{error}");
    rig.assert_leaves_no_pod().await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn an_image_that_cannot_be_pulled_is_named() {
    let rig = rig(|options| options.pods.image_pull_policy = "IfNotPresent".into()).await;
    let of = |image: &str| Environment { image: Some(image.into()), ..Environment::default() };

    let (absent, unfit) =
        tokio::join!(rig.refusal(of("127.0.0.1:1/none")), rig.refusal(of("localhost/No:Name:1")));

    assert!(
        absent.to_string().starts_with("the sandbox failed while pulling its image: 127.0.0.1:1/none"),
        "{absent}"
    );
    assert!(
        matches!(&unfit, SandboxError::Unavailable(words) if words.contains("No:Name:1 cannot be pulled")),
        "{unfit}"
    );
    rig.assert_leaves_no_pod().await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_deleted_pod_is_the_infrastructures_fault_even_after_a_command_ran_out_of_memory() {
    let rig = rig(|_| {}).await;
    let mut sandbox = rig.open_with(Environment { memory: 96 << 20, ..Environment::default() }).await;
    run(&mut sandbox, "python3 -c 'b\"x\" * (400 << 20)'").await;

    rig.namespace().kubectl("delete pods --all --wait=false");
    let error = try_run(&mut sandbox, "sleep 100", LONG).await.unwrap_err();

    assert_eq!(error.to_string(), "the sandbox failed while running a command: its pod was deleted");
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_pod_ends_at_its_deadline_and_heartbeats_keep_a_silent_command_alive_until_then() {
    let rig =
        rig(|options| (options.pods.deadline_seconds, options.patience) = (30, Duration::from_secs(12)))
            .await;

    let error = try_run(&mut rig.open().await, "sleep 1000", LONG * 2).await.unwrap_err();

    assert!(
        matches!(&error, SandboxError::Lost { phase: "running a command", reason } if reason.contains("deadline")),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_user_is_found_by_name_or_number_and_the_images_working_directory_is_hidden() {
    let rig = rig(|_| {}).await;
    let workdir = "/usr/lib/python3/dist-packages";
    let of = |user: &str| Environment {
        user: Some(user.into()),
        workdir: workdir.into(),
        ..Environment::default()
    };
    let script = "ls -A; touch file && echo $(id -u) $(id -g) $HOME $(grep CapEff /proc/self/status)";

    let (mut named, mut numbered, unknown) =
        tokio::join!(rig.open_with(of("guest")), rig.open_with(of("1234:99")), rig.refusal(of("nobody")));

    assert_eq!(run(&mut named, script).await.text, "1500 1500 /home/guest CapEff: 0000000000000000\n");
    assert_eq!(run(&mut numbered, script).await.text, "1234 99 / CapEff: 0000000000000000\n");
    assert!(unknown.to_string().contains("the image has no user `nobody`"), "{unknown}");
}

/// Something for a sealed pod to reach, and the options of a worker whose coordinator that is.
fn coordinator() -> (TcpListener, impl FnOnce(&mut Options)) {
    let listener = TcpListener::bind((NODE_ADDRESS, 0)).unwrap();
    let address = Some(listener.local_addr().unwrap().to_string());
    (listener, move |options: &mut Options| {
        (options.coordinator, options.pods.accept_open_network) = (address, false)
    })
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn where_a_pod_can_reach_into_the_cluster_it_is_refused_unless_that_is_accepted() {
    let accepting = rig(|_| {}).await;
    let (_listener, adjust) = coordinator();
    let (strict, alone) = (rig(adjust).await, rig(|options| options.pods.accept_open_network = false).await);

    let (refused, refused_alone, _sealed, networked) = tokio::join!(
        strict.refusal(Environment::default()),
        alone.refusal(Environment::default()),
        accepting.open(),
        strict.refusal(Environment { network: true, ..Environment::default() }),
    );

    assert!(
        matches!(&refused, SandboxError::Unavailable(words) if words.contains("can reach the coordinator")),
        "{refused}"
    );
    assert!(refused_alone.to_string().contains("can reach the Kubernetes API server"), "{refused_alone}");
    assert!(networked.to_string().contains("may reach only the outside"), "{networked}");
    assert_eq!([accepting.sandboxes.is_unsealed(), strict.sandboxes.is_unsealed()], [true, false]);
}

/// The test cluster enforces no policy, so the nodes' own firewalls drop the packets.
#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_check_waits_for_a_coordinator_that_is_away_and_passes_a_pod_whose_packets_are_dropped() {
    let _cluster = Namespace::new("baseline");
    let (listener, adjust) = coordinator();
    let (rig, address) = (rig(adjust).await, listener.local_addr().unwrap());
    drop(listener);

    let (mut sandbox, _held) = tokio::join!(rig.open(), async {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            if let Some(pod) = rig.namespace().pods("--field-selector status.phase=Running").first() {
                return (Cut::off(pod), TcpListener::bind(address).unwrap());
            }
        }
    });

    assert_eq!(
        (run(&mut sandbox, "echo in").await.text.as_str(), rig.sandboxes.is_unsealed()),
        ("in\n", false)
    );
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_reaper_removes_this_installations_orphans_and_nothing_else() {
    let rig = rig(|_| {}).await;
    let mut live = rig.open().await;
    for (name, installation) in [("orphan", rig.home.read("installation")), ("stranger", "another".into())] {
        let labels = format!("loopyard.installation={installation},loopyard.owner=dead-worker");
        rig.namespace().kubectl(&format!(
            "run {name} --image={DOCKER_IMAGE} --image-pull-policy=Never --labels={labels} -- sleep 1000"
        ));
    }

    rig.sandboxes.reap().await;

    let left: Vec<_> = rig
        .namespace()
        .pods("")
        .iter()
        .map(|pod| pod["metadata"]["name"].as_str().unwrap()[..8].to_owned())
        .collect();
    assert_eq!(left, ["loopyard", "stranger"]);
    assert_eq!(run(&mut live, "echo alive").await.text, "alive\n");
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_pod_that_runs_tests_requests_all_its_cores() {
    let rig = rig(|options| options.pods.tests_cpu_share = 1.0).await;
    let environment =
        Environment { image: Some(DOCKER_IMAGE.into()), cpus: Some(0.3), ..Environment::default() };

    let _sandbox = rig.sandboxes.open(&environment, Purpose::Tests(None)).await.unwrap();

    assert_eq!(rig.namespace().pods("")[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "300m");
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_pods_log_holds_nothing_and_no_command_can_take_over_its_stream() {
    let rig = rig(|_| {}).await;
    let mut sandbox = rig.open().await;
    sandbox.write("file", "a secret of the workspace".into()).await.unwrap().unwrap();

    let taken = run(
        &mut sandbox,
        "cat file; cat file > /proc/1/fd/1; head -c 24 /dev/zero | /.loopyard/supervisor relay | wc -c",
    )
    .await;

    assert!(
        taken.text.starts_with("a secret of the workspace") && taken.text.ends_with("\n0\n"),
        "{taken:?}"
    );
    assert_eq!(rig.namespace().kubectl("logs --all-containers --selector loopyard.network"), "");
}
