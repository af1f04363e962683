//! A comparison as people read it.

use loopyard_core::text;

use super::{p_value, percent, points, some_of};
use crate::{Comparison, Difference, Document, Grid, Movement, analysis::comparison::STOPPED};

const LEGEND: &str = "Each arm is paired by task with itself, on the tasks that are the same, and have a verdict, in both. \
    The p-values have Holm's correction for the number of arms, and one below 0.05 shows a change. A finding goes by \
    these very tasks, on which repeats are evidence. On tasks like these, only more tasks are. That no change is \
    shown does not mean that there is none: the interval tells how large one could be. A cost is shown to rise if it \
    does by a tenth or more, with a corrected p-value below 0.02.";

/// How many tasks each list names, and for how many arms. JSON has them all.
const NAMED_TASKS: usize = 5;
const DETAILED_ARMS: usize = 10;

impl Comparison {
    /// Lays the comparison out.
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        document.heading(format!("From {} to {}", self.before, self.after)).lede(self.headline());

        if !self.doubts.is_empty() && !self.arms.is_empty() {
            document.paragraph(format!(
                "In doubt: {}",
                self.doubts[..self.doubts.len().min(DETAILED_ARMS)].join(" ")
            ));
        }
        if !self.arms.is_empty() {
            document.grid(self.grid());
        }
        let mut detailed: Vec<_> =
            self.arms.iter().filter(|arm| arm.facts().iter().any(|(_, fact)| !fact.is_empty())).collect();
        detailed.sort_by(|a, b| a.difference.total_cmp(&b.difference));
        for arm in detailed.into_iter().take(DETAILED_ARMS) {
            document.subheading(format!("{} in {}", arm.name(), arm.setting)).facts(arm.facts());
        }
        if !self.unmatched.is_empty() {
            document.paragraph(format!("Not compared: {}.", some_of(&self.unmatched, DETAILED_ARMS)));
        }
        document.legend(LEGEND);
        document
    }

    fn headline(&self) -> String {
        let moved = |sign: f64| {
            self.arms.iter().filter(|arm| arm.has_changed() && arm.difference * sign > 0.0).count()
        };
        let costlier = self.arms.iter().filter(|arm| arm.is_costlier).count();
        let rates = match (self.arms.len(), moved(-1.0), moved(1.0)) {
            (0, ..) if self.unmatched.iter().any(|reason| reason.ends_with(STOPPED)) => {
                "Nothing can be compared. An arm that was stopped early, on either side, is left out.".into()
            }
            (0, ..) => "Nothing can be compared. Arms are matched by name: pair two others with --arm BEFORE --arm AFTER.".into(),
            (all, 0, 0) if costlier > 0 => {
                format!("No change in success is shown, in {}.", text::count(all, "comparison"))
            }
            (all, 0, 0) => format!("No change is shown, in {}.", text::count(all, "comparison")),
            (1, 1, _) => "The success rate is shown to fall on these tasks.".into(),
            (1, ..) => "The success rate is shown to rise on these tasks.".into(),
            (all, fell, rose) => format!(
                "Of {}, the success rate is shown to fall in {fell}, and to rise in {rose}.",
                text::count(all, "comparison")
            ),
        };
        let rates = match self
            .arms
            .iter()
            .filter(|arm| arm.has_notable_fall() && !arm.is_regression)
            .min_by(|a, b| a.difference.total_cmp(&b.difference))
        {
            Some(arm) => format!(
                "{rates} {} fell from {} to {}, which may be chance.",
                if self.arms.len() == 1 { "The rate".into() } else { format!("The rate of {}", arm.name()) },
                percent(arm.ssr_before),
                percent(arm.ssr_after)
            ),
            None => rates,
        };
        match (costlier, self.arms.len()) {
            (0, _) => rates,
            (_, 1) => format!("{rates} The cost is shown to rise."),
            _ => format!("{rates} The cost is shown to rise in {costlier}."),
        }
    }

    /// What a person who is told of it needs to know, in sentences, with the gravest first.
    pub fn findings(&self) -> Vec<String> {
        let (alarms, others): (Vec<_>, Vec<_>) =
            self.arms.iter().partition(|arm| arm.is_regression || arm.is_costlier);
        let told: Vec<_> = alarms.iter().chain(&others).filter_map(|arm| arm.finding()).collect();
        let (alarms, remarks) = told.split_at(alarms.len());

        let unmatched = (!self.unmatched.is_empty())
            .then(|| format!("Not compared: {}.", some_of(&self.unmatched, NAMED_TASKS)));
        let mut findings = [alarms, &self.doubts, remarks, unmatched.as_slice()].concat();
        let rest = findings.len().saturating_sub(DETAILED_ARMS);
        findings.truncate(DETAILED_ARMS);
        findings.extend((rest > 0).then(|| format!("And {rest} more, which `loopyard compare` lists.")));
        [vec![self.headline()], findings].concat()
    }

    fn grid(&self) -> Grid {
        let titles = [
            "Arm",
            "Setting",
            ">Tasks",
            ">Before",
            ">After",
            ">Points",
            ">95% interval",
            ">p on these tasks",
            ">p on tasks like these",
            "Finding",
            ">Dollars/trial",
        ];
        let mut grid = Grid::new(titles);
        for arm in &self.arms {
            let finding = match (arm.is_regression, arm.has_changed()) {
                (true, _) if arm.is_costlier => "REGRESSION, COSTLIER",
                (false, true) if arm.is_costlier => "better, COSTLIER",
                (false, false) if arm.is_costlier => "COSTLIER",
                (true, _) => "REGRESSION",
                (false, true) => "better",
                (false, false) => "no change shown",
            };
            let cost =
                arm.cost_usd.filter(|cost| *cost != Difference { difference: 0.0, low: None, high: None });
            grid.row([
                arm.name(),
                arm.setting.clone(),
                arm.tasks.to_string(),
                percent(arm.ssr_before),
                percent(arm.ssr_after),
                points(arm.difference),
                format!("{} to {:>5}", points(arm.low), points(arm.high)),
                p_value(arm.p_these_tasks_adjusted),
                p_value(arm.p_adjusted),
                finding.into(),
                cost.map(|cost| super::evolution::change(Some(cost), 3)).unwrap_or_default(),
            ]);
        }
        grid.with_bars("95% interval", self.arms.iter().map(|arm| Some([arm.low, arm.difference, arm.high])))
    }
}

