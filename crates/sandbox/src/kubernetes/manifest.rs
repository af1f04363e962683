//! What a sandbox's pod is asked to be. It meets the `baseline` security standard.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::OwnerReference};
use loopyard_cluster::NO_EVICTION;
use loopyard_core::Container;
use serde_json::{Value, json};

use super::{
    PodSettings,
    settings::{ARCHITECTURE_LABEL, bytes},
};
use crate::{
    SUPERVISOR_PATH, SandboxError,
    archive::Item,
    backend::{INSTALLATION_LABEL, OWNER_LABEL, Spec, image_of},
    scratch::Scratch,
    supervisor::messages::CLUSTER_RESOLVER_PATH,
};

pub(super) const INIT_CONTAINER: &str = "furnish";
pub(super) const CONTAINER: &str = "sandbox";

/// The label that network policies select by: `sealed` or `outside`.
const NETWORK_LABEL: &str = "loopyard.network";

/// The init container needs no user of its image, and so runs as one that owns nothing.
const NOBODY: u32 = 65_532;

/// The least limit on disk, in bytes, which leaves room for the supervisor.
const LEAST_DISK_BYTES: u64 = 64 << 20;

/// The supervisor's name among a pod's files. Each mount is named by its index.
const SUPERVISOR_ENTRY: &str = "supervisor";

/// A policy drops packets in silence. With no name server, a sealed pod's lookups fail at once, as in the other backends.
/// The cluster's own is noted for the check of the network.
const WRITE_RESOLVERS: &str = "head -c 65536 /etc/resolv.conf > /furniture/cluster-resolver; echo nameserver 127.0.0.1 > /furniture/no-resolver";

/// A pod has no limit of its own on processes. At the lowest priority, what forks without end cannot hold up the supervisor.
const NICENESS: &str = "19";

/// The part of its limits that a service requests. It is mostly idle, and its task seldom says what it needs.
const SERVICE_SHARE: f64 = 0.125;

const GPU_RESOURCE: &str = "nvidia.com/gpu";

/// The names of a sandbox's containers in its pod, the agent's first.
pub(super) fn container_names(spec: &Spec) -> Vec<String> {
    [CONTAINER.to_owned()]
        .into_iter()
        .chain((0..spec.services.len()).map(|index| format!("service-{index}")))
        .collect()
}

pub(super) fn network_of(spec: &Spec) -> &'static str {
    if spec.network { "outside" } else { "sealed" }
}

/// What the init container unpacks. The supervisor comes last, so that a pod whose archive was cut short cannot start.
pub(super) fn files(spec: &Spec, supervisor: &'static [u8]) -> Vec<(PathBuf, Item)> {
    let mounts = spec
        .mounts()
        .enumerate()
        .map(|(index, (path, _))| (index.to_string().into(), Item::Copy(path.clone())));
    mounts.chain([(SUPERVISOR_ENTRY.into(), Item::Program(supervisor))]).collect()
}

pub(super) fn of(
    spec: &Spec,
    settings: &PodSettings,
    scratch: &Scratch,
    init_archive: u64,
    owner: Option<&OwnerReference>,
) -> Result<Pod, SandboxError> {
    let mut labels = settings.labels.clone();
    labels.insert(INSTALLATION_LABEL.into(), scratch.installation.clone());
    labels.insert(OWNER_LABEL.into(), scratch.owner.clone());
    labels.insert(NETWORK_LABEL.into(), network_of(spec).into());

    let mut annotations = settings.annotations.clone();
    for (name, value) in NO_EVICTION {
        annotations.entry(name.into()).or_insert(value.into());
    }
    let mut node_selector = settings.node_selector.clone();
    node_selector.insert(ARCHITECTURE_LABEL.into(), settings.architecture().into());
    node_selector.insert("kubernetes.io/os".into(), "linux".into());

    let secrets: Vec<_> = settings.image_pull_secrets.iter().map(|name| json!({"name": name})).collect();
    let name_servers =
        Some(spec.container().name_servers).filter(|servers| spec.network && !servers.is_empty());
    let mut init_containers = vec![init_container(spec, settings, init_archive)];
    let mut containers = Vec::new();
    for (member, name) in spec.with_services().zip(container_names(spec)) {
        let container = container(member, &name, spec, settings, init_archive)?;
        init_containers.extend(volume_filler(member, &container));
        containers.push(container);
    }
    let pod = json!({
        "metadata": {"name": spec.name, "labels": labels, "annotations": annotations, "ownerReferences": Vec::from_iter(owner)},
        "spec": {
            "initContainers": init_containers,
            "containers": containers,
            "volumes": volumes(spec),
            "hostAliases": host_aliases(spec),
            "dnsPolicy": name_servers.as_ref().map(|_| "None"),
            "dnsConfig": name_servers.as_ref().map(|servers| json!({"nameservers": servers})),
            "hostname": "sandbox",
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "activeDeadlineSeconds": settings.deadline_seconds,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
            "runtimeClassName": settings.runtime_class_name.as_ref().filter(|name| !name.is_empty()),
            "nodeSelector": node_selector,
            "tolerations": settings.tolerations,
            "imagePullSecrets": secrets,
        },
    });
    serde_json::from_value(pod)
        .map_err(|error| SandboxError::Unavailable(format!("its pod is unfit: {error}")))
}

