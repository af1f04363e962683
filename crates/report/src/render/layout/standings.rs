//! A sweep's arms on its leaderboard, as people read them.

use loopyard_core::Metric;

use super::{percent, some_of};
use crate::{Document, Grid, Lead, Placement, Standings, TIE};

/// The short report has the board's leaders, and so many arms on either side of each newcomer's range.
const NEIGHBOURS: usize = 3;

const NAMED_ARMS: usize = 5;

const LEGEND: &str = "Every score is on this sweep's tasks. One with ≈ is an estimate, from the tasks that were run. Each \
                      new arm is placed among the leaderboard's own arms alone.";

impl Standings {
    /// A sentence for each of the first newcomers.
    pub(super) fn sentences(&self) -> Vec<String> {
        self.newcomers.iter().take(NAMED_ARMS).map(|newcomer| self.sentence(newcomer)).collect()
    }

    fn sentence(&self, newcomer: &Placement) -> String {
        let Placement { arm, place, place_low, place_high, is_among_ties, .. } = newcomer;
        let opening = if newcomer.has_ended { "" } else { "So far, " };
        let all = self.board.len() + 1;
        let figure = match self.metric {
            Metric::Evoscore => "EvoScore",
            Metric::Reward => "mean reward",
            _ => "success rate",
        };
        let score = match self.interval(newcomer) {
            Some(interval) => format!("about {} ({interval})", self.shown(newcomer.score)),
            None => self.shown(newcomer.score),
        };
        let score = format!("Its {figure} on all the tasks is {score}.");

        if place_low == place_high {
            return format!("{opening}{arm} takes place {place} of {all} on the leaderboard. {score}");
        }
        let ties = if *is_among_ties {
            " A full run would show no difference from the arms in that range."
        } else {
            ""
        };
        format!(
            "{opening}{arm} takes a place from {place_low} to {place_high} of {all} on the leaderboard, most likely {place}.{ties} {score}"
        )
    }

    fn shown(&self, score: f64) -> String {
        if self.metric == Metric::Ssr { percent(score) } else { format!("{score:.3}") }
    }

    fn interval(&self, &Placement { score_low: low, score_high: high, .. }: &Placement) -> Option<String> {
        (low < high).then(|| match self.metric {
            Metric::Ssr => format!("{:.1} to {:.1}", 100.0 * low, 100.0 * high),
            _ => format!("{low:.3} to {high:.3}"),
        })
    }

    /// Lays out the board with the newcomers in it. Unless it `is_whole`, the arms that are far from them are left out.
    pub(super) fn lay_out(&self, is_whole: bool, document: &mut Document) {
        let title = match self.metric {
            Metric::Evoscore => ">EvoScore",
            Metric::Reward => ">Mean reward",
            _ => ">SSR",
        };
        let mut grid = Grid::new(["Arm", ">Place", title, ">Interval"]);
        let is_near = |index: usize| {
            let is_beside = |it: &Placement| {
                index + 1 + NEIGHBOURS >= it.place_low && index + 1 < it.place_high + NEIGHBOURS
            };
            is_whole || index < NEIGHBOURS || self.newcomers.iter().any(is_beside)
        };

        for index in 0..=self.board.len() {
            for newcomer in self.newcomers.iter().filter(|it| it.place == index + 1) {
                let lead = Lead { arm: Some(newcomer.arm.clone()), ..Lead::default() };
                grid.row_about(lead, self.cells(newcomer));
            }
            match self.board.get(index) {
                Some(entry) if is_near(index) => {
                    grid.row([
                        entry.arm.clone(),
                        self.place_of(entry.score).to_string(),
                        self.shown(entry.score),
                        String::new(),
                    ]);
                }
                Some(_) if is_near(index - 1) => grid.row(["…", "", "", ""].map(String::from)),
                _ => {}
            }
        }

        document
            .subheading(format!("The leaderboard of {}", self.sources.join(" and ")))
            .grid(grid)
            .legend(LEGEND);
        if !self.left_out.is_empty() {
            document.paragraph(format!(
                "The leaderboard leaves out the arms that stopped early or lack too many verdicts: {}.",
                some_of(&self.left_out, NAMED_ARMS)
            ));
        }
    }

    /// The place of one of the board's arms. Several newcomers are each placed alone, so only a single one moves it down.
    fn place_of(&self, score: f64) -> usize {
        let newcomer = self.newcomers.iter().filter(|_| self.newcomers.len() == 1).map(|it| it.score);
        let others = self.board.iter().map(|entry| entry.score).chain(newcomer);
        1 + others.filter(|other| *other > score + TIE).count()
    }

    fn cells(&self, newcomer: &Placement) -> [String; 4] {
        let Placement { arm, place, place_low, place_high, score, .. } = newcomer;
        let interval = self.interval(newcomer);
        let mark = if interval.is_some() { "≈" } else { "" };
        let range =
            if place_low < place_high { format!(" ({place_low} to {place_high})") } else { String::new() };
        [
            format!("{arm} (new)"),
            format!("{place}{range}"),
            format!("{mark}{}", self.shown(*score)),
            interval.unwrap_or_default(),
        ]
    }
}
