//! A rehearsal as people read it.

use loopyard_core::{RaceMetric, text};

use crate::{Document, PlaceRehearsal, Rehearsal};

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The end of a heading.
fn by(metric: RaceMetric) -> &'static str {
    match metric {
        RaceMetric::Ssr => "",
        RaceMetric::Reward => ", by mean reward",
        RaceMetric::Evoscore => ", by EvoScore",
    }
}

fn cost(share: Option<f64>) -> (&'static str, String) {
    ("Cost", share.map(|share| format!("{} of the whole on average", percent(share))).unwrap_or_default())
}

fn intervals(coverage: Option<f64>, metric: RaceMetric) -> (&'static str, String) {
    let figure = if metric == RaceMetric::Ssr { "rate" } else { "score" };
    let held = |share| format!("held the true {figure} of {} of the arms that were stopped", percent(share));
    ("Intervals", coverage.map(held).unwrap_or_default())
}

impl Rehearsal {
    /// Lays the rehearsal out.
    pub fn document(&self) -> Document {
        let trials = || self.runs.iter().map(|run| run.trials);
        let [fewest, most] = [trials().min(), trials().max()].map(Option::unwrap_or_default);
        let right = self.runs.iter().filter(|run| run.is_right).count();
        let tie = if self.best.len() > self.top as usize { " (some tie for the last place)" } else { "" };

        let mut document = Document::default();
        document.heading(format!(
            "The best {} of {} on {}, in {}{}",
            self.top,
            text::count(self.arms, "arm"),
            text::count(self.tasks, "task"),
            self.setting,
            by(self.metric)
        ));
        document.facts([
            (
                "Found",
                format!(
                    "in {right} of {} of the tasks ({})",
                    text::count(self.runs.len(), "order"),
                    percent(self.accuracy)
                ),
            ),
            (
                "Trials",
                format!(
                    "{} of {} on average, from {fewest} to {most}",
                    percent(self.share_of_trials),
                    self.all_trials
                ),
            ),
            cost(self.share_of_cost),
            intervals(self.interval_coverage, self.metric),
            ("Truly best", format!("{}{tie}", self.best.join(", "))),
        ]);
        for warning in &self.warnings {
            document.paragraph(warning);
        }
        document.legend(format!(
            "The rule was set for a risk of {}. The best are those on these tasks: whether they would be on others is what a report's pairs tell.",
            self.risk
        ));
        document
    }
}

impl PlaceRehearsal {
    /// Lays the rehearsal out.
    pub fn document(&self) -> Document {
        let trials = || self.runs.iter().map(|run| run.trials);
        let [fewest, most] = [trials().min(), trials().max()].map(Option::unwrap_or_default);
        let right = self.runs.iter().filter(|run| run.is_right).count();

        let mut document = Document::default();
        document.heading(format!(
            "Each of {} placed among the others, on {}, in {}{}",
            text::count(self.arms, "arm"),
            text::count(self.tasks, "task"),
            self.setting,
            by(self.metric)
        ));
        document.facts([
            (
                "Right",
                format!("in {right} of {} ({})", text::count(self.runs.len(), "run"), percent(self.accuracy)),
            ),
            (
                "Trials",
                format!("{} of an arm's on average, from {fewest} to {most}", percent(self.share_of_trials)),
            ),
            cost(self.share_of_cost),
            (
                "Places",
                format!(
                    "{:.1} in a range on average, and the likeliest was {:.1} off",
                    self.places_in_range, self.places_off
                ),
            ),
            intervals(self.interval_coverage, self.metric),
        ]);
        for warning in &self.warnings {
            document.paragraph(warning);
        }
        document.legend(format!(
            "The rule was set for a risk of {}. A run is right if its range holds the arm's true place, and the full \
             results tell the arm from no other in that range.",
            self.risk
        ));
        document
    }
}
