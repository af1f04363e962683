//! A web server of a folder's files, which stands in for a host outside.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{StatusCode, Uri},
};

use crate::HttpServer;

/// A server on a free port, which lasts until this is dropped.
pub struct FileServer {
    http: HttpServer,
    requests: Arc<Mutex<Vec<String>>>,
}

impl FileServer {
    /// Serves a folder at an IP address.
    pub fn start(ip: &str, folder: &Path) -> Self {
        let (folder, requests) = (folder.to_owned(), Arc::<Mutex<Vec<String>>>::default());
        let log = Arc::clone(&requests);
        let handler = move |uri: Uri| {
            log.lock().unwrap().push(uri.path().into());
            let file = std::fs::read(folder.join(uri.path().trim_start_matches('/')));
            async move { file.map_err(|_| StatusCode::NOT_FOUND) }
        };
        Self { http: HttpServer::start(ip, Router::new().fallback(handler)), requests }
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.http.address.port()
    }

    /// The address of one of its files.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.http.address)
    }

    /// The path of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
