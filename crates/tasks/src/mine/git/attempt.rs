//! Takes one span through the hurdles that need a sandbox, and writes its task.

use std::{fs, io, path::Path};

use globset::GlobSet;
use loopyard_core::{Fault, Task, Tree, text};

use super::{Hurdle, Made, Search, spans::Stretch};
use crate::{
    Lab, Site,
    history::{History, short, waypoints},
    mine::{gap::Gap, instruction},
};

/// How often each solution is run before its task is kept, as `task check` does.
const CHECK_RUNS: u32 = 3;

/// Why a span did not become a task.
pub(super) enum Fall {
    At(Hurdle, String),
    /// The machine is at fault, and would be for every span.
    Fault(Fault),
}

impl From<io::Error> for Fall {
    fn from(error: io::Error) -> Self {
        Self::Fault(Fault::lasting(error))
    }
}

fn unbuilt(fault: Fault) -> Fall {
    Fall::At(Hurdle::Environment, fault.reason)
}

/// A commit that ends a stage.
struct Stage<'a> {
    commit: &'a str,
    tree: Tree,
    /// The tests that it mends.
    tests: Vec<String>,
}

pub(super) struct Attempt<'a> {
    pub(super) lab: &'a Lab,
    pub(super) history: &'a History,
    pub(super) search: &'a Search,
    pub(super) globs: &'a GlobSet,
    /// The project's name, and its repository as a task names it.
    pub(super) name: &'a str,
    pub(super) repository: &'a str,
    pub(super) stretch: &'a Stretch<'a>,
}

impl<'a> Attempt<'a> {
    /// The task is drafted beside its place, so that only one which has been proved is ever there.
    pub(super) async fn run(&self, out: &Path) -> Result<Made, Fall> {
        let Self { lab, history, stretch, search: Search { rig, .. }, .. } = self;
        let id = format!("{}-{}-{}", self.name, short(stretch.base()), short(stretch.target()));
        let folder = out.join(&id);
        if folder.exists() {
            return Err(Fall::At(Hurdle::New, format!("{} is already there", folder.display())));
        }
        let target = history.tree(stretch.target()).await?;
        let tests = rig.test_paths(&target, self.globs);
        if tests.is_empty() {
            return Err(Fall::At(Hurdle::Tests, "its last commit has no tests".into()));
        }

        fs::create_dir_all(out)?;
        let scratch = tempfile::tempdir_in(out)?;
        let draft = scratch.path().join(&id);
        let describe = |repository: &str| {
            fs::write(draft.join("task.toml"), rig.task_file(self.name, repository, stretch, &target, &tests))
        };
        fs::create_dir(&draft)?;
        describe(&history.path().to_string_lossy())?;

        let made = self.fill(&draft, id, target.clone()).await?;
        let task = self.load(&draft, Hurdle::Check).await?;
        let check = crate::check(lab, &task, CHECK_RUNS).await;
        let problems = check.stages.into_iter().flat_map(|stage| stage.problems);
        if let Some(problem) = check.error.into_iter().chain(problems).next() {
            return Err(Fall::At(Hurdle::Check, problem));
        }
        describe(self.repository)?;
        fs::rename(draft, folder)?;
        Ok(made)
    }

    async fn load(&self, draft: &Path, hurdle: Hurdle) -> Result<Task, Fall> {
        crate::load(draft, &self.lab.blobs).await.map_err(|refusal| Fall::At(hurdle, refusal.to_string()))
    }

    /// Gives a draft, which has only its `task.toml`, its stages and history.
    async fn fill(&self, draft: &Path, id: String, target: Tree) -> Result<Made, Fall> {
        let Self { lab, history, stretch, .. } = self;
        let placeholder = draft.join("instruction.md");
        fs::write(&placeholder, &id)?;
        let task = self.load(draft, Hurdle::Environment).await?;
        fs::remove_file(placeholder)?;

        let base = lab.tree(task.workspace).await.map_err(Fall::Fault)?;
        let site = lab.site(&task, &lab.setup(&task).await.map_err(unbuilt)?).await.map_err(unbuilt)?;
        let gap = Gap::between(&site, &task, &base, &target).await.map_err(unbuilt)?;
        self.judge(&gap)?;

        let (required, mended) = (gap.required, gap.tests.len());
        let last = Stage { commit: stretch.target(), tree: target, tests: gap.tests };
        let stages = self.stages(&site, &task, &base, last).await?;

        let mut before = stretch.base();
        for (number, Stage { commit, tests, .. }) in (1..).zip(&stages) {
            let folder = draft.join(format!("stages/{number}-{}", short(commit)));
            let range = format!("{before}..{commit}");
            let subjects = history.ask(&["log", "--reverse", "--no-merges", "--format=- %s", &range]).await?;

            fs::create_dir_all(&folder)?;
            fs::write(folder.join("instruction.md"), instruction::of_commits(&subjects, tests))?;
            fs::write(folder.join("solution.patch"), history.patch(before, commit, &[]).await?)?;
            before = commit;
        }
        if let Err(error) = history.write_steps(draft, &base, stretch.commits, &[]).await {
            tracing::warn!("{id} has no history/, so the `history` baseline will follow its stages: {error}");
        }
        Ok(Made { id, required, gap: mended, stages: stages.len() })
    }

    fn judge(&self, gap: &Gap) -> Result<(), Fall> {
        if let Some(flaw) = &gap.flaw {
            return Err(Fall::At(Hurdle::Environment, format!("its last commit {flaw}")));
        }
        if let Some(trouble) = &gap.trouble_before {
            return Err(Fall::At(
                Hurdle::Environment,
                format!("its first commit cannot be tested: {trouble}"),
            ));
        }
        if gap.tests.len() < self.search.min_gap {
            let mended = text::count(gap.tests.len(), "test");
            return Err(Fall::At(Hurdle::Gap, format!("it mends {mended}, of {} that pass", gap.required)));
        }
        Ok(())
    }

    /// A commit on the way ends a stage if it mends a test, and leaves one for `last` to mend.
    async fn stages(
        &self,
        site: &Site<'_>,
        task: &Task,
        base: &Tree,
        mut last: Stage<'a>,
    ) -> Result<Vec<Stage<'a>>, Fall> {
        let mut stages = Vec::<Stage<'_>>::new();
        for commit in waypoints(self.stretch.commits, self.search.stages) {
            let tree = self.history.tree(commit).await?;
            let before = stages.last().map_or(base, |stage| &stage.tree);
            let gaps = tokio::try_join!(
                Gap::between(site, task, before, &tree),
                Gap::between(site, task, &tree, &last.tree)
            );
            let (own, rest) = gaps.map_err(unbuilt)?;

            if own.flaw.is_none() && !own.tests.is_empty() && !rest.tests.is_empty() {
                stages.push(Stage { commit, tree, tests: own.tests });
                last.tests = rest.tests;
            }
        }
        stages.push(last);
        Ok(stages)
    }
}
