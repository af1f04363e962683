//! Enforces a namespace's network policies with nftables, since the test cluster has no plugin that does.
//!
//! As on EKS, a pod is open until it has been noticed. Only egress is enforced, by labels, address blocks and ports.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::Value;

use crate::{Namespace, testbed};

const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// Which policies a pod is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Enforcement {
    /// Those that select it.
    Exact,
    /// All of them, as EKS does among pods whose names have one prefix.
    Merged,
}

/// It enforces policies until it is dropped.
pub struct PolicyPlugin {
    table: String,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl PolicyPlugin {
    /// Starts one for the namespace with this name, in the cluster of another.
    pub fn start(cluster: &Namespace, namespace: &str, enforcement: Enforcement) -> Self {
        let table = format!("ip {}", namespace.replace('-', "_"));
        let list = cluster
            .command("kubectl", &format!("get pods,networkpolicies --output json --namespace {namespace}"));
        let is_stopping = Arc::new(AtomicBool::new(false));

        let (own_table, stopping) = (table.clone(), Arc::clone(&is_stopping));
        let thread = thread::spawn(move || enforce(list, &own_table, enforcement, &stopping));
        Self { table, is_stopping, thread: Some(thread) }
    }
}

impl Drop for PolicyPlugin {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.thread.take().map(JoinHandle::join);
        testbed(&["nft", &format!("add table {0}; delete table {0}", self.table)]);
    }
}

fn enforce(mut list: Command, table: &str, enforcement: Enforcement, is_stopping: &AtomicBool) {
    let mut applied = None;
    while !is_stopping.load(Ordering::Relaxed) {
        let listed: Value = serde_json::from_slice(&list.output().unwrap().stdout).unwrap_or_default();
        let rules = rules(items(&listed["items"]), enforcement).join("; ");
        if applied.replace(rules.clone()) != applied {
            let chains = ["forward", "input"].map(|hook| {
                format!("chain {hook} {{ type filter hook {hook} priority filter; ct state established accept; {rules}; }}; ")
            });
            testbed(&[
                "nft",
                &format!("add table {table}; delete table {table}; table {table} {{ {} }}", chains.concat()),
            ]);
        }
        thread::sleep(LOOK_INTERVAL);
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn rules(objects: &[Value], enforcement: Enforcement) -> Vec<String> {
    let (pods, policies): (Vec<_>, Vec<_>) = objects.iter().partition(|object| object["kind"] == "Pod");
    let mut rules = Vec::new();
    for pod in pods {
        let Some(address) = pod["status"]["podIP"].as_str() else { continue };
        let selects = |policy: &&&Value| {
            let mut wanted = policy["spec"]["podSelector"]["matchLabels"].as_object().into_iter().flatten();
            enforcement == Enforcement::Merged
                || wanted.all(|(name, value)| pod["metadata"]["labels"][name] == *value)
        };
        let own: Vec<_> = policies.iter().filter(selects).collect();

        let allowed = own.iter().flat_map(|policy| items(&policy["spec"]["egress"])).flat_map(matches);
        rules.extend(allowed.map(|selector| format!("ip saddr {address} {selector} accept")));
        rules.extend(own.first().map(|_| format!("ip saddr {address} drop")));
    }
    rules
}

/// What one rule of egress allows, in nft's words.
fn matches(egress: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let block = |peer: &Value| {
        let exceptions =
            items(&peer["ipBlock"]["except"]).iter().map(|range| format!(" ip daddr != {}", text(range)));
        format!("ip daddr {}{}", text(&peer["ipBlock"]["cidr"]), exceptions.collect::<String>())
    };
    let port = |port: &Value| format!("{} dport {}", text(&port["protocol"]).to_lowercase(), port["port"]);
    let or_any = |list: Vec<String>| if list.is_empty() { vec![String::new()] } else { list };

    let blocks = or_any(items(&egress["to"]).iter().map(block).collect());
    let ports = or_any(items(&egress["ports"]).iter().map(port).collect());
    blocks.iter().flat_map(|block| ports.iter().map(move |port| format!("{block} {port}"))).collect()
}
