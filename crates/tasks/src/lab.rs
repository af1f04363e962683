//! Where tasks are prepared, and their sandboxes are opened.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use loopyard_core::{
    Course, Digest, Environment, Fault, Prepared, Program, SandboxKind, Setting, Task, TestRun, Tree, text,
};
use loopyard_sandbox::{AGENT_PATH, Purpose, Sandbox, SandboxError, Sandboxes, Workspace};
use loopyard_store::Blobs;
use tokio::sync::Semaphore;

use crate::{
    image::{Image, Wanted},
    judge,
    memo::Memo,
    setup::Installation,
};

/// How much of a test command's output is kept, and how much of that a fault quotes, in bytes.
pub(crate) const LOG_BYTES: usize = 256 << 10;
pub(crate) const QUOTED_BYTES: usize = 1500;

/// With fewer bytes than this free, a disk has probably refused a write.
const FULL_DISK_BYTES: u64 = 16 << 20;

/// More than one, since tests also sleep and wait.
const GRADERS_PER_CORE: usize = 2;

/// How many workspaces are sent to their sandboxes at once. Each holds a copy of its files meanwhile.
const FILLS_AT_ONCE: usize = 16;

/// How many unpacked trees and `/env` folders are kept. The queue keeps a task's trials together, so few do.
const KEPT_TREES: NonZeroUsize = NonZeroUsize::new(32).expect("it is not zero");
const KEPT_ENVS: NonZeroUsize = NonZeroUsize::new(16).expect("it is not zero");

/// The most that the kept trees may hold, beside the one that is being read.
pub(crate) const KEPT_BYTES: usize = 1 << 30;

/// A worker's means to prepare, open and grade tasks.
pub struct Lab {
    /// Its sandboxes.
    pub sandboxes: Sandboxes,
    /// Its blobs.
    pub blobs: Blobs,
    setup_cache: PathBuf,
    /// Bounds the test runs at once, so that a crowded machine does not time out sound work.
    pub(crate) graders: Semaphore,
    fills: Semaphore,
    /// A lock for each image's context, so that it is built only once.
    pub(crate) builds: Memo<Digest, tokio::sync::Mutex<()>>,
    pub(crate) images: Memo<(Digest, Wanted), Image>,
    /// Outside agents, by their installation's key.
    programs: Memo<Digest, Option<EnvFolder>>,
    trees: Memo<Digest, Tree>,
    /// By the environment's key, and the layers that `setup` made of it.
    envs: Memo<(Digest, Vec<Digest>), Option<EnvFolder>>,
    /// By the task's hash, this machine's system, and whether it has targets.
    rebuilt: Memo<(Digest, Digest, bool), Prepared>,
}

/// One prepared task, ready for sandboxes.
pub struct Site<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) task: &'a Task,
    env: Arc<Option<EnvFolder>>,
    /// The outside agent that its workspaces have.
    program: Arc<Option<EnvFolder>>,
    /// Set if the task is from its image.
    pub(crate) image: Option<Arc<Image>>,
    /// When the sandbox that is being opened was asked for.
    opening: Mutex<Option<Instant>>,
}

struct EnvFolder {
    path: PathBuf,
    sandboxes: Sandboxes,
}

impl Drop for EnvFolder {
    fn drop(&mut self) {
        self.sandboxes.discard_env(std::mem::take(&mut self.path));
    }
}

impl Lab {
    /// A lab that remembers under `home` which `setup` commands it has run.
    pub fn new(sandboxes: Sandboxes, blobs: Blobs, home: &Path) -> Self {
        let (trees, envs, rebuilt) = (Memo::new(KEPT_TREES), Memo::new(KEPT_ENVS), Memo::new(KEPT_TREES));
        let graders = Semaphore::new(match sandboxes.kind() {
            // Its tests run on other machines, and each pod requests its own cores.
            SandboxKind::Kubernetes => Semaphore::MAX_PERMITS,
            _ => GRADERS_PER_CORE * std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
        });
        let (builds, images, programs) = (Memo::new(KEPT_TREES), Memo::new(KEPT_ENVS), Memo::new(KEPT_ENVS));
        let setup_cache = home.join("setups");
        let fills = Semaphore::new(FILLS_AT_ONCE);
        Self { sandboxes, blobs, setup_cache, graders, fills, builds, images, programs, trees, envs, rebuilt }
    }

