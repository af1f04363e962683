//! Whether the controllers' ranking holds from one agent to another.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Arm, Metric};
use serde::{Deserialize, Serialize};

use crate::{
    Correlation,
    analysis::{
        aggregator::Closed,
        group::{Group, setting_order},
    },
};

/// An arm's place in a matrix of controllers and agents.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pairing {
    /// The controller, with whatever else tells it from other arms with the same agent.
    pub controller: String,
    /// The agent.
    pub agent: String,
}

/// The agreement of two agents, `a` and `b`, on the order of the controllers that both had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentCorrelation {
    /// The setting.
    pub setting: String,
    /// The agreement.
    #[serde(flatten)]
    pub correlation: Correlation,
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

impl AgentCorrelation {
    /// No agent has a part in `choice`, so that setting is left out.
    pub(crate) fn all(closed: &Closed, pairings: &BTreeMap<&str, Pairing>) -> Vec<Self> {
        let mut columns = BTreeMap::<_, BTreeMap<_, _>>::new();
        for group in closed.groups.iter().filter(|group| !group.is_choice()) {
            if let Some(Pairing { controller, agent }) = pairings.get(group.arm.as_str()) {
                columns.entry((setting_order(&group.setting), agent)).or_default().insert(controller, group);
            }
        }

        let mut all = Vec::new();
        for (((_, setting), a), left) in &columns {
            for ((_, b), right) in columns.iter().filter(|((other, b), _)| other.1 == *setting && a < b) {
                let arms: Vec<_> =
                    left.iter().filter_map(|(name, it)| Some([*it, *right.get(name)?])).collect();
                all.push(Self {
                    setting: (*setting).to_owned(),
                    correlation: Correlation::between(closed, [a, b], &arms, [Metric::Ssr; 2]),
                });
            }
        }
        all.retain(|it| it.correlation.arms > 0);
        all
    }
}
