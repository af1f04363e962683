//! A schedule and its runs, as people read them.

use std::{collections::BTreeMap, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use loopyard_core::{Alert, ArmTrend, Assessment, Run, Schedule, ScheduleStatus, text};

use super::percent;
use crate::{
    Document, Grid,
    render::html::{Axis, Line, Lines, chart::Chart},
};

/// A table of runs has the rates of at most so many arms. A chart has them all.
const LISTED_ARMS: usize = 6;

/// The ways to show a schedule.
pub struct Trend<'a>(pub &'a ScheduleStatus);

impl Trend<'_> {
    /// A moment, by the schedule's own clock.
    pub fn time(&self, at: Timestamp) -> String {
        let zone = TimeZone::get(&self.0.schedule.time_zone).unwrap_or(TimeZone::UTC);
        at.to_zoned_datetime(zone).strftime("%a %F %R %Z").to_string()
    }

    /// What this month's runs have been charged, and of what budget.
    pub fn spending(&self) -> String {
        let charged = self.0.month_charged;
        self.0.schedule.monthly_budget.map_or(charged.to_string(), |budget| format!("{charged} of {budget}"))
    }

    /// Where a run stands, in a word or two.
    pub fn state(run: &Run) -> String {
        match (&run.assessment, run.sweep) {
            (Some(it), _) if it.alert == Some(Alert::Failed) => format!("{}, webhook failed", it.conclusion),
            (Some(it), _) => it.conclusion.to_string(),
            (None, Some(_)) => "running".into(),
            (None, None) => "fetching".into(),
        }
    }

    /// What is known of a run, in sentences.
    pub fn findings(run: &Run) -> Vec<String> {
        let error = |it: &Assessment| {
            it.alert_error.as_ref().map(|error| format!("The webhook was not told: {error}."))
        };
        run.assessment.iter().flat_map(|it| it.findings.iter().cloned().chain(error(it))).collect()
    }

    /// The schedule's settings, and its next slots.
    pub fn settings(&self) -> Document {
        let ScheduleStatus { schedule, is_declared, next, .. } = self.0;
        let recent =
            || format!("the last {}", text::count(schedule.recent.unwrap_or(Schedule::USUAL_RECENT), "run"));
        let days = |time: Duration| {
            format!("for {}", text::count((time.as_secs_f64() / 864.0).round() / 100.0, "day"))
        };
        let slots = next.iter().zip(["Next", "", ""]).map(|(slot, label)| (label, self.time(*slot)));

        let mut document = Document::default();
        document.facts(
            [("When", format!("{}, in {}", schedule.cron, schedule.time_zone))]
                .into_iter()
                .chain(slots)
                .chain([
                    ("Sweep", schedule.source.to_string()),
                    ("Compared with", schedule.baseline.clone().unwrap_or_else(recent)),
                    ("This month", self.spending()),
                    ("Budget a run", schedule.budget.map(|budget| budget.to_string()).unwrap_or_default()),
                    ("Webhook", schedule.webhook.clone().unwrap_or_default()),
                    ("Transcripts kept", schedule.keep_transcripts.map(days).unwrap_or_default()),
                    ("Reuses", if schedule.reuse { "earlier runs' trials".into() } else { String::new() }),
                    (
                        "Declared",
                        if *is_declared { "in the server's own settings".into() } else { String::new() },
                    ),
                ]),
        );
        document
    }

    /// Each arm's figures by its setting and name, with the number of each run, the oldest first.
    fn series(&self) -> BTreeMap<(&str, &str), Vec<(u32, &ArmTrend)>> {
        let mut series = BTreeMap::<_, Vec<_>>::new();
        for run in self.0.runs.iter().rev() {
            for arm in run.assessment.iter().flat_map(|it| &it.arms) {
                series.entry((arm.setting.as_str(), arm.arm.as_str())).or_default().push((run.number, arm));
            }
        }
        series
    }

    fn label(&self, (setting, arm): (&str, &str)) -> String {
        let mut arms = self.0.runs.iter().flat_map(|run| &run.assessment).flat_map(|it| &it.arms);
        if arms.all(|it| it.setting == setting) { arm.into() } else { format!("{arm} in {setting}") }
    }

    /// The charts of success and cost, once there are two runs to draw.
    pub fn charts(&self) -> Document {
        let mut document = Document::default();
        let rates = self.lines(|it| Some((it.ssr?, it.is_regression)), "regression");
        let costs = self.lines(
            |it| Some((it.cost_per_trial_usd.filter(|cost| *cost > 0.0)?, it.is_costlier)),
            "costlier",
        );
        let along = |lines: &[Line], pick: fn(&(f64, f64)) -> f64| {
            lines.iter().flat_map(|it| &it.points).map(pick).collect::<Vec<_>>().into_iter()
        };

        if !rates.is_empty() {
            let (x, y) = (
                Axis::whole("Run", along(&rates, |it| it.0)),
                Axis::percent("Success rate", along(&rates, |it| it.1).chain([0.0])),
            );
            let caption =
                "Each arm's strict success rate. A cross marks a fall that was shown to be real.".into();
            document.heading("Success").chart(Chart::Lines(Lines { caption, x, y, lines: rates }));
        }
        if !costs.is_empty() {
            let (x, y) = (
                Axis::whole("Run", along(&costs, |it| it.0)),
                Axis::dollars("Cost of a trial", along(&costs, |it| it.1)),
            );
            let caption =
                "Each arm's cost at list price. A cross marks a rise that was shown to be real.".into();
            document.heading("Cost").chart(Chart::Lines(Lines { caption, x, y, lines: costs }));
        }
        document
    }

    /// `figure` gives a value, and whether it raised the alarm that `word` names.
    fn lines(&self, figure: fn(&ArmTrend) -> Option<(f64, bool)>, word: &str) -> Vec<Line> {
        let line = |(name, runs): ((&str, &str), Vec<(u32, &ArmTrend)>)| {
            let known: Vec<_> = runs.into_iter().filter_map(|(run, arm)| Some((run, figure(arm)?))).collect();
            let alarms = known.iter().enumerate().filter(|(_, (_, (_, is_alarm)))| *is_alarm);
            Line {
                label: self.label(name),
                points: known.iter().map(|(run, (value, _))| (f64::from(*run), *value)).collect(),
                marks: alarms.map(|(at, (run, _))| (at, format!("Run {run}: {word}"))).collect(),
                lead: None,
            }
        };
        self.series().into_iter().map(line).filter(|line| line.points.len() > 1).collect()
    }

    /// The settings, a table of the runs, and what the latest found.
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        document.heading(format!("Schedule {}", self.0.schedule.name)).append(self.settings());
        if self.0.runs.is_empty() {
            return document;
        }

        let series: Vec<_> = self.series().into_iter().take(LISTED_ARMS).collect();
        let titles: Vec<_> = series.iter().map(|(name, _)| format!(">{}", self.label(*name))).collect();
        let mut grid = Grid::new(
            [">Run", "Slot", "Sweep", "Commit", "Result"]
                .into_iter()
                .chain(titles.iter().map(String::as_str)),
        );
        for run in &self.0.runs {
            let rate = |(_, runs): &(_, Vec<(u32, &ArmTrend)>)| {
                runs.iter().find(|it| it.0 == run.number).and_then(|it| it.1.ssr).map(percent)
            };
            let own = [
                run.number.to_string(),
                self.time(run.slot),
                run.sweep.map(|id| id.to_string()).unwrap_or_default(),
                run.commit.as_ref().map(|commit| format!("{commit:.8}")).unwrap_or_default(),
                Self::state(run),
            ];
            grid.row(own.into_iter().chain(series.iter().map(|it| rate(it).unwrap_or_default())));
        }
        document.grid(grid);

        if let Some(run) = self.0.runs.iter().find(|run| run.assessment.is_some()) {
            document.append(Self::of_run(run));
        }
        document
    }

    /// What one run found.
    pub fn of_run(run: &Run) -> Document {
        let mut document = Document::default();
        document.heading(format!("Run {}: {}", run.number, Self::state(run)));
        for finding in Self::findings(run) {
            document.paragraph(finding);
        }
        document
    }
}
