//! One prepared task, and the sandboxes that are opened for it.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use loopyard_core::{
    Digest, Environment, Fault, Prepared, Resources, StageSelection, StoredChanges, StoredTree, Task,
    Traffic, TreePath,
};
use loopyard_sandbox::{
    Contents, IgnoreRules, Judge, Purpose, Sandbox, SandboxError, Sandboxes, Workdir, Workspace,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    REPORT, TaskRuntime,
    environment::{
        file_ages,
        image::{Image, WorkspaceUse},
        layout::FilledTemplate,
        own_release::Project,
        sealing,
        task_runtime::EnvFolder,
    },
};

/// One prepared task, ready for sandboxes.
#[derive(Clone)]
pub struct PreparedTask<'a> {
    /// The worker's sandboxes and blobs.
    pub runtime: &'a TaskRuntime,
    pub(crate) task: &'a Task,
    /// The runtime's, without the host's copies of the task's own project.
    pub(crate) sandboxes: Sandboxes,
    env: Arc<Option<EnvFolder>>,
    /// The workspace that `setup` saw, and what it changed there.
    pub(crate) base: Arc<StoredTree>,
    pub(super) setup_changes: Arc<StoredChanges>,
    /// A hash of all that `setup` made, and of the programs that it was made with.
    pub(crate) setup_hash: Digest,
    /// A hash of all that bears on its templates.
    pub(super) template_key: Digest,
    /// The templates that it has used, which its later sandboxes find even if the runtime has let them go.
    pub(super) templates: Arc<Mutex<BTreeMap<Digest, Arc<FilledTemplate>>>>,
    /// Whether a verifier that leaves no reward has failed the work. Otherwise it may itself be broken.
    pub(crate) trusts_verifier: bool,
    /// Whether it passed its controls.
    pub(crate) is_sound: bool,
    /// The outside agent that its workspaces have.
    pub(super) program: Arc<Option<EnvFolder>>,
    /// Set if the task is from its image.
    pub(crate) image: Option<Arc<Image>>,
    /// When the sandbox that is being opened was asked for.
    opening: Arc<Mutex<Option<Instant>>>,
}

impl TaskRuntime {
    /// Unpacks a task's `/env` on this machine, unless that has been done.
    pub async fn open_task<'a>(
        &'a self,
        task: &'a Task,
        prepared: &Prepared,
    ) -> Result<PreparedTask<'a>, Fault> {
        if let Some(lack) = self.sandboxes.secrets().lacking(task.secrets()) {
            return Err(Fault::permanent(lack));
        }
        let mut image = None;
        if task.environment.from_image {
            image = Some(self.image(&task.environment, WorkspaceUse::by(task)).await?);
        }
        let mut setup_changes = Arc::default();
        if let Some(layer) = prepared.workspace {
            setup_changes = self.layers.get(layer, self.blobs.open_layer(layer)).await?;
        }
        let (base, mut hidden) = (self.tree(task.workspace.blob).await?, Vec::new());
        if self.sandboxes.kind().uses_host_programs() {
            hidden = Project::of(&self.blobs, &base).await?.on_host();
        }

        let setup_hash = Digest::of_json(json!([prepared.system, prepared.env, prepared.workspace]));
        Ok(PreparedTask {
            runtime: self,
            task,
            sandboxes: self.sandboxes.for_job(hidden),
            env: self
                .envs
                .get((task.environment.key(), prepared.env.clone()), self.unpack(&prepared.env))
                .await?,
            base,
            setup_changes,
            setup_hash,
            template_key: Digest::of_json(json!([task.workspace.blob, setup_hash, task.environment.key()])),
            templates: Arc::default(),
            trusts_verifier: prepared.is_proven,
            is_sound: prepared.unsound.is_none(),
            program: Arc::default(),
            image,
            opening: Arc::default(),
        })
    }
}

