//! The steps that methods are composed of. Each adds to the findings, and tells the bench when it is over.

mod control;
mod execute;
mod find;
mod probe;
mod trace;

use loopyard_core::{Ending, Finding, Findings, Halt, Stop, json_in};
use serde::de::DeserializeOwned;

use crate::{Audit, AuditContext, Question};

pub(crate) use self::{control::HIDDEN_SENTENCES, trace::SITUATIONS_A_REQUEST};

pub(crate) struct Steps<'a> {
    pub(crate) audit: Audit<'a>,
    pub(crate) context: &'a mut dyn AuditContext,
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
        let read = reply.and_then(|reply| json_in(&reply).map_err(unusable));
        read.map_err(|why| self.cut_short(why, about)).ok()
    }

    /// Asks for objects that must each leave nothing out. One that still does is used as far as it goes.
    async fn ask_for_all<T: DeserializeOwned>(
        &mut self,
        questions: Vec<Question>,
        omission: &(dyn Fn(&T) -> Option<String> + Sync),
        about: &str,
    ) -> Result<Vec<Option<T>>, Halt> {
        let replies = self
            .context
            .ask(questions, &|reply| json_in(reply).map_or_else(Some, |it| omission(&it)))
            .await?;
        let objects: Vec<Option<T>> = replies.into_iter().map(|reply| self.read(reply, about)).collect();
        if let Some(omission) = objects.iter().flatten().find_map(omission) {
            self.cut_short(Ending::new(Stop::Violation, omission), about);
        }
        Ok(objects)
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
