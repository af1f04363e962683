//! Whether the order of the arms holds from one setting, or one agent, to another.

use std::collections::BTreeSet;

use loopyard_core::{Setting, text};

use super::percent;
use crate::{Correlation, Document, Grid, Report};

const SCALE: &str = "1 is the same order, 0 no relation and -1 the reverse.";

impl Report {
    pub(super) fn between_settings(&self, document: &mut Document) {
        for correlation in &self.correlations {
            document.heading(format!("Does {} rank the arms as {} does?", correlation.a, correlation.b));
            describe(correlation, document);
        }
    }

    pub(super) fn between_agents(&self, document: &mut Document) {
        for correlations in self.agent_correlations.chunk_by(|a, b| a.setting == b.setting) {
            let setting = &correlations[0].setting;
            let mut grid = Grid::new([
                "Agents",
                ">Controllers",
                ">Spearman",
                "95% interval",
                ">Kendall's tau-b",
                "95% interval",
            ]);
            let cells = |value: Option<f64>, low, high| {
                value.map_or(["-".into(), "-".into()], |value| [format!("{value:.4}"), interval(low, high)])
            };
            for it in correlations.iter().map(|it| &it.correlation) {
                let spearman = cells(it.spearman, it.spearman_low, it.spearman_high);
                let kendall = cells(it.kendall, it.kendall_low, it.kendall_high);
                grid.row(
                    [[format!("{} and {}", it.a, it.b), it.arms.to_string()], spearman, kendall].concat(),
                );
            }

            document.heading(format!("Does the controllers' ranking hold across agents, in {setting}?"));
            document.grid(self.matrix(setting)).grid(grid);
            document.paragraph(format!(
                "{SCALE} It takes three controllers, whose rates differ with each agent."
            ));
        }
    }

    /// The SSR of each controller with each agent.
    fn matrix(&self, setting: &str) -> Grid {
        let arms = self.arms.iter().filter(|arm| arm.setting == setting);
        let cells: Vec<_> = arms.filter_map(|arm| Some((arm.pairing.as_ref()?, arm.ssr))).collect();
        let agents: BTreeSet<_> = cells.iter().map(|(place, _)| &place.agent).collect();

        let titles: Vec<_> = agents.iter().map(|agent| format!(">SSR with {agent}")).collect();
        let mut grid = Grid::new(["Controller"].into_iter().chain(titles.iter().map(String::as_str)));
        let mut seen = BTreeSet::new();
        for controller in cells.iter().map(|(place, _)| &place.controller).filter(|it| seen.insert(*it)) {
            let rate = |agent: &&String| {
                let cell =
                    cells.iter().find(|(place, _)| (&place.controller, &place.agent) == (controller, agent));
                cell.and_then(|(_, rate)| *rate).map_or("-".into(), percent)
            };
            grid.row([controller.clone()].into_iter().chain(agents.iter().map(rate)));
        }
        grid
    }
}

fn interval(low: Option<f64>, high: Option<f64>) -> String {
    low.zip(high).map_or("too few tasks to tell".into(), |(low, high)| format!("{low:.4} to {high:.4}"))
}

fn describe(correlation: &Correlation, document: &mut Document) {
    let Correlation { a, b, arms, tasks, .. } = correlation;
    let mut grid = Grid::new(["Measure", ">Value", "95% interval"]);
    let mut coefficient = |name: &str, value: Option<f64>, low, high| {
        if let Some(value) = value {
            grid.row([name.to_owned(), format!("{value:.4}"), interval(low, high)]);
        }
    };
    coefficient("Spearman", correlation.spearman, correlation.spearman_low, correlation.spearman_high);
    coefficient("Kendall's tau-b", correlation.kendall, correlation.kendall_low, correlation.kendall_high);

    let basis = match (text::count(*arms, "ranked arm"), correlation.paired) {
        (arms, true) => format!("{arms} on {}", text::count(*tasks, "task")),
        (arms, false) if a == Setting::Choice.as_str() => format!("{arms} on {tasks} questions and tasks"),
        (arms, false) => format!("{arms} on {tasks} tasks, none of them in both settings"),
    };
    let mut words = match correlation.spearman {
        Some(_) => {
            document.grid(grid);
            format!("{SCALE} From {basis}.")
        }
        None => format!(
            "It cannot be told from {basis}. It takes three arms, whose rates differ in each setting."
        ),
    };
    if let Some(saving) = correlation.cost_saving {
        let direction = if saving < 0.0 { "more" } else { "less" };
        words += &format!(" A trial of {a} costs {} {direction} than one of {b}.", percent(saving.abs()));
    }
    document.paragraph(words);
}