impl PreparedTask<'_> {
    /// Lets its verifiers call a judge.
    #[must_use]
    pub fn with_judge(mut self, judge: Option<Arc<dyn Judge>>) -> Self {
        self.sandboxes.set_judge(judge);
        self
    }

    /// The same task, for a control whose traffic is no trial's.
    pub(crate) fn unrecorded(&self) -> Self {
        Self { sandboxes: self.sandboxes.unrecorded(), ..self.clone() }
    }

    /// The hosts that its sandboxes have asked their worker for.
    pub fn traffic(&self) -> Traffic {
        self.sandboxes.traffic()
    }

    /// The task's limits, and the most that any one sandbox of this task has used.
    pub fn resources(&self) -> Resources {
        self.sandboxes.resources(&self.task.environment)
    }

    pub(crate) fn env(&self) -> Option<PathBuf> {
        (*self.env).as_ref().map(|folder| folder.path.clone())
    }

    pub(crate) async fn open(
        &self,
        environment: &Environment,
        purpose: Purpose,
    ) -> Result<Sandbox, SandboxError> {
        self.open_on(environment, purpose, Workdir::Empty).await
    }

    pub(super) async fn open_on(
        &self,
        environment: &Environment,
        purpose: Purpose,
        workdir: Workdir,
    ) -> Result<Sandbox, SandboxError> {
        let note = |since| *self.opening.lock() = since;

        note(Some(Instant::now()));
        let opened = self.sandboxes.open_on(environment, purpose, workdir).await;
        note(None);
        opened
    }

    /// The blob of the tree that a selection starts from, which may be in the task's image.
    pub fn start_of(&self, selection: StageSelection<'_>) -> Result<Digest, Fault> {
        match self.image.as_deref() {
            Some(Image { workspace: Some((_, own)), .. }) if selection.start == self.task.workspace => {
                Ok(*own)
            }
            Some(image)
                if selection.start != self.task.workspace
                    && (image.is_partial || image.workspace.is_none()) =>
            {
                Err(Fault::permanent(
                    "a slice replaces the workspace, and its image's is the root or is too large",
                ))
            }
            _ => Ok(selection.start.blob),
        }
    }

    /// How long the sandbox that is being opened here has taken, if sandboxes are waiting for room.
    pub fn held_up_for(&self) -> Duration {
        let since = *self.opening.lock();
        since
            .filter(|_| !self.runtime.sandboxes.wait_reasons().is_empty())
            .map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// What is no part of the work in a selection that starts from this tree. The `always_tracked` paths are never ignored.
    pub async fn ignore_rules(
        &self,
        selection: StageSelection<'_>,
        start: Arc<StoredTree>,
        always_tracked: &[&str],
    ) -> Result<Arc<IgnoreRules>, Fault> {
        let mut solutions = Vec::new();
        for solution in selection.stages.iter().filter_map(|stage| stage.solution) {
            solutions.push(self.runtime.tree(solution.blob).await?);
        }
        self.rules_of(start, solutions, always_tracked).await
    }

    pub(crate) async fn rules_of(
        &self,
        start: Arc<StoredTree>,
        solutions: Vec<Arc<StoredTree>>,
        always_tracked: &[&str],
    ) -> Result<Arc<IgnoreRules>, Fault> {
        let exceptions: Vec<_> = always_tracked.iter().map(|path| format!("!/{path}")).collect();
        let patterns = [&self.task.ignore[..], &exceptions].concat();
        Ok(Arc::new(IgnoreRules::new(&self.runtime.blobs, &patterns, start, solutions).await?))
    }

    /// Opens a sandbox for an agent. `start` is its one commit, and `work` is what it holds. With no rules, nothing is ignored.
    pub async fn workspace(
        &self,
        start: Arc<StoredTree>,
        work: StoredTree,
        rules: Option<Arc<IgnoreRules>>,
    ) -> Result<Workspace, SandboxError> {
        let (blobs, environment) = (self.runtime.blobs.clone(), self.task.agent_environment());
        let mut contents = Contents { tree: work, start, rules, ignored: Vec::new(), is_for_show: false };
        if let Some(image) = &self.image {
            let environment = image.fill_in(&environment);
            let mut sandbox = self.open(&environment, self.agent_purpose()).await?;
            self.seal(&mut sandbox, &environment).await?;
            image.start(&mut sandbox, &environment, &blobs).await?;
            image.lay(&mut sandbox, &blobs, &contents.tree).await?;
            return self.track_in_image(sandbox, image, contents).await;
        }

        let rules = contents.rules.as_deref();
        let filled =
            self.open_filled_for_agent(&environment, self.agent_purpose(), &contents.start, rules).await?;
        let mut sandbox = filled.sandbox;
        contents.ignored = filled.ignored;

        // A task that is not from its image has one network for all its stages.
        sandbox.set_network(self.task.agent_network(&self.task.stages[0]));
        sandbox.offer_variable(REPORT.0, REPORT.1);

        let work_so_far = contents.start.changes_to(&contents.tree);
        if !work_so_far.0.is_empty() {
            let _turn = self.runtime.fills.acquire().await;
            let dating = |_: &TreePath, head: &[u8]| file_ages::unless_compiled(head, file_ages::CHANGED);
            sandbox.lay(&blobs, &work_so_far, &dating).await?;
        }
        Workspace::track(sandbox, blobs, contents).await
    }

    /// Cuts the history in a new sandbox's image, if its task is sealed.
    pub(super) async fn seal(
        &self,
        sandbox: &mut Sandbox,
        environment: &Environment,
    ) -> Result<(), SandboxError> {
        if environment.sealed && !self.sandboxes.kind().uses_host_programs() {
            sealing::cut_history(sandbox).await?;
        }
        Ok(())
    }

    /// Opens the agent's sandbox again from a [saved container](Sandbox::save), if this worker's engine has that.
    pub async fn restore(
        &self,
        saved: &str,
        start: Arc<StoredTree>,
        work: StoredTree,
        rules: Arc<IgnoreRules>,
    ) -> Result<Option<Workspace>, SandboxError> {
        let (Some(image), true) = (&self.image, self.sandboxes.has_saved(saved).await?) else {
            return Ok(None);
        };
        let mut environment =
            Environment { image: Some(saved.into()), ..image.fill_in(&self.task.agent_environment()) };
        // The agent may have changed its copies of the task's files.
        environment.container.iter_mut().for_each(|container| container.files.clear());

        let mut sandbox = self.open(&environment, self.agent_purpose()).await?;
        image.start(&mut sandbox, &environment, &self.runtime.blobs).await?;
        let contents =
            Contents { tree: work, start, rules: Some(rules), ignored: Vec::new(), is_for_show: false };
        self.track_in_image(sandbox, image, contents).await.map(Some)
    }

    fn agent_purpose(&self) -> Purpose {
        match &*self.program {
            Some(program) => Purpose::Program(self.env(), program.path.clone()),
            None => Purpose::Work(self.env()),
        }
    }

    async fn track_in_image(
        &self,
        sandbox: Sandbox,
        image: &Image,
        contents: Contents,
    ) -> Result<Workspace, SandboxError> {
        let blobs = self.runtime.blobs.clone();
        if image.workspace.is_none() {
            return Ok(Workspace::untracked(sandbox, blobs));
        }
        let is_for_show = WorkspaceUse::by(self.task) != WorkspaceUse::ForGrading;
        Workspace::track(sandbox, blobs, Contents { is_for_show, ..contents }).await
    }
}
