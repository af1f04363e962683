//! What `serve` and `worker` share as processes that run unattended.

use clap::{Args, ValueEnum};
use loopyard_core::InputError;
use loopyard_telemetry::Monitor;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

#[derive(Args)]
#[command(next_help_heading = "Monitoring")]
pub(crate) struct Service {
    /// Serve /healthz, /readyz and Prometheus's /metrics here, over HTTP and with no token
    #[arg(long, value_name = "ADDR")]
    pub(crate) monitor: Option<String>,
    /// How log lines are written
    #[arg(long, env = "LOOPYARD_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text, value_name = "FORM")]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl Service {
    /// Serves the monitor, if it is asked for, until the handle is dropped.
    pub(crate) async fn start(&self, monitor: &Monitor) -> Result<Option<AbortOnDropHandle<()>>, InputError> {
        let Some(address) = &self.monitor else { return Ok(None) };
        let listener = TcpListener::bind(address).await.map_err(|error| {
            InputError::new(format!("cannot listen on {address}: {error}"))
                .help("Give --monitor a free HOST:PORT.")
        })?;
        tracing::info!("the monitor is at http://{}", listener.local_addr().map_err(InputError::new)?);

        let serving = monitor.clone().serve(listener);
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(async {
            if let Err(error) = serving.await {
                tracing::warn!("the monitor has stopped: {error}");
            }
        }))))
    }
}
