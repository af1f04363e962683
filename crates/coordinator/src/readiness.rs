//! Whether a coordinator could lead, were it elected.

use std::error::Error;

use loopyard_api::pb;
use loopyard_core::{Change, Event, Task};
use loopyard_store::{Blobs, Journal, Stream};

use crate::{entries, follower::Follower, state::Control};

/// Checks that a journal and blobs answer, and belong together: the latest sweep's files must be there.
///
/// A standby that failed this would let a rolling update stop a sound leader, and then not take over.
pub async fn check_stores(journal: &dyn Journal, blobs: &Blobs) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut control = Follower::new(Stream::Control, Control::default());
    control.recover(journal).await?;

    let mut tree = None;
    if let Some(stream) = control.state.sweeps.last().map(|sweep| Stream::Sweep(sweep.id))
        && let Some(first) = journal.read(stream, 0, 1).await?.pop()
        && let Change::Submitted(plan) = entries::decode::<pb::Event, Event>(stream, first)?.change
    {
        tree = plan.tasks.iter().flat_map(Task::blobs).next();
    }

    blobs.put(b"ready".into()).await?;
    match blobs.store().missing(tree.as_slice()).await?[..] {
        [] => Ok(()),
        _ => Err("the blobs lack the latest sweep's files. If they have a new place, copy them there".into()),
    }
}
