//! The tables of the arms that evolve.

use loopyard_core::text;

use super::percent;
use crate::{
    ArmSummary, AtGamma, Difference, Document, Grid, Report,
    render::html::{Axis, Line, Lines, chart::Chart},
};

pub(super) const LEGEND: &str = "EvoScore is the mean over the rounds of how much of the gap in passing tests is \
    closed: 1 is all of it from the first round, 0 no change, and -1 every test lost. A gamma above 1 weighs later \
    rounds more. A trial has no regression by test if no test that passed fails in the next round, and by count if \
    the number that pass never falls, which misses tests that break while more are fixed.";

/// A curve's marks, from none of the gap closed to all of it, and the one for a loss.
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LOSS: char = 'v';

/// A longer curve is drawn from rounds that are evenly spaced.
const MAX_MARKS: usize = 40;

impl Report {
    pub(super) fn evolution(&self, arms: &[ArmSummary], document: &mut Document) {
        let arms: Vec<_> =
            arms.iter().filter(|arm| arm.evolution.evoscore.is_some() && arm.dropped == 0).collect();
        let Some(first) = arms.first() else { return };
        let gamma = self.rules.gamma.unwrap_or(1.0);

        document.subheading(format!("How well was the code kept, in {}, at gamma {gamma}?", first.setting));
        document.grid(scores(&arms)).chart(curves_chart(&arms)).grid(curves(&arms));
        let set_aside = arms.iter().map(|arm| arm.evolution.tests_set_aside).max().unwrap_or_default();
        if set_aside > 0 {
            let tests = text::count(set_aside, "test");
            document
                .paragraph(format!("Set aside as flaky on the reference, and blamed on no arm: {tests}."));
        }

        self.evoscore_differences(&first.setting, document);

        let ranked: Vec<_> = arms.iter().copied().filter(|arm| arm.calls_model != Some(false)).collect();
        if ranked.len() > 1 {
            document
                .subheading("Does the ranking move with gamma?")
                .chart(ranks_chart(&ranked))
                .grid(ranks(&ranked));
        }
        self.effects_in(&first.setting, document);
    }

    fn effects_in(&self, setting: &str, document: &mut Document) {
        let effects: Vec<_> = self.effects.iter().filter(|effect| effect.setting == setting).collect();
        if effects.is_empty() {
            return;
        }
        let mut grid =
            Grid::new(["Support", "Added to", ">Tasks", "EvoScore", "Regressions/trial", "Dollars/trial"]);
        for effect in effects {
            grid.row([
                if let [only] = &effect.options[..] {
                    only.clone()
                } else {
                    format!("all of {}", effect.with)
                },
                effect.without.clone(),
                effect.tasks.to_string(),
                change(Some(effect.evoscore), 3),
                change(effect.regressions, 2),
                change(effect.cost_usd, 3),
            ]);
        }
        document.subheading("What does each support change?").grid(grid);
        document.legend(
            "Each is a difference, paired by task, with its 95% interval where the tasks show a spread. The intervals \
             are not corrected for their number.",
        );
    }
}

fn scores(arms: &[&ArmSummary]) -> Grid {
    let mut grid = Grid::new([
        "Arm",
        ">EvoScore",
        ">95% interval",
        ">Solved",
        ">No regression: by test",
        ">by count",
        ">Regressions/trial",
    ]);
    for summary @ ArmSummary { arm, evolution, .. } in arms {
        let interval = evolution.evoscore_low.zip(evolution.evoscore_high);
        let rates = [
            [evolution.solved_rate, evolution.solved_rate_low, evolution.solved_rate_high],
            [
                evolution.zero_regression_rate,
                evolution.zero_regression_rate_low,
                evolution.zero_regression_rate_high,
            ],
            [
                evolution.zero_regression_rate_by_count,
                evolution.zero_regression_rate_by_count_low,
                evolution.zero_regression_rate_by_count_high,
            ],
        ];
        let [solved, by_test, by_count] =
            rates.map(|figures| match figures.map(|rate| rate.map(|rate| 100.0 * rate)) {
                [Some(rate), Some(low), Some(high)] => format!("{rate:.1}% ({low:.0} to {high:>3.0})"),
                _ => "unknown".into(),
            });
        grid.row_about(
            summary.lead(),
            [
                arm.clone(),
                evolution.evoscore.map(|score| format!("{score:.4}")).unwrap_or_default(),
                interval.map_or("-".into(), |(low, high)| format!("{low:.2} to {high:>5.2}")),
                solved,
                by_test,
                by_count,
                evolution.regressions_per_trial.map(|count| format!("{count:.2}")).unwrap_or_default(),
            ],
        );
    }
    grid
}

