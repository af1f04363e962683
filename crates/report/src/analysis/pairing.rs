//! An arm's place among controllers and agents.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::Arm;
use serde::Serialize;

use crate::analysis::group::Group;

/// An arm's place in a matrix of controllers and agents.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Pairing {
    /// The controller, with whatever else tells it from other arms with the same agent.
    pub controller: String,
    /// The agent.
    pub agent: String,
}

/// The place of each arm, by its name, if controllers met more than one agent. Arms whose keys do not tell
/// them apart have none.
pub(crate) fn pairings(groups: &[Group]) -> BTreeMap<&str, Pairing> {
    let keys = groups.iter().map(|group| (group.arm.as_str(), &group.arm_keys));
    let keys: BTreeMap<_, _> = keys.filter(|(_, keys)| keys.contains_key(Arm::CONTROLLER)).collect();
    let varies = |key: &str| keys.values().map(|keys| keys.get(key)).collect::<BTreeSet<_>>().len() > 1;
    if !varies(Arm::AGENT) {
        return BTreeMap::new();
    }

    let place = |keys: &BTreeMap<String, String>| {
        let others = keys
            .iter()
            .filter(|(key, _)| ![Arm::AGENT, Arm::CONTROLLER].contains(&key.as_str()) && varies(key));
        let words = others.map(|(key, value)| format!("+{key}={value}")).collect::<String>();
        Some(Pairing {
            controller: format!("{}{words}", keys[Arm::CONTROLLER]),
            agent: keys.get(Arm::AGENT)?.clone(),
        })
    };
    let places: Vec<_> = keys.iter().filter_map(|(arm, keys)| Some((*arm, place(keys)?))).collect();
    let is_alone = |place: &Pairing| places.iter().filter(|(_, other)| other == place).count() == 1;
    places.iter().filter(|(_, place)| is_alone(place)).cloned().collect()
}
