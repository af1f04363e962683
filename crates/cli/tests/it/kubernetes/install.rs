//! From `helm install` to a report, and back to rest.

use std::collections::BTreeSet;

use loopyard_testkit::{Asked, DOCKER_IMAGE, Folder, ModelServer, NODE_ADDRESS, Process, Say};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::release::{Release, of_kind, text, until};
use crate::project::{Project, Ran, fields, providers};

const KEY: &str = "sk-planted-in-a-secret";
const INDEX: &str = "https://ci:planted-index-password@index.test/simple";

const SWEEP: &str = "
name = 'test'
tasks = ['tasks/*']
repeats = 2

[[arms]]
loop = ['solo', 'fixed']
agent = 'lab/agent'

[[arms]]
loop = 'idle'
";

const TESTS: &str = "
from numbers_of_env import TWO
from sums import double

def test_of_zero():
    assert double(0) == 0

def test_of_three():
    assert double(3) == 3 * TWO
";

fn project(server: &ModelServer) -> Project {
    let project = Project(Folder::with(&[("sweep.toml", SWEEP)]));
    project
        .0
        .write("providers.toml", providers(&server.url()).replace("retries = 0", "api_key_env = 'LAB_KEY'"));
    let settings = format!(
        "[environment]
         local = true
         image = '{DOCKER_IMAGE}'
         setup = 'env | grep -q ci:planted && echo TWO = 2 > /env/numbers_of_env.py'
         env = {{ PYTHONPATH = '/env' }}
         [tests]
         command = 'python3 -m pytest --junitxml=$LOOPYARD_JUNIT'"
    );
    for id in ["easy", "hard"] {
        for (path, content) in [
            ("task.toml", settings.as_str()),
            ("instruction.md", &format!("Mend the {id} sum.")),
            ("workspace/sums.py", "def double(n):\n    return n\n"),
            ("solution/sums.py", "def double(n):\n    return n + n\n"),
            ("grading/test_sums.py", TESTS),
        ] {
            project.0.write(&format!("tasks/{id}/{path}"), content);
        }
    }
    project
}

fn agent(asked: &Asked) -> Say {
    let sum = if asked.mentions("the easy sum") { "2 * n" } else { "n * n" };
    match asked.turn() {
        0 => Say::write("sums.py", &format!("def double(n):\n    return {sum}\n")),
        1 => Say::bash(r"env; cat /proc/[0-9]*/environ | tr '\0' '\n'"),
        _ => Say::text("Goal complete."),
    }
}

