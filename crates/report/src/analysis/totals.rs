//! The sums of one sweep's rows, which can be added to in any order, stored, and added to again.

use loopyard_core::{Query, Row};
use serde::{Deserialize, Serialize};

use crate::Aggregator;

/// The fewest rows between two compactions.
const LEAST_ROWS: usize = 1 << 16;

/// An aggregator for the query that filters, regroups and scores nothing anew.
#[derive(Clone, Serialize, Deserialize)]
pub struct Totals {
    aggregator: Aggregator,
    /// How many more rows it takes before it sums each task's trials.
    room: usize,
}

impl Default for Totals {
    fn default() -> Self {
        Self { aggregator: Aggregator::new(Query::default()), room: LEAST_ROWS }
    }
}

impl Totals {
    /// Whether a query takes a sweep's rows as they are.
    pub fn can_answer(query: &Query) -> bool {
        *query == Query { sweeps: query.sweeps.clone(), ..Query::default() }
    }

    /// Adds a trial's row.
    pub fn add(&mut self, row: Row) {
        self.aggregator.add(row, "");
        self.room = self.room.saturating_sub(1);
        if self.room == 0 {
            self.room = (self.aggregator.compact() / 2).max(LEAST_ROWS);
        }
    }
}

impl From<Totals> for Aggregator {
    fn from(totals: Totals) -> Self {
        totals.aggregator
    }
}
