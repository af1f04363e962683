//! What a sandbox's pod is asked to be. It meets the `baseline` security standard.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{PodSettings, furniture::SUPERVISOR_ENTRY};
use crate::{
    SUPERVISOR_PATH, SandboxError,
    backend::{INSTALLATION_LABEL, OWNER_LABEL, Spec, image_of},
    scratch::Scratch,
};

pub(super) const INIT_CONTAINER: &str = "furnish";
pub(super) const CONTAINER: &str = "sandbox";

/// The label that network policies select by: `sealed` or `outside`.
const NETWORK_LABEL: &str = "loopyard.network";

/// The init container needs no user of its image, and so runs as one that owns nothing.
const NOBODY: u32 = 65_532;

/// Its limit on disk says nothing of what a pod will use, so it requests only this.
const LEAST_DISK_BYTES: u64 = 64 << 20;

pub(super) fn of(
    spec: &Spec,
    settings: &PodSettings,
    scratch: &Scratch,
    furniture: u64,
) -> Result<Pod, SandboxError> {
    let mut labels = settings.labels.clone();
    labels.insert(INSTALLATION_LABEL.into(), scratch.installation.clone());
    labels.insert(OWNER_LABEL.into(), scratch.owner.clone());
    labels.insert(NETWORK_LABEL.into(), if spec.network { "outside" } else { "sealed" }.into());

    let secrets: Vec<_> = settings.image_pull_secrets.iter().map(|name| json!({"name": name})).collect();
    let volumes = ["furniture", "work", "tmp", "env"].map(|name| json!({"name": name, "emptyDir": {}}));
    let mut pod = json!({
        "metadata": {"name": spec.name, "labels": labels, "annotations": settings.annotations},
        "spec": {
            "initContainers": [init_container(spec, settings, furniture)],
            "containers": [container(spec, settings)?],
            "volumes": volumes,
            "hostname": "sandbox",
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "activeDeadlineSeconds": settings.deadline_seconds,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
            "runtimeClassName": settings.runtime_class_name.as_ref().filter(|name| !name.is_empty()),
            "nodeSelector": settings.node_selector,
            "tolerations": settings.tolerations,
            "imagePullSecrets": secrets,
        },
    });
    if !spec.network {
        // A policy drops packets in silence. This way a lookup fails at once, as it does in the other backends.
        pod["spec"]["dnsPolicy"] = json!("None");
        pod["spec"]["dnsConfig"] = json!({"nameservers": ["127.0.0.1"]});
    }
    serde_json::from_value(pod)
        .map_err(|error| SandboxError::Unavailable(format!("its pod is unfit: {error}")))
}

/// It reads exactly so many bytes, since the end of an attached stream can overtake its last data.
fn init_container(spec: &Spec, settings: &PodSettings, furniture: u64) -> Value {
    json!({
        "name": INIT_CONTAINER,
        "image": settings.init_image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": ["sh", "-c", format!("umask 0 && head -c {furniture} | tar -x -f - -C /furniture")],
        "stdin": true,
        "stdinOnce": true,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "furniture", "mountPath": "/furniture"}],
        "resources": resources(spec, settings),
        "securityContext": {
            "runAsUser": NOBODY,
            "runAsGroup": NOBODY,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

fn container(spec: &Spec, settings: &PodSettings) -> Result<Value, SandboxError> {
    // A pod has no limit of its own on processes.
    let mut command = vec![SUPERVISOR_PATH.into(), "--census".into(), spec.environment.processes.to_string()];
    let mut security = json!({
        "allowPrivilegeEscalation": spec.environment.from_image,
        "capabilities": {"drop": ["ALL"], "add": spec.capabilities()},
    });
    if let Some(user) = &spec.environment.user {
        // Kubernetes knows users only by number, so the supervisor looks this one up, and becomes it.
        command.extend(["--user".into(), user.replace('$', "$$")]);
        security["runAsUser"] = json!(0);
    }

    Ok(json!({
        "name": CONTAINER,
        "image": image_of(&spec.environment)?,
        "imagePullPolicy": settings.image_pull_policy,
        "command": command,
        "workingDir": spec.empty_workdir().map(|_| "/"),
        // When the worker's connection closes, so does the supervisor's input, and the pod ends.
        "stdin": true,
        "stdinOnce": true,
        "volumeMounts": mounts(spec),
        "resources": resources(spec, settings),
        "securityContext": security,
    }))
}

fn mounts(spec: &Spec) -> Vec<Value> {
    let furnished = |entry: &str, place: &str| json!({"name": "furniture", "subPath": entry, "mountPath": place, "readOnly": true});
    let shown = spec.mounts.iter().enumerate();
    let shown = shown.map(|(index, (_, place))| furnished(&index.to_string(), &place.to_string_lossy()));

    let empty = spec.empty_workdir().into_iter().flat_map(|workdir| [("work", workdir), ("tmp", "/tmp")]);
    let empty = empty.chain(spec.filled.map(|place| ("env", place)));
    let empty = empty.map(|(name, place)| json!({"name": name, "mountPath": place}));

    [furnished(SUPERVISOR_ENTRY, SUPERVISOR_PATH)].into_iter().chain(shown).chain(empty).collect()
}

fn resources(spec: &Spec, settings: &PodSettings) -> Value {
    let (cpus, memory) = (spec.environment.cpus.unwrap_or(settings.cpus), spec.environment.memory);
    let millicores = |cores: f64| format!("{}m", (cores * 1000.0).ceil());
    let disk =
        spec.environment.disk.map_or(settings.disk.clone(), |bytes| bytes.max(LEAST_DISK_BYTES).to_string());
    json!({
        "limits": {"cpu": millicores(cpus), "memory": memory.to_string(), "ephemeral-storage": disk},
        "requests": {
            "cpu": millicores(cpus * settings.cpu_share),
            "memory": memory.min((memory as f64 * settings.memory_share) as u64).to_string(),
            "ephemeral-storage": LEAST_DISK_BYTES.to_string(),
        },
    })
}