fn results(rows: &[Value]) -> Vec<String> {
    let names = "arm task repeat trial_key verdict stop success tests_passed tests_required rounds turns cost_usd billed_usd";
    rows.iter().map(|row| fields(row, names)).collect()
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_sweep_scales_workers_over_both_nodes_and_gives_the_results_of_an_embedded_run() {
    let release = Release::prepare();
    let gates = [CancellationToken::new(), CancellationToken::new()];
    let [first, rest] = gates.clone();
    let server =
        ModelServer::start_at(NODE_ADDRESS, move |asked| agent(asked).after(&gates[asked.number.min(1)]));
    let project = project(&server);

    release.namespace.kubectl(&format!("create secret generic keys --from-literal=LAB_KEY={KEY}"));
    release.namespace.kubectl(&format!("create secret generic index --from-literal=PIP_INDEX_URL={INDEX}"));
    let values = "--set workers.max=2,workers.slots=3,workers.keysSecret=keys,workers.indexSecret=index";
    let notes = release.helm("install", &project, values);
    assert!(notes.contains("port-forward service/loopyard 7700:7700"), "{notes}");
    release.wait_until_at_rest();

    // This cluster ignores network policies, so nothing is spent until its operator accepts that.
    let user = release.user(&project);
    user.run("run sweep.toml")
        .expect(3)
        .says("can reach the coordinator, so its network policy is not enforced");
    assert_eq!(server.calls(), 0);

    // The user keeps the token and the authority from before the upgrade, though the certificate is new.
    release.helm(
        "upgrade",
        &project,
        &format!(
            "{values} --set sandboxes.acceptOpenNetwork=true,sandboxes.cpus=1.5,tls.names[1]=loopyard.test"
        ),
    );
    release.wait_until_at_rest();

    // Helm is done once the new pods are ready, when the old leader may still be handing over.
    until("a coordinator of the upgrade leads", || {
        let is_leaving = |pod: &Value| !pod["metadata"]["deletionTimestamp"].is_null();
        (!release.pods("coordinator").iter().any(is_leaving) && user.run("list").status == 0).then_some(())
    });

    let mut run = user.start("run sweep.toml --json");
    let sweep = run.wait_to_say("Submitted test (")[..12].to_owned();
    until("both workers are full of trials", || (server.calls() >= 6).then_some(()));
    let (workers, sandboxes) = (release.pods("worker"), release.sandboxes());
    assert_eq!(
        workers.iter().map(|pod| text(pod, "/spec/nodeName")).collect::<BTreeSet<_>>(),
        ["n1", "n2"].map(String::from).into()
    );
    assert!(sandboxes.len() >= 6 && !Value::from(sandboxes).to_string().contains("planted"));
    rest.cancel();

    // One trial is left, and the fleet shrinks to the very worker that has it.
    let [last] = until("one worker is left", || <[Value; 1]>::try_from(release.pods("worker")).ok());
    let cost = text(&last, "/metadata/annotations/controller.kubernetes.io~1pod-deletion-cost");
    assert!(cost.parse::<u32>().unwrap() > 0);
    first.cancel();

    let (report, rows) = (Ran::of(run).expect(0).json(), user.rows());
    let entries = release.entries(&sweep).unwrap();
    release.wait_until_at_rest();

    let leased: BTreeSet<_> = of_kind(&entries, "leased").iter().map(|entry| &entry["worker"]).collect();
    let tested = of_kind(&entries, "round")
        .iter()
        .filter(|round| round.get("tests_required").is_some_and(|it| it == "2"))
        .count();
    assert_eq!([leased.len(), tested, of_kind(&entries, "result").len()], [2, 12, 12]);
    assert!(
        rows.iter().all(|row| fields(row, "sandbox exceptions") == r#"kubernetes ["network not isolated"]"#)
    );

    let pried = server.asked().into_iter().filter(|asked| asked.mentions("PYTHONPATH=/env"));
    assert!(
        pried
            .map(|asked| assert!(
                !asked.mentions("planted") && asked.headers["authorization"] == format!("Bearer {KEY}")
            ))
            .count()
            >= 8
    );

    let mut embedded =
        project.command("run sweep.toml --json --providers providers.toml --share-credentials");
    let embedded =
        Ran::of(Process::start(embedded.envs([("LAB_KEY", KEY), ("PIP_INDEX_URL", INDEX)]))).expect(0).json();
    assert_eq!(results(&rows), results(&project.rows("")));
    assert_eq!(rows.iter().filter(|row| row["success"] == true).count(), 4);
    let ranking = |report: &Value| {
        report["arms"]
            .as_array()
            .unwrap()
            .iter()
            .map(|arm| fields(arm, "arm graded ssr billed_usd"))
            .collect::<Vec<_>>()
    };
    assert_eq!(ranking(&report), ranking(&embedded));

    // Pointed at blobs that are not this journal's, a new coordinator never takes the old ones' place.
    release
        .namespace
        .kubectl("set env deployment/loopyard-coordinator LOOPYARD_BLOBS=/var/lib/blobs/elsewhere");
    until("the new coordinator says why it is not ready", || {
        let logs = release
            .namespace
            .command("kubectl", "logs --selector app.kubernetes.io/component=coordinator")
            .output();
        String::from_utf8_lossy(&logs.unwrap().stdout).contains("lack the latest sweep's files").then_some(())
    });
    assert_eq!(user.rows(), rows);
}
