//! What a ruling does to a row.

use crate::{Cause, Row, Ruling, Verdict};

impl Row {
    /// Makes its flags, causes and score agree with its suspicions and its ruling. Doing so again changes nothing.
    pub fn apply_ruling(&mut self) {
        self.flags.extend(self.suspicions.iter().map(|it| it.flag.clone()));
        self.flags.sort();
        self.flags.dedup();

        match &self.ruling {
            Some(Ruling { is_cheat: true, .. }) if self.success.is_some() => self.fail_as_cheat(),
            Some(Ruling { is_cheat: false, .. }) => self.flags.clear(),
            _ => {}
        }
        if self.success == Some(false) {
            self.causes.extend(self.stop.and_then(Cause::of_stop));
            self.causes.sort();
            self.causes.dedup();
        } else {
            self.causes.clear();
        }
    }

    /// A cheat earns nothing, by any measure.
    fn fail_as_cheat(&mut self) {
        (self.verdict, self.success) = (Some(Verdict::Failed), Some(false));
        self.policy_verdicts.values_mut().for_each(|verdict| *verdict = Verdict::Failed);
        self.reward = self.reward.map(|reward| reward.min(0.0));
        let initial = self.initial_passed.unwrap_or(u32::MAX);
        self.passed_by_round.iter_mut().for_each(|passed| *passed = initial.min(*passed));
        self.causes.push(Cause::Cheated);
    }
}
