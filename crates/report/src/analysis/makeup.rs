//! What a group's trials were run with, so that a comparison can point out what has changed.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::Row;
use serde::{Deserialize, Serialize};

/// Past so many values of one thing, a group pools unlike trials, and no more are kept.
const MAX_VALUES: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Makeup {
    prompts: Values,
    /// For each role: the models that were asked for, and the ids that came back.
    models: BTreeMap<String, [Values; 2]>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Values(BTreeSet<String>);

impl Values {
    fn add(&mut self, value: &str) {
        if !value.is_empty() && self.0.len() < MAX_VALUES && !self.0.contains(value) {
            self.0.insert(value.into());
        }
    }

    /// The old and the new as text, if some value is new and both are known.
    fn since(&self, earlier: &Self) -> Option<[String; 2]> {
        let listed = |values: &Self| values.0.iter().map(String::as_str).collect::<Vec<_>>().join(" or ");
        (!earlier.0.is_empty() && !self.0.is_subset(&earlier.0)).then(|| [listed(earlier), listed(self)])
    }
}

impl Makeup {
    pub(crate) fn add(&mut self, row: &Row) {
        row.prompts_hash.iter().for_each(|hash| self.prompts.add(hash));
        for (role, used) in &row.models {
            if !self.models.contains_key(role) {
                self.models.insert(role.clone(), Default::default());
            }
            if let Some([asked, returned]) = self.models.get_mut(role) {
                asked.add(&used.model);
                used.returned.iter().for_each(|id| returned.add(id));
            }
        }
    }

    pub(crate) fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let of_role = |(role, [asked, returned]): (&String, &[Values; 2])| {
            let [asked_before, returned_before] = earlier.models.get(role)?;
            let swapped = asked
                .since(asked_before)
                .map(|[old, new]| format!("The {role} is now {new}, and was {old}."));
            swapped.or_else(|| {
                let [old, new] = returned.since(returned_before)?;
                Some(format!(
                    "The {role}'s provider now returns the model id {new}, where it returned {old}."
                ))
            })
        };
        let prompts = self.prompts.since(&earlier.prompts).map(|_| "Its prompts have changed.".into());
        prompts.into_iter().chain(self.models.iter().filter_map(of_role)).collect()
    }
}
