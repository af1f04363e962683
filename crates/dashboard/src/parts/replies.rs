//! The replies that have a form of their own: reports, contracts and requirements.

use std::sync::LazyLock;

use loopyard_core::{Arm, JsonMap, Reply, TrialId, json_in, text};
use loopyard_looparena::Contract;
use loopyard_swe_ci::requirements_in;
use maud::{Markup, html};
use regex::Regex;
use serde_json::Value;

use super::small::words;
use crate::{
    address,
    turns::{ARCHITECT, REPORTER, Turn, Turns},
};

/// `[E12]`, `[E12, E13]` or `[E12-E15]`, and one label in those.
static CITATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[\s*E[0-9]+(\s*[-–,]\s*E?[0-9]+)*\s*\]").expect("it is valid"));
static LABEL: LazyLock<Regex> = LazyLock::new(|| Regex::new("E?[0-9]+").expect("it is valid"));

/// Lays out what one turn says.
pub(crate) struct Speech<'a> {
    pub(crate) trial: TrialId,
    pub(crate) turns: &'a Turns<'a>,
    pub(crate) turn: &'a Turn<'a>,
}

impl Speech<'_> {
    /// Some text, in which each citation leads to its turn.
    pub(crate) fn cited(&self, written: &str) -> Markup {
        let shown = words(written);
        let (mut pieces, mut done) = (Vec::new(), 0);
        for citation in CITATION.find_iter(&shown) {
            for label in LABEL.find_iter(citation.as_str()) {
                let number = label.as_str().trim_start_matches('E').parse().ok();
                let Some(turn) = number.and_then(|label| self.turns.cited(self.turn, label)) else {
                    continue;
                };
                pieces.push((&shown[done..citation.start() + label.start()], label.as_str(), turn));
                done = citation.start() + label.end();
            }
        }
        html! {
            @for (before, label, turn) in pieces { (before) a href=(address::turn(self.trial, turn)) { (label) } }
            (shown[done..])
        }
    }

    /// The reply in its form, if its role has one and it can be read.
    pub(crate) fn laid_out(&self, reply: &Reply) -> Option<Markup> {
        match self.turn.config.role.as_str() {
            REPORTER | Arm::CONTROLLER => Some(self.fields(&json_in::<JsonMap>(&reply.text).ok()?.into())),
            ARCHITECT => requirements(&reply.text).ok(),
            _ => None,
        }
    }

    /// Why a contract or some requirements are not valid, if they are not.
    pub(crate) fn flaw(&self, reply: &Reply) -> Option<String> {
        let flaw = match self.turn.config.role.as_str() {
            Arm::CONTROLLER if !reply.calls.is_empty() => "the controller called a tool, and has none".into(),
            Arm::CONTROLLER => Contract::parse(&reply.text).err()?,
            ARCHITECT => requirements_in(&reply.text).err()?,
            _ => return None,
        };
        Some(if reply.cut { format!("{flaw}. The reply was cut off at the token cap") } else { flaw })
    }

    fn fields(&self, value: &Value) -> Markup {
        let is_blank =
            |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
        html! {
            @match value {
                Value::Object(object) => dl.facts.reply {
                    @for (name, value) in object.iter().filter(|(_, value)| !is_blank(value)) {
                        dt { (text::one_line(&name.replace('_', " "))) }
                        dd { (self.fields(value)) }
                    }
                },
                Value::Array(items) => ul { @for item in items { li { (self.fields(item)) } } },
                Value::String(written) => (self.cited(written)),
                other => (other),
            }
        }
    }
}

/// An architect's document, or why it is not valid.
pub(crate) fn requirements(reply: &str) -> Result<Markup, String> {
    let requirements = requirements_in(reply)?;
    Ok(html! {
        @for fields in &requirements {
            dl.facts.reply { @for field in fields { dt { (text::one_line(&field.name)) } dd { (words(field.text.trim())) } } }
        }
    })
}
