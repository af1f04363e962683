//! Which tasks tell the arms apart, and which tell nothing.

use loopyard_core::text;

use super::some_of;
use crate::{Document, Grid, Lead, SettingSummary, render::html::chart::Chart};

/// How many tasks each list names. The report's JSON has more.
const NAMED: usize = 5;

impl SettingSummary {
    pub(super) fn lay_out_tasks(&self, arms: usize, document: &mut Document) {
        let (noun, title) = if self.is_choice() { ("question", "Question") } else { ("task", "Task") };
        if self.tasks < 2 {
            return;
        }
        document.subheading(format!("Which {noun}s matter?"));

        let listed = |ids: &[String]| {
            if ids.is_empty() {
                "none".into()
            } else {
                format!("{}: {}", text::count(ids.len(), noun), some_of(ids, NAMED))
            }
        };
        document.facts([
            ("Never solved", listed(&self.unsolved)),
            ("Always solved", listed(&self.always_solved)),
        ]);

        if !self.separating.is_empty() && arms > 1 {
            let mut grid =
                Grid::new([&format!("{title} that separates the arms"), ">Better half", ">Worse half"]);
            for it in self.separating.iter().take(NAMED) {
                let lead = Lead {
                    arm: None,
                    setting: Some(self.setting.clone()),
                    task: Some(it.task.clone()),
                    subset: None,
                };
                let [better, worse] =
                    [it.better_half, it.worse_half].map(|rate| format!("{:.0}%", 100.0 * rate));
                grid.row_about(lead, [it.task.clone(), better, worse]);
            }
            document.grid(grid);
        }
        if let Some(grid) = &self.grid {
            document.chart(Chart::Tasks(self.setting.clone(), grid.clone()));
        }
    }
}
