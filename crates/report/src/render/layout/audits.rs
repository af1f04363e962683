//! The tables of audits.

use loopyard_core::text;

use crate::{ArmSummary, ByKey, Document, Figure, Grid, Report};

const KEY_LEGEND: &str = "Recall is the share of a key's silent decisions that a method found. Precision is its hits, \
    duplicates and dropped requirements included, over hits and false findings. Real findings beyond the key count \
    for neither. Each figure is a mean over tasks, with its 95% interval, which only more tasks narrow. Cost and time \
    leave out the judge.";

const COLUMN_LEGEND: &str = "Each is a mean a trial, with its 95% interval where the tasks show a spread. The audit's \
    cost is billed, and is no part of an arm's cost. An auditor does not find every decision, so compare these counts \
    only under the same auditor and method.";

pub(super) fn by_key(arm: &ArmSummary) -> Option<&ByKey> {
    arm.audit.as_ref()?.by_key.as_ref()
}

fn shown(figure: Option<Figure>, form: impl Fn(f64) -> String) -> String {
    let Some(Figure { mean, low, high }) = figure else { return "-".into() };
    let interval = low.zip(high).map(|(low, high)| format!(" ({} to {})", form(low), form(high)));
    format!("{}{}", form(mean), interval.unwrap_or_default())
}

fn share(value: f64) -> String {
    format!("{value:.2}")
}

fn count(value: f64) -> String {
    format!("{value:.1}")
}

impl Report {
    /// How well each method under test found what the answer keys hold.
    pub(super) fn methods(&self, arms: &[ArmSummary], document: &mut Document) {
        let mut found = Grid::new(["Arm", "Recall", "Precision", "Dropped found", "Cost/trial"]);
        let mut spent = Grid::new(["Arm", "Beyond the key", "Seconds", ">Judge's cost", ">Scored", "Stops"]);
        for arm in arms {
            let figure = |pick: fn(&ByKey) -> Option<Figure>| by_key(arm).and_then(pick);
            let cost = figure(|it| it.cost_usd);
            let unknown = if arm.graded == 0 { "-" } else { "unknown" };

            found.row_about(
                arm.lead(),
                [
                    arm.arm.clone(),
                    shown(figure(|it| it.recall), share),
                    shown(figure(|it| it.precision), share),
                    shown(figure(|it| it.dropped_found), share),
                    if cost.is_some() { shown(cost, text::dollars) } else { unknown.into() },
                ],
            );
            spent.row_about(
                arm.lead(),
                [
                    arm.arm.clone(),
                    shown(figure(|it| it.beyond_key), count),
                    shown(figure(|it| it.seconds), count),
                    arm.audit
                        .as_ref()
                        .and_then(|it| it.measuring_cost_usd)
                        .map_or(unknown.into(), text::dollars),
                    format!("{}/{}", arm.graded, arm.trials),
                    super::tables::stops(arm),
                ],
            );
        }
        let span = |arm| by_key(arm)?.recall.and_then(|it| Some([it.low?, it.mean, it.high?]));
        let found = found.with_bars("Recall", arms.iter().map(span));
        document
            .heading("How well does each method find silent decisions?")
            .grid(found)
            .grid(spent)
            .legend(KEY_LEGEND);

        let mut missed = Grid::new(["Task", "Id", "What every method missed"]);
        for entry in &self.missed_by_all {
            missed.row([entry.task.clone(), entry.id.clone(), text::shorten(&entry.description, 200)]);
        }
        if !self.missed_by_all.is_empty() {
            document.grid(missed);
        } else if arms.iter().any(|arm| by_key(arm).is_some()) {
            document.paragraph("Everything in the keys was found by some trial.");
        }
    }

    /// What the audits of the arms' final work found.
    pub(super) fn audited_work(arms: &[ArmSummary], document: &mut Document) {
        let mut grid =
            Grid::new(["Arm", "Silent decisions", "Dropped requirements", ">Audited", ">Audit's cost"]);
        for (arm, audit) in arms.iter().filter_map(|arm| Some((arm, arm.audit.as_ref()?))) {
            grid.row_about(
                arm.lead(),
                [
                    arm.arm.clone(),
                    shown(audit.silent_decisions, count),
                    shown(audit.dropped_requirements, count),
                    format!("{}/{}", audit.audited, arm.graded),
                    audit.measuring_cost_usd.map(text::dollars).unwrap_or_default(),
                ],
            );
        }
        if arms.iter().any(|arm| arm.audit.is_some()) {
            document.subheading("What did each arm decide unasked?").grid(grid).legend(COLUMN_LEGEND);
        }
    }
}
