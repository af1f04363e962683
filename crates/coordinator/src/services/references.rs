//! Checks that what a plan refers to is here, and is what it claims.

use loopyard_core::{Arm, Branch, ControlPoint, Digest, Fork, Model, Plan, Task};
use loopyard_store::BlobError;
use tonic::Status;

use super::{Services, blobs::blob_failure};

impl Services {
    /// Checks that all that a plan refers to is here.
    pub(super) async fn require_references(&self, plan: &Plan) -> Result<(), Status> {
        self.require_blobs(plan.blobs()).await?;
        for fork in &plan.forks {
            self.require_origin(plan, fork).await?;
        }
        Ok(())
    }

    /// A blob is stored before the event that names it.
    pub(super) async fn require_blobs(&self, blobs: impl Iterator<Item = Digest>) -> Result<(), Status> {
        self.blobs.require(blobs).await.map_err(|error| match error {
            BlobError::Missing(blob) => Status::failed_precondition(format!(
                "the blob {blob} is not stored. Send it with PutBlob first"
            )),
            other => blob_failure(other),
        })
    }

    /// A fork starts only from what a worker recorded, and with the same task and agent. A record that a
    /// submitter wrote could set its own prices.
    async fn require_origin(&self, plan: &Plan, fork: &Fork) -> Result<(), Status> {
        let ControlPoint { trial, round, record } = fork.point;
        let (results, index) = self.results_of(&trial.to_string()).await?;
        let source = &results.state.sweep;
        if !source.grid.has(index) {
            return Err(Status::invalid_argument(format!(
                "the trial {trial} was imported, and cannot be forked"
            )));
        }
        let cell = source.grid.cell(index);

        let mut rounds = results.state.rounds(index);
        let work = |task: &Task| task.work_key(cell.setting);
        let kind = |arm: &Arm| {
            (arm.loop_label().to_owned(), arm.loop_version, arm.models.get(Arm::AGENT).map(Model::name))
        };
        let is_alike =
            |branch: &Branch| kind(&plan.arms[branch.arm as usize]) == kind(&source.plan.arms[cell.arm]);

        let flaw = if source.is_pruned {
            "its schedule has removed its records"
        } else if !rounds.any(|it| it.number == round && it.control_point == Some(record)) {
            "that is not the record of its control point"
        } else if fork.setting != cell.setting
            || cell.subject.task().map(|task| work(&source.plan.tasks[task]))
                != Some(work(&plan.tasks[fork.task as usize]))
        {
            "the task or the setting is not the same"
        } else if !fork.branches.iter().all(is_alike) {
            "an arm has another loop or another agent"
        } else {
            return Ok(());
        };
        Err(Status::invalid_argument(format!("the trial {trial} cannot be forked at round {round}: {flaw}")))
    }
}
