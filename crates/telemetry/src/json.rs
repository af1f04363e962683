//! Logs as one JSON object a line, on standard error.

use std::{fmt::Debug, io::Write};

use jiff::Timestamp;
use loopyard_core::JsonMap;
use serde_json::Value;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

/// A line has `time`, `level` and `message`, beside its own fields and its spans', such as `trace_id`. They
/// are all at the top, where log stores look for them, and where `tracing_subscriber`'s format has none.
pub struct JsonLog;

#[derive(Default)]
struct Fields(JsonMap);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLog {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut line = Fields::default();
        line.0.insert("time".into(), Timestamp::now().to_string().into());
        line.0.insert("level".into(), event.metadata().level().as_str().to_lowercase().into());

        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            line.0.extend(span.extensions().get::<Fields>().into_iter().flat_map(|fields| fields.0.clone()));
        }
        event.record(&mut line);

        // With standard error gone, there is nobody left to tell.
        std::io::stderr().write_all(format!("{}\n", Value::Object(line.0)).as_bytes()).unwrap_or_default();
    }
}
