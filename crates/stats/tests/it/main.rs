//! The statistics against SciPy and statsmodels, and in simulated sweeps.

#![allow(clippy::unwrap_used)]

mod history;
mod places;
mod race;
mod reference;
mod scores;
mod simulation;
