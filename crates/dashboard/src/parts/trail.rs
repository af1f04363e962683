//! The way from the list of sweeps to a page, and what a trial is called on it.

use loopyard_core::{Row, SweepStatus, TrialId, text};
use loopyard_report::Lead;

use crate::{address, failure::Failure, shell::Trail};

pub(crate) fn trial_id(trial: &str) -> Result<TrialId, Failure> {
    trial.parse().map_err(Failure::not_found)
}

pub(crate) fn trial_title(row: &Row) -> String {
    text::one_line(&format!("{} on {}", row.arm, row.task))
}

pub(crate) fn to_sweeps() -> Trail {
    vec![("Sweeps".into(), "/".into())]
}

pub(crate) fn to_sweep(sweep: &SweepStatus) -> Trail {
    [to_sweeps(), vec![(sweep.name.clone(), format!("/sweeps/{}", sweep.id))]].concat()
}

pub(crate) fn to_arm(sweep: &SweepStatus, row: &Row) -> Trail {
    let siblings = Lead { arm: Some(row.arm.clone()), setting: row.setting.clone(), ..Lead::default() };
    [to_sweep(sweep), vec![(row.arm.clone(), address::trials(sweep.id, &siblings))]].concat()
}

pub(crate) fn to_trial(sweep: &SweepStatus, trial: TrialId, row: &Row) -> Trail {
    [to_arm(sweep, row), vec![(row.task.clone(), format!("/trials/{trial}"))]].concat()
}
