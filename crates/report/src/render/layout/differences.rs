//! The table of which arms differ.

use super::{p_value, points};
use crate::{Document, Grid, Lead, Pair, Report, SettingSummary};

pub(super) const LEGEND: &str = "Differences are paired by task. One is shown only if its p-value is below 0.05 after \
    Holm's correction for all the report's pairs. Their intervals are not corrected, so one may leave out 0 and still \
    show nothing. That no difference is shown does not mean that there is none. With repeats there are two corrected \
    p-values: for tasks like these, which is what a rank claims, and for these very tasks, where repeats are evidence.";

/// With more pairs than this, only the leader's nearest are listed.
const LISTED_PAIRS: usize = 10;

impl Report {
    pub(super) fn differences(&self, setting: &SettingSummary, document: &mut Document) {
        let title = "Which differences in mean reward are real?";
        list(
            &self.reward_pairs,
            &setting.setting,
            LISTED_PAIRS,
            title,
            ("Reward", |it| format!("{it:+.3}")),
            document,
        );

        let title = "Which differences are real?";
        if !list(&self.pairs, &setting.setting, LISTED_PAIRS, title, ("Points", points), document) {
            return;
        }
        if let Some(alone) = setting.detectable_alone {
            let least = setting.detectable.map_or("more than any rate can differ by".into(), |least| {
                format!("{:.1} points", 100.0 * least)
            });
            document.legend(format!(
                "The smallest difference that would be shown four times in five is {least}, or for one pair that was named beforehand, {:.1} points.",
                100.0 * alone
            ));
        }
    }

    pub(super) fn evoscore_differences(&self, setting: &str, document: &mut Document) {
        list(
            &self.evoscore_pairs,
            setting,
            LISTED_PAIRS,
            "Which differences in EvoScore are real?",
            ("EvoScore", |it| format!("{it:+.3}")),
            document,
        );
    }

    /// Whether [`document`](Self::document) leaves out some pairs, which [`pairs_of`](Self::pairs_of) has.
    pub fn has_unlisted_pairs(&self) -> bool {
        self.pairs.chunk_by(|a, b| a.setting == b.setting).any(|pairs| pairs.len() > LISTED_PAIRS)
    }

    /// Lays out how every other arm differs from one.
    pub fn pairs_of(&self, arm: &str) -> Document {
        let own = |all: &[Pair]| all.iter().filter_map(|pair| seen_from(arm, pair)).collect::<Vec<_>>();
        let (rates, evoscores) = (own(&self.pairs), own(&self.evoscore_pairs));

        let mut document = Document::default();
        for SettingSummary { setting, .. } in &self.settings {
            let title = format!("Success rate in {setting}");
            list(&rates, setting, usize::MAX, &title, ("Points", points), &mut document);
            let title = format!("Mean reward in {setting}");
            list(
                &own(&self.reward_pairs),
                setting,
                usize::MAX,
                &title,
                ("Reward", |it| format!("{it:+.3}")),
                &mut document,
            );
            let title = format!("EvoScore in {setting}");
            list(
                &evoscores,
                setting,
                usize::MAX,
                &title,
                ("EvoScore", |it| format!("{it:+.3}")),
                &mut document,
            );
        }
        match rates.is_empty() {
            true => document.paragraph(format!("No pair has an arm named {arm}.")),
            false => document.legend(LEGEND),
        };
        document
    }
}

/// A pair with an arm as its first, if the arm is in it.
fn seen_from(arm: &str, pair: &Pair) -> Option<Pair> {
    let Pair { a, b, difference, low, high, .. } = pair.clone();
    if a == arm {
        return Some(pair.clone());
    }
    let [difference, low, high] = [difference, high, low].map(|lead| 0.0 - lead);
    (b == arm).then(|| Pair { a: b, b: a, difference, low, high, ..pair.clone() })
}

/// Lists at most so many of a setting's pairs, if it has any.
fn list(
    all: &[Pair],
    setting: &str,
    most: usize,
    title: &str,
    (unit, form): (&str, fn(f64) -> String),
    document: &mut Document,
) -> bool {
    let pairs: Vec<_> = all.iter().filter(|pair| pair.setting == setting).collect();
    let Some(first) = pairs.first() else { return false };
    let listed = pairs.iter().filter(|pair| pairs.len() <= most || pair.a == first.a).take(most);
    let listed: Vec<_> = listed.collect();

    let is_of_one = listed.len() > 1 && listed.iter().all(|pair| pair.a == first.a);
    let subject = if is_of_one { format!("Against {}", first.a) } else { "Pair".into() };
    let span = |pair: &Pair| match is_of_one {
        true => [pair.high, pair.difference, pair.low].map(|lead| 0.0 - lead),
        false => [pair.low, pair.difference, pair.high],
    };

    let has_repeats = pairs.iter().any(|pair| pair.p_these_tasks.is_some_and(|p| p != pair.p));
    let [first_p, second_p] =
        if has_repeats { [">p on these tasks", ">p on tasks like these"] } else { [">p", ">Corrected"] };
    let mut grid = Grid::new([&subject, &format!(">{unit}"), ">95% interval", first_p, second_p, "Finding"]);
    for pair in &listed {
        let lead = match (pair.difference > 0.0, is_of_one) {
            (true, true) => "worse",
            (false, true) => "better",
            (true, false) => "the first is better",
            (false, false) => "the second is better",
        };
        let finding = match (pair.differs(), pair.differs_on_these_tasks()) {
            (true, _) => lead.into(),
            (false, true) => format!("{lead} on these tasks"),
            (false, false) => "no difference shown".into(),
        };
        let [low, difference, high] = span(pair);
        let other = Lead { arm: Some(pair.b.clone()), setting: Some(setting.into()), ..Lead::default() };
        let cells = [
            if is_of_one { pair.b.clone() } else { format!("{} vs {}", pair.a, pair.b) },
            form(difference),
            format!("{} to {:>5}", form(low), form(high)),
            p_value(pair.p_these_tasks_adjusted.filter(|_| has_repeats).unwrap_or(pair.p)),
            p_value(pair.p_adjusted),
            finding,
        ];
        if is_of_one { grid.row_about(other, cells) } else { grid.row(cells) }
    }
    let spans = listed.iter().map(|pair| Some(span(pair)));
    document.subheading(title).grid(grid.with_bars("95% interval", spans));

    if listed.len() < pairs.len() {
        let shown = pairs.iter().filter(|pair| pair.differs()).count();
        let on_these = pairs.iter().filter(|pair| pair.differs_on_these_tasks()).count();
        let scopes = if has_repeats {
            format!(" on tasks like these, and {on_these} on these tasks")
        } else {
            String::new()
        };
        document.paragraph(format!(
            "Pairs that are shown to differ: {shown} of {}{scopes}. The report's JSON has each.",
            pairs.len()
        ));
    }
    true
}
