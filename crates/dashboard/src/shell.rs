//! What is around every page: its styles, the way to the others, and the trail that led to it.

use axum::response::Html;
use loopyard_core::{SweepId, SweepStatus, text};
use maud::{Markup, PreEscaped, html};

use crate::visitor::Visitor;

pub(crate) const SIGN_OUT_PATH: &str = "/sign-out";

pub(crate) const SCRIPT_PATH: &str = "/live.js";

/// The pages above one, each with its address.
pub(crate) type Trail = Vec<(String, String)>;

/// When a page is asked for again.
pub(crate) enum Refresh {
    Never,
    Often,
    /// When this sweep is no longer in this [state](state_of), as after a retry.
    OnChange(SweepId, String),
}

impl Refresh {
    /// For a page about a sweep, or about a part of one.
    pub(crate) fn of(sweep: &SweepStatus, is_live: bool) -> Self {
        if is_live { Self::Often } else { Self::OnChange(sweep.id, state_of(sweep)) }
    }
}

/// A text that changes whenever a sweep ends or is set going again. It is far cheaper to make than a page.
pub(crate) fn state_of(sweep: &SweepStatus) -> String {
    sweep.finished_at.map_or("unfinished".into(), |at| at.to_string())
}

pub(crate) struct Shell<'a> {
    title: &'a str,
    trail: Trail,
    refresh: Refresh,
    is_signed_in: bool,
}

impl Visitor {
    pub(crate) fn shell<'a>(&self, title: &'a str, trail: Trail, refresh: Refresh) -> Shell<'a> {
        Shell { title, trail, refresh, is_signed_in: self.access.is_some() }
    }
}

impl<'a> Shell<'a> {
    /// For a page that anyone may see, and that does not change.
    pub(crate) fn plain(title: &'a str) -> Self {
        Self { title, trail: Vec::new(), refresh: Refresh::Never, is_signed_in: false }
    }

    pub(crate) fn around(&self, content: &Markup) -> Html<String> {
        let (watched, state) = match &self.refresh {
            Refresh::OnChange(sweep, state) => (Some(format!("/sweeps/{sweep}/state")), Some(state)),
            Refresh::Never | Refresh::Often => (None, None),
        };
        let body = html! {
            style { (PreEscaped(include_str!("dashboard.css"))) }
            a.skip href="#content" { "Skip to the content" }
            header {
                nav aria-label="Main" {
                    a.brand href="/" { "Loopyard" }
                    @for (name, path) in [("Sweeps", "/"), ("Schedules", "/schedules"), ("Workers", "/workers")] {
                        a href=(path) aria-current=[(self.title == name && self.trail.is_empty()).then_some("page")] { (name) }
                    }
                    @if self.is_signed_in {
                        form method="post" action=(SIGN_OUT_PATH) { button { "Sign out" } }
                    }
                }
            }
            p #stale .notice role="status" hidden { "Not up to date: the server does not answer." }
            main #content tabindex="-1" data-live[matches!(self.refresh, Refresh::Often)] data-watch=[watched] data-state=[state] {
                @if !self.trail.is_empty() {
                    nav.trail aria-label="Trail" {
                        @for (name, address) in &self.trail { a href=(address) { (text::one_line(name)) } }
                    }
                }
                (content)
            }
            script src=(SCRIPT_PATH) {}
        };
        Html(loopyard_report::html::page(self.title, &body))
    }
}
