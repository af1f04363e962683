//! Keeps the container of a trial that is suspended, so that its agent's work is not bought again.

use std::sync::Arc;

use loopyard_core::{Fault, Halt};
use loopyard_sandbox::Workspace;

use super::Trial;
use crate::workspaces::keeps_state_outside;

impl Trial<'_> {
    /// Stores the record, and with it the agent's container where that is needed and can be done.
    pub(super) async fn checkpoint_with_container(&mut self, workspace: &mut Workspace) -> Result<(), Fault> {
        // Saving a large container is slow, and the worker may be stopped before it is done.
        self.checkpoint().await?;
        if keeps_state_outside(self.task) && self.task.environment.from_image {
            self.recorder.record.container = workspace.sandbox.save().await?;
            self.checkpoint().await?;
        }
        Ok(())
    }

    /// The agent's sandbox as the record left it, if it was saved on this worker's engine.
    pub(crate) async fn restore_container(&mut self, index: usize) -> Result<Option<Workspace>, Halt> {
        let Some(saved) = self.recorder.record.container.take() else { return Ok(None) };
        let (start, work) = (
            self.runtime.tree(self.recorder.record.start).await?,
            self.recorder.tree_after(index + 1).await?,
        );
        let rules =
            self.prepared_task.ignore_rules(self.selection, Arc::clone(&start), self.always_tracked).await?;
        let restored = Box::pin(self.prepared_task.restore(&saved, start, work, rules)).await?;
        let Some(mut workspace) = restored else { return Ok(None) };

        self.prepared_task.hand_to_agent(&self.selection.stages[index], &mut workspace.sandbox).await?;
        workspace.sandbox.interrupt_on(self.lease.interrupt.clone());
        self.recorder.record.resumed = true;
        self.is_restored = self.recorder.stage(index).ending.is_none();
        Ok(Some(workspace))
    }
}
