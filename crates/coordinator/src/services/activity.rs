//! What trials that have not ended are doing: what the journal tells, and what only a leader hears.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loopyard_core::{Activity, SweepId, TrialId, TrialPhase};
use tonic::Status;

use super::{Authority, Services};

impl Services {
    fn is_led(&self, id: SweepId) -> bool {
        match &self.authority {
            Authority::Leader { .. } => true,
            Authority::Reader(is_running) => is_running(id),
        }
    }

    /// Where each of some trials that have not ended stands, by its id.
    pub(super) async fn phases(
        &self,
        id: SweepId,
        indices: &[u64],
    ) -> Result<BTreeMap<String, TrialPhase>, Status> {
        let (sweep, control) = (self.views.sweep(id).await?, self.views.control().await?);
        let (is_led, now) = (self.is_led(id), Timestamp::now());
        let phase = |&index: &u64| {
            let activity = sweep.state.activity(index, &control.state, is_led, now)?;
            Some((TrialId { sweep: id, index }.to_string(), activity.phase))
        };
        Ok(indices.iter().filter_map(phase).collect())
    }

    /// There is none for a trial that has ended.
    pub(super) async fn activity(&self, trial: TrialId) -> Result<Option<Activity>, Status> {
        let TrialId { sweep: id, index } = trial;
        let (sweep, control) = (self.views.sweep(id).await?, self.views.control().await?);
        let activity = sweep.state.activity(index, &control.state, self.is_led(id), Timestamp::now());
        let lease = sweep.state.holder(index).map(|(lease, _)| lease);
        drop((sweep, control));

        let (mut activity, handle) = match (activity, &self.authority) {
            (Some(activity), Authority::Leader { handle, .. }) => (activity, handle),
            (activity, _) => return Ok(activity),
        };
        if let Some(view) = lease.and_then(|lease| self.live_views.watch(lease)) {
            activity.wait_reasons.push(view.wait_reason);
            activity.latest_turns = view.turns;
        }
        if let Some(worker) = activity.worker.clone() {
            let reasons = handle.decide(move |scheduler| scheduler.wait_reasons_of(&worker)).await?;
            activity.wait_reasons.extend(reasons);
        }
        Ok(Some(activity))
    }
}
