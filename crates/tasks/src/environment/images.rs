//! Builds each task's images, and looks into each one once.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use loopyard_core::{Build, Digest, Environment, Fault, StoredTree, Task, TreePath};
use loopyard_sandbox::{AGENT_PATH, Command, Company, Purpose, Sandbox};
use serde_json::json;

use crate::{
    TaskRuntime,
    environment::{
        image::{Image, WorkspaceUse},
        task_runtime::{KEPT_BYTES, weight},
    },
    scripts::{script::succeeds, verifier::TESTS_FOLDER},
};

/// The most that is read of an image's workspace, in bytes.
const MAX_BYTES: u64 = 16 << 30;

/// The same, where it is only shown. Data sets and models are not worth storing for that.
const MAX_BYTES_FOR_SHOW: u64 = 256 << 20;

/// The files and folders that git ignores, each with a null after it, and the bounds on asking for them.
const LIST_IGNORED: &str =
    "git -c safe.directory='*' ls-files -z --others --ignored --exclude-standard --directory 2>/dev/null";
const LISTING_TIMEOUT: Duration = Duration::from_secs(300);
const LISTING_BYTES: usize = 16 << 20;

impl TaskRuntime {
    /// Builds each of a task's images that the engine lacks.
    pub(crate) async fn build_images(&self, task: &Task) -> Result<(), Fault> {
        for build in task.environments().filter_map(|environment| environment.build.as_ref()) {
            Box::pin(self.build(build)).await?;
        }
        Ok(())
    }

    /// Builds an image unless the engine has it, and tells whether it did.
    pub async fn build(&self, build: &Build) -> Result<bool, Fault> {
        let _only_builder = self.lock(build.key()).await;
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
            is_partial: false,
        };
        let environment = Environment { user: None, ..image.fill_in(&environment.bare()) };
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
                Some(
                    found
                        .map_err(|refused| {
                            Fault::permanent(format!("cannot read {workdir} in its image: {refused}"))
                        })?
                        .1,
                )
            }
            WorkspaceUse::ForShow if workdir != "/" => {
                let whole = sandbox.survey(workdir, is_git, MAX_BYTES_FOR_SHOW, &self.blobs).await?;
                image.is_partial = whole.is_err();
                match whole {
                    Ok((_, tree)) => Some(tree),
                    Err(_) => self.survey_sources(&mut sandbox).await?,
                }
            }
            _ => None,
        };
        if let Some(tree) = tree {
            let digest = self.blobs.store_tree(&tree).await?;
            image.workspace = Some((self.keep_tree(digest, async { Ok(tree) }).await?, digest));
        }
        Ok(image)
    }

    /// The part of a large workspace that is likeliest to be source: what git does not ignore, the smallest files first.
    async fn survey_sources(&self, sandbox: &mut Sandbox) -> Result<Option<StoredTree>, Fault> {
        let listed = sandbox
            .run(Command { script: LIST_IGNORED, timeout: LISTING_TIMEOUT, keep: LISTING_BYTES, env: &[] })
            .await?;
        let listed = listed.map(|output| output.text).unwrap_or_default();
        let ignored: BTreeSet<_> =
            listed.split('\0').flat_map(|path| TreePath::new(path.trim_end_matches('/'))).collect();

        let workdir = sandbox.workdir().to_owned();
        let skips = |path: &TreePath| {
            [&b".git"[..], b"node_modules"].contains(&path.name()) || ignored.contains(path)
        };
        Ok(sandbox.survey_part(&workdir, &skips, MAX_BYTES_FOR_SHOW, &self.blobs).await?.ok())
    }
}
