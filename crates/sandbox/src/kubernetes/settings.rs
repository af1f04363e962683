//! The operator's say over sandbox pods. No task or sweep can change any of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use k8s_openapi::api::core::v1::Toleration;
use loopyard_core::{InputError, Source};
use serde::Deserialize;

use crate::supervisors::OWN_ARCHITECTURE;

pub(super) const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";

/// Where and how sandbox pods run. In a file it is JSON, with Kubernetes' own names where it has them.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PodSettings {
    /// A kubeconfig file, in place of the one that `kubectl` would use.
    pub kubeconfig: Option<PathBuf>,
    /// The pods' namespace, in place of the context's.
    pub namespace: Option<String>,
    /// The init container's image, which must have `sh`, `head` and `tar`.
    pub init_image: String,
    /// When images are pulled.
    pub image_pull_policy: String,
    /// Secrets of that namespace that pull images.
    pub image_pull_secrets: Vec<String>,
    /// A stronger runtime, such as gVisor or Kata.
    pub runtime_class_name: Option<String>,
    /// The nodes that they may run on.
    pub node_selector: BTreeMap<String, String>,
    /// The taints that they bear.
    pub tolerations: Vec<Toleration>,
    /// Further labels.
    pub labels: BTreeMap<String, String>,
    /// Annotations.
    pub annotations: BTreeMap<String, String>,
    /// The limit on cores, for a task that sets none.
    pub cpus: f64,
    /// The part of its limit on cores that a pod requests. An agent's sandbox is mostly idle.
    pub cpu_share: f64,
    /// The part of its task's `cpus`, or of one core, that a pod which runs tests requests.
    pub tests_cpu_share: f64,
    /// The part of its limit on memory that a pod requests.
    pub memory_share: f64,
    /// The limit on what a pod writes to its node's disk.
    pub disk: String,
    /// What a pod requests of that, beside its `/env`. One whose task sets a limit requests it all.
    pub disk_request: String,
    /// How long a pod may live.
    pub deadline_seconds: u32,
    /// How long a pod may take to start. One that waits for room may do so while its worker's others start.
    pub wait_seconds: u32,
    /// Whether sealed tasks may run where the network policy is not enforced. Their results say so.
    pub accept_open_network: bool,
}

impl Default for PodSettings {
    fn default() -> Self {
        Self {
            kubeconfig: None,
            namespace: None,
            init_image: "busybox:1.37".into(),
            image_pull_policy: "IfNotPresent".into(),
            image_pull_secrets: Vec::new(),
            runtime_class_name: None,
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            cpus: 2.0,
            cpu_share: 0.25,
            tests_cpu_share: 1.0,
            memory_share: 1.0,
            disk: "20Gi".into(),
            disk_request: "5Gi".into(),
            deadline_seconds: 24 * 3600,
            wait_seconds: 3600,
            accept_open_network: false,
        }
    }
}

/// The bytes in one of Kubernetes' quantities.
pub(super) fn bytes(quantity: &str) -> Option<u64> {
    quantity.parse::<ByteSize>().ok().map(|size| size.as_u64())
}

impl PodSettings {
    /// The architecture of the nodes that pods run on: the one that is selected, or else the worker's own.
    pub(super) fn architecture(&self) -> &str {
        self.node_selector.get(ARCHITECTURE_LABEL).map_or(OWN_ARCHITECTURE, String::as_str)
    }

    /// Reads a file of settings.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let help = r#"Write a JSON object, such as {"namespace": "sandboxes"}."#;
        let settings: Self = Source::read(path)?.parse_json().map_err(|refusal| refusal.help(help))?;

        let is_share = |share: f64| share > 0.0 && share <= 1.0;
        let rules = [
            (is_share(settings.cpu_share), "`cpuShare` must be above 0, and at most 1"),
            (is_share(settings.tests_cpu_share), "`testsCpuShare` must be above 0, and at most 1"),
            (bytes(&settings.disk).is_some(), "`disk` must be a size, such as 20Gi"),
            (bytes(&settings.disk_request).is_some(), "`diskRequest` must be a size, such as 5Gi"),
            (is_share(settings.memory_share), "`memoryShare` must be above 0, and at most 1"),
            (settings.cpus >= 0.01, "`cpus` must be at least 0.01"),
            (settings.deadline_seconds > 0, "`deadlineSeconds` must be above 0"),
            (settings.wait_seconds > 0, "`waitSeconds` must be above 0"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(InputError::of(path, rule)),
            None => Ok(settings),
        }
    }
}