    /// One of a task's trees.
    pub async fn tree(&self, digest: Digest) -> Result<Arc<Tree>, Fault> {
        self.keep_tree(digest, async { Ok(self.blobs.get_tree([digest]).await?) }).await
    }

    pub(crate) async fn keep_tree(
        &self,
        digest: Digest,
        make: impl Future<Output = Result<Tree, Fault>>,
    ) -> Result<Arc<Tree>, Fault> {
        let make_room = async {
            self.trees.shed_to(KEPT_BYTES, Tree::bytes);
            make.await
        };
        self.trees.get(digest, make_room).await
    }

    /// The keys of the environments that are ready here.
    pub fn environments(&self) -> BTreeSet<Digest> {
        self.envs.keys().into_iter().map(|(environment, _)| environment).collect()
    }

    /// Runs a task's `setup`, unless that has been done, and returns the layers of its `/env`.
    pub async fn setup(&self, task: &Task) -> Result<Vec<Digest>, Fault> {
        self.build_images(task).await?;
        match Installation::of_task(task, &self.sandboxes).await? {
            Some(setup) => setup.layers(&*self.tree(task.workspace).await?, self, &self.setup_cache).await,
            None => Ok(Vec::new()),
        }
    }

    /// Runs `setup`, and finds the required tests of every stage that these settings run.
    pub async fn prepare(&self, task: &Task, settings: &[Setting]) -> Result<Prepared, Fault> {
        let env = self.setup(task).await?;
        let site = self.site(task, &env).await?;

        let mut references = BTreeMap::new();
        for course in settings.iter().filter_map(|setting| task.course(*setting)) {
            for (index, stage) in course.stages.iter().enumerate() {
                let Some(solution) = stage.solution.filter(|_| !references.contains_key(&stage.name)) else {
                    continue;
                };

                let (run, _) = site.test(course, index, &*self.tree(solution).await?).await?;
                if let Some(flaw) = flaw_of_reference(&run) {
                    return Err(Fault::lasting(format!("the solution of the stage `{}` {flaw}", stage.name)));
                }
                references.insert(stage.name.clone(), self.blobs.put_json(&run).await?);
            }
        }
        Ok(Prepared { system: self.system(task).await?, env, references, targets: BTreeMap::new() })
    }

    /// What another worker prepared, unless this one has other programs: another image, or another system
    /// under `local`. There that `/env` might not run, and sound work would fail, so it prepares its own.
    pub async fn adopt(
        &self,
        task: &Task,
        setting: Setting,
        prepared: &Prepared,
    ) -> Result<Arc<Prepared>, Fault> {
        let system = self.system(task).await?;
        if system == prepared.system {
            return Ok(Arc::new(prepared.clone()));
        }
        let evolves = !prepared.targets.is_empty();
        let again = async {
            let own = self.prepare(task, &[setting]).await?;
            if evolves { self.with_targets(task, &[setting], own).await } else { Ok(own) }
        };
        self.rebuilt.get((task.hash(setting), system, evolves), again).await
    }

    async fn system(&self, task: &Task) -> Result<Digest, Fault> {
        self.build_images(task).await?;
        Ok(Digest::of(self.sandboxes.fingerprint(&task.environment).await?))
    }

    /// Unpacks a task's `/env` on this machine, unless that has been done.
    pub async fn site<'a>(&'a self, task: &'a Task, layers: &[Digest]) -> Result<Site<'a>, Fault> {
        let image = match task.environment.from_image {
            true => Some(self.image(&task.environment, Wanted::by(task)).await?),
            false => None,
        };
        Ok(Site {
            lab: self,
            opening: Mutex::default(),
            task,
            env: self.envs.get((task.environment.key(), layers.to_vec()), self.unpack(layers)).await?,
            program: Arc::default(),
            image,
        })
    }

    async fn unpack(&self, layers: &[Digest]) -> Result<Option<EnvFolder>, Fault> {
        if layers.is_empty() {
            return Ok(None);
        }
        let folder = EnvFolder { path: self.sandboxes.new_env()?, sandboxes: self.sandboxes.clone() };
        for layer in layers {
            self.sandboxes.fill_env(&folder.path, self.blobs.get_layer(*layer).await?).await?;
        }
        Ok(Some(folder))
    }

