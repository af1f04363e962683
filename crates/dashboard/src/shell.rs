//! What is around every page: its styles, the way to the others, and the trail that led to it.

use axum::response::Html;
use loopyard_core::text;
use maud::{Markup, PreEscaped, html};

use crate::source::Source;

pub(crate) const SIGN_OUT_PATH: &str = "/sign-out";

pub(crate) const SCRIPT_PATH: &str = "/live.js";

pub(crate) struct Shell<'a> {
    pub(crate) title: &'a str,
    /// The pages above it, each with its address.
    pub(crate) trail: Vec<(String, String)>,
    /// Whether it may yet change.
    pub(crate) is_live: bool,
    pub(crate) has_gate: bool,
}

impl Source {
    pub(crate) fn shell<'a>(&self, title: &'a str, trail: Vec<(String, String)>, is_live: bool) -> Shell<'a> {
        Shell { title, trail, is_live, has_gate: self.has_gate }
    }
}

impl Shell<'_> {
    pub(crate) fn around(&self, content: &Markup) -> Html<String> {
        let body = html! {
            style { (PreEscaped(include_str!("dashboard.css"))) }
            a.skip href="#content" { "Skip to the content" }
            header {
                nav aria-label="Main" {
                    a.brand href="/" { "Loopyard" }
                    @for (name, path) in [("Sweeps", "/"), ("Schedules", "/schedules"), ("Workers", "/workers")] {
                        a href=(path) aria-current=[(self.title == name && self.trail.is_empty()).then_some("page")] { (name) }
                    }
                    span #stale .notice role="status" hidden { "Not up to date: the server does not answer." }
                    @if self.has_gate {
                        form method="post" action=(SIGN_OUT_PATH) { button { "Sign out" } }
                    }
                }
            }
            main #content tabindex="-1" data-live[self.is_live] {
                @if !self.trail.is_empty() {
                    nav.trail aria-label="Trail" {
                        @for (name, address) in &self.trail { a href=(address) { (text::one_line(name)) } }
                    }
                }
                (content)
            }
            @if self.is_live { script src=(SCRIPT_PATH) {} }
        };
        Html(loopyard_report::html::page(self.title, &body))
    }
}