impl Movement {
    fn name(&self) -> String {
        if self.arm == self.arm_before {
            self.arm.clone()
        } else {
            format!("{} to {}", self.arm_before, self.arm)
        }
    }

    fn cost_rise(&self) -> Option<String> {
        self.cost_ratio.filter(|_| self.is_costlier).map(|ratio| format!("{:.0}%", 100.0 * (ratio - 1.0)))
    }

    fn finding(&self) -> Option<String> {
        let list = |what: &str, tasks: &[String]| {
            (!tasks.is_empty()).then(|| format!("{what} {}.", some_of(tasks, 2 * NAMED_TASKS)))
        };
        let fall = format!("Success fell from {} to {}.", percent(self.ssr_before), percent(self.ssr_after));
        let flips = [Some(fall), list("It fell on", &self.lost), list("It rose on", &self.gained)];

        let sentences = flips.into_iter().filter(|_| self.is_regression).chain([
            self.cost_rise().map(|rise| format!("A trial costs {rise} more.")),
            list("These tasks changed, and are left out:", &self.changed_tasks),
        ]);
        let sentences: Vec<_> = sentences.flatten().chain(self.changes.clone()).collect();
        (!sentences.is_empty())
            .then(|| format!("{} in {}: {}", self.name(), self.setting, sentences.join(" ")))
    }

    fn facts(&self) -> [(&'static str, String); 6] {
        let unshared =
            format!("{} with a verdict on one side alone", text::count(self.unshared_tasks, "task"));
        [
            ("Changed", self.changes.join(" ")),
            ("Cost rose by", self.cost_rise().unwrap_or_default()),
            ("Fell on", some_of(&self.lost, NAMED_TASKS)),
            ("Rose on", some_of(&self.gained, NAMED_TASKS)),
            ("Tasks that changed", some_of(&self.changed_tasks, NAMED_TASKS)),
            ("Left out", if self.unshared_tasks > 0 { unshared } else { String::new() }),
        ]
    }
}
