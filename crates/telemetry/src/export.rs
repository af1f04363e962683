//! Sets up OTLP exporters, as OpenTelemetry's own environment variables ask.

use std::env;

use opentelemetry::{KeyValue, global, trace::TracerProvider};
use opentelemetry_otlp::{ExporterBuildError, MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    metrics::SdkMeterProvider,
    trace::{Sampler, SdkTracerProvider},
};
use prometheus::Registry;
use tonic::transport::ClientTlsConfig;
use tracing::{Level, Subscriber};
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

use crate::{Monitor, spans::Ids};

/// An exporter that cannot be set up.
#[derive(Debug, thiserror::Error)]
#[error("cannot export telemetry as the OTEL_ variables ask: {0}")]
pub struct TelemetryError(String);

impl From<ExporterBuildError> for TelemetryError {
    fn from(error: ExporterBuildError) -> Self {
        Self(error.to_string())
    }
}

/// A process's exporters.
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    registry: Registry,
}

/// Where one signal is to go.
struct Destination {
    /// A gRPC exporter trusts no authority unless it is told to.
    grpc_tls: Option<ClientTlsConfig>,
}

impl Destination {
    fn of(signal: &str) -> Option<Self> {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let setting = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is =
            |value: Option<String>, word: &str| value.is_some_and(|value| value.eq_ignore_ascii_case(word));
        if is(variable("OTEL_SDK_DISABLED"), "true")
            || is(variable(&format!("OTEL_{signal}_EXPORTER")), "none")
        {
            return None;
        }

        let is_secure_grpc = setting("ENDPOINT")?.starts_with("https://") && is(setting("PROTOCOL"), "grpc");
        Some(Self { grpc_tls: is_secure_grpc.then(|| ClientTlsConfig::new().with_native_roots()) })
    }
}

impl Telemetry {
    /// Starts the exporters that the environment asks for, inside a Tokio runtime. With `is_monitored`,
    /// metrics are kept for a [`Monitor`] too.
    pub fn start(service: &'static str, is_monitored: bool) -> Result<Self, TelemetryError> {
        let resource = || {
            let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
            let resource = Resource::builder().with_attribute(version);
            let is_named = env::var_os("OTEL_SERVICE_NAME").is_some();
            if is_named { resource.build() } else { resource.with_service_name(service).build() }
        };
        let registry = Registry::new();

        let traces = Destination::of("TRACES").map(|to| traces(to, resource())).transpose()?;
        let pushed = Destination::of("METRICS");
        let scraped = is_monitored.then_some(&registry);
        let metrics =
            (pushed.is_some() || is_monitored).then(|| metrics(pushed, scraped, resource())).transpose()?;
        Ok(Self { traces, metrics, registry })
    }

    /// The layer that turns Loopyard's own `tracing` spans into exported ones.
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> Option<impl Layer<S> + use<S>> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.traces.as_ref()?.tracer("loopyard"));
        let layer =
            layer.with_location(false).with_threads(false).with_tracked_inactivity(false).with_target(false);
        Some(layer.with_filter(Targets::new().with_target("loopyard", Level::INFO)))
    }

    /// A monitor of this process, which is not ready until it is told so.
    pub fn monitor(&self) -> Monitor {
        Monitor::new(self.registry.clone())
    }

    /// Sends what is left, waiting a few seconds at most. The runtime must still be running.
    pub fn finish(self) {
        let traces = self.traces.map(|traces| traces.shutdown());
        let metrics = self.metrics.map(|metrics| metrics.shutdown());
        if let Some(error) = traces.into_iter().chain(metrics).find_map(Result::err) {
            tracing::warn!("the last of the telemetry was not sent: {error}");
        }
    }
}

fn traces(to: Destination, resource: Resource) -> Result<SdkTracerProvider, TelemetryError> {
    let exporter = match to.grpc_tls {
        Some(tls) => SpanExporter::builder().with_tonic().with_tls_config(tls).build()?,
        None => SpanExporter::builder().build()?,
    };

    // A trace's root is told last, so only a collector can sample whole ones.
    let provider = SdkTracerProvider::builder()
        .with_sampler(Sampler::AlwaysOn)
        .with_id_generator(Ids::default())
        .with_resource(resource)
        .with_batch_exporter(exporter)
        .build();
    global::set_tracer_provider(provider.clone());
    Ok(provider)
}

fn metrics(
    pushed: Option<Destination>,
    scraped: Option<&Registry>,
    resource: Resource,
) -> Result<SdkMeterProvider, TelemetryError> {
    let mut provider = SdkMeterProvider::builder().with_resource(resource);
    if let Some(to) = pushed {
        provider = provider.with_periodic_exporter(match to.grpc_tls {
            Some(tls) => MetricExporter::builder().with_tonic().with_tls_config(tls).build()?,
            None => MetricExporter::builder().build()?,
        });
    }
    if let Some(registry) = scraped {
        let reader =
            opentelemetry_prometheus::exporter().with_registry(registry.clone()).scope_info_enabled(false);
        provider = provider.with_reader(reader.build().map_err(|error| TelemetryError(error.to_string()))?);
    }

    let provider = provider.build();
    global::set_meter_provider(provider.clone());
    Ok(provider)
}