    /// Fails if the disk is as good as full. What has just run may then have failed for that reason alone.
    pub fn require_room(&self) -> Result<(), Fault> {
        if self.sandboxes.free_bytes()? < FULL_DISK_BYTES {
            Err(Fault::passing("the worker's disk is full"))
        } else {
            Ok(())
        }
    }

    /// Removes all that the lab has on disk but its memory of `setup`.
    pub async fn close(&self) {
        self.envs.clear();
        self.programs.clear();
        self.sandboxes.close().await;
    }
}

impl Site<'_> {
    /// Has an outside agent installed in its workspaces. That is done once for all tasks that can share it.
    pub async fn add_program(&mut self, program: &Program) -> Result<(), Fault> {
        let Some(installation) = Installation::of_program(program, self.task, &self.lab.sandboxes).await?
        else {
            return Ok(());
        };
        if self.image.as_ref().is_some_and(|image| image.has_agent) {
            return Err(Fault::lasting(format!(
                "installing `{}` would hide the task's own {AGENT_PATH}. Put the agent in its image instead",
                program.name
            )));
        }
        let install = async {
            self.lab
                .unpack(&installation.layers(&Tree::default(), self.lab, &self.lab.setup_cache).await?)
                .await
        };
        self.program = self.lab.programs.get(installation.key, install).await?;
        Ok(())
    }

    pub(crate) fn env(&self) -> Option<PathBuf> {
        (*self.env).as_ref().map(|folder| folder.path.clone())
    }

    pub(crate) async fn open(
        &self,
        environment: &Environment,
        purpose: Purpose,
    ) -> Result<Sandbox, SandboxError> {
        let note = |since| *self.opening.lock().unwrap_or_else(PoisonError::into_inner) = since;

        note(Some(Instant::now()));
        let opened = self.lab.sandboxes.open(environment, purpose).await;
        note(None);
        opened
    }

    /// The tree that a course starts from, which may be in the task's image.
    pub fn start_of(&self, course: Course<'_>) -> Result<Digest, Fault> {
        match self.image.as_ref().map(|image| &image.workspace) {
            Some(Some((_, own))) if course.start == self.task.workspace => Ok(*own),
            Some(None) if course.start != self.task.workspace => Err(Fault::lasting(
                "a slice replaces the workspace, and its image's is the root or is too large",
            )),
            _ => Ok(course.start),
        }
    }

    /// How long the sandbox that is being opened here has taken, if sandboxes are waiting for room.
    pub fn held_up_for(&self) -> Duration {
        let since = *self.opening.lock().unwrap_or_else(PoisonError::into_inner);
        since
            .filter(|_| !self.lab.sandboxes.holdups().is_empty())
            .map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Opens a sandbox for an agent, with these files in it.
    pub async fn workspace(&self, tree: Tree) -> Result<Workspace, SandboxError> {
        let purpose = match &*self.program {
            Some(program) => Purpose::Program(self.env(), program.path.clone()),
            None => Purpose::Work(self.env()),
        };
        let Some(image) = &self.image else {
            let sandbox = self.open(&self.task.environment, purpose).await?;
            let _turn = self.lab.fills.acquire().await;
            return Workspace::fill(sandbox, tree).await;
        };

        let mut sandbox = self.open(&image.fill_in(&self.task.environment), purpose).await?;
        image.enter(&mut sandbox, Some(&tree)).await?;
        match Wanted::by(self.task) {
            Wanted::ForGrading => Workspace::of_image(sandbox, tree).await,
            _ => Workspace::for_show(sandbox, image.workspace.as_ref().map(|_| tree)).await,
        }
    }
}

/// Why the run of a solution cannot set the required tests, if it cannot.
pub(crate) fn flaw_of_reference(run: &TestRun) -> Option<String> {
    let flaw = match &run.trouble {
        Some(trouble) => format!("cannot be tested: {trouble}"),
        None if judge::passing(run).is_empty() => "passes no test".into(),
        None if judge::fails_every_core_test(run) => "passes none of its core tests".into(),
        None => return None,
    };
    Some(format!("{flaw}\n{}", text::abridge(run.log.trim(), QUOTED_BYTES)).trim_end().to_owned())
}
