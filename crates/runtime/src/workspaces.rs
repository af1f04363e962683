//! Opens the workspaces of one stage: the trial's own, and any copies of it.

use std::{sync::Arc, time::Duration};

use loopyard_agent::Toolbox;
use loopyard_core::{Arm, Digest, Fault, Halt, StageScripts, StageSelection, StoredTree, Suspension, Task};
use loopyard_sandbox::Workspace;
use loopyard_tasks::PreparedTask;

use crate::{LeaseHandle, loops::IMAGES};

/// How long a trial keeps its sandboxes while another of its pods waits for room.
const LONGEST_CROWDING: Duration = Duration::from_secs(120);
const CROWDING_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// All that is needed to open a workspace for one stage of one trial.
pub struct Workspaces<'a> {
    /// The task, ready for sandboxes.
    pub prepared_task: Arc<PreparedTask<'a>>,
    /// The trial's lease.
    pub lease: &'a LeaseHandle,
    pub(crate) task: &'a Task,
    pub(crate) arm: &'a Arm,
    pub(crate) selection: StageSelection<'a>,
    /// The stage's index in that selection.
    pub(crate) index: usize,
    /// The tree that the trial started from.
    pub(crate) start: Digest,
    /// The layers that the earlier stages left on it.
    pub(crate) earlier: Vec<Digest>,
    pub(crate) always_tracked: &'static [&'static str],
}

impl Workspaces<'_> {
    /// Whether an agent's work may be more than its workspace holds.
    pub fn keep_state_outside(&self) -> bool {
        keeps_state_outside(self.task)
    }

    /// The workspace as this stage found it.
    pub async fn stage_start(&self) -> Result<Arc<StoredTree>, Fault> {
        let runtime = self.prepared_task.runtime;
        let mut tree = runtime.tree(self.start).await?;
        for layer in &self.earlier {
            let changes = runtime.blobs.open_layer(*layer).await?;
            Arc::make_mut(&mut tree).apply(&changes);
        }
        Ok(tree)
    }

    /// Opens a further sandbox, or else hands the trial back. Under a full quota, trials that each held one pod and
    /// needed another would wait for ever.
    pub async fn unless_crowded<T>(
        &self,
        opening: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Halt> {
        tokio::select! {
            opened = self.lease.unless_recalled(opening) => opened,
            () = crowding(&self.prepared_task) => Err(Suspension::Drained.into()),
        }
    }

    /// Opens another sandbox, ready for an agent, whose workspace holds this work.
    pub async fn open_copy(&self, work: &StoredTree) -> Result<(Workspace, Toolbox), Halt> {
        let start = StoredTree::clone(&*self.stage_start().await?);
        let mut workspace = self.unless_crowded(self.open(start)).await?;
        self.open_stage(&mut workspace).await?.map_err(Fault::transient)?;

        let changes = workspace.look().await?.changes_to(work);
        workspace.apply(&changes).await?;
        let toolbox = Box::pin(self.open_toolbox(&mut workspace)).await?;
        Ok((workspace, toolbox))
    }

    pub(crate) async fn open(&self, work: StoredTree) -> Result<Workspace, Fault> {
        let start = self.prepared_task.runtime.tree(self.start).await?;
        let rules =
            self.prepared_task.ignore_rules(self.selection, Arc::clone(&start), self.always_tracked).await?;
        let mut workspace = Box::pin(self.prepared_task.workspace(start, work, Some(rules))).await?;
        workspace.sandbox.interrupt_on(self.lease.interrupt.clone());
        Ok(workspace)
    }

    /// Runs the scripts that set the stage up, if it has any, and says why if they fail.
    pub(crate) async fn open_stage(&self, workspace: &mut Workspace) -> Result<Result<(), String>, Halt> {
        let (earlier, stage) = (&self.selection.stages[..self.index], &self.selection.stages[self.index]);
        if stage.scripts.is_none() {
            return Ok(Ok(()));
        }
        let earlier = earlier.last().and_then(|stage| stage.scripts.as_ref());
        self.lease.unless_recalled(self.prepared_task.open_stage(stage, earlier, workspace)).await
    }

    pub(crate) async fn open_toolbox(&self, workspace: &mut Workspace) -> Result<Toolbox, Halt> {
        if self.arm.models.is_empty() {
            return Ok(Toolbox::default());
        }
        let additions = self.arm.additions.as_deref().cloned().unwrap_or_default();
        let mut toolbox =
            Toolbox::open(self.task, &additions, self.arm.is_set(IMAGES.name), workspace).await?;

        let stage = &self.selection.stages[self.index];
        if stage.scripts.is_some() {
            self.prepared_task.hand_to_agent(stage, &mut workspace.sandbox).await?;
        }
        if self.arm.program.is_none() {
            toolbox.connect(&mut workspace.sandbox).await?;
        }
        Ok(toolbox)
    }
}

pub(crate) fn keeps_state_outside(task: &Task) -> bool {
    task.environment.restart || task.stage_scripts().any(StageScripts::is_rewarded)
}

/// Ends once a further sandbox has waited too long for room.
pub(crate) async fn crowding(prepared_task: &PreparedTask<'_>) {
    loop {
        tokio::time::sleep(CROWDING_CHECK_INTERVAL).await;
        if prepared_task.held_up_for() >= LONGEST_CROWDING {
            return;
        }
    }
}