fn curves(arms: &[&ArmSummary]) -> Grid {
    let mark = |change: &f64| {
        if *change < 0.0 { LOSS } else { BARS[(change * (BARS.len() - 1) as f64).round() as usize] }
    };
    let mut grid = Grid::new(["Arm", "Gap closed by round (v: a loss)", ">At the end"]);
    for ArmSummary { arm, evolution, .. } in arms {
        let marks = evolution.curve.iter().step_by(evolution.curve.len().div_ceil(MAX_MARKS)).map(mark);
        grid.row([
            arm.clone(),
            marks.collect(),
            evolution.curve.last().copied().map(percent).unwrap_or_default(),
        ]);
    }
    grid
}

fn curves_chart(arms: &[&ArmSummary]) -> Chart {
    let line = |arm: &&ArmSummary| {
        let mark = |(round, count): (usize, &u32)| {
            (*count > 0).then(|| {
                (round, format!("{} had a regression in round {round}", text::count(*count, "trial")))
            })
        };
        Line {
            label: arm.arm.clone(),
            points: (0..)
                .map(f64::from)
                .zip([0.0].into_iter().chain(arm.evolution.curve.iter().copied()))
                .collect(),
            marks: (1..).zip(&arm.evolution.regressed_by_round).filter_map(mark).collect(),
            lead: Some(arm.lead()),
        }
    };
    let lines: Vec<_> = arms.iter().map(line).collect();
    let points = || lines.iter().flat_map(|line| &line.points);
    Chart::Lines(Lines {
        caption: "How much of the gap in passing tests is closed after each round. A cross marks a round in which some trial had a regression.".into(),
        x: Axis::count("Round", points().map(|point| point.0)),
        y: Axis::percent("Gap closed", points().map(|point| point.1).chain([0.0, 1.0])),
        lines,
    })
}

fn ranks_chart(arms: &[&ArmSummary]) -> Chart {
    let line = |arm: &&ArmSummary| Line {
        label: arm.arm.clone(),
        points: (0..)
            .map(f64::from)
            .zip(arm.evolution.by_gamma.iter().map(|at| at.rank.unwrap_or_default() as f64))
            .collect(),
        marks: Vec::new(),
        lead: Some(arm.lead()),
    };
    Chart::Lines(Lines {
        caption: "Each arm's rank by EvoScore. A greater gamma weighs the later rounds more.".into(),
        x: Axis::steps("Gamma", arms[0].evolution.by_gamma.iter().map(|at| at.gamma.to_string())),
        y: Axis::ranks("Rank", arms.len()),
        lines: arms.iter().map(line).collect(),
    })
}

fn ranks(arms: &[&ArmSummary]) -> Grid {
    let titles: Vec<_> = arms[0].evolution.by_gamma.iter().map(|at| format!(">{}", at.gamma)).collect();
    let mut grid =
        Grid::new(["Rank (EvoScore) at gamma"].into_iter().chain(titles.iter().map(String::as_str)));
    let cell = |at: &AtGamma| format!("{} ({:.3})", at.rank.unwrap_or_default(), at.evoscore);
    for arm in arms {
        grid.row([arm.arm.clone()].into_iter().chain(arm.evolution.by_gamma.iter().map(cell)));
    }
    grid
}

pub(super) fn change(change: Option<Difference>, digits: usize) -> String {
    let Some(Difference { difference, low, high }) = change else { return "unknown".into() };
    let interval = low.zip(high).map(|(low, high)| format!(" ({low:+.digits$} to {high:+.digits$})"));
    format!("{difference:+.digits$}{}", interval.unwrap_or_default())
}
