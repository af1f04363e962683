//! The images that tasks live in: built once, looked into once, and entered as Docker would.

use std::{sync::Arc, time::Duration};

use loopyard_core::{Build, Digest, Environment, Fault, StoredTree, Task, TreePath, text::shell_join};
use loopyard_sandbox::{AGENT_PATH, Company, ImageFacts, Purpose, Sandbox, SandboxError};
use loopyard_store::Blobs;
use serde_json::json;

use crate::{
    TaskRuntime,
    environment::{
        file_ages,
        task_runtime::{KEPT_BYTES, weight},
    },
    scripts::{script::succeeds, verifier::TESTS_FOLDER},
};

/// Starts an entry point in the background, and waits a while for it to reach the command that it is given.
const ENTER: &str = include_str!("enter.sh");

/// That script waits for five seconds at most.
const ENTER_TIMEOUT: Duration = Duration::from_secs(60);

/// The most that is read of an image's workspace, in bytes.
const MAX_BYTES: u64 = 16 << 30;

/// The same, where it is only shown. Data sets and models are not worth storing for that.
const MAX_BYTES_FOR_SHOW: u64 = 256 << 20;

/// What is wanted of an image's workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum WorkspaceUse {
    Nothing,
    /// To show what an agent changed, if it is small enough.
    ForShow,
    ForGrading,
}

/// What has been found in an image.
pub(crate) struct Image {
    facts: ImageFacts,
    /// Whether it has a folder of its own where a verifier's files go.
    pub(crate) has_tests: bool,
    /// Whether it uses the folder where an outside agent goes.
    pub(crate) has_agent: bool,
    /// Its workspace without the history, if that was wanted and could be had, and the blob of that.
    pub(crate) workspace: Option<(Arc<StoredTree>, Digest)>,
}

impl WorkspaceUse {
    pub(crate) fn by(task: &Task) -> Self {
        if task.stage_scripts().all(|scripts| scripts.is_rewarded()) {
            Self::ForShow
        } else {
            Self::ForGrading
        }
    }
}

impl TaskRuntime {
    /// Builds each of a task's images that the engine lacks.
    pub(crate) async fn build_images(&self, task: &Task) -> Result<(), Fault> {
        for build in task.environments().filter_map(|environment| environment.build) {
            Box::pin(self.build(&build)).await?;
        }
        Ok(())
    }

    /// Builds an image unless the engine has it, and tells whether it did.
    pub async fn build(&self, build: &Build) -> Result<bool, Fault> {
        let _only_builder = self.lock(build.context.hash).await;
        if self.sandboxes.has_built(build).await? {
            return Ok(false);
        }
        let _room = self.sandboxes.admit_tests(&Environment::default(), Company::Shared).await;
        self.sandboxes.build(build, &self.blobs).await?;
        Ok(true)
    }

    pub(crate) async fn image(
        &self,
        environment: &Environment,
        wanted: WorkspaceUse,
    ) -> Result<Arc<Image>, Fault> {
        let fingerprint = self.sandboxes.fingerprint(environment).await?;
        let key = Digest::of_json(json!([fingerprint, environment.workdir, environment.entry_point]));
        let image = self.images.get((key, wanted), self.look_into(environment, wanted)).await?;

        // A worker outlives the sweeps that keep a blob from being collected.
        if let Some((_, digest)) = &image.workspace
            && self.blobs.require([*digest]).await.is_err()
        {
            Box::pin(self.look_into(environment, wanted)).await?;
        }
        Ok(image)
    }

    async fn look_into(&self, environment: &Environment, wanted: WorkspaceUse) -> Result<Image, Fault> {
        self.images.shed_to(KEPT_BYTES, |image| image.workspace.as_ref().map_or(0, |(tree, _)| weight(tree)));
        let mut image = Image {
            facts: self.sandboxes.describe(environment).await?,
            has_tests: false,
            has_agent: false,
            workspace: None,
        };
        let environment = Environment { user: None, ..image.fill_in(environment) };
        let (mut sandbox, workdir) =
            (self.sandboxes.open(&environment, Purpose::Work(None)).await?, &environment.workdir);
        if !succeeds(&mut sandbox, "true").await? {
            return Err(Fault::permanent(format!("its image has no folder {workdir}, or no shell")));
        }
        image.has_tests = succeeds(&mut sandbox, &format!("test -e {TESTS_FOLDER}")).await?;
        let uses_it = format!(r#"[ "$PWD" = {AGENT_PATH} ] || [ -n "$(ls -A {AGENT_PATH})" ]"#);
        image.has_agent = succeeds(&mut sandbox, &uses_it).await?;

        let is_git = |path: &TreePath| path.as_bytes() == b".git";
        let tree = match wanted {
            WorkspaceUse::ForGrading => {
                let found = sandbox.survey(workdir, is_git, MAX_BYTES, &self.blobs).await?;
                Some(found.map_err(|refused| {
                    Fault::permanent(format!("cannot read {workdir} in its image: {refused}"))
                })?)
            }
            WorkspaceUse::ForShow if workdir != "/" => {
                sandbox.survey(workdir, is_git, MAX_BYTES_FOR_SHOW, &self.blobs).await?.ok()
            }
            _ => None,
        };
        if let Some((_, tree)) = tree {
            let digest = self.blobs.store_tree(&tree).await?;
            image.workspace = Some((self.keep_tree(digest, async { Ok(tree) }).await?, digest));
        }
        Ok(image)
    }
}

impl Image {
    /// An environment with this image's folder and user, where it names none.
    pub(crate) fn fill_in(&self, environment: &Environment) -> Environment {
        let mut filled = environment.clone();
        filled.user.get_or_insert_with(|| self.facts.user.clone());
        if filled.workdir.is_empty() {
            filled.workdir.clone_from(&self.facts.workdir);
        }
        filled
    }

    /// Runs its entry point in a new sandbox of it, and makes the workspace there this tree.
    pub(crate) async fn enter(
        &self,
        sandbox: &mut Sandbox,
        blobs: &Blobs,
        work: &StoredTree,
    ) -> Result<(), SandboxError> {
        if !self.facts.entry_point.is_empty() {
            let script = format!("set -- {}\n{ENTER}", shell_join(&self.facts.entry_point));
            let command =
                loopyard_sandbox::Command { script: &script, timeout: ENTER_TIMEOUT, keep: 0, env: &[] };
            sandbox.run(command).await?.map_err(|refused| SandboxError::Unavailable(refused.0))?;
        }
        let Some((own, _)) = &self.workspace else { return Ok(()) };
        sandbox
            .lay(blobs, &own.changes_to(work), &|_, head| {
                file_ages::unless_compiled(head, file_ages::CHANGED)
            })
            .await
    }
}
