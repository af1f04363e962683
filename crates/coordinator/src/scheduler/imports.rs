//! Takes in results that were made elsewhere, as a sweep that has nothing to run.

use std::sync::Arc;

use loopyard_core::{Change, ControlEvent, Plan, Row, SweepId};

use super::{RequestError, Scheduler};

/// How many rows go into one journal entry, so that a page of entries stays small.
const ROWS_AN_ENTRY: usize = 100;

impl Scheduler {
    /// `id` is the one that a new sweep would get.
    pub(crate) fn import(
        &mut self,
        request: String,
        name: String,
        rows: &[Row],
        id: SweepId,
    ) -> Result<SweepId, RequestError> {
        if let Some(known) = self.control.requested(&request) {
            return Ok(known);
        }
        if name.trim().is_empty()
            || rows.is_empty()
            || rows.iter().any(|row| row.arm.is_empty() || row.task.is_empty())
        {
            return Err(RequestError::Invalid(
                "an import needs a name, and rows that each have an arm and a task".into(),
            ));
        }
        Plan::check_name(&name).map_err(|error| RequestError::Invalid(error.0))?;
        if let Some((number, flaw)) =
            (1..).zip(rows).find_map(|(number, row)| Some((number, row.flaw_of_counts()?)))
        {
            return Err(RequestError::Invalid(format!("row {number}: {flaw}")));
        }

        self.emit(id, Change::Submitted(Arc::new(Plan { name: name.clone(), ..Plan::default() })));
        for rows in rows.chunks(ROWS_AN_ENTRY) {
            self.emit(id, Change::Imported { rows: rows.to_vec() });
        }
        self.emit(id, Change::Finished);
        self.emit_control(ControlEvent::Registered { sweep: id, name, request, submitter: String::new() });
        Ok(id)
    }
}
