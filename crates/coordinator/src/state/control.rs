//! The fold of the control stream: which sweeps there are, and which providers are paused.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loopyard_core::{Arm, ControlEvent, SweepId};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Control {
    /// The oldest first.
    pub(crate) sweeps: Vec<Registration>,
    pub(crate) pauses: BTreeMap<String, Pause>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub(crate) id: SweepId,
    pub(crate) name: String,
    pub(crate) request: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub(crate) reason: String,
    pub(crate) until: Timestamp,
}

impl Control {
    /// The sweep that a request of this id has already made.
    pub(crate) fn requested(&self, request: &str) -> Option<SweepId> {
        self.sweeps.iter().find(|known| !request.is_empty() && known.request == request).map(|known| known.id)
    }

    pub(crate) fn apply(&mut self, event: &ControlEvent) {
        match event.clone() {
            ControlEvent::Registered { sweep, name, request } => {
                self.sweeps.push(Registration { id: sweep, name, request })
            }
            ControlEvent::ProviderPaused { name, reason, until } => {
                self.pauses.insert(name, Pause { reason, until });
            }
            ControlEvent::ProviderResumed(name) => {
                self.pauses.remove(&name);
            }
        }
    }

    /// The providers of an arm that are paused, each with the reason.
    pub(crate) fn pauses_of<'a>(
        &'a self,
        arm: &'a Arm,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pauses = arm.models.values().filter_map(|model| self.pauses.get_key_value(&model.provider));
        pauses
            .filter(move |(_, pause)| pause.until > now)
            .map(|(name, pause)| (name.as_str(), pause.reason.as_str()))
    }

    /// The sweeps that an id, a name or a prefix of an id may mean. A name means the latest under it.
    pub(crate) fn find(&self, text: &str) -> Vec<SweepId> {
        let latest = || self.sweeps.iter().rev();
        let exact = latest()
            .find(|sweep| text.parse() == Ok(sweep.id))
            .or_else(|| latest().find(|sweep| sweep.name == text));
        match exact {
            Some(sweep) => vec![sweep.id],
            None => latest()
                .map(|sweep| sweep.id)
                .filter(|id| !text.is_empty() && id.to_string().starts_with(text))
                .collect(),
        }
    }
}
