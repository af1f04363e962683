//! Whether the order of the arms holds from one setting, or one agent, to another.

use std::collections::BTreeSet;

use loopyard_core::{Metric, Setting, text};

use super::{percent, some_of};
use crate::{
    Correlation, Document, Grid, Lead, Position, Report,
    render::html::{Axis, Dot, Scatter, chart::Chart},
};

const SCALE: &str = "1 is the same order, 0 no relation and -1 the reverse.";

impl Report {
    pub(super) fn between_settings(&self, document: &mut Document) {
        for correlation in &self.correlations {
            document.append(correlation.document());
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
        let cells: Vec<_> = arms
            .filter_map(|arm| Some((arm.pairing.as_ref()?, arm.ssr.filter(|_| arm.dropped == 0))))
            .collect();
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
    low.zip(high).map_or("none can be told".into(), |(low, high)| format!("{low:.4} to {high:.4}"))
}

/// How many reversed pairs are named.
const LEFT_OUT_BYTES: usize = 800;
const NAMED_PAIRS: usize = 5;

impl Correlation {
    /// Lays the correlation out.
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        document.heading(format!("Does {} rank the arms as {} does?", self.a, self.b));
        if self.positions.len() > 1 {
            document.chart(self.chart());
        }
        describe(self, &mut document);
        document
    }

    fn chart(&self) -> Chart {
        let dot = |Position { arm, a, b }: &Position| Dot {
            label: arm.clone(),
            x: [*a; 3],
            y: [*b; 3],
            is_filled: true,
            lead: Lead { arm: Some(arm.clone()), ..Lead::default() },
        };
        let axis = |metric, title: &str, figure: fn(&Position) -> f64| match metric {
            Metric::Ssr => {
                Axis::percent(&format!("Success rate in {title}"), self.positions.iter().map(figure))
            }
            Metric::Cost => Axis::dollars(title, self.positions.iter().map(figure)),
            _ => Axis::plain(title, self.positions.iter().map(figure)),
        };
        Chart::Scatter(Scatter {
            caption: format!(
                "Each ranked arm in {} against {}. Arms that are in the same order lie on a rising line.",
                self.a, self.b
            ),
            x: axis(self.metrics[0], &self.a, |position| position.a),
            y: axis(self.metrics[1], &self.b, |position| position.b),
            is_frontier: false,
            dots: self.positions.iter().map(dot).collect(),
        })
    }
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
    if let Some(reversed) = correlation.reversed_pairs {
        let interval = correlation.reversed_pairs_low.zip(correlation.reversed_pairs_high);
        let interval = interval.map_or("-".into(), |(low, high)| format!("{low} to {high}"));
        grid.row(["Reversed pairs".into(), format!("{reversed} of {}", arms * (arms - 1) / 2), interval]);
    }

    let basis = match (text::count(*arms, "ranked arm"), correlation.paired) {
        (arms, true) => format!("{arms} on {}", text::count(*tasks, "task")),
        (arms, false) if a == Setting::Choice.as_str() => format!("{arms} on {tasks} questions and tasks"),
        (arms, false) => format!("{arms} on {tasks} tasks, none of them on both sides"),
    };
    let mut words = match correlation.spearman {
        Some(_) => {
            document.grid(grid);
            format!("{SCALE} From {basis}.")
        }
        None => {
            format!("It cannot be told from {basis}. It takes three arms, whose figures differ on each side.")
        }
    };
    if let Some(saving) = correlation.cost_saving {
        let direction = if saving < 0.0 { "more" } else { "less" };
        words += &format!(" A trial of {a} costs {} {direction} than one of {b}.", percent(saving.abs()));
    }
    document.paragraph(words);
    if !correlation.left_out.is_empty() {
        document.paragraph(text::shorten(&correlation.left_out.join(" "), LEFT_OUT_BYTES));
    }

    let reversed: Vec<_> =
        correlation.reversed.iter().map(|[first, second]| format!("{first} and {second}")).collect();
    if (1..=NAMED_PAIRS).contains(&reversed.len()) {
        document.paragraph(format!(
            "Reversed, with the first ahead in {a}: {}.",
            some_of(&reversed, NAMED_PAIRS)
        ));
    }
}
