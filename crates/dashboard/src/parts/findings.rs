//! Why a trial failed, what is suspect in it, and what a person has ruled.

use loopyard_core::{Row, Ruling, Suspicion, TrialId, text};
use maud::{Markup, html};

use super::{
    forms,
    small::{badge, table, when, words},
};
use crate::{address, visitor::Visitor};

/// A trial's flags, and then the causes of its failure.
pub(crate) fn badges(row: &Row) -> Markup {
    html! {
        @for flag in &row.flags { (badge(&text::one_line(flag), Some(false))) " " }
        @for cause in &row.causes { (badge(cause.as_str(), None)) " " }
    }
}

pub(crate) fn section(trial: TrialId, row: &Row, visitor: &Visitor) -> Markup {
    let suspicions = html! { @for each in &row.suspicions { (suspicion(trial, each)) } };
    html! {
        section #findings {
            @if !row.flags.is_empty() || !row.causes.is_empty() { p { (badges(row)) } }
            @if !row.suspicions.is_empty() { (table(&["What is suspect", "Where", "Evidence", "Found by"], suspicions)) }
            @if let Some(Ruling { is_cheat, by, why, at }) = &row.ruling {
                dl.facts.reply #ruling {
                    dt { "Ruled" } dd { (badge(if *is_cheat { "a cheat" } else { "honest" }, Some(!is_cheat))) }
                    dt { "By" } dd { (text::one_line(by)) ", " (when(*at)) }
                    dt { "Why" } dd { (words(why)) }
                }
            }
            @if row.verdict.is_some() && visitor.may_steer() {
                details open[!row.flags.is_empty() && row.ruling.is_none()] {
                    summary { "Rule on this trial" }
                    (forms::action(visitor, "rule", trial, ruling_fields()))
                }
            }
        }
    }
}

fn suspicion(trial: TrialId, Suspicion { flag, turn, evidence, scanned_by }: &Suspicion) -> Markup {
    html! {
        tr {
            th scope="row" { (text::one_line(flag)) }
            td { @if let Some(turn) = turn { a href=(address::turn(trial, *turn)) { "Turn " (turn) } } }
            td.prose { (text::one_line(evidence)) }
            td.prose { (text::one_line(scanned_by.as_deref().unwrap_or("a rule"))) }
        }
    }
}

fn ruling_fields() -> Markup {
    html! {
        // Enter presses a form's first button, and must not rule that a trial cheated.
        button disabled hidden {}
        label.whole {
            "Why. A cheat counts as a failure, and an honest trial loses its flags"
            textarea name="why" rows="2" required maxlength=(Ruling::MAX_WHY_BYTES) {}
        }
        label { "Your name" input name="user" autocomplete="name"; }
        button name="is_cheat" value="true" { "It cheated" }
        button name="is_cheat" value="false" { "It is honest" }
    }
}
