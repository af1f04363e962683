//! The dashboard. Each page is rendered here, from the same gRPC queries that the command line makes, and works
//! without its one script, which only keeps a page fresh.

mod actions;
mod address;
mod edits;
mod failure;
mod gate;
mod pages;
mod parts;
mod shell;
mod source;
mod steering;
mod turns;
mod visitor;

use axum::{
    Router,
    http::header::CONTENT_TYPE,
    middleware,
    routing::{get, post},
};

use self::{failure::Failure, gate::Gate};

pub use self::{
    source::Backend,
    steering::{Action, Steer},
    visitor::{Access, Admit},
};

/// The pages of a coordinator. With `admit`, a visitor must give a token that it accepts.
pub fn router(backend: Backend, admit: Option<Admit>, has_tls: bool) -> Router {
    Router::new()
        .route("/", get(pages::sweeps::page))
        .route("/compare", get(pages::compare::page))
        .route("/compare/trials", get(pages::side_by_side::page))
        .route("/schedules", get(pages::schedules::page))
        .route("/workers", get(pages::workers::page))
        .route("/sweeps/{sweep}", get(pages::sweep::page))
        .route("/sweeps/{sweep}/pairs", get(pages::sweep::pairs))
        .route("/sweeps/{sweep}/search", get(pages::search::page))
        .route("/sweeps/{sweep}/state", get(pages::sweep::state))
        .route("/sweeps/{sweep}/trials", get(pages::trials::page))
        .route("/trials/{trial}", get(pages::trial::page))
        .route("/trials/{trial}/diff", get(pages::trial::whole_diff))
        .route("/trials/{trial}/tests", get(pages::tests_run::page))
        .route("/trials/{trial}/transcript", get(pages::transcript::page))
        .route("/trials/{trial}/rounds/{round}", get(pages::round::page))
        .route(&format!("{}{{action}}", address::ACTIONS), post(actions::perform))
        .route(shell::SCRIPT_PATH, get(([(CONTENT_TYPE, "text/javascript")], include_str!("live.js"))))
        .fallback(async || Failure::not_found("There is no such page."))
        .with_state(backend)
        .layer(middleware::from_fn_with_state(Gate::new(admit, has_tls), gate::admit))
}
