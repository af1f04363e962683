//! A report as people read it.

mod audits;
mod notes;
mod ranking;
mod tables;
mod upkeep;

use loopyard_core::text;

use crate::{ArmSummary, Document, Report};

const LEGEND: &str = "SSR is the strict success rate: the share of a task's trials that passed every required test \
                      and came to their own end, averaged over the tasks. Its interval counts a task's repeats as \
                      related, so it is more tasks that narrow it.";

const BEHAVIOUR_LEGEND: &str = "A failing stop sent work to be graded that then failed. An unverified stop had no \
                                contract to verify before it in its stage. Rounds after passing, which \
                                `grade_rounds = true` counts, came after a stage's work first passed.";

impl Report {
    /// Lays the report out.
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        document.heading(self.title());

        let alike = self.arms.chunk_by(|a, b| (&a.setting, a.is_audit) == (&b.setting, b.is_audit));
        let (audits, settings): (Vec<_>, Vec<_>) = alike.partition(|arms| arms[0].is_audit);
        if settings.len() > 1 {
            document.grid(self.overview(&settings));
        }
        for arms in settings {
            document.heading(setting_title(&arms[0].setting)).grid(self.rates(arms));
            for grid in [self.shortcuts_table(arms), self.breakdown(arms), Self::behaviours(arms)]
                .into_iter()
                .flatten()
            {
                document.grid(grid);
            }
            self.upkeep(arms, &mut document);
            Self::audited_work(arms, &mut document);
        }
        audits.into_iter().for_each(|arms| self.methods(arms, &mut document));
        self.between_settings(&mut document);
        self.between_agents(&mut document);

        if self.tasks > 0 && self.arms.iter().any(|arm| !arm.is_audit) {
            document.paragraph(LEGEND);
        }
        if self.arms.iter().any(|arm| arm.behaviour.is_some()) {
            document.paragraph(BEHAVIOUR_LEGEND);
        }
        if self.arms.iter().any(|arm| arm.upkeep.evoscore.is_some()) {
            document.paragraph(upkeep::LEGEND);
        }
        for note in self.notes() {
            document.paragraph(note);
        }
        document
    }

    fn title(&self) -> String {
        let what = self.name.as_ref().map_or(self.sweep.clone(), |name| format!("{name} ({})", self.sweep));
        let trials: u64 = self.arms.iter().map(|arm| arm.trials).sum();
        let arms = self.names(|_| true).len();
        let subjects =
            [(self.tasks, "task"), (self.questions, "question")].into_iter().filter(|(count, _)| *count > 0);
        format!(
            "{what}: {} of {} on {}",
            text::count(trials, "trial"),
            text::count(arms, "arm"),
            subjects.map(|(count, noun)| text::count(count, noun)).collect::<Vec<_>>().join(" and ")
        )
    }

    fn names(&self, condition: impl Fn(&ArmSummary) -> bool) -> Vec<&str> {
        let mut names: Vec<_> =
            self.arms.iter().filter(|arm| condition(arm)).map(|arm| arm.arm.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

fn setting_title(setting: &str) -> String {
    match setting {
        "full" => "Setting full: every stage of a task".into(),
        "slice" => "Setting slice: one stage of a task".into(),
        "choice" => "Setting choice: one decision, among four contracts".into(),
        "draft" => "Setting draft: a success is three valid contracts for a question".into(),
        other => format!("Setting {other}"),
    }
}

fn percent(rate: f64) -> String {
    format!("{:.2}%", 100.0 * rate)
}
