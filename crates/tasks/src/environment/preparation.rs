//! Runs a task's `setup`, or adopts what another worker prepared.

use std::{collections::BTreeMap, sync::Arc};

use loopyard_core::{Digest, Fault, GRADER_VERSION, Prepared, StoredTree, Task, TaskNeeds};
use loopyard_sandbox::Judge;

use crate::{
    TaskRuntime,
    environment::{own_release::Project, setup::Installation},
};

impl TaskRuntime {
    /// Builds a task's images and runs its `setup`, unless that has been done. No control is run.
    pub async fn setup(&self, task: &Task) -> Result<Prepared, Fault> {
        let mut prepared = Prepared {
            system: self.system(task).await?,
            env: Vec::new(),
            workspace: None,
            references: BTreeMap::new(),
            targets: BTreeMap::new(),
            is_proven: false,
            unsound: None,
        };
        let Some(setup) = Installation::of_task(task, &self.sandboxes).await? else { return Ok(prepared) };
        let start = self.tree(task.workspace.blob).await?;
        let installed = setup.layers(&start, self).await?;

        let project = Project::of(&self.blobs, &start).await?;
        prepared.env.push(installed.folder);
        let removals =
            project.removals(&self.blobs, &self.blobs.open_tree([installed.folder]).await?).await?;
        if !removals.0.is_empty() {
            prepared.env.push(self.blobs.store_layer(&removals).await?);
        }
        if let Some(layer) = installed.workspace {
            prepared.workspace = Some(self.without_releases(&project, layer).await?);
        }
        Ok(prepared)
    }

    async fn without_releases(&self, project: &Project<'_>, layer: Digest) -> Result<Digest, Fault> {
        let (mut changes, mut added) = (self.blobs.open_layer(layer).await?, StoredTree::default());
        added.apply(&changes);
        let removals = project.removals(&self.blobs, &added).await?;
        if removals.0.is_empty() {
            return Ok(layer);
        }
        changes.0.retain(|path, _| !path.lineage().any(|it| removals.0.contains_key(&it)));
        Ok(self.blobs.store_layer(&changes).await?)
    }

    /// What another worker prepared, unless this one has other programs or other rules of grading. Then that `/env`
    /// might not run here, and sound work would fail, so it prepares its own.
    pub async fn adopt(
        &self,
        task: &Task,
        needs: TaskNeeds,
        prepared: &Prepared,
        judge: Option<Arc<dyn Judge>>,
    ) -> Result<Arc<Prepared>, Fault> {
        let system = self.system(task).await?;
        if system == prepared.system {
            return Ok(Arc::new(prepared.clone()));
        }
        let hashes: Vec<_> = needs.settings.iter().map(|setting| task.hash(*setting)).collect();
        let key = (Digest::of_json(serde_json::json!(hashes)), system, needs.clone());
        self.rebuilt.get(key, self.prepare(task, &needs, judge)).await
    }

    async fn system(&self, task: &Task) -> Result<Digest, Fault> {
        self.build_images(task).await?;
        Ok(Digest::of(format!("{} {GRADER_VERSION}", self.sandboxes.fingerprint(&task.environment).await?)))
    }
}
