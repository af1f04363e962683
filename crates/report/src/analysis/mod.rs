//! Turns rows into figures. Nothing here knows how a figure is shown.

pub(crate) mod additions;
pub(crate) mod agents;
pub(crate) mod aggregator;
pub(crate) mod arm;
pub(crate) mod audits;
pub(crate) mod baseline;
pub(crate) mod behaviour;
pub(crate) mod comparison;
pub(crate) mod correlation;
pub(crate) mod effects;
pub(crate) mod evolution;
pub(crate) mod figure;
pub(crate) mod group;
pub(crate) mod history;
pub(crate) mod makeup;
pub(crate) mod pairing;
pub(crate) mod pairs;
pub(crate) mod rehearsal;
pub(crate) mod savings;
pub(crate) mod score;
pub(crate) mod setting;
pub(crate) mod standings;
pub(crate) mod stopped;
pub(crate) mod summary;
pub(crate) mod totals;
