//! Takes one span through the hurdles that need a sandbox, and writes its task.

use std::{fs, io, path::Path, sync::Arc};

use loopyard_core::{Fault, InputError, StoredTree, Task, text};
use loopyard_tasks::{Earlier, PreparedTask, check_with};

use super::{
    spans::CommitRange,
    testing::{Start, holders},
};
use crate::{
    history::{short, waypoints},
    mine::{
        gap::Gap,
        git::miner::{Hurdle, MinedTask, Miner},
        instruction,
    },
};

/// How often each solution is run before its task is kept, as `task check` does.
const CHECK_RUNS: u32 = 3;

/// Why a span did not become a task.
pub(super) enum SpanError {
    At(Hurdle, String),
    /// The machine is at fault, and would be for every span.
    Fault(Fault),
}

impl From<io::Error> for SpanError {
    fn from(error: io::Error) -> Self {
        Self::Fault(Fault::permanent(error))
    }
}

impl From<Fault> for SpanError {
    fn from(fault: Fault) -> Self {
        Self::At(Hurdle::Environment, fault.reason)
    }
}

impl From<InputError> for SpanError {
    fn from(refusal: InputError) -> Self {
        Self::At(Hurdle::Environment, refusal.message)
    }
}

/// A commit that ends a stage.
struct Stage<'a> {
    commit: &'a str,
    tree: Arc<StoredTree>,
    gap: Gap,
}

