//! Stores what people and scans say of trials that have ended.

use loopyard_core::{Change, Ruling, Suspicion, SweepId, TrialId};

use super::{RequestError, Scheduler};
use crate::state::TrialState;

impl Scheduler {
    pub(crate) fn rule(
        &mut self,
        trial: TrialId,
        is_cheat: bool,
        why: String,
        by: String,
    ) -> Result<(), RequestError> {
        if why.trim().is_empty() || why.len() > Ruling::MAX_WHY_BYTES {
            return Err(RequestError::Invalid(format!(
                "a ruling needs a reason, of at most {} bytes",
                Ruling::MAX_WHY_BYTES
            )));
        }
        if !matches!(
            self.sweeps.get(&trial.sweep).and_then(|sweep| sweep.queue.get(trial.index)),
            Some(TrialState::Succeeded | TrialState::Failed)
        ) {
            return Err(RequestError::Untimely(format!(
                "the trial {trial} has no verdict, so there is nothing to rule on"
            )));
        }
        let ruling = Ruling { is_cheat, by, why, at: self.now };
        self.emit(trial.sweep, Change::Ruled { trial: trial.index, ruling });
        Ok(())
    }

    pub(crate) fn store_scan(
        &mut self,
        id: SweepId,
        scanned_by: Option<String>,
        trials: Vec<(TrialId, Vec<Suspicion>)>,
    ) -> Result<(), RequestError> {
        let sweep = self.sweep(id)?;
        let is_fit = |it: &Suspicion| {
            let mut texts = [&it.flag, &it.evidence].into_iter().chain(&scanned_by);
            !it.flag.is_empty()
                && it.scanned_by == scanned_by
                && texts.all(|text| text.len() <= Suspicion::MAX_BYTES)
        };
        for (trial, found) in &trials {
            if trial.sweep != id || !sweep.grid.has(trial.index) {
                return Err(RequestError::Invalid(format!("the sweep {id} has run no trial {trial}")));
            }
            if found.len() > Suspicion::MAX_COUNT || !found.iter().all(is_fit) {
                return Err(RequestError::Invalid(format!(
                    "the findings of {trial} are too many or too long, have no flag, or are another scanner's"
                )));
            }
        }
        for (trial, suspicions) in trials {
            self.emit(id, Change::Scanned { trial: trial.index, scanned_by: scanned_by.clone(), suspicions });
        }
        Ok(())
    }
}
