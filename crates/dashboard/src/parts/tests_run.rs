//! How the tests of some stages went. Each test that did not pass unfolds to all that is known of it.

use std::collections::{BTreeSet, HashMap};

use loopyard_core::{Evidence, GradedStage, TestStatus, TrialId, Verdict, text};
use maud::{Markup, html};

use super::small::{badge, gist, words};

/// How many of a stage's tests the page of a trial or a round lists. The page of its tests has the rest.
const LISTED_TESTS: usize = 30;

/// How much of a failure's message its folded line shows, in bytes.
const GIST_BYTES: usize = 160;

/// The tests of a trial, as it stands or as it stood at the end of a round.
pub(crate) struct Tests<'a> {
    trial: TrialId,
    round: Option<u32>,
    /// The round that broke each test that has stayed broken.
    broken: HashMap<&'a str, u32>,
}

impl<'a> Tests<'a> {
    pub(crate) fn of(trial: TrialId, round: Option<u32>, evidence: &'a Evidence) -> Self {
        let unfixed = evidence.regressed_tests.iter().filter(|it| it.fixed_in.is_none());
        Self {
            trial,
            round,
            broken: unfixed.filter_map(|it| Some((it.test.as_deref()?, it.round))).collect(),
        }
    }

    /// The first tests of each stage, with the way to the rest.
    pub(crate) fn section(&self, stages: &[GradedStage]) -> Markup {
        let round = self.round.map(|round| format!("?round={round}")).unwrap_or_default();
        html! {
            @for stage in stages {
                @let ids = self.not_passed(stage);
                (self.stage(stage, &ids[..ids.len().min(LISTED_TESTS)]))
                @if ids.len() > LISTED_TESTS {
                    p { a href={ "/trials/" (self.trial) "/tests" (round) } { "All " (ids.len()) " tests that did not pass" } }
                }
            }
        }
    }

    /// Those that broke come first, the latest before the others, and then those that the grade names.
    pub(crate) fn not_passed<'s>(&self, GradedStage { grade, run, .. }: &'s GradedStage) -> Vec<&'s str> {
        // A grade names only the first. If there are more, they are among the run's own.
        let has_more = grade.not_passed.len() < grade.required.saturating_sub(grade.passed) as usize;
        let named: BTreeSet<_> = grade.not_passed.iter().collect();
        let others =
            run.tests.iter().filter(|(id, status)| **status != TestStatus::Passed && !named.contains(id));

        let mut ids: Vec<_> = grade.not_passed.iter().map(String::as_str).collect();
        if has_more {
            ids.extend(others.map(|(id, _)| id.as_str()));
        }
        ids.sort_by_key(|id| std::cmp::Reverse(self.broken.get(id).copied()));
        ids
    }

    pub(crate) fn stage(&self, graded: &GradedStage, ids: &[&str]) -> Markup {
        let GradedStage { stage, grade, run, .. } = graded;
        html! {
            h3 {
                (text::one_line(stage)) ": " (grade.passed) " of " (grade.required) " required tests passed "
                (badge(grade.verdict.as_str(), Some(grade.verdict == Verdict::Passed)))
            }
            @if let Some(reason) = &grade.reason { p.notice { "It failed because " (text::one_line(reason)) "." } }
            @if !ids.is_empty() { div.stack { @for id in ids { (self.test(graded, id)) } } }
            @if !run.log.trim().is_empty() {
                details { summary { "The tests' output" } pre { (words(&run.log)) } }
            }
        }
    }

    fn test(&self, GradedStage { run, .. }: &GradedStage, id: &str) -> Markup {
        let details = run.details.get(id).map_or("", String::as_str);
        let (message, rest) = details.split_once('\n').unwrap_or((details, ""));
        let whole = if rest.contains(message) { rest } else { details };

        html! {
            details.test data-key=(text::one_line(id)) {
                summary {
                    span.name { (text::one_line(id)) }
                    (badge(run.tests.get(id).map_or("not run", |status| status.as_str()), None))
                    @if let Some(round) = self.broken.get(id) { (badge(&format!("broke in round {round}"), Some(false))) }
                    span.gist { (gist(whole, GIST_BYTES)) }
                }
                pre { @if whole.trim().is_empty() { "The report says nothing more of it." } @else { (words(whole)) } }
            }
        }
    }
}