/// A volume's name in a pod, where fewer characters are allowed.
fn volume_name(kind: &str, name: &str) -> String {
    format!("{kind}-{:.16}", loopyard_core::Digest::of(name).to_string())
}

fn memory_volume_name(member: &Spec, path: &str) -> String {
    volume_name("memory", &format!("{} {path}", member.service))
}

fn volumes(spec: &Spec) -> Vec<Value> {
    let mut on_disk = BTreeSet::from(["furniture", "work", "tmp", "env"].map(String::from));
    let mut in_memory = Vec::new();
    for member in spec.with_services() {
        let Container { volumes, memory_folders, .. } = member.container();
        on_disk.extend(volumes.iter().map(|volume| volume_name("shared", &volume.name)));
        for (path, options) in memory_folders {
            let size =
                options.split(',').find_map(|option| bytes(&format!("{}i", option.strip_prefix("size=")?)));
            let folder = json!({"medium": "Memory", "sizeLimit": size.map(|bytes| bytes.to_string())});
            in_memory.push(json!({"name": memory_volume_name(member, &path), "emptyDir": folder}));
        }
    }
    on_disk.into_iter().map(|name| json!({"name": name, "emptyDir": {}})).chain(in_memory).collect()
}

/// A pod's containers share one address and one `/etc/hosts`.
fn host_aliases(spec: &Spec) -> Vec<Value> {
    let mut addresses = BTreeMap::new();
    for member in spec.with_services() {
        addresses.extend(member.container().extra_hosts);
        if !spec.services.is_empty() {
            addresses.extend(member.names().map(|name| (name, "127.0.0.1".to_owned())));
        }
    }
    // Kubernetes takes no underscore here. Such a name is written to the file once the pod has started.
    addresses
        .into_iter()
        .filter(|(name, _)| !name.contains('_'))
        .map(|(name, ip)| json!({"ip": ip, "hostnames": [name]}))
        .collect()
}

/// An init container that gives a container's volumes what its image has in their places, as Docker would.
fn volume_filler(member: &Spec, container: &Value) -> Option<Value> {
    let mut mounts =
        vec![json!({"name": "furniture", "subPath": SUPERVISOR_ENTRY, "mountPath": SUPERVISOR_PATH})];
    let mut command = vec![SUPERVISOR_PATH.to_owned(), "fill-volumes".into()];
    for (index, volume) in member.container().volumes.into_iter().enumerate() {
        let place = format!("/.loopyard/volume-{index}");
        mounts.push(json!({"name": volume_name("shared", &volume.name), "mountPath": place}));
        command.extend([volume.path.replace('$', "$$"), place]);
    }

    let mut filler = container.clone();
    filler["name"] = json!(format!("fill-{}", container["name"].as_str()?));
    (filler["command"], filler["volumeMounts"]) = (json!(command), json!(mounts));
    (mounts.len() > 1).then_some(filler)
}

