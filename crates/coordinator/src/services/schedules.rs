//! `ScheduleService`.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use loopyard_api::{
    Wire,
    pb::{self, schedule_service_server::ScheduleService},
};
use loopyard_core::{Money, Run, Schedule, ScheduleStatus, SweepSource};
use tokio::time::{Instant, timeout_at};
use tonic::{Request, Response, Status};

use super::{Answer, Services, pages::page};
use crate::{access::is_operators, check_schedule, scheduler::Fetched};

/// How many of a schedule's coming slots are told.
const NEXT_SLOTS: usize = 3;

/// How long a trigger waits for its sweep to be fetched. A client waits twice as long for an answer.
const LAUNCH_WAIT: Duration = Duration::from_secs(300);

impl Services {
    async fn schedule_status(&self, name: &str, runs: u32) -> Result<ScheduleStatus, Status> {
        let (control, now) = (self.views.control().await?, Timestamp::now());
        let schedule_state = control.state.schedule(name).map_err(Status::not_found)?;
        let mut status = ScheduleStatus {
            schedule: schedule_state.schedule.clone(),
            is_declared: schedule_state.is_declared,
            next: schedule_state
                .timetable
                .iter()
                .flat_map(|it| it.slots_after(now.max(schedule_state.fired_until)))
                .take(NEXT_SLOTS)
                .collect(),
            month_charged: Money::ZERO,
            runs: schedule_state.runs.iter().rev().take(runs as usize).cloned().collect(),
        };
        let mut open = Vec::new();
        for id in schedule_state.sweeps_in_month(now) {
            match control.state.closed.get(&id) {
                Some(closed) => status.month_charged += closed.charged,
                None => open.push(id),
            }
        }
        drop(control);

        if let SweepSource::Uploaded { plan, .. } = &mut status.schedule.source {
            *plan = Arc::new(plan.emptied());
        }
        for id in open {
            status.month_charged += self.views.sweep(id).await?.state.charged();
        }
        Ok(status)
    }

    /// A run, once its sweep has begun or cannot, or else when the wait is over.
    async fn launched(&self, name: &str, number: u32) -> Result<Option<Run>, Status> {
        let (mut written, deadline) = (self.written.subscribe(), Instant::now() + LAUNCH_WAIT);
        loop {
            let run = self
                .views
                .control()
                .await?
                .state
                .schedule_states
                .get(name)
                .and_then(|it| it.run(number))
                .cloned();
            let is_settled = run.as_ref().is_none_or(|run| run.sweep.is_some() || run.assessment.is_some());
            if is_settled || timeout_at(deadline, written.changed()).await.is_err() {
                return Ok(run);
            }
        }
    }
}

#[tonic::async_trait]
impl ScheduleService for Services {
    async fn put_schedule(
        &self,
        request: Request<pb::PutScheduleRequest>,
    ) -> Answer<pb::PutScheduleResponse> {
        let is_operators = is_operators(&request);
        let mut schedule = Schedule::from_wire(request.into_inner().schedule)?;
        check_schedule(&schedule, Timestamp::now()).map_err(|error| Status::invalid_argument(error.0))?;
        if matches!(schedule.source, SweepSource::Git(_)) && !is_operators {
            return Err(Status::permission_denied(
                "a schedule that has the coordinator fetch a repository needs the role admin",
            ));
        }

        let mut notes = Vec::new();
        if let Some(webhooks) = self.webhooks.get() {
            let address = webhooks
                .address(schedule.webhook.as_deref())
                .map_err(|error| Status::invalid_argument(error.0))?;
            notes.extend(
                address
                    .is_none()
                    .then(|| "The server has no webhook, so nobody is told of an alarm.".to_owned()),
            );
        }
        // A name would come to mean a later sweep.
        if let Some(baseline) = &mut schedule.baseline {
            *baseline = self.views.resolve(baseline).await?.to_string();
        }

        let Fetched { plan, controls, .. } = self.fetch(&schedule).await?;
        plan.validate().map_err(|error| Status::invalid_argument(error.0))?;
        self.require_references(&plan).await?;
        if plan.arms.iter().any(|arm| plan.may_cost(arm)) && schedule.monthly_budget.is_none() {
            notes.push("It has no monthly budget, so nothing caps what its runs spend together.".into());
        }

        let name = schedule.name.clone();
        self.leader()?.decide(|scheduler| scheduler.put_schedule(schedule, (plan, controls))).await??;
        Ok(Response::new(pb::PutScheduleResponse {
            schedule: self.schedule_status(&name, 0).await?.to_wire(),
            notes,
        }))
    }

    async fn list_schedules(
        &self,
        request: Request<pb::ListSchedulesRequest>,
    ) -> Answer<pb::ListSchedulesResponse> {
        let pb::ListSchedulesRequest { name, runs, page_size, page_token } = request.into_inner();
        let names = match name {
            Some(name) => vec![name],
            None => {
                self.views.control().await?.state.schedules().map(|it| it.schedule.name.clone()).collect()
            }
        };

        let (names, next_page_token) =
            page(names.into_iter().map(|name: String| (name.clone(), name)), page_size, &page_token)?;

        let mut schedules = Vec::new();
        for name in names {
            schedules.push(self.schedule_status(&name, runs.unwrap_or(1)).await?.to_wire());
        }
        Ok(Response::new(pb::ListSchedulesResponse { schedules, next_page_token }))
    }

    async fn delete_schedule(
        &self,
        request: Request<pb::DeleteScheduleRequest>,
    ) -> Answer<pb::DeleteScheduleResponse> {
        let name = request.into_inner().name;
        self.views.control().await?.state.schedule(&name).map_err(Status::not_found)?;
        self.leader()?.decide(|scheduler| scheduler.delete_schedule(name)).await??;
        Ok(Response::new(pb::DeleteScheduleResponse {}))
    }

    async fn trigger_schedule(
        &self,
        request: Request<pb::TriggerScheduleRequest>,
    ) -> Answer<pb::TriggerScheduleResponse> {
        let pb::TriggerScheduleRequest { name, request_id } = request.into_inner();
        self.views.control().await?.state.schedule(&name).map_err(Status::not_found)?;
        if self.webhooks.get().is_none() {
            return Err(Status::failed_precondition(
                "a `loopyard run` is using this home, and keeps no schedules. Wait for it",
            ));
        }

        let own = name.clone();
        let number = self.leader()?.decide(move |scheduler| scheduler.trigger(&own, request_id)).await??;
        Ok(Response::new(pb::TriggerScheduleResponse { run: self.launched(&name, number).await?.to_wire() }))
    }
}
