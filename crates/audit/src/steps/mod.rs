//! The steps that methods are composed of. Each adds to the findings, and tells the bench when it is over.

mod control;
mod execute;
mod find;
mod probe;
mod trace;

use loopyard_core::{Ending, Finding, Findings, Stop};
use serde::de::DeserializeOwned;

pub(crate) use self::{control::HIDDEN_SENTENCES, trace::SITUATIONS_A_REQUEST};
use crate::{Audit, Bench, reply::object_in};

pub(crate) struct Steps<'a> {
    pub(crate) audit: Audit<'a>,
    pub(crate) bench: &'a mut dyn Bench,
    pub(crate) findings: Findings,
    /// The scenarios that are true of the code and are no finding: the plan demands them, or they are not new.
    pub(crate) sourced: Vec<Finding>,
}

impl Steps<'_> {
    fn note(&mut self, note: String) {
        if !self.findings.notes.contains(&note) {
            self.findings.notes.push(note);
        }
    }

    /// The object in a reply. Without one the audit goes on, and says what it lacks.
    fn read<T: DeserializeOwned>(&mut self, reply: Result<String, Ending>, about: &str) -> Option<T> {
        let unusable = |flaw| Ending::new(Stop::Violation, format!("the reply cannot be read: {flaw}"));
        let read = reply.and_then(|reply| object_in(&reply).map_err(unusable));
        read.map_err(|why| self.cut_short(why, about)).ok()
    }

    fn cut_short(&mut self, why: Ending, about: &str) {
        self.note(format!(
            "There is no answer on {about} ({}: {}).",
            why.stop,
            why.detail.as_deref().unwrap_or_default()
        ));
        self.findings.cut_short.get_or_insert(why);
    }
}
