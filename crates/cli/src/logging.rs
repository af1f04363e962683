//! Where log lines and spans go.

use std::fmt;

use loopyard_telemetry::{JOB_SPAN, JsonLog, Telemetry};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::{FilterExt, LevelFilter, filter_fn},
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use crate::{service::LogFormat, terminal::AboveBars};

/// Logs to standard error, at the level that `LOOPYARD_LOG` names. Only a service has a format.
pub(crate) fn start(format: Option<LogFormat>, telemetry: &Telemetry) {
    let usual = if format.is_some() { "warn,loopyard=info" } else { "warn" };
    let level = EnvFilter::try_from_env("LOOPYARD_LOG").unwrap_or_else(|_| usual.into());
    // A span that nothing exports is never made.
    let events = level.and(filter_fn(|callsite| callsite.is_event()).with_max_level_hint(LevelFilter::TRACE));

    let text = tracing_subscriber::fmt::layer().with_writer(|| AboveBars).with_target(false);
    let log = match format {
        None => text.event_format(Plain).with_filter(events).boxed(),
        Some(LogFormat::Text) => text.with_filter(events).boxed(),
        Some(LogFormat::Json) => {
            let jobs = filter_fn(|callsite| callsite.name() == JOB_SPAN).with_max_level_hint(Level::INFO);
            JsonLog.with_filter(events.or(jobs)).boxed()
        }
    };
    tracing_subscriber::registry().with(log).with(telemetry.layer()).init();
}

/// A log line as a command's own message.
struct Plain;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Plain
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        writer.write_str(if *event.metadata().level() <= Level::WARN { "warning: " } else { "note: " })?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
