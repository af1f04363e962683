//! A report as people read it.

mod additions;
mod audits;
mod causes;
mod comparison;
mod costs;
mod differences;
mod evolution;
mod headline;
mod notes;
mod provenance;
mod ranking;
mod rehearsal;
mod standings;
mod tables;
mod tasks;
mod trend;

use loopyard_core::text;

pub use self::{provenance::provenance, trend::Trend};
use crate::{ArmSummary, Document, Lead, Report};

const LEGEND: &str = "SSR is the strict success rate: the share of a task's trials that passed every required test \
                      and came to their own end, averaged over the tasks. Its interval counts a task's repeats as \
                      related, so only more tasks can narrow it much. The range after a rank shows how high or \
                      low the arm could be.";

const SHORT_LEGEND: &str = "SSR is the strict success rate: how often a trial passed every required test and \
                            finished by itself. The range after a rank shows how high or low the arm could be.";

const SHORT_EVOSCORE_LEGEND: &str = "EvoScore runs from -1 to 1. It is how much of the gap in passing tests was closed, averaged over the rounds.";

const REWARD_LEGEND: &str = "The mean reward is what the tasks' own verifiers gave, however a trial ended. A trial \
                             passes with a reward of 1.";

const BEHAVIOUR_LEGEND: &str = "A failing stop sent work to be graded that then failed. An unverified stop had no \
                                contract to verify before it in its stage. Rounds after passing, which \
                                `grade_rounds = true` counts, came after a stage's work first passed.";

impl Report {
    /// Lays out the main result, and all that a reader must know before quoting it.
    pub fn summary(&self) -> Document {
        let mut document = self.opening();
        self.leaderboard.iter().for_each(|standings| standings.lay_out(false, &mut document));
        let (audits, settings) = self.sections();
        for (arms, setting) in settings.into_iter().zip(&self.settings) {
            if self.settings.len() > 1 {
                document.heading(setting_title(&setting.setting));
            }
            document.grid(self.rates(arms, setting.ranked_by));
            self.additions(&setting.setting, &mut document);
        }
        audits.into_iter().for_each(|arms| self.methods(arms, &mut document));

        if self.tasks > 0 && self.arms.iter().any(|arm| !arm.is_audit) {
            document.legend(SHORT_LEGEND);
        }
        if self.arms.iter().any(|arm| arm.evolution.evoscore.is_some()) {
            document.legend(SHORT_EVOSCORE_LEGEND);
        }
        for note in self.notes() {
            document.paragraph(note);
        }
        document
    }

    /// Lays out only the leaderboard of each setting, for a paper or a README.
    pub fn leaderboard(&self) -> Document {
        let mut document = Document::default();
        self.leaderboard.iter().for_each(|standings| standings.lay_out(true, &mut document));
        let (audits, settings) = self.sections();
        for (arms, setting) in settings.into_iter().zip(&self.settings) {
            if self.settings.len() > 1 {
                document.heading(setting_title(&setting.setting));
            }
            document.grid(self.rates(arms, setting.ranked_by));
        }
        audits.into_iter().for_each(|arms| self.methods(arms, &mut document));
        for warning in self.warnings.iter().cloned().chain(self.stopping()) {
            document.paragraph(warning);
        }
        document
    }

