//! Runs a task's `setup` or an outside agent's `install`, and keeps what that leaves as blobs.

mod inputs;

use std::time::Duration;

use loopyard_core::{
    Digest, Environment, Fault, Piece, Program, StoredChanges, StoredTree, Task, TreeId, TreePath, text,
};
use loopyard_sandbox::{
    AGENT_PATH, Command, Company, ENV_PATH, Exit, NOW, Purpose, Refused, Sandbox, Sandboxes, Secrets, Tracked,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::inputs::Inputs;
use crate::{
    TaskRuntime,
    environment::{file_ages, repository},
};

/// Enough to compile a scientific stack from source.
const TIMEOUT: Duration = Duration::from_secs(3600);

/// How much of a failed command's output is shown, in bytes.
const SHOWN_BYTES: usize = 1500;

/// Blobs keep no file times. With this set, Python checks its bytecode by content, and so can still use it.
const REPRODUCIBLE: (&str, &str) = ("SOURCE_DATE_EPOCH", "315532800");

const CREDENTIALS_HINT: &str = "\nIt had your mirrors' addresses without their credentials. If it needs those, give --share-credentials.";

/// A command that fills a folder, with the network.
pub(crate) struct Installation<'a> {
    /// A hash of all that it depends on, but for its workspace.
    pub(crate) key: Digest,
    /// What messages call it.
    name: String,
    script: &'a str,
    /// The trees that are in its folder before it runs.
    files: &'a [TreeId],
    environment: Environment,
    purpose: Purpose,
    folder: &'static str,
}

/// The layers that such a command made.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Installed {
    /// That of its own folder.
    pub(crate) folder: Digest,
    /// That of its workspace, if it changed anything there.
    pub(crate) workspace: Option<Digest>,
}

impl<'a> Installation<'a> {
    pub(crate) async fn of_task(task: &'a Task, sandboxes: &Sandboxes) -> Result<Option<Self>, Fault> {
        let fingerprint = sandboxes.fingerprint(&task.environment).await?;
        Ok(task.environment.setup.as_deref().map(|script| Self {
            key: Digest::of(format!("{fingerprint} {}", task.environment.key())),
            name: "`setup`".into(),
            script,
            files: &[],
            environment: task.environment.clone(),
            purpose: Purpose::Setup,
            folder: ENV_PATH,
        }))
    }

    /// It takes nothing from the task but its image, so that many tasks can share it.
    pub(crate) async fn of_program(
        program: &'a Program,
        task: &Task,
        sandboxes: &Sandboxes,
    ) -> Result<Option<Self>, Fault> {
        let Some(script) = &program.install else { return Ok(None) };
        let image = program.install_image.clone().or_else(|| task.environment.image.clone());
        let environment = Environment { image, ..Environment::default() };
        let fingerprint = sandboxes.fingerprint(&environment).await?;
        let files: String = program.files.iter().map(|tree| format!(" {}", tree.hash)).collect();
        Ok(Some(Self {
            key: Digest::of(format!("{fingerprint} {AGENT_PATH} {script}{files}")),
            name: format!("the `install` of `{}`", program.name),
            script,
            files: &program.files,
            environment,
            purpose: Purpose::Install,
            folder: AGENT_PATH,
        }))
    }

    /// What it makes in a workspace. It is run only if it has not been in one that has the same at all its inputs.
    pub(crate) async fn layers(&self, start: &StoredTree, runtime: &TaskRuntime) -> Result<Installed, Fault> {
        let results = runtime.cache.section("setups");
        let inputs = results.section(self.key.to_string());
        let key_of =
            |inputs: &Inputs| Digest::of_json(json!([self.key, inputs.fingerprint(self.script, start)]));
        let keys = || Vec::from_iter(inputs.all().iter().map(key_of));

        // Tasks that may turn out to share a run take turns, and those that cannot run side by side.
        let _turn = loop {
            let before = keys();
            let turn = runtime.lock(before.iter().min().copied().unwrap_or(self.key)).await;
            if keys() == before {
                break turn;
            }
        };
        for installed in keys().into_iter().filter_map(|key| results.get::<Installed>(key)) {
            if runtime.blobs.require([installed.folder].into_iter().chain(installed.workspace)).await.is_ok()
            {
                return Ok(installed);
            }
        }

        let (installed, read) = Box::pin(self.run(start, runtime)).await?;
        results.put(key_of(&read), &installed);
        inputs.put(Digest::of_json(json!(read)), &read);
        Ok(installed)
    }

