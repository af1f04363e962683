//! An HTTP server on a thread of its own, for tests that have no runtime.

use std::{
    net::{SocketAddr, TcpListener},
    thread,
};

use axum::Router;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A server on a free port, which lasts until this is dropped.
pub struct HttpServer {
    /// Where it listens.
    pub address: SocketAddr,
    _stop: DropGuard,
}

impl HttpServer {
    /// Starts one at an IP address.
    pub fn start(ip: &str, router: Router) -> Self {
        let (listener, stop) = (TcpListener::bind((ip, 0)).unwrap(), CancellationToken::new());
        let server = Self { address: listener.local_addr().unwrap(), _stop: stop.clone().drop_guard() };
        thread::spawn(move || serve(listener, router, &stop));
        server
    }
}

fn serve(listener: TcpListener, router: Router, stop: &CancellationToken) {
    listener.set_nonblocking(true).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(stop.run_until_cancelled(async {
        axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await.unwrap();
    }));
}
