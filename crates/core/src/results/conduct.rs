//! How a controller behaved in one trial.

use serde::{Deserialize, Serialize};

use crate::{Record, RoundRecord, Verdict};

/// A controller's contracts, and what the tests said of the work that they were about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conduct {
    /// Its contracts to advance.
    pub advance: u32,
    /// Its contracts to verify.
    pub verify: u32,
    /// Its contracts to stop, of which each stage has at most one.
    pub stop: u32,
    /// The stops that sent work to be graded which then failed.
    pub failing_stops: u32,
    /// The stops with no contract to verify earlier in their stage.
    pub unverified_stops: u32,
    /// The rounds that came after their stage's work first passed. It is known if each round was graded.
    pub rounds_after_passing: Option<u32>,
}

impl Conduct {
    /// The conduct that a record shows, if it holds every round.
    pub fn of(record: &Record, rounds_are_graded: bool) -> Option<Self> {
        let mut conduct = Self { rounds_after_passing: rounds_are_graded.then_some(0), ..Self::default() };
        // After a regrade, the stages beyond one that now fails have no grade, and do not count.
        for (stage, grade) in record.stages.iter().map_while(|stage| Some((stage, stage.grade.as_ref()?))) {
            if stage.history.len() != stage.rounds as usize {
                return None;
            }
            conduct.add(&stage.history, grade.verdict);
        }
        Some(conduct)
    }

    fn add(&mut self, rounds: &[RoundRecord], verdict: Verdict) {
        let count = |action| rounds.iter().filter(|round| round.action == action).count() as u32;
        let (verify, stop) = (count("verify"), count("stop"));

        self.advance += count("advance");
        self.verify += verify;
        self.stop += stop;
        self.failing_stops += if verdict == Verdict::Failed { stop } else { 0 };
        self.unverified_stops += if verify == 0 { stop } else { 0 };

        let verdicts: Option<Vec<_>> =
            rounds.iter().map(|round| Some(round.grade.as_ref()?.verdict)).collect();
        let after_passing =
            verdicts.map(|all| all.into_iter().skip_while(|it| *it == Verdict::Failed).skip(1).count());
        self.rounds_after_passing =
            self.rounds_after_passing.zip(after_passing).map(|(sum, more)| sum + more as u32);
    }
}
