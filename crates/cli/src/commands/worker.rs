//! `loopyard worker`.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use bytesize::ByteSize;
use clap::Args;
use loopyard_core::{Refusal, SandboxKind};
use loopyard_store::{Blobs, RemoteBlobs};
use loopyard_worker::{Options, Worker};

use crate::{args::Place, connection, exit::Exit, home::Home, signals};

/// Room for a few workspaces and their journal entries, in bytes.
pub(crate) const LEAST_FREE_BYTES: u64 = 200 << 20;

/// How long a trial waits to store its work while the coordinator is away.
const BLOB_PATIENCE: Duration = Duration::from_secs(3600);

/// A trial that calls a model spends most of its time waiting for it.
const WAITING_TRIALS_PER_CORE: u32 = 4;

/// More than this at once, unasked, would meet most accounts' rate limits.
const MOST_USUAL_SLOTS: u32 = 32;

#[derive(Args)]
pub(crate) struct Work {
    /// Trials at once [default: four a core, up to 32]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroU32>,
    /// auto, local or docker
    #[arg(long, default_value = "auto", value_name = "KIND")]
    sandbox: SandboxKind,
    /// Take no trial while the disk has less than this free
    #[arg(long, default_value_t = ByteSize(LEAST_FREE_BYTES), value_name = "SIZE")]
    min_free_disk: ByteSize,
}

impl Work {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let client = connection::server(place)?.ok_or_else(|| {
            Refusal::new("a worker needs a coordinator")
                .help("Give --server the address of a `loopyard serve`.")
        })?;
        let stop = signals::stop_token()?;
        let lab = Home::open(place)?
            .lab(self.sandbox, &[], Blobs::new(RemoteBlobs::new(&client, BLOB_PATIENCE)))
            .await?;

        let options = Options {
            label: format!("worker-{}-", std::process::id()),
            slots: self.slots.map_or_else(|| usual_slots(true), NonZeroU32::get),
            sweep: None,
            least_free_bytes: self.min_free_disk.as_u64(),
        };
        tracing::info!("ready for {} trials at once in the {} sandbox", options.slots, lab.sandboxes.kind());

        let worked = Worker::new(&client, Arc::clone(&lab), options).run(stop).await;
        lab.close().await;
        worked.map_err(|status| {
            anyhow::anyhow!("the coordinator refuses this worker's updates: {}", status.message())
        })?;
        Ok(Exit::Done)
    }
}

/// How many trials to run at once when nobody says.
pub(crate) fn usual_slots(calls_models: bool) -> u32 {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    if calls_models { MOST_USUAL_SLOTS.min(WAITING_TRIALS_PER_CORE * cores) } else { cores + 1 }
}
