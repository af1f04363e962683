//! The figures that a leading coordinator keeps. The journal has the true totals; these start at 0 with it.

use loopyard_core::Call;
use opentelemetry::{
    KeyValue, global,
    metrics::{Counter, Gauge},
};

/// How much work there is at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    /// Trials that wait for a worker, in sweeps that are not paused.
    pub queued: u64,
    /// Leases that are out.
    pub leases: u64,
    /// Workers that have been heard from lately.
    pub workers: u64,
}

/// The instruments. They cost next to nothing when nothing reads them.
pub struct Metrics {
    leading: Gauge<u64>,
    queued: Gauge<u64>,
    leases: Gauge<u64>,
    workers: Gauge<u64>,
    calls: Counter<u64>,
    tokens: Counter<u64>,
    dollars: Counter<f64>,
    results: Counter<u64>,
    errors: Counter<u64>,
}

impl Default for Metrics {
    fn default() -> Self {
        let meter = global::meter("loopyard");
        let gauge =
            |name: &'static str, about: &'static str| meter.u64_gauge(name).with_description(about).build();
        let counter =
            |name: &'static str, about: &'static str| meter.u64_counter(name).with_description(about).build();
        Self {
            leading: gauge("loopyard.leader", "1 while this coordinator leads."),
            queued: gauge("loopyard.queued_trials", "Trials that wait for a worker."),
            leases: gauge("loopyard.leases", "Jobs that workers hold."),
            workers: gauge("loopyard.workers", "Workers that have been heard from lately."),
            calls: counter("loopyard.calls", "Model calls, and whether their whole cost is known."),
            tokens: counter("loopyard.tokens", "Tokens that providers told of."),
            dollars: meter
                .f64_counter("loopyard.billed_usd")
                .with_description("Dollars known to be billed.")
                .build(),
            results: counter("loopyard.results", "Trials that ended."),
            errors: counter("loopyard.errors", "Failures of the infrastructure."),
        }
    }
}

impl Metrics {
    /// Notes the load of a coordinator that leads.
    pub fn load(&self, load: Load) {
        self.leading.record(1, &[]);
        self.queued.record(load.queued, &[]);
        self.leases.record(load.leases, &[]);
        self.workers.record(load.workers, &[]);
    }

    /// Counts a call to a model.
    pub fn call(&self, model: String, call: &Call) {
        let model = KeyValue::new("model", model);
        self.calls.add(1, &[model.clone(), KeyValue::new("priced", call.is_priced())]);

        if let Some(usage) = call.usage {
            let kinds = [
                ("input", usage.input),
                ("cache_read", usage.cache_read),
                ("cache_write", usage.cache_write),
                ("output", usage.output),
            ];
            for (kind, tokens) in kinds {
                self.tokens.add(tokens, &[model.clone(), KeyValue::new("kind", kind)]);
            }
        }
        if let Some(billed) = call.billed {
            self.dollars.add(billed.usd(), &[model]);
        }
    }

    /// Counts the end of a trial: `success`, `failure` or `error`.
    pub fn result(&self, result: &'static str) {
        self.results.add(1, &[KeyValue::new("result", result)]);
    }

    /// Counts a failure of the infrastructure: `fault`, `lost_worker`, `provider` or `journal`.
    pub fn error(&self, kind: &'static str) {
        self.errors.add(1, &[KeyValue::new("kind", kind)]);
    }
}
