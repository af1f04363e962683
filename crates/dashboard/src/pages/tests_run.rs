//! How the tests of some stages went.

use loopyard_core::{GradedStage, Verdict, text};
use maud::{Markup, html};

use super::{badge, table};

/// How much of a failure's message is shown, in bytes. The log has the rest.
const MESSAGE_BYTES: usize = 300;

pub(super) fn section(stages: &[GradedStage]) -> Markup {
    html! {
        @if !stages.is_empty() { h2 { "Tests" } }
        @for GradedStage { stage, grade, run, .. } in stages {
            h3 {
                (text::one_line(stage)) ": " (grade.passed) " of " (grade.required) " required tests passed "
                (badge(grade.verdict.as_str(), Some(grade.verdict == Verdict::Passed)))
            }
            @if let Some(reason) = &grade.reason { p.notice { "It failed because " (text::one_line(reason)) "." } }
            @if !grade.not_passed.is_empty() {
                (table(&["Not passed", "Status", "Message"], html! {
                    @for id in &grade.not_passed {
                        @let message = run.details.get(id).and_then(|details| details.lines().next()).unwrap_or_default();
                        tr {
                            th scope="row" { (text::one_line(id)) }
                            td { (run.tests.get(id).map_or("not run", |status| status.as_str())) }
                            td.prose { (text::one_line(&text::shorten(message, MESSAGE_BYTES))) }
                        }
                    }
                }))
            }
            @if !run.log.trim().is_empty() {
                details { summary { "The tests' output" } pre { (text::printable(&run.log)) } }
            }
        }
    }
}
