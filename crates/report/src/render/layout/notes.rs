//! What a reader must know beside a report's figures.

use std::collections::BTreeMap;

use loopyard_core::{Prepared, Rules, Stop, text};

use super::percent;
use crate::{ArmSummary, Report, Savings, analysis::pairs::MAX_ARMS};

/// For how many arms the best and the worst case are told. JSON has every arm's.
const LISTED_GAPS: usize = 10;

impl Report {
    pub(super) fn notes(&self) -> Vec<String> {
        let unranked = self.arms.iter().any(|arm| arm.role.is_some());
        let unranked =
            unranked.then(|| "An unranked arm has no controller, and is shown for reference.".to_owned());
        let gaps = self
            .arms
            .iter()
            .filter(|arm| arm.lacking() > 0 && arm.dropped == 0 && arm.graded > 0 && !arm.is_audit)
            .map(|arm| {
                let (worst, best) = (percent(arm.ssr_worst), percent(arm.ssr_best));
                format!(
                    "With its ungraded trials, {} in {} could be anywhere from {worst} to {best}.",
                    arm.arm, arm.setting
                )
            });

        let notes = [
            (!self.datasets.is_empty())
                .then(|| format!("The tasks are from {}.", self.datasets.join(" and "))),
            self.rescoring(),
            self.unsound(),
            unranked,
            self.baselines(),
            self.uncompared(),
            self.spending(),
            self.irregularities(),
            self.incompleteness(),
        ];
        notes.into_iter().flatten().chain(gaps.take(LISTED_GAPS)).collect()
    }

    /// Which arms were stopped early, and what that saved.
    pub(super) fn stopping(&self) -> Option<String> {
        let Savings { trials, share, cost_usd } = self.savings?;
        let cost =
            cost_usd.filter(|cost| *cost > 0.0).map(|cost| format!(" and about {}", text::dollars(cost)));
        let estimates = self.arms.iter().any(|arm| arm.estimated_ssr.is_some()).then_some(
            " A figure with ≈ is an estimate, from the tasks that were run, of that on them all. Its interval is for \
             these tasks alone, so it can be narrower than a finished arm's.",
        );
        let mixtures = self.arms.iter().any(ArmSummary::mixes_stopped_arms).then_some(
            " A group that mixes a stopped arm with others has no rate, since its best arms ran the most trials.",
        );
        Some(format!(
            "Stopping {} early saved {} ({:.0}%){}.{}{} An arm that was stopped has no rank, and is in no pair or correlation.",
            text::count(self.names(|arm| arm.dropped > 0).len(), self.noun()),
            text::count(trials, "trial"),
            100.0 * share,
            cost.unwrap_or_default(),
            estimates.unwrap_or_default(),
            mixtures.unwrap_or_default(),
        ))
    }

    fn rescoring(&self) -> Option<String> {
        let policy = self.rules.policy.map(|policy| {
            format!("Tasks whose tests have categories are scored by the policy {policy}. Costs and the controllers' stops stay as the trials were run.")
        });
        let released = self.rules.as_released.then(|| {
            "As in LoopArena's released code, running out of turns is forgiven, and an overflow has no verdict.".into()
        });
        let Rules { reward, pass_at, .. } = &self.rules;
        let rewards = (reward.is_some() || pass_at.is_some()).then(|| {
            let name = reward.as_ref().map_or("its reward".into(), |name| format!("its reward `{name}`"));
            format!("A trial that has rewards passes if {name} is {} or more.", pass_at.unwrap_or(1.0))
        });
        policy.into_iter().chain(released).chain(rewards).reduce(|all, more| format!("{all} {more}"))
    }

    fn unsound(&self) -> Option<String> {
        let trials: u64 =
            self.arms.iter().filter_map(|arm| arm.exceptions.get(Prepared::UNSOUND_EXCEPTION)).sum();
        (trials > 0).then(|| {
            format!(
                "The rates count {} of unsound tasks, whose solution fails or which pass if nothing is done.",
                text::count(trials, "trial")
            )
        })
    }

    fn uncompared(&self) -> Option<String> {
        let has_too_many =
            self.arms.chunk_by(|a, b| a.setting == b.setting).any(|arms| arms.len() > MAX_ARMS);
        has_too_many.then(|| format!("More than {MAX_ARMS} in one setting are not compared two by two, so their ranks show nothing."))
    }

    fn baselines(&self) -> Option<String> {
        match self.names(ArmSummary::is_baseline) {
            names if names.is_empty() => None,
            names if names == self.names(|_| true) => Some(
                "These arms call no model. They are baselines, or patches that were made elsewhere.".into(),
            ),
            names => Some(format!("These arms are baselines, which call no model: {}.", names.join(", "))),
        }
    }

    fn spending(&self) -> Option<String> {
        let pays = |arm: &&ArmSummary| arm.calls_model != Some(false) || arm.billed_usd != Some(0.0);
        let paying: Vec<_> = self.arms.iter().filter(pays).collect();
        let billed = paying.iter().filter_map(|arm| arm.billed_usd).reduce(|a, b| a + b)?;
        let unpriced: u64 = paying.iter().map(|arm| arm.unpriced_calls).sum();

        let unknown = match unpriced {
            0 if paying.iter().all(|arm| arm.billed_usd.is_some()) => String::new(),
            0 => ", and an unknown amount more".into(),
            calls => format!(", and an unknown amount for {}", text::count(calls, "call")),
        };
        Some(format!(
            "Costs are at list price with no caching. Really billed, with cache prices and lost attempts: {}{unknown}.",
            text::dollars(billed)
        ))
    }

    fn irregularities(&self) -> Option<String> {
        let mut counts = BTreeMap::<&str, u64>::new();
        for arm in &self.arms {
            *counts.entry("protected files were changed, and restored for grading").or_default() +=
                arm.tampered;
            for (exception, count) in &arm.exceptions {
                *counts.entry(exception).or_default() += count;
            }
        }

        let found = counts.iter().filter(|(_, count)| **count > 0);
        let found: Vec<_> =
            found.map(|(what, count)| format!("{what} ({})", text::count(*count, "trial"))).collect();
        (!found.is_empty()).then(|| format!("Exceptions: {}.", found.join("; ")))
    }

    fn incompleteness(&self) -> Option<String> {
        let ungraded: u64 = self.arms.iter().map(ArmSummary::lacking).sum();
        let count = |stop| {
            Some(self.arms.iter().filter_map(|arm| arm.stops.get(&stop)).sum::<u64>()).filter(|it| *it > 0)
        };
        let causes = [
            count(Stop::Error).map(|errors| {
                format!(" The infrastructure, a task's own script or a loop's code failed in {errors}, which counts against no model.")
            }),
            count(Stop::Invalid).map(|invalid| {
                format!(" A control of the audit failed in {invalid}, and such a run is not scored.")
            }),
        ];
        let cause: String = causes.into_iter().flatten().collect();
        (ungraded > 0).then(|| {
            format!(
                "Incomplete: the rates leave out {} with no verdict.{cause}",
                text::count(ungraded, "trial")
            )
        })
    }
}
