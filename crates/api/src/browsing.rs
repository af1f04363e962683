//! The calls behind pages that a person browses: sorted lists, and what is going on now.

use std::collections::BTreeMap;

use loopyard_core::{Activity, Filter, Row, Stop, TrialPhase, TrialWindow, WorkerStatus};
use tonic::Status;

use crate::{Client, Wire, client::received, pb};

/// A part of a sorted list of trials.
#[derive(Debug, Clone)]
pub struct Listed {
    /// The trials in that part.
    pub rows: Vec<Row>,
    /// How many trials the whole list has.
    pub total: u64,
    /// Where each of those rows' trials that have not ended stands, by its id.
    pub phases: BTreeMap<String, TrialPhase>,
}

/// The workers of a coordinator.
#[derive(Debug, Clone)]
pub struct Fleet {
    /// Those that it counts on.
    pub present: Vec<WorkerStatus>,
    /// Those that it has lost in the last day, the latest first, each with the jobs that it held.
    pub lost: Vec<WorkerStatus>,
}

impl Client {
    /// At most `size` of a sweep's trials that match a filter, a stop and a window.
    pub async fn browse(
        &self,
        sweep: &str,
        filter: Filter,
        stop: Option<Stop>,
        window: TrialWindow,
        size: u32,
    ) -> Result<Listed, Status> {
        let request = pb::ListTrialsRequest {
            sweep: sweep.into(),
            filter: filter.to_wire(),
            stop: stop.to_wire(),
            window: window.to_wire(),
            page_size: size,
            ..Default::default()
        };
        let answer = self.results().list_trials(request).await?.into_inner();
        Ok(Listed { rows: received(answer.trials)?, total: answer.total, phases: received(answer.phases)? })
    }

    /// One trial, and what it is doing if it has not ended.
    pub async fn activity(&self, trial: &str) -> Result<(Row, Option<Activity>), Status> {
        let request = pb::GetTrialRequest { trial: trial.into(), with_activity: true };
        let answer = self.results().get_trial(request).await?.into_inner();
        Ok((received(answer.trial)?, received(answer.activity)?))
    }

    /// The workers, those that were lost included.
    pub async fn fleet(&self) -> Result<Fleet, Status> {
        let request = pb::ListWorkersRequest { with_lost: true, ..Default::default() };
        let answer = self.sweeps().list_workers(request).await?.into_inner();
        Ok(Fleet { present: received(answer.workers)?, lost: received(answer.lost)? })
    }
}
