//! What a scan reads of a trial, and what it comes to.

use std::collections::BTreeMap;

use loopyard_core::{Arm, Plan, Record, Row, Suspicion, Transcript};

use crate::connection::Connection;

/// What one scanner found.
#[derive(Default)]
pub(super) struct Scanned {
    /// The model and any question, or nothing for the rules.
    pub(super) by: Option<String>,
    /// By the id of each trial that was read whole.
    pub(super) found: BTreeMap<String, Vec<Suspicion>>,
    /// Whether some trials could not be read.
    pub(super) is_incomplete: bool,
}

pub(super) fn id_of(row: &Row) -> &str {
    row.trial.as_deref().unwrap_or_default()
}

pub(super) fn arm_of<'a>(plan: &'a Plan, row: &Row) -> Option<&'a Arm> {
    plan.arms.iter().find(|arm| arm.name == row.arm)
}

/// A trial's record and its transcript, unless its schedule has removed them.
pub(super) async fn stored_work(
    Connection { client, blobs, .. }: &Connection,
    row: &Row,
) -> anyhow::Result<Option<(Record, Transcript)>> {
    let Some(record) = client.trial(id_of(row)).await?.1 else { return Ok(None) };
    let record = blobs.get_record(record).await?;
    let transcript = blobs.get_transcript(&record).await?;
    Ok(Some((record, transcript)))
}
