//! Whether each model is set to reason. Some do unless told not to, and others only if asked.

use std::collections::BTreeMap;

use loopyard_core::{Catalog, Model};
use serde_json::Value;

/// Parts of the names under which APIs take a reasoning setting.
const NAMES: [&str; 3] = ["effort", "reasoning", "think"];

pub(super) fn of(model: &Model, catalog: &Catalog) -> String {
    let set: Vec<_> = model.params.iter().flat_map(|(name, value)| settings(name.clone(), value)).collect();
    if !set.is_empty() {
        return set.join(" ");
    }
    match catalog.models.get(&model.name()).and_then(|listing| listing.reasons_by_default) {
        Some(true) => "on by default".into(),
        Some(false) => "off by default".into(),
        None => "not set".into(),
    }
}

fn settings(path: String, value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, value)| settings(format!("{path}.{name}"), value)).collect()
        }
        _ if !NAMES.iter().any(|name| path.contains(name)) => Vec::new(),
        Value::String(word) => vec![format!("{path}={word}")],
        other => vec![format!("{path}={other}")],
    }
}

/// An arm's settings, by role if they differ.
pub(super) fn in_words(by_role: &BTreeMap<&str, String>) -> String {
    match by_role.values().next() {
        Some(first) if by_role.values().all(|it| it == first) => first.clone(),
        _ => by_role.iter().map(|(role, it)| format!("{role} {it}")).collect::<Vec<_>>().join(", "),
    }
}
