//! Forms: those that narrow a list, the links between its pages, and those that change something.

use std::fmt::Display;

use loopyard_core::text;
use maud::{Markup, html};

use crate::{
    address::{ACTIONS, Asked},
    visitor::Visitor,
};

/// A browser must not put back what was typed before Back was pressed, since the list is of what the address says.
pub(crate) fn filters(button: &str, fields: Markup) -> Markup {
    html! { form.filters autocomplete="off" { (fields) button { (button) } } }
}

pub(crate) fn field(asked: &Asked, name: &str, title: &str, kind: &str) -> Markup {
    html! { label { (title) input type=(kind) name=(name) value=[asked.get(name)] size="14"; } }
}

pub(crate) fn choice(asked: &Asked, name: &str, title: &str, words: &[&str]) -> Markup {
    let unlisted = asked.get(name).filter(|word| !words.contains(word));
    html! {
        label {
            (title)
            select name=(name) {
                option value="" { "all" }
                @for word in words.iter().copied().chain(unlisted) {
                    option value=(word) selected[asked.get(name) == Some(word)] { (text::one_line(word)) }
                }
            }
        }
    }
}

/// Carries on those of some parameters that were given.
pub(crate) fn kept(asked: &Asked, names: &[&str]) -> Markup {
    html! {
        @for name in names { @if let Some(value) = asked.get(name) { input type="hidden" name=(name) value=(value); } }
    }
}

/// One page of a list. Its place is the parameter `from`.
#[derive(Clone, Copy)]
pub(crate) struct Pager {
    pub(crate) from: usize,
    pub(crate) size: usize,
    pub(crate) total: usize,
}

impl Pager {
    pub(crate) fn cut<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        let rest = all.get(self.from..).unwrap_or_default();
        &rest[..rest.len().min(self.size)]
    }

    /// How many items there are, and the ways to the pages before and after.
    pub(crate) fn links(self, asked: &Asked, noun: &str) -> Markup {
        let Self { from, size, total } = self;
        let end = from.saturating_add(size).min(total);
        let at = |from: usize| asked.changed(&[("from", Some(from.to_string().as_str())), ("turn", None)]);
        html! {
            p.links.pager {
                span.faint {
                    @if from < end && end - from < total { (from + 1) " to " (end) " of " }
                    (text::count(total, noun))
                }
                @if from > 0 { a href=(at(from.min(total).saturating_sub(size))) rel="prev" { "Previous page" } }
                @if end < total { a href=(at(end)) rel="next" { "Next page" } }
            }
        }
    }
}

/// A form that asks for an action on a sweep or a trial. A visitor who may only read gets none.
pub(crate) fn action(visitor: &Visitor, name: &str, subject: impl Display, fields: Markup) -> Markup {
    html! {
        @if visitor.may_steer() {
            form.action method="post" action={ (ACTIONS) (name) } {
                input type="hidden" name="secret" value=(visitor.form_secret);
                input type="hidden" name="subject" value=(subject.to_string());
                (fields)
            }
        }
    }
}
