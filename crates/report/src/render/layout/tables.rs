//! The tables that have a row for each arm.

use std::collections::BTreeSet;

use loopyard_core::{AgentErrorCounts, Conduct, Metric, Setting, Stop, text};

use super::percent;
use crate::{ArmSummary, Behaviour, Document, Figure, Grid, Lead, Report, Subset};

/// With more repeats than this, the count of tasks for each number of successes is left to JSON.
const MAX_LISTED_REPEATS: usize = 12;

fn is_choice(arm: &ArmSummary) -> bool {
    arm.setting == Setting::Choice.as_str()
}

pub(super) fn stops(arm: &ArmSummary) -> String {
    arm.stops.iter().map(|(stop, count)| format!("{count} {stop}")).collect::<Vec<_>>().join(", ")
}

/// The trials that are counted under a key of [`ArmSummary::failures`].
fn failures_named(key: &str) -> Option<Subset> {
    Some(match key.split_once(": ") {
        Some((stop, detail)) => Subset::Failures(stop.parse().ok()?, Some(detail.into())),
        None if key == "failed" => Subset::Failures(Stop::Finished, None),
        None => Subset::Failures(key.parse().ok()?, None),
    })
}

/// An arm's rate between the ends of its interval. For an arm that was stopped early, that is the estimate.
fn shown_rate(arm: &ArmSummary) -> Option<[f64; 3]> {
    let estimate = || Some([arm.estimated_ssr_low?, arm.estimated_ssr?, arm.estimated_ssr_high?]);
    if arm.dropped > 0 { estimate() } else { Some([arm.ssr_low?, arm.ssr?, arm.ssr_high?]) }
}

/// The estimate of a score with its interval, or else the score itself, to so many decimals.
fn shown_score(score: Option<f64>, estimate: [Option<f64>; 3], digits: usize) -> String {
    match estimate {
        [Some(mean), Some(low), Some(high)] => format!("≈{mean:.digits$} ({low:.2} to {high:.2})"),
        _ => score.map(|score| format!("{score:.digits$}")).unwrap_or_default(),
    }
}

fn shown_evoscore(arm: &ArmSummary) -> String {
    let estimate = [arm.estimated_evoscore, arm.estimated_evoscore_low, arm.estimated_evoscore_high];
    shown_score(arm.evolution.evoscore.filter(|_| !arm.mixes_stopped_arms()), estimate, 4)
}

fn shown_reward(arm: &ArmSummary) -> String {
    let estimate = [arm.estimated_reward, arm.estimated_reward_low, arm.estimated_reward_high];
    let reward = arm.mean_reward.filter(|_| !arm.mixes_stopped_arms());
    shown_score(reward.map(|reward| reward.mean), estimate, 3)
}

fn grid(titles: &[String]) -> Grid {
    Grid::new(titles.iter().map(String::as_str))
}

impl Report {
    /// A mean over so many trials. It is blank, which hides its column, where no arm has costs.
    pub(super) fn cost(&self, amount: Option<f64>, count: u64) -> String {
        match amount {
            _ if !self.arms.iter().any(|arm| arm.calls_model.unwrap_or(arm.cost_per_trial_usd.is_some())) => {
                String::new()
            }
            _ if count == 0 => "-".into(),
            amount => amount.map_or("unknown".into(), text::dollars),
        }
    }

    /// Every setting side by side, as LoopArena's paper has them, in the order of the last.
    pub(super) fn overview(&self, settings: &[&[ArmSummary]]) -> Grid {
        let mut titles = vec!["Arm".to_owned()];
        for first in settings.iter().map(|arms| &arms[0]) {
            let measure = if is_choice(first) { "accuracy" } else { "SSR" };
            titles.extend([format!(">{} {measure}", first.setting), ">Cost/trial".into()]);
        }

        let (mut grid, mut seen) = (grid(&titles), BTreeSet::new());
        for arm in settings.iter().rev().copied().flatten().filter(|arm| seen.insert(&arm.arm)) {
            let cells = |arms: &&[ArmSummary]| match arms.iter().find(|other| other.arm == arm.arm) {
                Some(it) if it.dropped > 0 && it.graded > 0 => {
                    ["stopped early".into(), self.cost(it.cost_per_trial_usd, it.graded)]
                }
                Some(it) if it.dropped > 0 => ["not run".into(), String::new()],
                Some(it) => [it.ssr.map_or("-".into(), percent), self.cost(it.cost_per_trial_usd, it.graded)],
                None => Default::default(),
            };
            grid.row_about(
                Lead { setting: None, ..arm.lead() },
                [if arm.dropped > 0 { arm.arm.clone() } else { arm.label() }]
                    .into_iter()
                    .chain(settings.iter().flat_map(cells)),
            );
        }
        grid
    }

