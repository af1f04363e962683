//! The calls that keep schedules.

use loopyard_core::{Run, Schedule, ScheduleStatus};
use tonic::Status;

use crate::{
    Client, MAX_MESSAGE_BYTES, Transport, Wire,
    client::received,
    pb::{self, schedule_service_client::ScheduleServiceClient},
};

impl Client {
    fn scheduling(&self) -> ScheduleServiceClient<Transport> {
        ScheduleServiceClient::new(self.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Adds or replaces a schedule, and returns it with what its owner should know.
    pub async fn put_schedule(&self, schedule: Schedule) -> Result<(ScheduleStatus, Vec<String>), Status> {
        let answer = self
            .scheduling()
            .put_schedule(pb::PutScheduleRequest { schedule: schedule.to_wire() })
            .await?
            .into_inner();
        Ok((received(answer.schedule)?, answer.notes))
    }

    /// Every schedule, each with its latest run.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>, Status> {
        received(
            self.scheduling()
                .list_schedules(pb::ListSchedulesRequest::default())
                .await?
                .into_inner()
                .schedules,
        )
    }

    /// One schedule, with so many of its latest runs.
    pub async fn schedule(&self, name: &str, runs: u32) -> Result<ScheduleStatus, Status> {
        let request =
            pb::ListSchedulesRequest { name: Some(name.into()), runs: Some(runs), ..Default::default() };
        received(self.scheduling().list_schedules(request).await?.into_inner().schedules.pop())
    }

    /// Removes a schedule.
    pub async fn delete_schedule(&self, name: &str) -> Result<(), Status> {
        self.scheduling().delete_schedule(pb::DeleteScheduleRequest { name: name.into() }).await.map(drop)
    }

    /// Fires a schedule now.
    pub async fn trigger_schedule(&self, name: &str, request_id: String) -> Result<Run, Status> {
        let request = pb::TriggerScheduleRequest { name: name.into(), request_id };
        received(self.scheduling().trigger_schedule(request).await?.into_inner().run)
    }
}
