//! Every sweep, with its progress, its spending and what it is waiting on.

use axum::extract::State;
use loopyard_core::text;
use maud::html;

use super::{phase, progress, table, wait_reasons, when};
use crate::{failure::Page, source::Source};

/// How much of a wait reason the list shows, in bytes. The sweep's page has it all.
const WAIT_REASON_BYTES: usize = 160;

pub(crate) async fn page(State(source): State<Source>) -> Page {
    let sweeps = source.client.list().await?;
    let rows = html! {
        @for sweep in &sweeps {
            tr {
                th scope="row" {
                    a href={ "/sweeps/" (sweep.id) } { (text::one_line(&sweep.name)) }
                    div.faint { (sweep.id) }
                }
                td { (phase(sweep.phase)) }
                td { (progress(sweep)) }
                td.number { (sweep.running) }
                td.number { (sweep.spending()) }
                td { (when(sweep.started_at)) }
                td.prose { (text::shorten(&wait_reasons(sweep).join(" "), WAIT_REASON_BYTES)) }
            }
        }
    };

    Ok(source.shell("Sweeps", Vec::new(), true).around(&html! {
        h1 { "Sweeps" }
        @if sweeps.is_empty() {
            p { "There is none yet. To make one: " code { "loopyard init demo && loopyard run demo/sweep.toml" } }
        } @else {
            (table(&["Sweep", "Phase", "Trials done", ">Running", ">Spent", "Started", "Waiting on"], rows))
        }
    }))
}