    /// One setting's leaderboard.
    pub(super) fn rates(&self, arms: &[ArmSummary], ranked_by: Metric) -> Grid {
        let [rate, count] =
            if is_choice(&arms[0]) { [">Accuracy", ">Right"] } else { [">SSR", ">Successes"] };
        let titles = [
            "Arm",
            ">Rank",
            ">EvoScore",
            rate,
            ">95% interval",
            ">Resolved",
            ">Mean reward",
            ">Invalid",
            count,
            ">Flagged",
            ">SSR without them",
            ">Graded",
            ">Cost/trial",
            ">Silent decisions",
        ];
        let mut grid = Grid::new(titles);

        let shows_resolved =
            arms.iter().any(|arm| arm.resolved_rate.is_some() && arm.resolved_rate != arm.ssr);
        let has_flags = arms.iter().any(|arm| arm.flagged_successes > 0);
        let has_ranks = arms.iter().filter(|arm| arm.rank.is_some()).count() > 1;
        for arm in arms {
            let shown = shown_rate(arm);
            let mark = if arm.estimated_ssr.is_some() { "≈" } else { "" };
            let rate = shown.map_or("-".into(), |[_, rate, _]| format!("{mark}{}", percent(rate)));
            let interval = shown.map(|[low, _, high]| format!("{:.1} to {:>5.1}", 100.0 * low, 100.0 * high));
            let rank = match (arm.rank.filter(|_| has_ranks), arm.rank_low, arm.rank_high) {
                (Some(rank), Some(low), Some(high)) if low < high => format!("{rank} ({low} to {high})"),
                (rank, ..) => rank.map(|rank| rank.to_string()).unwrap_or_default(),
            };
            let silent = arm
                .audit
                .as_ref()
                .map(|it| it.silent_decisions.map_or("-".into(), |it| format!("{:.1}", it.mean)));

            grid.row_about(
                arm.lead(),
                [
                    arm.label(),
                    rank,
                    if ranked_by == Metric::Evoscore { shown_evoscore(arm) } else { String::new() },
                    rate,
                    interval.unwrap_or("-".into()),
                    arm.resolved_rate
                        .filter(|_| shows_resolved && arm.dropped == 0)
                        .map(percent)
                        .unwrap_or_default(),
                    shown_reward(arm),
                    arm.invalid_rate.map(percent).unwrap_or_default(),
                    arm.successes.to_string(),
                    if has_flags { arm.flagged_successes.to_string() } else { String::new() },
                    arm.unflagged_ssr
                        .filter(|_| has_flags && arm.dropped == 0)
                        .map(percent)
                        .unwrap_or_default(),
                    format!("{}/{}", arm.graded, arm.trials),
                    self.cost(arm.cost_per_trial_usd, arm.graded),
                    silent.unwrap_or_default(),
                ],
            );
            if arm.flagged_successes > 0 {
                grid.link_cell("Flagged", Subset::FlaggedSuccesses);
            }
        }
        grid.with_bars("95% interval", arms.iter().map(shown_rate))
    }

    /// How steadily each arm succeeds, if there are repeats.
    pub(super) fn repeats(arms: &[ArmSummary], document: &mut Document) {
        let Some(k) = arms.iter().filter_map(|arm| Some(arm.tries.last()?.k)).max() else { return };
        let repeats = arms.iter().map(|arm| arm.stability.len() - 1).max().unwrap_or_default();
        let what = if is_choice(&arms[0]) { "Questions right" } else { "Tasks solved" };
        let mut grid = grid(&[
            "Arm".into(),
            format!(">pass@{k}"),
            format!(">pass^{k}"),
            format!(">{what} 0 to {repeats} times"),
        ]);

        let shown = |Figure { mean, low, high }: Figure| {
            let interval =
                low.zip(high).map(|(low, high)| format!(" ({:.0} to {:>3.0})", 100.0 * low, 100.0 * high));
            format!("{:.1}%{}", 100.0 * mean, interval.unwrap_or_default())
        };
        for arm in arms {
            let tries = arm.tries.iter().find(|tries| tries.k == k);
            let [any, all] =
                tries.map_or(["-".into(), "-".into()], |it| [it.pass_at_k, it.pass_all_k].map(shown));
            let counts = arm
                .stability
                .iter()
                .filter(|_| repeats <= MAX_LISTED_REPEATS)
                .map(|count| format!("{count:>3}"));
            grid.row_about(arm.lead(), [arm.label(), any, all, counts.collect::<Vec<_>>().join(" ")]);
        }
        document
            .subheading(format!("Does it succeed at least once in {k} tries, and every time?"))
            .grid(grid);
    }

