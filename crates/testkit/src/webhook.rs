//! A webhook's receiver.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, http::StatusCode, routing::post};
use serde_json::Value;

use crate::{eventually, http::HttpServer};

/// A server that takes JSON, and lasts until this is dropped.
pub struct Webhook {
    http: HttpServer,
    /// Each message, with the status that it was answered with.
    posts: Arc<Mutex<Vec<(Value, u16)>>>,
}

impl Webhook {
    /// Starts one at an IP address, which answers with the status that a function gives for each message's number.
    pub fn start(ip: &str, status: impl Fn(usize) -> u16 + Send + Sync + 'static) -> Self {
        let (posts, status) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(status));
        let log = Arc::clone(&posts);
        let handler = move |Json(message): Json<Value>| {
            let mut log = log.lock().unwrap();
            let status = status(log.len());
            log.push((message, status));
            async move { StatusCode::from_u16(status).unwrap() }
        };
        Self { http: HttpServer::start(ip, Router::new().fallback(post(handler))), posts }
    }

    /// Its address, whose path is a secret.
    pub fn url(&self) -> String {
        format!("http://{}/planted-path", self.http.address)
    }

    /// How many messages have come, those that it refused included.
    pub fn tries(&self) -> usize {
        self.posts.lock().unwrap().len()
    }

    /// Waits until it has taken so many messages, and returns all that it has.
    pub fn taken(&self, count: usize) -> Vec<Value> {
        eventually(&format!("the webhook has taken {count} messages"), || {
            let posts = self.posts.lock().unwrap();
            let taken: Vec<_> = posts
                .iter()
                .filter(|(_, status)| *status == 200)
                .map(|(message, _)| message.clone())
                .collect();
            (taken.len() >= count).then_some(taken)
        })
    }
}
