//! The fold of one sweep's stream that its plain report needs. A trial is added to the totals once it has a verdict,
//! and is then forgotten, so a report costs little however many trials there were.

use loopyard_core::{Change, Event, Row, SweepId};
use loopyard_report::{Aggregator, Totals};
use serde::{Deserialize, Serialize};

use super::{Results, TrialState, rows::RowHashes};

const WORD_BITS: u64 = u64::BITS as u64;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunningReport {
    /// The sweep, with the trials that are not in the totals.
    pub(crate) uncounted: Results,
    totals: Totals,
    /// A bit for each trial that is in the totals.
    counted: Vec<u64>,
    /// Whether a trial has changed since it was counted, as by a ruling or a regrade. Only the sweep is then followed.
    is_spoiled: bool,
    #[serde(skip)]
    hashes: RowHashes,
}

impl RunningReport {
    pub(crate) fn new(id: SweepId) -> Self {
        Self {
            uncounted: Results::without_rounds(id),
            totals: Totals::default(),
            counted: Vec::new(),
            is_spoiled: false,
            hashes: RowHashes::default(),
        }
    }

    /// One that is as far on as some whole results.
    pub(crate) fn of(results: &Results) -> Self {
        let mut report = Self::new(results.sweep.id);
        report.uncounted.sweep = results.sweep.clone();
        for (trial, row) in results.rows(0) {
            if results.sweep.plan.is_imported() || results.is_settled(trial) {
                report.count(trial, row);
            } else {
                report.uncounted.copy_trial(results, trial);
            }
        }
        report
    }

    pub(crate) fn is_spoiled(&self) -> bool {
        self.is_spoiled
    }

    pub(crate) fn apply(&mut self, event: Event) {
        if self.is_spoiled {
            return self.uncounted.sweep.apply(&event);
        }
        let (places, others_graded) = (self.uncounted.sweep.queue.len(), self.graded_besides(event.trial));
        self.uncounted.apply(&event);

        match (event.change, event.trial) {
            (Change::Imported { rows }, _) => {
                for (trial, mut row) in (places..).zip(rows) {
                    row.apply_ruling();
                    self.count(trial, row);
                }
            }
            (Change::Regraded { .. }, _) => self.spoil(),
            // A newly found flaky test takes back other trials' verdicts.
            _ if self.graded_besides(event.trial) != others_graded => self.spoil(),
            (_, Some(trial)) if self.is_counted(trial) => self.spoil(),
            (_, Some(trial)) if self.uncounted.is_settled(trial) => {
                let row = self.uncounted.keyless_row(trial, &mut self.hashes);
                self.count(trial, row);
                self.uncounted.forget(trial);
            }
            _ => {}
        }
    }

    /// An aggregator that has every trial's row. It must not be spoiled.
    pub(crate) fn aggregator(&self) -> Aggregator {
        let (mut totals, mut hashes, grid) =
            (self.totals.clone(), self.hashes.clone(), &self.uncounted.sweep.grid);
        for trial in (0..grid.places()).filter(|trial| !self.is_counted(*trial) && grid.has(*trial)) {
            totals.add(self.uncounted.keyless_row(trial, &mut hashes));
        }
        totals.into()
    }

    fn graded_besides(&self, trial: Option<u64>) -> u64 {
        let queue = &self.uncounted.sweep.queue;
        let own = trial.and_then(|trial| queue.get(trial)?.success());
        queue.count(TrialState::Succeeded) + queue.count(TrialState::Failed) - u64::from(own.is_some())
    }

    fn is_counted(&self, trial: u64) -> bool {
        self.counted
            .get((trial / WORD_BITS) as usize)
            .is_some_and(|word| word >> (trial % WORD_BITS) & 1 == 1)
    }

    fn count(&mut self, trial: u64, row: Row) {
        let word = (trial / WORD_BITS) as usize;
        self.counted.resize(self.counted.len().max(word + 1), 0);
        self.counted[word] |= 1 << (trial % WORD_BITS);
        self.totals.add(row);
    }

    fn spoil(&mut self) {
        let sweep = self.uncounted.sweep.clone();
        *self = Self { is_spoiled: true, ..Self::new(sweep.id) };
        self.uncounted.sweep = sweep;
    }
}
