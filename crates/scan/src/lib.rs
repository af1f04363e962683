//! Finds why a trial failed, and what in it looks like cheating.
//!
//! The rules and the causes need no model, and are worked out as each trial ends. A model can read the transcripts
//! later, in a sweep of its own.

mod causes;
mod claims;
pub mod model;
mod pattern;
mod rules;
mod scanner;
mod work;

pub use rules::suspicions;
pub use scanner::Scanner;
pub use work::Work;
