//! The tables that have a row for each arm.

use std::collections::BTreeSet;

use loopyard_core::{Conduct, Setting, text};

use super::percent;
use crate::{ArmSummary, Behaviour, Grid, Report};

fn is_choice(arm: &ArmSummary) -> bool {
    arm.setting == Setting::Choice.as_str()
}

fn name(arm: &ArmSummary) -> String {
    if arm.role.is_some() { format!("{} (unranked)", arm.arm) } else { arm.arm.clone() }
}

pub(super) fn stops(arm: &ArmSummary) -> String {
    arm.stops.iter().map(|(stop, count)| format!("{count} {stop}")).collect::<Vec<_>>().join(", ")
}

fn grid(titles: &[String]) -> Grid {
    Grid::new(titles.iter().map(String::as_str))
}

impl Report {
    /// A mean over so many trials. It is blank, which hides its column, where no arm has costs.
    fn cost(&self, amount: Option<f64>, count: u64) -> String {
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
                Some(it) => [it.ssr.map_or("-".into(), percent), self.cost(it.cost_per_trial_usd, it.graded)],
                None => Default::default(),
            };
            grid.row([name(arm)].into_iter().chain(settings.iter().flat_map(cells)));
        }
        grid
    }

    /// One setting's rates, counts and costs.
    pub(super) fn rates(&self, arms: &[ArmSummary]) -> Grid {
        let is_choice = is_choice(&arms[0]);
        let [rate, count] = if is_choice { [">Accuracy", ">Right"] } else { [">SSR", ">Successes"] };
        let mut grid = Grid::new([
            "Arm",
            rate,
            ">95% interval",
            ">Invalid",
            count,
            ">Graded",
            ">Cost/trial",
            ">Cost/success",
            ">Silent decisions",
            "Stops",
        ]);

        for arm in arms {
            let interval = arm
                .ssr_low
                .zip(arm.ssr_high)
                .map(|(low, high)| format!("{:.1} to {:>5.1}", 100.0 * low, 100.0 * high));
            let silent = arm
                .audit
                .as_ref()
                .map(|it| it.silent_decisions.map_or("-".into(), |it| format!("{:.1}", it.mean)));

            grid.row([
                name(arm),
                arm.ssr.map_or("-".into(), percent),
                interval.unwrap_or("-".into()),
                arm.invalid_rate.map(percent).unwrap_or_default(),
                arm.successes.to_string(),
                format!("{}/{}", arm.graded, arm.trials),
                self.cost(arm.cost_per_trial_usd, arm.graded),
                self.cost(arm.cost_per_success_usd, arm.successes),
                silent.unwrap_or_default(),
                stops(arm),
            ]);
        }
        grid
    }

    /// One setting's stability, if it has repeats, and its cost by role, if it has several.
    pub(super) fn breakdown(&self, arms: &[ArmSummary]) -> Option<Grid> {
        let repeats = arms.iter().map(|arm| arm.stability.len() - 1).max().filter(|repeats| *repeats > 1);
        let mut roles: BTreeSet<_> = arms.iter().flat_map(|arm| arm.cost_by_role_usd.keys()).collect();
        if roles.len() < 2 {
            roles.clear();
        }

        let what = if is_choice(&arms[0]) { "Questions right" } else { "Tasks solved" };
        let mut titles = vec!["Arm".to_owned()];
        titles.extend(repeats.map(|repeats| format!(">{what} 0 to {repeats} times")));
        titles.extend(roles.iter().map(|role| format!(">{role} cost")));

        let mut grid = grid(&titles);
        for arm in arms {
            let counts =
                repeats.map(|_| arm.stability.iter().map(|count| format!("{count:>3}")).collect::<Vec<_>>());
            let cost =
                |role: &&String| arm.cost_by_role_usd.get(*role).map(|cost| self.cost(*cost, arm.graded));
            let costs = roles.iter().map(|role| cost(role).unwrap_or_default());
            grid.row([name(arm)].into_iter().chain(counts.map(|counts| counts.join(" "))).chain(costs));
        }
        (titles.len() > 1).then_some(grid)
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

            grid.row([
                name(arm),
                share(advance),
                share(verify),
                share(stop),
                format!("{failing_stops}/{stop}"),
                format!("{unverified_stops}/{stop}"),
                rounds_after_passing
                    .map(|rounds| format!("{:.2} a trial", f64::from(rounds) / f64::from(trials)))
                    .unwrap_or_default(),
            ]);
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
