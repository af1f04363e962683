//! Stored outcomes. This is the one folder that knows each study's figures.

pub(crate) mod audit;
pub(crate) mod conduct;
pub(crate) mod ending;
pub(crate) mod evidence;
pub(crate) mod evolution;
pub(crate) mod findings;
pub(crate) mod outcome;
pub(crate) mod query;
pub(crate) mod record;
pub(crate) mod round_row;
pub(crate) mod row;
pub(crate) mod rules;
mod rulings;
pub(crate) mod suspicion;
pub(crate) mod tally;
pub(crate) mod traffic;
pub(crate) mod window;