    async fn run(&self, start: &StoredTree, runtime: &TaskRuntime) -> Result<(Installed, Inputs), Fault> {
        let _room = runtime.sandboxes.admit_tests(&self.environment, Company::Shared).await;
        let mut sandbox = runtime.sandboxes.open(&self.environment, self.purpose.clone()).await?;
        if self.folder == ENV_PATH {
            sandbox
                .lay(&runtime.blobs, &start.to_changes(), &|_, head| {
                    file_ages::unless_compiled(head, file_ages::UNCHANGED)
                })
                .await?;
            repository::create(&mut sandbox, repository::RepositoryContent::Content, &[]).await?;
        }
        sandbox.watch_workspace().await?;
        sandbox.track(Tracked::Other, self.folder, &[]).await?;
        for tree in self.files {
            let files = runtime.tree(tree.blob).await?.to_changes();
            sandbox.lay_at(self.folder, &runtime.blobs, &files, NOW).await?.map_err(Fault::permanent)?;
        }

        let secrets = runtime.sandboxes.mirror_secrets();
        self.run_command(&mut sandbox, &secrets, runtime).await?;
        let read = Inputs::of(sandbox.reads().await?);

        let own = self.collect(&mut sandbox, Tracked::Other, |_| false, &secrets, runtime).await?;
        let mut installed = Installed { folder: runtime.blobs.store_layer(&own).await?, workspace: None };
        if self.folder == ENV_PATH {
            let is_skipped = |path: &TreePath| path.is_cache() || path.parts().next() == Some(b".git");
            let mut changes =
                self.collect(&mut sandbox, Tracked::Workspace, is_skipped, &secrets, runtime).await?;
            changes.0.retain(|path, node| start.get(path) != node.as_ref());
            if !changes.0.is_empty() {
                installed.workspace = Some(runtime.blobs.store_layer(&changes).await?);
            }
        }
        Ok((installed, read))
    }

    async fn run_command(
        &self,
        sandbox: &mut Sandbox,
        secrets: &Secrets,
        runtime: &TaskRuntime,
    ) -> Result<(), Fault> {
        let Self { name, script, .. } = self;
        let command = Command { script, timeout: TIMEOUT, keep: SHOWN_BYTES, env: &[REPRODUCIBLE] };
        let output = sandbox.run(command).await?;
        let output = output.map_err(|refused| Fault::permanent(format!("{name} cannot start: {refused}")))?;

        let said = text::without_credentials(&secrets.redact(output.text.trim()));
        match output.exit {
            Exit::Status(0) => Ok(()),
            // A mirror's hiccup looks like any other failure, so it is worth another attempt.
            Exit::Status(status) => {
                let hint = if runtime.sandboxes.withholds_credentials() { CREDENTIALS_HINT } else { "" };
                Err(Fault::transient(format!("{name} exited with {status}:\n{said}{hint}")))
            }
            Exit::TimedOut | Exit::Interrupted => {
                Err(Fault::permanent(format!("{name} took over an hour:\n{said}")))
            }
        }
    }

    /// Stores the files that it left in one folder. One that holds a secret is refused before it is stored.
    async fn collect(
        &self,
        sandbox: &mut Sandbox,
        which: Tracked,
        is_skipped: fn(&TreePath) -> bool,
        secrets: &Secrets,
        runtime: &TaskRuntime,
    ) -> Result<StoredChanges, Fault> {
        let folder =
            if matches!(which, Tracked::Workspace) { &self.environment.workdir } else { self.folder };
        let mut search = secrets.search();
        let mut inspect = |piece: &Piece| {
            if !search.finds(piece) {
                return Ok(());
            }
            Err(Refused(format!(
                "{} left a package index's secret in {folder}/{}, where every agent could read it. \
                 Have it remove that file",
                self.name, piece.path
            )))
        };
        let scan = sandbox.scan(which, None, is_skipped).await?;
        sandbox.fetch(which, &scan, &runtime.blobs, &mut inspect).await?.map_err(Fault::permanent)
    }
}
