//! An OTLP receiver, over HTTP or gRPC, which keeps all that it is sent.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{Router, body::Bytes, extract::State, routing::post};
use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::{
            ExportMetricsServiceRequest, ExportMetricsServiceResponse,
            metrics_service_server::{MetricsService, MetricsServiceServer},
        },
        trace::v1::{
            ExportTraceServiceRequest, ExportTraceServiceResponse,
            trace_service_server::{TraceService, TraceServiceServer},
        },
    },
    common::v1::{KeyValue, any_value::Value},
};
use prost::Message;
use tonic::{Request, Response, Status, service::Routes};

use crate::http::HttpServer;

/// A span that was received. Its ids are in hexadecimal, and a root's parent is empty.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "they are OTLP's own")]
pub struct Span {
    pub service: String,
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub attributes: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Default)]
struct Received(Arc<Mutex<(Vec<ExportTraceServiceRequest>, Vec<ExportMetricsServiceRequest>)>>);

/// A receiver on a loopback port, which lasts until this is dropped.
pub struct Collector {
    http: HttpServer,
    received: Received,
}

impl Collector {
    /// Starts one.
    pub fn start() -> Self {
        let received = Received::default();
        let traces = async |State(it): State<Received>, body: Bytes| {
            it.0.lock().unwrap().0.push(Message::decode(body).unwrap())
        };
        let metrics = async |State(it): State<Received>, body: Bytes| {
            it.0.lock().unwrap().1.push(Message::decode(body).unwrap())
        };
        let http = Router::new().route("/v1/traces", post(traces)).route("/v1/metrics", post(metrics));
        let grpc = Routes::new(TraceServiceServer::new(received.clone()))
            .add_service(MetricsServiceServer::new(received.clone()));
        let router = grpc.into_axum_router().merge(http.with_state(received.clone()));
        Self { http: HttpServer::start("127.0.0.1", router), received }
    }

    /// Its endpoint.
    pub fn url(&self) -> String {
        format!("http://{}", self.http.address)
    }

    /// Every span so far.
    pub fn spans(&self) -> Vec<Span> {
        let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect();
        let mut spans = Vec::new();
        for batch in self.received.0.lock().unwrap().0.iter().flat_map(|request| &request.resource_spans) {
            let service = &attributes(&batch.resource.as_ref().unwrap().attributes)["service.name"];
            spans.extend(batch.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| Span {
                service: service.as_str().unwrap().into(),
                name: span.name.clone(),
                trace: hex(&span.trace_id),
                id: hex(&span.span_id),
                parent: hex(&span.parent_span_id),
                attributes: attributes(&span.attributes),
            }));
        }
        spans
    }

    /// All that it has been sent, as text.
    pub fn everything(&self) -> String {
        format!("{:?}", self.received.0.lock().unwrap())
    }
}

fn attributes(pairs: &[KeyValue]) -> BTreeMap<String, serde_json::Value> {
    let json = |pair: &KeyValue| match pair.value.clone().and_then(|any| any.value) {
        Some(Value::StringValue(text)) => text.into(),
        Some(Value::IntValue(number)) => number.into(),
        other => format!("{other:?}").into(),
    };
    pairs.iter().map(|pair| (pair.key.clone(), json(pair))).collect()
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.0.lock().unwrap().0.push(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Received {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        self.0.lock().unwrap().1.push(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}
