//! The step that tests the tracer: a scenario must lose its source when that sentence is hidden.

use std::collections::BTreeSet;

use loopyard_core::{Digest, Halt, text};

use super::{Steps, trace::Trace};

/// How many sentences are hidden, as in silent-decisions.
pub(crate) const HIDDEN_SENTENCES: usize = 3;

fn only_source(trace: &Trace) -> Option<usize> {
    trace.sources.first().copied().filter(|_| trace.sources.len() == 1)
}

impl Steps<'_> {
    /// Hides some sentences that were each a scenario's only source, and traces those scenarios afresh.
    pub(crate) async fn control(&mut self, sentences: &[usize], traces: &[Trace]) -> Result<(), Halt> {
        let mut hidden = Vec::from_iter(traces.iter().filter_map(only_source).collect::<BTreeSet<_>>());
        hidden.sort_by_cached_key(|index| Digest::of(format!("hide {} {index}", self.audit.seed)));
        hidden.truncate(HIDDEN_SENTENCES);
        if hidden.is_empty() {
            self.note(
                "No sentence was a scenario's only source, so none could be hidden to test the tracer."
                    .into(),
            );
            return self.context.end_step("control", "no sentence to hide".into()).await;
        }

        let orphans = traces.iter().filter(|trace| only_source(trace).is_some_and(|it| hidden.contains(&it)));
        let orphans: Vec<_> = orphans.map(|trace| trace.scenario).collect();
        let again = self.trace_without(&orphans, sentences, &hidden).await?;

        let id = |index: &usize| &self.audit.plan.sentences[*index].id;
        let cited = again.iter().flat_map(|trace| &trace.cited).find(|index| hidden.contains(index));
        let kept = again.iter().find_map(|trace| trace.sources.first());
        self.findings.invalid = match (cited, kept) {
            (Some(cited), _) => Some(format!("the tracer cited {}, which was hidden from it", id(cited))),
            (_, Some(other)) => Some(format!(
                "with a scenario's only source hidden, the tracer found it another in {}",
                id(other)
            )),
            (None, None) => None,
        };

        let passed =
            format!("With {} hidden, each scenario lost its source.", text::count(hidden.len(), "sentence"));
        if self.findings.invalid.is_none() {
            self.note(passed.clone());
        }
        self.context.end_step("control", self.findings.invalid.clone().unwrap_or(passed)).await
    }
}
