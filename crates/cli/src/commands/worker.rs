//! `loopyard worker`.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use bytesize::ByteSize;
use clap::Args;
use loopyard_cluster::WORKER_LABEL;
use loopyard_core::{InputError, SandboxKind};
use loopyard_store::{Blobs, RemoteBlobs};
use loopyard_studies::RUNNERS;
use loopyard_telemetry::Monitor;
use loopyard_worker::{CHECKPOINT_INTERVAL, Options, Worker};
use tonic::transport::Uri;

use crate::{
    args::Place, connection, credentials, exit::Exit, home::Home, service::Service, signals, values,
};

/// Room for a few workspaces and their journal entries, in bytes.
pub(crate) const LEAST_FREE_BYTES: u64 = 200 << 20;

/// How long a trial waits to store its work while the coordinator is away.
const BLOB_PATIENCE: Duration = Duration::from_secs(3600);

/// How much of its trials' work a worker holds in memory meanwhile, in bytes, so that they need not wait.
const SPOOL_BYTES: usize = 256 << 20;

/// A trial that calls a model spends most of its time waiting for it.
const WAITING_TRIALS_PER_CORE: u32 = 4;

/// More than this at once, unasked, would meet most accounts' rate limits.
const MOST_USUAL_SLOTS: u32 = 32;

#[derive(Args)]
pub(crate) struct Work {
    /// How many trials to run at once [default: four per core, up to 32]
    #[arg(long, value_name = "N", value_parser = values::count::<NonZeroU32>)]
    slots: Option<NonZeroU32>,
    /// auto, local, docker or kubernetes
    #[arg(long, default_value = "auto", value_name = "KIND")]
    sandbox: SandboxKind,
    /// Do not accept trials while free disk space is below this size
    #[arg(long, default_value_t = ByteSize(LEAST_FREE_BYTES), value_name = "SIZE", value_parser = values::size)]
    min_free_disk: ByteSize,
    /// How long a round can run before its work is checkpointed [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    checkpoint_every: Option<Duration>,
    /// Let `setup` and tasks with network access reach this machine's network and private addresses. A worker with a token blocks that by default
    #[arg(long)]
    share_host_network: bool,
    /// Send blobs through the coordinator even if they are in a bucket. Use it if this worker cannot reach the bucket
    #[arg(long)]
    no_direct_blobs: bool,
    /// The pod that this worker runs in. It is included in the worker's name and in its sandboxes' labels
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    #[command(flatten)]
    pub(crate) service: Service,
}

impl Work {
    pub(crate) async fn run(self, place: &Place, monitor: &Monitor) -> anyhow::Result<Exit> {
        let client = connection::server(place)?.ok_or_else(|| {
            InputError::new("a worker needs a coordinator")
                .help("Give --server the address of a `loopyard serve`.")
        })?;
        let (_monitor, stop) = (self.service.start(monitor).await?, signals::service_stop_token()?);

        let home = Home::open(place)?;
        let mut blobs = RemoteBlobs::new(&client, BLOB_PATIENCE).with_spool(SPOOL_BYTES);
        if !self.no_direct_blobs {
            blobs = blobs.with_direct_transfers(&client);
        }
        let runtime = home.runtime(&self.sandbox_options(&home, place)?, Blobs::new(blobs)).await?;

        let options = Options {
            checkpoint_interval: self.checkpoint_every.unwrap_or(CHECKPOINT_INTERVAL),
            label: self
                .pod
                .as_ref()
                .map_or_else(|| format!("worker-{}-", std::process::id()), |pod| format!("{pod}-")),
            slots: self.slots.map_or_else(|| usual_slots(true), NonZeroU32::get),
            sweep: None,
            least_free_bytes: self.min_free_disk.as_u64(),
        };
        tracing::info!(
            "ready for {} trials at once in the {} sandbox",
            options.slots,
            runtime.sandboxes.kind()
        );
        monitor.set_ready(true);

        let worked = Worker::new(&client, Arc::clone(&runtime), &RUNNERS, options).run(stop).await;
        runtime.close().await;
        worked.map_err(|status| {
            anyhow::anyhow!("the coordinator refuses this worker's updates: {}", status.message())
        })?;
        Ok(Exit::Done)
    }

    fn sandbox_options(&self, home: &Home, place: &Place) -> Result<loopyard_sandbox::Options, InputError> {
        let mut options = home.sandbox_options(self.sandbox, &[])?;
        options.pods.labels.extend(self.pod.clone().map(|pod| (WORKER_LABEL.into(), pod)));
        options.coordinator = place.server.as_deref().and_then(host_and_port);
        // Where there are tokens, whoever submits a sweep may be no user of this machine.
        options.shares_host_network = self.share_host_network || credentials::token().is_none();
        Ok(options)
    }
}

fn host_and_port(address: &str) -> Option<String> {
    let uri: Uri = address.parse().ok().filter(|_| !address.starts_with("unix:"))?;
    let usual = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    Some(format!("{}:{}", uri.host()?, uri.port_u16().unwrap_or(usual)))
}

/// How many trials to run at once when nobody says.
pub(crate) fn usual_slots(calls_models: bool) -> u32 {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    if calls_models { MOST_USUAL_SLOTS.min(WAITING_TRIALS_PER_CORE * cores) } else { cores + 1 }
}
