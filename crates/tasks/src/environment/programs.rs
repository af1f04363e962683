//! Installs the programs that an arm brings: its outside agent, and its loop's dependencies.

use std::sync::Arc;

use loopyard_core::{Digest, Environment, Fault, Program, StoredTree};
use loopyard_sandbox::{AGENT_PATH, Purpose, Sandbox};
use serde_json::json;

use crate::{
    PreparedTask,
    environment::{setup::Installation, task_runtime::EnvFolder},
};

/// A sandbox that has a program, and nothing of the task.
pub struct ProgramSandbox {
    /// The sandbox.
    pub sandbox: Sandbox,
    /// The folder that it mounts.
    _installed: Arc<Option<EnvFolder>>,
}

impl PreparedTask<'_> {
    /// Has an outside agent installed in its workspaces.
    pub async fn add_program(&mut self, program: &Program) -> Result<(), Fault> {
        let needs_folder = program.install.is_some() || !program.files.is_empty();
        if needs_folder && self.image.as_ref().is_some_and(|image| image.has_agent) {
            return Err(Fault::permanent(format!(
                "installing `{}` would hide the task's own {AGENT_PATH}. Put the agent in its image instead",
                program.name
            )));
        }
        self.program = self.install(program).await?;
        Ok(())
    }

    /// Opens a sandbox beside the task's own, with a program installed.
    pub async fn open_for(
        &self,
        program: &Program,
        environment: &Environment,
    ) -> Result<ProgramSandbox, Fault> {
        let installed = self.install(program).await?;
        let purpose = match &*installed {
            Some(folder) => Purpose::Program(None, folder.path.clone()),
            None => Purpose::Work(None),
        };
        Ok(ProgramSandbox { sandbox: self.open(environment, purpose).await?, _installed: installed })
    }

    /// The folder of a program, if it has one. That is made once for all tasks that can share it.
    async fn install(&self, program: &Program) -> Result<Arc<Option<EnvFolder>>, Fault> {
        let runtime = self.runtime;
        let Some(installation) = Installation::of_program(program, self.task, &runtime.sandboxes).await?
        else {
            let trees: Vec<_> = program.files.iter().map(|tree| tree.blob).collect();
            return runtime.programs.get(Digest::of_json(json!(trees)), runtime.unpack(&trees)).await;
        };
        let install = async {
            let installed = installation.layers(&StoredTree::default(), runtime).await?;
            runtime.unpack(&[installed.folder]).await
        };
        let install = runtime.failed_installs.attempt(installation.key, install);
        runtime.programs.get(installation.key, install).await
    }
}
