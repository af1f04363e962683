//! A report as people read it.

use std::collections::BTreeMap;

use loopyard_core::{Stop, text};

use crate::{ArmSummary, Correlation, Document, Grid, Report};

const LEGEND: &str = "SSR is the strict success rate: the share of a task's trials that passed every required test \
                      and came to their own end, averaged over the tasks. Its interval counts a task's repeats as \
                      related, so it is more tasks that narrow it.";

impl Report {
    /// Lays the report out.
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        document.heading(self.title());

        for arms in self.arms.chunk_by(|a, b| a.setting == b.setting) {
            document.heading(setting_title(&arms[0].setting)).grid(self.table(arms));
        }
        for correlation in &self.correlations {
            document.heading(format!("Does {} rank the arms as {} does?", correlation.a, correlation.b));
            describe(correlation, &mut document);
        }

        document.paragraph(LEGEND);
        for note in self.notes() {
            document.paragraph(note);
        }
        document
    }

    fn title(&self) -> String {
        let what = self.name.as_ref().map_or(self.sweep.clone(), |name| format!("{name} ({})", self.sweep));
        let trials: u64 = self.arms.iter().map(|arm| arm.trials).sum();
        let arms = self.names(|_| true).len();
        format!(
            "{what}: {} of {} on {}",
            text::count(trials, "trial"),
            text::count(arms, "arm"),
            text::count(self.tasks, "task")
        )
    }

    fn table(&self, arms: &[ArmSummary]) -> Grid {
        let has_costs =
            self.arms.iter().any(|arm| arm.calls_model.unwrap_or(arm.cost_per_trial_usd.is_some()));
        let mut grid = Grid::new([
            "Arm",
            ">SSR",
            ">95% interval",
            ">Successes",
            ">Graded",
            ">Cost/trial",
            ">Cost/success",
            "Stops",
        ]);

        for arm in arms {
            let cost = |amount: Option<f64>, count: u64| match amount {
                _ if !has_costs => String::new(),
                _ if count == 0 => "-".into(),
                amount => amount.map_or("unknown".into(), text::dollars),
            };
            let interval = arm
                .ssr_low
                .zip(arm.ssr_high)
                .map(|(low, high)| format!("{:.1} to {:>5.1}", 100.0 * low, 100.0 * high));
            let stops: Vec<_> = arm.stops.iter().map(|(stop, count)| format!("{count} {stop}")).collect();

            grid.row([
                if arm.role.is_some() { format!("{} (unranked)", arm.arm) } else { arm.arm.clone() },
                arm.ssr.map_or("-".into(), percent),
                interval.unwrap_or("-".into()),
                arm.successes.to_string(),
                format!("{}/{}", arm.graded, arm.trials),
                cost(arm.cost_per_trial_usd, arm.graded),
                cost(arm.cost_per_success_usd, arm.successes),
                stops.join(", "),
            ]);
        }
        grid
    }

    fn names(&self, condition: impl Fn(&ArmSummary) -> bool) -> Vec<&str> {
        let mut names: Vec<_> =
            self.arms.iter().filter(|arm| condition(arm)).map(|arm| arm.arm.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn notes(&self) -> Vec<String> {
        let unranked = self.arms.iter().any(|arm| arm.role.is_some());
        let unranked =
            unranked.then(|| "An unranked arm has no controller, and is shown for reference.".to_owned());
        let gaps = self.arms.iter().filter(|arm| arm.graded < arm.trials && arm.graded > 0).map(|arm| {
            let (worst, best) = (percent(arm.ssr_worst), percent(arm.ssr_best));
            format!(
                "With its ungraded trials, {} in {} could be anywhere from {worst} to {best}.",
                arm.arm, arm.setting
            )
        });

        let notes =
            [unranked, self.baselines(), self.spending(), self.irregularities(), self.incompleteness()];
        notes.into_iter().flatten().chain(gaps).collect()
    }

    fn baselines(&self) -> Option<String> {
        match self.names(|arm| arm.calls_model == Some(false)) {
            names if names.is_empty() => None,
            names if names == self.names(|_| true) => Some(
                "These arms call no model. They are baselines, and say nothing of how any model would do."
                    .into(),
            ),
            names => Some(format!("These arms are baselines, which call no model: {}.", names.join(", "))),
        }
    }

    fn spending(&self) -> Option<String> {
        let paying: Vec<_> = self.arms.iter().filter(|arm| arm.calls_model != Some(false)).collect();
        let billed = paying.iter().filter_map(|arm| arm.billed_usd).reduce(|a, b| a + b)?;
        let unpriced: u64 = paying.iter().map(|arm| arm.unpriced_calls).sum();

        let unknown = match unpriced {
            0 if paying.iter().all(|arm| arm.billed_usd.is_some()) => String::new(),
            0 => ", and an unknown amount more".into(),
            calls => format!(", and an unknown amount for {}", text::count(calls, "call")),
        };
        Some(format!(
            "Costs are at list price with no caching. Really billed, with cache prices and lost attempts: {}{unknown}.",
            text::dollars(billed)
        ))
    }

    fn irregularities(&self) -> Option<String> {
        let mut counts = BTreeMap::<&str, u64>::new();
        for arm in &self.arms {
            *counts.entry("protected files were changed, and restored for grading").or_default() +=
                arm.tampered;
            for (exception, count) in &arm.exceptions {
                *counts.entry(exception).or_default() += count;
            }
        }

        let found = counts.iter().filter(|(_, count)| **count > 0);
        let found: Vec<_> =
            found.map(|(what, count)| format!("{what} ({})", text::count(*count, "trial"))).collect();
        (!found.is_empty()).then(|| format!("Exceptions: {}.", found.join("; ")))
    }

    fn incompleteness(&self) -> Option<String> {
        let ungraded: u64 = self.arms.iter().map(|arm| arm.trials - arm.graded).sum();
        let errors: u64 = self.arms.iter().filter_map(|arm| arm.stops.get(&Stop::Error)).sum();
        let cause = if errors > 0 {
            format!(" The infrastructure failed in {errors}, which counts against no model.")
        } else {
            String::new()
        };
        (ungraded > 0).then(|| {
            format!(
                "Incomplete: the rates leave out {} with no verdict.{cause}",
                text::count(ungraded, "trial")
            )
        })
    }
}

fn setting_title(setting: &str) -> String {
    match setting {
        "full" => "Setting full: every stage of a task".into(),
        "slice" => "Setting slice: one stage of a task".into(),
        other => format!("Setting {other}"),
    }
}

fn describe(correlation: &Correlation, document: &mut Document) {
    let Correlation { a, b, arms, tasks, .. } = correlation;
    let mut grid = Grid::new(["Measure", ">Value", "95% interval"]);
    let mut coefficient = |name: &str, value: Option<f64>, low: Option<f64>, high: Option<f64>| {
        let interval = low
            .zip(high)
            .map_or("too few tasks to tell".into(), |(low, high)| format!("{low:.4} to {high:.4}"));
        if let Some(value) = value {
            grid.row([name.to_owned(), format!("{value:.4}"), interval]);
        }
    };
    coefficient("Spearman", correlation.spearman, correlation.spearman_low, correlation.spearman_high);
    coefficient("Kendall's tau-b", correlation.kendall, correlation.kendall_low, correlation.kendall_high);

    let basis = format!("{} on {}", text::count(*arms, "ranked arm"), text::count(*tasks, "task"));
    let mut words = match correlation.spearman {
        Some(_) => {
            document.grid(grid);
            format!("1 is the same order, 0 no relation and -1 the reverse. From {basis}.")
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

fn percent(rate: f64) -> String {
    format!("{:.2}%", 100.0 * rate)
}
