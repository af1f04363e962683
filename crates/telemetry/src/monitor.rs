//! The plain HTTP port for probes and Prometheus.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

/// Serves `/healthz`, `/readyz` and `/metrics`. It is cheap to clone.
#[derive(Clone)]
pub struct Monitor {
    registry: Registry,
    is_ready: Arc<AtomicBool>,
}

impl Monitor {
    pub(crate) fn new(registry: Registry) -> Self {
        Self { registry, is_ready: Arc::default() }
    }

    /// Says whether this process can do its work.
    pub fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let routes = Router::new()
            .route("/healthz", get(async || "alive\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        axum::serve(listener, routes.with_state(self)).await
    }
}

async fn readiness(State(monitor): State<Monitor>) -> impl IntoResponse {
    match monitor.is_ready.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}

async fn metrics(State(monitor): State<Monitor>) -> impl IntoResponse {
    let text = TextEncoder::new().encode_to_string(&monitor.registry.gather());
    text.map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text))
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
