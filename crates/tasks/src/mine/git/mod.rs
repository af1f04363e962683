//! Makes tasks from a git history, by SWE-CI's funnel.

mod attempt;
mod dependencies;
mod rig;
mod spans;

use std::path::Path;

use globset::GlobSet;
use loopyard_core::{Fault, Refusal};
use serde::Serialize;

use self::attempt::{Attempt, Fall};
pub use self::rig::Rig;
use super::MineError;
use crate::{
    Lab, REPORT,
    history::{History, short},
};

/// What to mine, and what a span must have to be kept.
#[derive(Debug, Clone)]
pub struct Search {
    /// A repository's folder or URL.
    pub repository: String,
    /// The revision whose history is mined.
    pub until: String,
    /// The fewest lines of source that a span changes.
    pub min_lines: u64,
    /// The fewest tests that it mends.
    pub min_gap: usize,
    /// The most commits that it has after its base. It is at least 1.
    pub max_commits: usize,
    /// The most tasks to make.
    pub max_tasks: usize,
    /// The most stages of each.
    pub stages: usize,
    /// How the tests are run.
    pub rig: Rig,
}

/// What became of a history.
#[derive(Debug, Clone, Serialize)]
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
    pub task: Option<Made>,
}

/// What a span must clear, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Hurdle {
    /// It changes enough source.
    Change,
    /// More tasks are wanted.
    Wanted,
    /// Its task is not there already.
    New,
    /// It has tests.
    Tests,
    /// Its environment builds, and runs them.
    Environment,
    /// It mends enough of them.
    Gap,
    /// Its task is sound.
    Check,
}

/// A task that was made of a span.
#[derive(Debug, Clone, Serialize)]
pub struct Made {
    /// Its id, and its folder's name.
    pub id: String,
    /// How many tests pass at its end.
    pub required: usize,
    /// How many of those do not at its start.
    pub gap: usize,
    /// How many stages it has.
    pub stages: usize,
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

/// Writes a task under `out` for each span that clears every hurdle. `begin` hears of each before its tests run.
pub async fn from_git(
    lab: &Lab,
    search: &Search,
    out: &Path,
    begin: impl Fn(&Span),
) -> Result<Funnel, MineError> {
    let (repository, globs) = (address(&search.repository)?, search.rig.test_globs()?);
    if search.rig.command.as_ref().is_some_and(|command| !command.contains(REPORT.0)) {
        let refusal =
            Refusal::new("--test-command: it does not name the report, so it would count as one test");
        return Err(refusal
            .help(r#"Have it write JUnit XML to "$LOOPYARD_JUNIT", and put it in single quotes."#)
            .into());
    }
    let (history, commits) = open(&repository, search).await?;
    require_tests(&history, &commits, search, &globs).await?;

    let (name, mut spans) = (project_name(&repository), Vec::<Span>::new());
    for stretch in &spans::stretches(&history, &commits, search.max_commits).await.map_err(Fault::lasting)? {
        let mut span = Span {
            base: stretch.base().into(),
            target: stretch.target().into(),
            commits: stretch.commits.len() - 1,
            changed_lines: stretch.changed_lines(&history, &globs).await.map_err(Fault::lasting)?,
            fell_at: None,
            reason: None,
            task: None,
        };
        if span.changed_lines < search.min_lines {
            span.fell_at = Some(Hurdle::Change);
        } else if spans.iter().filter(|span| span.is_task()).count() >= search.max_tasks {
            span.fell_at = Some(Hurdle::Wanted);
        } else {
            begin(&span);
            let attempt = Attempt {
                lab,
                history: &history,
                search,
                globs: &globs,
                name: &name,
                repository: &repository,
                stretch,
            };
            match attempt.run(out).await {
                Ok(made) => span.task = Some(made),
                Err(Fall::At(hurdle, reason)) => (span.fell_at, span.reason) = (Some(hurdle), Some(reason)),
                Err(Fall::Fault(fault)) => return Err(fault.into()),
            }
        }
        spans.push(span);
    }
    Ok(Funnel { commits: commits.len(), spans })
}

/// A repository as a task names it, from wherever that task is read.
fn address(repository: &str) -> Result<String, Refusal> {
    let has_secret = |url: reqwest::Url| {
        url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty())
    };
    if reqwest::Url::parse(repository).is_ok_and(has_secret) {
        let refusal = Refusal::new(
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
async fn open(repository: &str, search: &Search) -> Result<(History, Vec<String>), Refusal> {
    let given = &search.repository;
    let history = History::of(repository).await.map_err(|error| {
        Refusal::new(format!("cannot clone {given}: {error}"))
            .help("Name a repository's top folder, or its URL.")
    })?;
    if history.path().join("shallow").exists() {
        let refusal = Refusal::new(format!("{given} is a shallow clone, which lacks the history to mine"));
        return Err(refusal.help("Run `git fetch --unshallow` in it, or name the repository's URL."));
    }
    let commits = history.commits(&search.until, &[]).await.unwrap_or_default();
    if commits.is_empty() {
        let refusal = Refusal::new(format!("{given} has no commit at `{}`", search.until));
        return Err(refusal.help("Give --until one of its own branches, a tag or a commit."));
    }
    Ok((history, commits))
}

async fn require_tests(
    history: &History,
    commits: &[String],
    search: &Search,
    globs: &GlobSet,
) -> Result<(), MineError> {
    let newest = history.tree(&commits[commits.len() - 1]).await.map_err(Fault::lasting)?;
    let any_runner = Rig { command: Some(String::new()), ..Rig::default() };
    let given = &search.repository;

    if any_runner.test_paths(&newest, globs).is_empty() {
        let refusal = Refusal::new(format!("{given} has no tests at `{}`", search.until));
        let help = match search.rig.tests.join(", ") {
            named if named.is_empty() => "If it does, name their folder with --tests.".into(),
            named => format!("Check --tests, which names {named}."),
        };
        return Err(refusal.help(help).into());
    }
    if search.rig.test_paths(&newest, globs).is_empty() {
        let refusal = Refusal::new(format!("the tests of {given} are not Python's"));
        let help = r#"Give --test-command one that writes JUnit XML to "$LOOPYARD_JUNIT", and --setup what it needs."#;
        return Err(refusal.help(help).into());
    }
    Ok(())
}