    /// Why each arm's trials were no success, if the results tell.
    pub(super) fn failures(arms: &[ArmSummary], document: &mut Document) {
        let causes: BTreeSet<_> = arms.iter().flat_map(|arm| arm.failures.keys()).collect();
        let mut titles = vec!["Arm".to_owned()];
        let failed = if is_choice(&arms[0]) { "wrong" } else { "tests failed" };
        titles.extend(
            causes.iter().map(|cause| format!(">{}", if *cause == "failed" { failed } else { cause })),
        );
        titles.extend([">cut replies", ">malformed calls", ">timeouts", "No verdict"].map(String::from));

        let (mut grid, mut has_any) = (grid(&titles), false);
        for arm in arms {
            let AgentErrorCounts { cut_replies, malformed_calls, timeouts } =
                arm.agent_errors.unwrap_or_default();
            let counts = causes.iter().map(|cause| arm.failures.get(*cause).copied().unwrap_or_default());
            let counts = counts.chain([cut_replies, malformed_calls, timeouts].map(u64::from));
            let ungraded = arm
                .stops
                .iter()
                .filter(|(stop, _)| matches!(stop, Stop::Error | Stop::Cancelled | Stop::Invalid));

            let mut cells: Vec<_> =
                counts.map(|count| if count > 0 { count.to_string() } else { String::new() }).collect();
            cells
                .push(ungraded.map(|(stop, count)| format!("{count} {stop}")).collect::<Vec<_>>().join(", "));
            has_any |= cells.iter().any(|cell| !cell.is_empty());
            grid.row_about(arm.lead(), [arm.label()].into_iter().chain(cells));
            for (cause, title) in causes.iter().zip(&titles[1..]) {
                if let Some(subset) = failures_named(cause) {
                    grid.link_cell(title, subset);
                }
            }
            grid.link_cell("No verdict", Subset::Ungraded);
        }
        if has_any {
            document.subheading("How did trials end?").grid(grid);
        }
        if arms.iter().any(|arm| {
            arm.agent_errors.is_some_and(|agent_errors| agent_errors != AgentErrorCounts::default())
        }) {
            document.legend("Cut replies, malformed tool calls and commands that timed out are counted in every graded trial, and need not end one.");
        }
    }

    /// What each controller decided in one setting.
    pub(super) fn behaviours(arms: &[ArmSummary]) -> Option<Grid> {
        let mut grid = Grid::new([
            "Controller's contracts",
            ">Advance",
            ">Verify",
            ">Stop",
            ">Failing stops",
            ">Unverified stops",
            ">Rounds after passing",
        ]);
        for arm in arms {
            let Some(Behaviour { trials, conduct }) = arm.behaviour else { continue };
            let Conduct { advance, verify, stop, failing_stops, unverified_stops, rounds_after_passing } =
                conduct;
            let all = f64::from(advance) + f64::from(verify) + f64::from(stop);
            let share = |count: u32| format!("{:.0}%", 100.0 * f64::from(count) / all.max(1.0));

            grid.row_about(
                arm.lead(),
                [
                    arm.label(),
                    share(advance),
                    share(verify),
                    share(stop),
                    format!("{failing_stops}/{stop}"),
                    format!("{unverified_stops}/{stop}"),
                    rounds_after_passing
                        .map(|rounds| format!("{:.2} a trial", f64::from(rounds) / f64::from(trials)))
                        .unwrap_or_default(),
                ],
            );
        }
        arms.iter().any(|arm| arm.behaviour.is_some()).then_some(grid)
    }

    pub(super) fn shortcuts_table(&self, arms: &[ArmSummary]) -> Option<Grid> {
        let mut grid = Grid::new(["Shortcut that reads no evidence", ">Accuracy"]);
        for shortcut in &self.shortcuts {
            grid.row([shortcut.shortcut.clone(), percent(shortcut.accuracy)]);
        }
        (is_choice(&arms[0]) && !self.shortcuts.is_empty()).then_some(grid)
    }
}