impl Miner<'_> {
    /// The task is drafted beside its place, so that only one which has been proved is ever there.
    pub(super) async fn attempt(&self, range: &CommitRange<'_>, out: &Path) -> Result<MinedTask, SpanError> {
        let id = format!("{}-{}-{}", self.name, short(range.base()), short(range.target()));
        let folder = out.join(&id);
        if folder.exists() {
            return Err(SpanError::At(Hurdle::New, format!("{} is already there", folder.display())));
        }
        let (base, target) = (self.tree(range.base()).await?, self.tree(range.target()).await?);
        let task_file = self.task_file(range, &base, &target).await?;

        fs::create_dir_all(out)?;
        let scratch = tempfile::Builder::new().prefix(".draft").tempdir_in(out)?;
        let draft = scratch.path().join(&id);
        fs::create_dir(&draft)?;
        fs::write(draft.join("task.toml"), task_file)?;
        let mut made = self.fill(&draft, id, range, base, target).await?;

        let task = loopyard_formats::load(&draft, &self.loader)
            .await
            .map_err(|refusal| SpanError::At(Hurdle::Check, refusal.to_string()))?;
        let check = check_with(self.runtime, &task, CHECK_RUNS, Earlier::Counted).await;
        let problems = check.stages.iter().flat_map(|stage| stage.problems.clone());
        if let Some(problem) = check.error.into_iter().chain(problems).next() {
            return Err(SpanError::At(Hurdle::Check, problem));
        }
        for stage in check.stages {
            made.warnings.extend(
                stage.warnings.iter().map(|warning| format!("in the stage {}, {warning}", stage.stage)),
            );
        }
        fs::rename(draft, folder)?;
        Ok(made)
    }

    async fn task_file(
        &self,
        range: &CommitRange<'_>,
        base: &StoredTree,
        target: &StoredTree,
    ) -> Result<String, SpanError> {
        let testing = &self.search.testing;
        let tests = testing.test_files(target, &self.globs);
        let runner = self.runner(range, base, target, &tests).await?.filter(|_| !tests.is_empty());
        let runner = runner.ok_or_else(|| {
            SpanError::At(Hurdle::Tests, "its last commit has no tests that a known runner runs".into())
        })?;

        let start = Start { name: &self.name, repository: &self.repository, commit: range.base() };
        let is_local = self.runtime.sandboxes.kind().uses_host_programs();
        Ok(testing.task_file(&start, runner, &holders(&tests, &self.globs), is_local))
    }

    /// A draft that has only its `task.toml`, as a task with nothing to do.
    async fn bare_task(&self, draft: &Path) -> Result<Task, SpanError> {
        let placeholder = draft.join("instruction.md");
        fs::write(&placeholder, "None yet.")?;
        let task = loopyard_formats::load(draft, &self.loader).await?;
        fs::remove_file(placeholder)?;
        Ok(task)
    }

    /// Gives a draft its stages and history.
    async fn fill(
        &self,
        draft: &Path,
        id: String,
        range: &CommitRange<'_>,
        base: Arc<StoredTree>,
        target: Arc<StoredTree>,
    ) -> Result<MinedTask, SpanError> {
        let Self { runtime, history, .. } = self;
        let task = self.bare_task(draft).await?;
        let prepared_task = runtime.open_task(&task, &runtime.setup(&task).await?).await?;
        let gap = Gap::between(&prepared_task, &base, &target).await?;
        self.judge(&gap)?;

        let (required, fixed) = (gap.required, gap.tests.len());
        let stages = self
            .stages(&prepared_task, range, &base, Stage { commit: range.target(), tree: target, gap })
            .await?;

        let mut before = range.base();
        for (number, Stage { commit, gap, .. }) in (1..).zip(&stages) {
            let folder = draft.join(format!("stages/{number}-{}", short(commit)));
            let messages = history.messages(&format!("{before}..{commit}"), self.search.fixes).await?;

            fs::create_dir_all(&folder)?;
            fs::write(folder.join("instruction.md"), instruction::of_commits(&messages, gap))?;
            fs::write(folder.join("solution.patch"), history.patch(before, commit, &[]).await?)?;
            before = commit;
        }
        if range.commits.len() > 2 {
            let start = runtime.blobs.load(&base).await.map_err(Fault::from)?;
            if let Err(error) = history.write_steps(draft, &start, range.commits, &[]).await {
                tracing::warn!(
                    "{id} has no history/, so the `history` baseline will follow its stages: {error}"
                );
            }
        }
        Ok(MinedTask { id, required, gap: fixed, stages: stages.len(), warnings: Vec::new() })
    }

    fn judge(&self, gap: &Gap) -> Result<(), SpanError> {
        if let Some(flaw) = &gap.flaw {
            return Err(SpanError::At(Hurdle::Environment, format!("its last commit {flaw}")));
        }
        if let Some(trouble) = &gap.trouble_before {
            return Err(SpanError::At(
                Hurdle::Environment,
                format!("its first commit cannot be tested: {trouble}"),
            ));
        }
        if gap.tests.len() < self.search.min_gap {
            let fixed = text::count(gap.tests.len(), "test");
            return Err(SpanError::At(
                Hurdle::Gap,
                format!("it fixes {fixed}, of {} that pass", gap.required),
            ));
        }
        Ok(())
    }

    /// A commit on the way ends a stage if it fixes a test, and leaves one for `last` to fix.
    async fn stages<'a>(
        &self,
        prepared_task: &PreparedTask<'_>,
        range: &CommitRange<'a>,
        base: &Arc<StoredTree>,
        mut last: Stage<'a>,
    ) -> Result<Vec<Stage<'a>>, SpanError> {
        let mut stages = Vec::<Stage<'_>>::new();
        for commit in waypoints(range.commits, self.search.stages) {
            let tree = self.tree(commit).await?;
            let before = stages.last().map_or(base, |stage| &stage.tree);
            let (own, rest) = tokio::try_join!(
                Gap::between(prepared_task, before, &tree),
                Gap::between(prepared_task, &tree, &last.tree)
            )?;

            if own.flaw.is_none() && !own.tests.is_empty() && !rest.tests.is_empty() {
                stages.push(Stage { commit, tree, gap: own });
                last.gap = rest;
            }
        }
        stages.push(last);
        Ok(stages)
    }
}
