//! Whether the controllers' ranking holds from one agent to another.

use std::collections::BTreeMap;

use loopyard_core::Metric;
use serde::Serialize;

use crate::{
    Correlation,
    analysis::{aggregator::Closed, group::setting_order, pairing::Pairing},
};

/// The agreement of two agents, `a` and `b`, on the order of the controllers that both had.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct AgentCorrelation {
    /// The setting.
    pub setting: String,
    /// The agreement.
    #[serde(flatten)]
    pub correlation: Correlation,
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