    /// Lays out the whole report.
    pub fn document(&self) -> Document {
        let mut document = self.opening();
        self.leaderboard.iter().for_each(|standings| standings.lay_out(true, &mut document));
        let (audits, settings) = self.sections();
        if settings.len() > 1 {
            document.grid(self.overview(&settings));
        }
        for (arms, setting) in settings.into_iter().zip(&self.settings) {
            document.heading(setting_title(&setting.setting)).grid(self.rates(arms, setting.ranked_by));
            if let Some(grid) = self.shortcuts_table(arms) {
                document.grid(grid);
            }
            self.differences(setting, &mut document);
            self.additions(&setting.setting, &mut document);
            self.costs(arms, &mut document);
            Self::repeats(arms, &mut document);
            Self::causes(arms, &mut document);
            Self::failures(arms, &mut document);
            setting.lay_out_tasks(arms.len(), &mut document);
            if let Some(grid) = Self::behaviours(arms) {
                document.subheading("What did each controller decide?").grid(grid);
            }
            self.evolution(arms, &mut document);
            Self::audited_work(arms, &mut document);
        }
        audits.into_iter().for_each(|arms| self.methods(arms, &mut document));
        self.between_settings(&mut document);
        self.between_agents(&mut document);

        document.heading("How to read this");
        if self.tasks > 0 && self.arms.iter().any(|arm| !arm.is_audit) {
            document.legend(LEGEND);
        }
        if !self.pairs.is_empty() {
            document.legend(differences::LEGEND);
        }
        if self.arms.iter().any(|arm| arm.mean_reward.is_some()) {
            document.legend(REWARD_LEGEND);
        }
        if self.arms.iter().any(|arm| arm.behaviour.is_some()) {
            document.legend(BEHAVIOUR_LEGEND);
        }
        if self.arms.iter().any(|arm| arm.evolution.evoscore.is_some()) {
            document.legend(evolution::LEGEND);
        }
        for note in self.notes() {
            document.paragraph(note);
        }
        document
    }

    fn opening(&self) -> Document {
        let mut document = Document::default();
        document.heading(self.title());
        if !self.headline.is_empty() {
            document.lede(self.headline.join(" "));
        }
        for warning in self.warnings.iter().cloned().chain(self.stopping()).chain(self.notes_on_cheating()) {
            document.paragraph(warning);
        }
        document
    }

    /// The arms of each setting: first those that are audits, and then those that tests judge.
    fn sections(&self) -> (Vec<&[ArmSummary]>, Vec<&[ArmSummary]>) {
        let alike = self.arms.chunk_by(|a, b| (&a.setting, a.is_audit) == (&b.setting, b.is_audit));
        alike.partition(|arms| arms[0].is_audit)
    }

    fn title(&self) -> String {
        let what = self.name.as_ref().map_or(self.sweep.clone(), |name| format!("{name} ({})", self.sweep));
        let trials: u64 = self.arms.iter().map(|arm| arm.trials).sum();
        let (arms, noun) = (self.names(|_| true).len(), self.noun());
        let subjects =
            [(self.tasks, "task"), (self.questions, "question")].into_iter().filter(|(count, _)| *count > 0);
        format!(
            "{what}: {} of {} on {}",
            text::count(trials, "trial"),
            text::count(arms, noun),
            subjects.map(|(count, noun)| text::count(count, noun)).collect::<Vec<_>>().join(" and ")
        )
    }

    /// What its rows are.
    fn noun(&self) -> &'static str {
        if self.arms.iter().any(|arm| !arm.keys.is_empty()) { "group" } else { "arm" }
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
        "scan" => "Setting scan: a success is an answer that can be read".into(),
        "draft" => "Setting draft: a success is three valid contracts for a question".into(),
        other => format!("Setting {other}"),
    }
}

fn percent(rate: f64) -> String {
    format!("{:.2}%", 100.0 * rate)
}

/// A difference between two rates, in percentage points.
fn points(difference: f64) -> String {
    format!("{:+.1}", 100.0 * difference)
}

fn p_value(p: f64) -> String {
    if p < 0.001 { "<0.001".into() } else { format!("{p:.3}") }
}

/// The first of some names, and how many more there are.
fn some_of(names: &[String], most: usize) -> String {
    let rest =
        names.len().checked_sub(most).filter(|rest| *rest > 0).map(|rest| format!(", and {rest} more"));
    names[..names.len().min(most)].join(", ") + &rest.unwrap_or_default()
}

impl ArmSummary {
    fn label(&self) -> String {
        match (self.dropped, self.graded, self.role) {
            (1.., 0, _) => format!("{} (not run)", self.arm),
            _ if self.is_winner => format!("{} (one of the best)", self.arm),
            (1.., ..) => format!("{} (stopped early)", self.arm),
            (.., Some(_)) => format!("{} (unranked)", self.arm),
            _ => self.arm.clone(),
        }
    }

    fn lead(&self) -> Lead {
        Lead { arm: Some(self.arm.clone()), setting: Some(self.setting.clone()), ..Lead::default() }
    }
}
