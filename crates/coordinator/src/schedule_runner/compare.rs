//! Assesses a run that has ended, against its schedule's baseline or recent runs.

use jiff::Timestamp;
use loopyard_core::{
    ArmTrend, Assessment, Conclusion, Extras, Phase, Query, Run, Schedule, SweepId, SweepStatus, text,
};
use loopyard_report::{ArmSummary, Baseline, Comparison};
use tonic::{Code, Status};

use crate::{
    services::{Services, off_the_runtime},
    state::{Readiness, ScheduleState},
};

/// How much of a list of tasks a sentence holds, in bytes.
const LISTED_BYTES: usize = 500;

impl Services {
    /// There is none if the run has been set going again meanwhile.
    pub(super) async fn assessment(
        &self,
        schedule_state: &ScheduleState,
        run: &Run,
    ) -> Result<Option<Assessment>, Status> {
        let Some(id) = run.sweep else { return Ok(None) };
        let status = self.views.status(id).await?.0;
        let assessment = match status.phase {
            // A watch that could not read its results must not fall silent.
            Phase::Finished => match self.of_finished(schedule_state, run.number, &status).await {
                Err(error) if error.code() != Code::Unavailable => {
                    let finding = format!("It could not be compared: {}", error.message());
                    Assessment::new(Conclusion::Incomplete, vec![finding], Timestamp::now())
                }
                assessed => assessed?,
            },
            Phase::Cancelled => {
                let lack = format!(
                    "It was cancelled, with no verdict for {} of {}.",
                    status.lacking(),
                    text::count(status.trials, "trial")
                );
                let earlier = run
                    .assessment
                    .iter()
                    .filter(|it| it.sweep_ended_at.is_none())
                    .flat_map(|it| it.findings.first().cloned());
                Assessment::new(
                    Conclusion::Unfinished,
                    [lack].into_iter().chain(earlier).collect(),
                    Timestamp::now(),
                )
            }
            _ => return Ok(None),
        };
        Ok(Some(Assessment { sweep_ended_at: status.finished_at, ..assessment }))
    }

    async fn of_finished(
        &self,
        schedule_state: &ScheduleState,
        number: u32,
        status: &SweepStatus,
    ) -> Result<Assessment, Status> {
        let query = Query { sweeps: vec![status.id.to_string()], ..Query::default() };
        let arms = self.report(query, Extras::default()).await?.arms;
        let (gaps, against) =
            (self.unprepared(status.id).await?, self.baseline(schedule_state, number).await?);
        let comparison =
            if against.is_empty() { None } else { Some(self.compare_run(status.id, &against).await?) };

        let conclusion = match &comparison {
            Some(it) if it.has_regression() => Conclusion::Regression,
            _ if !gaps.is_empty() || arms.iter().any(ArmSummary::has_too_many_ungraded) => {
                Conclusion::Incomplete
            }
            Some(it) if it.is_incomplete => Conclusion::Incomplete,
            Some(it) if !it.doubts.is_empty() || it.has_large_fall() => Conclusion::Inconclusive,
            Some(_) => Conclusion::Passed,
            None => Conclusion::First,
        };
        let lack = (status.lacking() > 0).then(|| {
            format!("{} of {} have no verdict.", status.lacking(), text::count(status.trials, "trial"))
        });
        let compared = comparison
            .as_ref()
            .map_or(vec!["There is no earlier run to compare it with.".into()], Comparison::findings);
        let findings = gaps.into_iter().chain(compared).chain(lack).chain(status.notices.clone()).collect();

        let arms = arms.iter().map(|arm| trend(arm, comparison.as_ref())).collect();
        Ok(Assessment { against, arms, ..Assessment::new(conclusion, findings, Timestamp::now()) })
    }

    /// A task that is left out night after night must not go unnoticed, however small a part of the sweep it is.
    async fn unprepared(&self, id: SweepId) -> Result<Vec<String>, Status> {
        let sweep = &self.views.sweep(id).await?.state;
        let failed = sweep
            .plan
            .tasks
            .iter()
            .zip(&sweep.tasks)
            .filter(|(_, readiness)| **readiness == Readiness::Failed);
        let ids = failed.map(|(task, _)| task.id.clone()).reduce(|a, b| format!("{a}, {b}"));
        Ok(ids
            .map(|ids| format!("These tasks were not fit to run: {}.", text::shorten(&ids, LISTED_BYTES)))
            .into_iter()
            .collect())
    }

    /// The sweeps that a run is held against, the latest first.
    async fn baseline(&self, schedule_state: &ScheduleState, number: u32) -> Result<Vec<SweepId>, Status> {
        if let Some(pinned) = &schedule_state.schedule.baseline {
            return Ok(vec![self.views.resolve(pinned).await?]);
        }
        let (mut recent, wanted) =
            (Vec::new(), schedule_state.schedule.recent.unwrap_or(Schedule::USUAL_RECENT) as usize);
        for run in schedule_state.runs.iter().rev().filter(|run| run.number < number) {
            let Some(id) = run.sweep else { continue };
            let status = self.views.status(id).await?.0;
            let has_regressed =
                run.assessment.as_ref().is_some_and(|it| it.conclusion == Conclusion::Regression);
            recent.extend(
                (status.phase == Phase::Finished && status.graded > 0).then_some((id, has_regressed)),
            );
            if recent.len() == wanted {
                break;
            }
        }

        // Bad nights would soon hide the next. Once there are no others, they are the new normal.
        let has_good = recent.iter().any(|(_, has_regressed)| !has_regressed);
        Ok(recent
            .into_iter()
            .filter(|(_, has_regressed)| !(has_good && *has_regressed))
            .map(|(id, _)| id)
            .collect())
    }

    async fn compare_run(&self, id: SweepId, against: &[SweepId]) -> Result<Comparison, Status> {
        let mut baseline = Baseline::new("the baseline".into());
        for earlier in against {
            let view = self.views.results(*earlier).await?;
            let add = move || {
                baseline.add(view.state.rows(0).map(|(_, row)| row));
                baseline
            };
            baseline = off_the_runtime(add).await?;
        }
        let view = self.views.results(id).await?;
        off_the_runtime(move || baseline.compare(id.to_string(), view.state.rows(0).map(|(_, row)| row)))
            .await
    }
}

fn trend(arm: &ArmSummary, comparison: Option<&Comparison>) -> ArmTrend {
    let moved = comparison
        .iter()
        .flat_map(|it| &it.arms)
        .find(|it| (&it.arm, &it.setting) == (&arm.arm, &arm.setting));
    let fell = moved.filter(|it| it.is_regression);
    ArmTrend {
        arm: arm.arm.clone(),
        setting: arm.setting.clone(),
        ssr: arm.ssr.filter(|_| arm.dropped == 0),
        cost_per_trial_usd: arm.cost_per_trial_usd.filter(|_| arm.dropped == 0),
        is_regression: fell.is_some(),
        is_costlier: moved.is_some_and(|it| it.is_costlier),
        lost: fell.map(|it| it.lost.clone()).unwrap_or_default(),
        gained: fell.map(|it| it.gained.clone()).unwrap_or_default(),
        changed_tasks: moved.map(|it| it.changed_tasks.clone()).unwrap_or_default(),
    }
}
