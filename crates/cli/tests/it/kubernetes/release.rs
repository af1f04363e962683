//! An installation of the chart, and the ways to look into it.

use std::{
    collections::HashMap,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    sync::Once,
    thread,
    time::Duration,
};

use loopyard_testkit::{Folder, NODE_ADDRESS, Namespace, Process, eventually, output_of, testbed};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::project::{Project, Ran};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../helm/loopyard");

/// Each look at the cluster starts a `kubectl`, which would take a core if it never paused.
const LOOK_INTERVAL: Duration = Duration::from_millis(400);

/// What a cluster with no registry and two shared cores needs.
const VALUES: &str = "
image: {repository: localhost/loopyard, tag: test, pullPolicy: Never}
redis: {image: 'localhost/redis:test', resources: {requests: {cpu: 10m}}}
coordinator: {service: {type: NodePort}, resources: {requests: {cpu: 10m}}}
workers: {linger: 3s, resources: {requests: {cpu: 10m}}}
sandboxes: {imagePullPolicy: Never, cpuShare: 0.01, testsCpuShare: 0.01, memoryShare: 0.1, diskRequest: 64Mi}
";

/// One entry of a Redis stream, by its plain fields.
pub(super) type Entry = HashMap<String, String>;

pub(super) struct Release {
    /// It enforces the `restricted` standard.
    pub(super) namespace: Namespace,
    files: Folder,
    /// Two cores carry one release at a time.
    _turn: MutexGuard<'static, ()>,
}

/// Waits until a look at the cluster gives a value.
#[track_caller]
pub(super) fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    eventually(what, || {
        let found = look();
        if found.is_none() {
            thread::sleep(LOOK_INTERVAL);
        }
        found
    })
}

pub(super) fn text(value: &Value, pointer: &str) -> String {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
}

impl Release {
    /// A namespace that is ready for the chart, with this build's image on the nodes.
    pub(super) fn prepare() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        static IMAGE: Once = Once::new();
        let _turn = TURN.lock();

        let namespace = Namespace::new("restricted");
        IMAGE.call_once(|| testbed(&["load", env!("CARGO_BIN_EXE_loopyard")]));
        let release = Self { namespace, files: Folder::with(&[("values.yaml", VALUES)]), _turn };
        release.provide("data-loopyard-redis-0");
        release.provide("loopyard-blobs");
        release
    }

    /// The cluster has no provisioner, so each claim gets a folder that both nodes see.
    fn provide(&self, claim: &str) {
        let path = self.files.join(claim);
        fs::create_dir(&path).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o777)).unwrap();
        self.namespace.create(&json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": format!("{}-{claim}", self.namespace.name)},
            "spec": {
                "capacity": {"storage": "100Gi"},
                "accessModes": ["ReadWriteOnce"],
                "hostPath": {"path": path},
                "claimRef": {"namespace": self.namespace.name, "name": claim},
            },
        }));
    }

    /// Runs `helm install` or `helm upgrade`, waits until all is ready, and returns what it printed.
    pub(super) fn helm(&self, verb: &str, project: &Project, flags: &str) -> String {
        let (values, providers) = (self.files.join("values.yaml"), project.0.join("providers.toml"));
        let line = format!(
            "{verb} loopyard {CHART} --wait --timeout 170s --values {} --set-file providers={} --set tls.names[0]={NODE_ADDRESS} {flags}",
            values.display(),
            providers.display()
        );
        output_of(&mut self.namespace.command("helm", &line))
    }

    pub(super) fn secret(&self, name: &str, key: &str) -> String {
        let template = format!(r#"--output=go-template={{{{index .data "{key}" | base64decode}}}}"#);
        output_of(self.namespace.command("kubectl", &format!("get secret {name}")).arg(template))
    }

    /// A submitter, as things stand now.
    pub(super) fn user<'a>(&self, project: &'a Project) -> User<'a> {
        project.0.write("ca.crt", self.secret("loopyard-tls", "ca.crt"));
        let port = self.namespace.kubectl("get service loopyard --output=jsonpath={.spec.ports[0].nodePort}");
        User {
            project,
            server: format!("https://{NODE_ADDRESS}:{port}"),
            token: self.secret("loopyard-tokens", "submitter"),
        }
    }

    pub(super) fn pods(&self, component: &str) -> Vec<Value> {
        self.namespace.pods(&format!("--selector app.kubernetes.io/component={component}"))
    }

    /// The flag that turns `kubectl` to the sandboxes' namespace.
    pub(super) fn among_sandboxes(&self) -> String {
        format!("--namespace {}-loopyard-sandboxes", self.namespace.name)
    }

    pub(super) fn sandboxes(&self) -> Vec<Value> {
        self.namespace.pods(&self.among_sandboxes())
    }

    pub(super) fn wait_until_at_rest(&self) {
        until("the workers are at zero, and no sandbox is left", || {
            let wanted =
                self.namespace.kubectl("get deployment loopyard-worker --output=jsonpath={.spec.replicas}");
            (wanted == "0" && self.pods("worker").is_empty() && self.sandboxes().is_empty()).then_some(())
        });
    }

    /// A sweep's stream, as `redis-cli` sees it, if Redis is up.
    pub(super) fn entries(&self, sweep: &str) -> Option<Vec<Entry>> {
        let script = "local all = {}
                      for index, entry in ipairs(redis.call('XRANGE', KEYS[1], '-', '+')) do
                        all[index] = {}
                        for at = 1, #entry[2] - 2, 2 do all[index][entry[2][at]] = entry[2][at + 1] end
                      end
                      return cjson.encode(all)";
        let mut command = self
            .namespace
            .command("kubectl", "exec loopyard-redis-0 -- redis-cli --tls --cacert /etc/redis/tls/ca.crt");
        let output =
            command.args(["EVAL", script, "1", &format!("loopyard:{{{sweep}}}:events")]).output().unwrap();
        serde_json::from_slice(&output.stdout).ok()
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        let logs = "logs --selector app.kubernetes.io/name=loopyard --prefix --tail 25";
        let evidence =
            ["get pods --all-namespaces --output wide", logs].into_iter().filter(|_| thread::panicking());
        for output in evidence.flat_map(|line| self.namespace.command("kubectl", line).output()) {
            eprintln!("{}", String::from_utf8_lossy(&output.stdout));
        }
        // What is left goes with the cluster.
        drop(self.namespace.command("helm", "uninstall loopyard").output());
    }
}

pub(super) struct User<'a> {
    project: &'a Project,
    pub(super) server: String,
    token: String,
}

impl User<'_> {
    pub(super) fn start(&self, line: &str) -> Process {
        let variables = [
            ("LOOPYARD_SERVER", &*self.server),
            ("LOOPYARD_TOKEN", &self.token),
            ("LOOPYARD_CA_FILE", "ca.crt"),
        ];
        Process::start(self.project.command(line).envs(variables))
    }

    pub(super) fn run(&self, line: &str) -> Ran {
        Ran::of(self.start(line))
    }

    pub(super) fn rows(&self) -> Vec<Value> {
        self.run("export test")
            .expect(0)
            .out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

pub(super) fn of_kind<'a>(entries: &'a [Entry], kind: &str) -> Vec<&'a Entry> {
    entries.iter().filter(|entry| entry["kind"] == kind).collect()
}
