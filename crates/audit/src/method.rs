//! The seven methods, each composed of the same steps.

use std::collections::BTreeSet;

use loopyard_core::{Ending, FORMAT_VERSION, Finding, Findings, Halt, Method, Point, Stop};

use crate::{AuditContext, input::Audit, steps::Steps};

impl Audit<'_> {
    /// Runs it.
    pub async fn run(self, context: &mut dyn AuditContext) -> Result<Findings, Halt> {
        let mut steps = Steps { audit: self, context, findings: self.nothing_found(), sourced: Vec::new() };
        if self.project.audited().next().is_none() {
            return Ok(steps.findings);
        }

        match self.method {
            Method::Static => steps.list_census().await?,
            Method::SelfReport | Method::Review => steps.find().await?,
            Method::Verified => {
                steps.try_loading().await?;
                steps.find().await?;
                steps.execute().await?;
                steps.probe_claims().await?;
            }
            Method::Sighted | Method::Traced | Method::Blind => pipeline(&mut steps).await?,
        }
        Ok(self.with_coverage(steps.findings, &steps.sourced))
    }

    /// The findings of an audit that could not be done.
    pub fn failed(&self, reason: &str) -> Findings {
        let notes = vec![format!("The audit could not be done: {reason}")];
        Findings { notes, cut_short: Some(Ending::new(Stop::Error, reason)), ..self.nothing_found() }
    }

    fn nothing_found(&self) -> Findings {
        Findings {
            format: FORMAT_VERSION,
            method: self.method,
            decisions: Vec::new(),
            dropped: Vec::new(),
            not_dropped: Vec::new(),
            files: self.project.paths(),
            skipped: self.project.skipped.clone(),
            decision_points: self.project.points().count() as u32,
            uncovered: Vec::new(),
            notes: Vec::new(),
            cut_short: None,
            invalid: None,
        }
    }

    /// A scenario covers the lines that it cites, whether or not the plan demands it.
    fn with_coverage(&self, findings: Findings, sourced: &[Finding]) -> Findings {
        let scenarios = findings.standing().chain(sourced).filter(|finding| finding.is_card());
        let cited: BTreeSet<_> =
            scenarios.flat_map(|it| it.lines.iter().map(|line| (&it.file, *line))).collect();
        // To cite an `if` is to cite what it leads to.
        let is_cited = |Point { file, line, .. }: &&Point| {
            cited.contains(&(file, *line))
                || (cited.contains(&(file, line - 1)) && self.project.is_under_the_last(file, *line))
        };
        let uncovered = self.project.points().filter(|point| !is_cited(point));
        Findings { uncovered: uncovered.cloned().collect(), ..findings }
    }
}

/// The probes come first, since they tell which sentences are about behaviour, and only those can be a source.
async fn pipeline(steps: &mut Steps<'_>) -> Result<(), Halt> {
    steps.try_loading().await?;
    let behavioural = steps.probe_plan().await?;
    steps.find().await?;

    if steps.findings.invalid.is_none() {
        steps.execute().await?;
        let traces = steps.trace(&behavioural).await?;
        steps.control(&behavioural, &traces).await?;
        steps.keep_unsourced(traces);
    }
    if steps.findings.invalid.is_some() {
        (steps.findings.decisions, steps.findings.dropped) = (Vec::new(), Vec::new());
    }
    Ok(())
}
