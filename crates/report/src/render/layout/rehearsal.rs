//! A rehearsal as people read it.

use loopyard_core::text;

use crate::{Document, Rehearsal};

impl Rehearsal {
    /// Lays the rehearsal out.
    pub fn document(&self) -> Document {
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let trials = || self.runs.iter().map(|run| run.trials);
        let [fewest, most] = [trials().min(), trials().max()].map(Option::unwrap_or_default);
        let right = self.runs.iter().filter(|run| run.is_right).count();
        let tie = if self.best.len() > self.top as usize { " (some tie for the last place)" } else { "" };

        let mut document = Document::default();
        document.heading(format!(
            "The best {} of {} on {}, in {}",
            self.top,
            text::count(self.arms, "arm"),
            text::count(self.tasks, "task"),
            self.setting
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
            (
                "Cost",
                self.share_of_cost
                    .map(|share| format!("{} of the whole on average", percent(share)))
                    .unwrap_or_default(),
            ),
            (
                "Intervals",
                self.interval_coverage
                    .map(|share| {
                        format!("held the true rate of {} of the arms that were stopped", percent(share))
                    })
                    .unwrap_or_default(),
            ),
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
