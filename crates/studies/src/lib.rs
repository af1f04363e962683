//! The one list of studies. The planner reads its loops, and each worker is handed its runners.

use loopyard_audit::{AUDIT, AuditRunner};
use loopyard_looparena::{CONTROLLED, FIXED, questions::ChoiceRunner};
use loopyard_python::PYTHON;
use loopyard_runtime::{
    Runners, StageRunner,
    loops::{IDLE, PREDICTIONS, REFERENCE, SOLO},
};
use loopyard_scan::Scanner;
use loopyard_swe_ci::{EVOLVE, EvolutionRunner, HISTORY};

/// Every loop and runner.
pub static RUNNERS: Runners = Runners {
    loops: &[&SOLO, &FIXED, &CONTROLLED, &EVOLVE, &AUDIT, &IDLE, &REFERENCE, &HISTORY, &PREDICTIONS, &PYTHON],
    trials: &[&AuditRunner, &EvolutionRunner, &StageRunner],
    measures: &[&AuditRunner, &Scanner],
    questions: &[&ChoiceRunner, &Scanner],
};
