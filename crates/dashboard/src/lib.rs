//! The dashboard. Each page is rendered here, from the same gRPC queries that the command line makes, and works
//! without its one script, which only keeps a live page fresh.

mod address;
mod failure;
mod gate;
mod pages;
mod shell;
mod source;

use axum::{Router, http::header::CONTENT_TYPE, middleware, routing::get};
use loopyard_api::Client;

use self::{failure::Failure, gate::Gate};
use crate::source::Source;

pub use self::gate::MayRead;

/// The pages of a coordinator. With `may_read`, a reader must give a token that it accepts.
pub fn router(client: Client, may_read: Option<MayRead>, has_tls: bool) -> Router {
    let source = Source { client, has_gate: may_read.is_some() };
    Router::new()
        .route("/", get(pages::sweeps::page))
        .route("/schedules", get(pages::schedules::page))
        .route("/workers", get(pages::workers::page))
        .route("/sweeps/{sweep}", get(pages::sweep::page))
        .route("/sweeps/{sweep}/trials", get(pages::trials::page))
        .route("/trials/{trial}", get(pages::trial::page))
        .route("/trials/{trial}/transcript", get(pages::transcript::page))
        .route("/trials/{trial}/rounds/{round}", get(pages::round::page))
        .route(shell::SCRIPT_PATH, get(([(CONTENT_TYPE, "text/javascript")], include_str!("live.js"))))
        .fallback(async || Failure::not_found("There is no such page."))
        .with_state(source)
        .layer(middleware::from_fn_with_state(Gate::new(may_read, has_tls), gate::admit))
}
