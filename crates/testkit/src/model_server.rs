//! A scripted model behind real HTTP, which speaks all three APIs.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    http::{HeaderMap, Uri},
    routing::post,
};
use loopyard_core::Api;
use serde_json::Value;

use crate::{Answer, asked::Asked, http::HttpServer};

/// A server on a loopback port, which lasts until this is dropped.
pub struct ModelServer {
    http: HttpServer,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl ModelServer {
    /// Starts a server that answers each request as the script says.
    pub fn start<A: Into<Answer>>(script: impl Fn(&Asked) -> A + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1", script)
    }

    /// The same, at another IP address.
    pub fn start_at<A: Into<Answer>>(ip: &str, script: impl Fn(&Asked) -> A + Send + Sync + 'static) -> Self {
        let (asked, script) = (Arc::<Mutex<Vec<Asked>>>::default(), Arc::new(script));
        let log = Arc::clone(&asked);

        let handler = move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
            let mut log = log.lock().unwrap();
            let number = log.len();
            let asked = log.push_mut(Asked { api: api_of(&uri), uri, headers, body, number }).clone();
            drop(log);

            let answer: Answer = script(&asked).into();
            async move { answer.respond(&asked).await }
        };
        let router = Router::new().fallback(post(handler)).layer(DefaultBodyLimit::disable());
        Self { http: HttpServer::start(ip, router), asked }
    }

    /// Its `base_url`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.http.address)
    }

    /// Every request so far.
    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }

    /// How many requests there have been. It copies none, so a test can poll it.
    pub fn calls(&self) -> usize {
        self.asked.lock().unwrap().len()
    }
}

fn api_of(uri: &Uri) -> Api {
    match uri.path() {
        "/v1/chat/completions" => Api::Chat,
        "/v1/responses" => Api::Responses,
        "/v1/messages" => Api::Messages,
        vertex if vertex.ends_with(":streamRawPredict") => Api::Messages,
        other => panic!("no API has the path {other}"),
    }
}
