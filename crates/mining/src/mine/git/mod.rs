//! Makes tasks from a git history, by SWE-CI's funnel.

mod attempt;
mod dependencies;
pub(super) mod miner;
mod options;
mod runners;
mod spans;
mod testing;

use std::{path::Path, sync::Arc};

use loopyard_core::{Fault, InputError, StoredTree, TreePath, units};
use loopyard_formats::{
    Loader,
    files::git::{Extras, Origin},
};
use loopyard_tasks::{REPORT, TaskRuntime};
use serde::Serialize;

use self::{
    attempt::SpanError,
    runners::{MANIFESTS, Project, Runner},
    spans::CommitRange,
};
use super::MineError;
use crate::{
    history::{History, short},
    mine::git::miner::Miner,
};

pub use self::miner::{Hurdle, MinedTask, Search};
pub use self::options::Testing;

/// What became of a history.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Funnel {
    /// How many commits its main line has.
    pub commits: usize,
    /// Its spans with unchanged dependencies, the newest first.
    pub spans: Vec<Span>,
}

/// What became of one span.
#[derive(Debug, Clone, Serialize)]
pub struct Span {
    /// The commit that it starts from.
    pub base: String,
    /// Its last commit.
    pub target: String,
    /// How many commits follow the base.
    pub commits: usize,
    /// How many lines of source they add or remove.
    pub changed_lines: u64,
    /// Where it fell, if it did.
    pub fell_at: Option<Hurdle>,
    /// Why, if the hurdle's name does not tell.
    pub reason: Option<String>,
    /// Its task, if it became one.
    pub task: Option<MinedTask>,
}

