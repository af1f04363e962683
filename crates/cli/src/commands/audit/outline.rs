//! What an audit would read and cost, told before anything is spent.

use std::io::IsTerminal;

use loopyard_audit::{Audit, PlanText, estimate, method_of};
use loopyard_core::{Digest, Method, Skipped, text};
use loopyard_report::Document;
use serde::Serialize;

use super::subject::Subject;
use crate::terminal::{self, say};

/// A person is asked before an audit that may cost more than this, in dollars.
const UNASKED_USD: f64 = 1.0;

#[derive(Serialize)]
pub(super) struct Outline<'a> {
    method: Method,
    files: Vec<String>,
    skipped: &'a [Skipped],
    decision_points: usize,
    parts: usize,
    sentences: usize,
    setup: Option<&'a str>,
    calls_low: u64,
    calls_high: u64,
    cost_low_usd: Option<f64>,
    cost_high_usd: Option<f64>,
}

impl<'a> Outline<'a> {
    pub(super) fn of(subject: &'a Subject) -> anyhow::Result<Self> {
        let (task, arm, project) = (subject.task(), &subject.launch.plan.arms[0], &subject.project);
        let (method, seed) = (method_of(arm).unwrap_or(Method::USUAL), Digest::of([]));
        let plan = PlanText::of(&task.stages, &task.case.clone().unwrap_or_default().settled, seed);
        let likely = estimate(Audit { method, arm, project, plan: &plan, has_author: false, seed }, None)?;

        Ok(Self {
            method,
            files: project.paths(),
            skipped: &project.skipped,
            decision_points: project.points().count(),
            parts: project.part_count(),
            sentences: plan.len(),
            setup: task.environment.setup.as_deref(),
            calls_low: likely.calls[0],
            calls_high: likely.calls[1],
            cost_low_usd: likely.cost.map(|[low, _]| low.usd()),
            cost_high_usd: likely.cost.map(|[_, high]| high.usd()),
        })
    }

    pub(super) fn document(&self) -> Document {
        let mut document = Document::default();
        document.facts([
            ("Method", self.method.to_string()),
            ("Plan", text::count(self.sentences, "sentence")),
            ("Code", self.code()),
            ("Files", text::shorten(&self.files.join(", "), 600)),
            ("Setup", self.setup.unwrap_or_default().into()),
            ("Cost", self.cost()),
        ]);
        if !self.skipped.is_empty() {
            document.facts(self.skipped.iter().map(|it| ("Skipped", format!("{}: {}", it.file, it.reason))));
        }
        document
    }

    /// Says what is about to be spent. In a terminal it asks whether to go on, unless that is little or `is_agreed`.
    pub(super) fn announce(&self, is_agreed: bool) -> anyhow::Result<bool> {
        if self.files.is_empty() {
            return Ok(true);
        }
        say(format!("Auditing {}, against {}.", self.code(), text::count(self.sentences, "sentence")));
        if let Some(setup) = self.setup {
            say(format!("Its sandbox is set up, with the network, by: {setup}"));
        }
        say(format!("Likely cost: {}.", self.cost()));

        let is_cheap = self.cost_high_usd.is_some_and(|cost| cost <= UNASKED_USD);
        if is_agreed || is_cheap || !std::io::stdin().is_terminal() {
            return Ok(true);
        }
        Ok(matches!(terminal::ask("Go on? [y/N] ")?.as_deref(), Some("y" | "yes")))
    }

    fn code(&self) -> String {
        let parts = if self.parts > 1 { format!(", in {} parts", self.parts) } else { String::new() };
        format!(
            "{} with {}{parts}",
            text::count(self.files.len(), "file"),
            text::count(self.decision_points, "decision point")
        )
    }

    fn cost(&self) -> String {
        let calls = match (self.calls_low, self.calls_high) {
            (_, 0) => return "nothing, since no model is called".into(),
            (low, high) if low == high => text::count(high, "call"),
            (low, high) => format!("{low} to {high} calls"),
        };
        match self.cost_low_usd.zip(self.cost_high_usd) {
            Some((low, high)) => {
                format!("{} to {} at list price, for {calls}", text::dollars(low), text::dollars(high))
            }
            None => format!("unknown, since a model has no price, for {calls}"),
        }
    }
}