/// It reads exactly so many bytes, since the end of an attached stream can overtake its last data.
fn init_container(spec: &Spec, settings: &PodSettings, init_archive: u64) -> Value {
    json!({
        "name": INIT_CONTAINER,
        "image": settings.init_image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": ["sh", "-c", format!("umask 0; {WRITE_RESOLVERS}; head -c {init_archive} | tar -x -f - -C /furniture")],
        "stdin": true,
        "stdinOnce": true,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "furniture", "mountPath": "/furniture"}],
        "resources": resources(spec, settings, init_archive),
        "securityContext": {
            "runAsUser": NOBODY,
            "runAsGroup": NOBODY,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

fn container(
    spec: &Spec,
    name: &str,
    main: &Spec,
    settings: &PodSettings,
    init_archive: u64,
) -> Result<Value, SandboxError> {
    let mut command = Vec::from([SUPERVISOR_PATH, "--socket", name, "--nice", NICENESS].map(String::from));
    command.extend(spec.limit_arguments());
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
        "name": name,
        "image": image_of(&spec.environment)?,
        "imagePullPolicy": settings.image_pull_policy,
        "command": command,
        "workingDir": spec.empty_workdir().map(|_| "/"),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts(spec, main),
        "resources": resources(spec, settings, init_archive),
        "securityContext": security,
    }))
}

fn mounts(spec: &Spec, main: &Spec) -> Vec<Value> {
    let furnished = |entry: &str, place: &str| json!({"name": "furniture", "subPath": entry, "mountPath": place, "readOnly": true});
    let shown = main.mounts().enumerate().filter(|(_, mount)| spec.mounts().any(|own| own == *mount));
    let shown = shown.map(|(index, (_, place))| furnished(&index.to_string(), &place.to_string_lossy()));

    let empty = spec.empty_workdir().into_iter().flat_map(|workdir| [("work", workdir), ("tmp", "/tmp")]);
    let empty = empty.chain(spec.filled.map(|place| ("env", place)));
    let empty = empty.map(|(name, place)| json!({"name": name, "mountPath": place}));

    let mut own = vec![furnished(SUPERVISOR_ENTRY, SUPERVISOR_PATH)];
    if !spec.network {
        own.extend([
            furnished("cluster-resolver", CLUSTER_RESOLVER_PATH),
            furnished("no-resolver", "/etc/resolv.conf"),
        ]);
    }
    let Container { volumes, memory_folders, .. } = spec.container();
    for volume in volumes {
        own.push(json!({"name": volume_name("shared", &volume.name), "mountPath": volume.path, "readOnly": volume.is_read_only}));
    }
    own.extend(
        memory_folders.keys().map(|path| json!({"name": memory_volume_name(spec, path), "mountPath": path})),
    );
    own.into_iter().chain(shown).chain(empty).collect()
}

fn resources(spec: &Spec, settings: &PodSettings, init_archive: u64) -> Value {
    let cpus = spec.environment.cpus.unwrap_or(settings.cpus);
    let requested_cpus = match spec.runs_tests {
        true => spec.environment.cpus.unwrap_or(cpus.min(1.0)) * settings.tests_cpu_share,
        false => cpus * settings.cpu_share,
    };
    let memory = spec.kernel_memory();
    let requested_memory = memory.min((memory as f64 * settings.memory_share) as u64);
    let disk = spec.environment.disk.or(bytes(&settings.disk)).unwrap_or_default().max(LEAST_DISK_BYTES);
    let requested_disk = spec.environment.disk.or(bytes(&settings.disk_request)).unwrap_or_default();

    let quantities = |cores: f64, memory: u64, disk: u64| {
        let cpu = format!("{}m", (cores * 1000.0).ceil());
        json!({"cpu": cpu, "memory": memory.to_string(), "ephemeral-storage": (disk + init_archive).to_string()})
    };
    let share = if spec.service == Container::MAIN { 1.0 } else { SERVICE_SHARE };
    let part = |bytes: u64| (bytes as f64 * share) as u64;
    let requested_disk = part(requested_disk.clamp(LEAST_DISK_BYTES, disk));
    let mut resources = json!({
        "limits": quantities(cpus, memory, disk),
        "requests": quantities(requested_cpus * share, part(requested_memory), requested_disk),
    });
    if spec.environment.gpus > 0 {
        resources["limits"][GPU_RESOURCE] = json!(spec.environment.gpus.to_string());
    }
    resources
}