/// What happens to a span that gets as far as a sandbox.
pub enum Event<'a> {
    /// Its tests are about to be run.
    Began(&'a Span),
    /// It has fallen, or has become a task.
    Ended(&'a Span),
}

impl Span {
    /// Whether it has a task, from now or before.
    pub fn is_task(&self) -> bool {
        matches!(self.fell_at, None | Some(Hurdle::New))
    }

    /// Its range of commits.
    pub fn name(&self) -> String {
        format!("{}..{}", short(&self.base), short(&self.target))
    }
}

/// Writes a task under `out` for each span that clears every hurdle. Each span goes into `funnel` as it is decided,
/// so what was done is there even if this is broken off.
pub async fn from_git(
    runtime: &TaskRuntime,
    search: &Search,
    out: &Path,
    funnel: &mut Funnel,
    tell: impl Fn(Event<'_>),
) -> Result<(), MineError> {
    let (repository, globs) = (address(&search.repository)?, search.testing.globs()?);
    if search.testing.command.as_ref().is_some_and(|command| !command.contains(REPORT.0)) {
        let refusal =
            InputError::new("--test-command: it does not name the report, so it would count as one test");
        return Err(refusal
            .help(r#"Have it write JUnit XML to "$LOOPYARD_JUNIT", and put it in single quotes."#)
            .into());
    }
    let (history, commits) = open(&repository, search).await?;
    let miner = Miner {
        runtime,
        loader: Loader::of(runtime),
        history,
        search,
        globs,
        name: project_name(&repository),
        repository,
    };
    miner.require_tests(&commits).await?;
    funnel.commits = commits.len();

    let longest = if search.fixes { 1 } else { search.max_commits };
    for range in &spans::stretches(&miner.history, &commits, longest).await.map_err(Fault::permanent)? {
        let (changed_lines, changes_tests) =
            range.changes(&miner.history, &miner.globs).await.map_err(Fault::permanent)?;
        let mut span = Span {
            base: range.base().into(),
            target: range.target().into(),
            commits: range.commits.len() - 1,
            changed_lines,
            fell_at: None,
            reason: None,
            task: None,
        };
        if changed_lines < search.min_lines || (search.fixes && !changes_tests) {
            span.fell_at = Some(Hurdle::Change);
        } else if funnel.spans.iter().filter(|span| span.is_task()).count() >= search.max_tasks {
            span.fell_at = Some(Hurdle::WorkspaceUse);
        } else {
            tell(Event::Began(&span));
            match Box::pin(miner.attempt(range, out)).await {
                Ok(made) => span.task = Some(made),
                Err(SpanError::At(hurdle, reason)) => {
                    (span.fell_at, span.reason) = (Some(hurdle), Some(reason))
                }
                Err(SpanError::Fault(fault)) => return Err(fault.into()),
            }
            tell(Event::Ended(&span));
        }
        funnel.spans.push(span);
    }
    Ok(())
}

impl Miner<'_> {
    /// The files of a commit, as a task that names it has them.
    async fn tree(&self, commit: &str) -> Result<Arc<StoredTree>, InputError> {
        let origin = Origin { address: &self.repository, clone: Some(self.history.path()) };
        let tree = self.loader.commit(origin, commit, Extras::ALL).await?;
        self.runtime.tree(tree.blob).await.map_err(InputError::new)
    }

    async fn runner(
        &self,
        range: &CommitRange<'_>,
        base: &StoredTree,
        target: &StoredTree,
        tests: &[TreePath],
    ) -> Result<Option<Runner>, Fault> {
        let manifests =
            target.only(|path, _| MANIFESTS.iter().any(|name| name.as_bytes() == path.as_bytes()));
        let tag =
            self.history.ask(&["describe", "--tags", "--abbrev=0", range.base()]).await.unwrap_or_default();
        let date = self
            .history
            .ask(&["log", "-1", "--format=%cI", range.target()])
            .await
            .map_err(Fault::permanent)?;
        let project = Project {
            name: &self.name,
            testing: &self.search.testing,
            globs: &self.globs,
            base,
            target,
            manifests: &self.runtime.blobs.load(&manifests).await?,
            tests,
            python_packages: &range.dependencies.python,
            tag: tag.trim(),
            date: date.trim(),
        };
        Ok(project.runner())
    }

    async fn require_tests(&self, commits: &[String]) -> Result<(), MineError> {
        let Search { repository: given, until, testing, .. } = self.search;
        let newest = CommitRange { commits: &commits[commits.len() - 1..], dependencies: Default::default() };
        let tree = self.tree(newest.target()).await?;

        let tests = testing.test_files(&tree, &self.globs);
        if tests.is_empty() {
            let help = match testing.tests.join(", ") {
                named if named.is_empty() => "If it does, name their folder with --tests.".into(),
                named => format!("Check --tests, which names {named}."),
            };
            return Err(InputError::new(format!("{given} has no tests at `{until}`")).help(help).into());
        }
        if self.runner(&newest, &tree, &tree, &tests).await?.is_none() {
            let refusal = InputError::new(format!("cannot tell how the tests of {given} are run"));
            let help = r#"Give --test-command one that writes JUnit XML to "$LOOPYARD_JUNIT", and --setup what it needs."#;
            return Err(refusal.help(help).into());
        }
        Ok(())
    }
}

/// A repository as a task names it, from wherever that task is read.
fn address(repository: &str) -> Result<String, InputError> {
    let has_secret = |url: reqwest::Url| {
        url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty())
    };
    if reqwest::Url::parse(repository).is_ok_and(has_secret) {
        let refusal = InputError::new(
            "the repository's URL may hold a password or token, which every task would then hold",
        );
        return Err(refusal.help("Leave it out, and let git's credential helper or an SSH key sign in."));
    }
    Ok(Path::new(repository).canonicalize().map_or(repository.into(), |path| path.display().to_string()))
}

fn project_name(repository: &str) -> String {
    let parts = repository.rsplit(['/', ':']).map(|part| part.trim_end_matches(".git"));
    let name = parts.into_iter().find(|part| !part.is_empty()).unwrap_or("repository");
    name.trim_start_matches('.').replace(|it: char| !it.is_alphanumeric() && !"._".contains(it), "-")
}

/// The history, and its main line.
async fn open(repository: &str, search: &Search) -> Result<(History, Vec<String>), InputError> {
    let given = &search.repository;
    let history = History::of(repository).await.map_err(|error| {
        InputError::new(format!("cannot clone {given}: {error}"))
            .help("Name a repository's top folder, or its URL.")
    })?;
    if history.path().join("shallow").exists() {
        let refusal = InputError::new(format!("{given} is a shallow clone, which lacks the history to mine"));
        return Err(refusal.help("Run `git fetch --unshallow` in it, or name the repository's URL."));
    }
    let commits = history.commits(&search.until, &[]).await.unwrap_or_default();
    if commits.is_empty() {
        let refusal = InputError::new(format!("{given} has no commit at `{}`", search.until));
        return Err(refusal.help("Give --until one of its own branches, a tag or a commit."));
    }
    let Some(since) = &search.since else { return Ok((history, commits)) };

    let later = match units::moment(since) {
        Some(moment) => {
            history
                .ask(&[
                    "rev-list",
                    "--first-parent",
                    &format!("--max-age={}", moment.as_second().max(0)),
                    &commits[commits.len() - 1],
                ])
                .await
        }
        None => {
            history
                .ask(&[
                    "rev-list",
                    "--first-parent",
                    "--end-of-options",
                    &format!("{since}..{}", commits[commits.len() - 1]),
                ])
                .await
        }
    };
    let later = later.map_err(|_| {
        let refusal =
            InputError::new(format!("--since: `{since}` is neither a date nor a revision of {given}"));
        refusal.help("Write a date such as 2026-03-01, a tag or a commit.")
    })?;
    match later.lines().count() {
        0 => Err(InputError::new(format!("{given} has no commit since {since}"))
            .help("Give --since an earlier one.")),
        // The commit before them is the first span's base.
        count => Ok((history, commits[commits.len().saturating_sub(count + 1)..].into())),
    }
}
