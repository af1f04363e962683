//! A repository's history, read from a clone so that the original is never touched.

use std::{fs, io, path::Path, sync::LazyLock};

use loopyard_core::Tree;
use loopyard_formats::files::{
    disk,
    git::{self, Draft, git},
};
use regex::Regex;
use tempfile::TempDir;

/// A task's history has so many steps at most: one for each of SWE-CI's rounds.
const STEPS: usize = 20;

/// The name or address of an author that is a program.
static BOT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\bbot\b|dependabot|renovate|greenkeeper|pre-commit-ci").expect("the pattern is valid")
});

/// A line of a message such as `Signed-off-by: …`.
static SIGNATURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^[a-z-]+-by: ").expect("the pattern is valid"));

pub(crate) struct History(TempDir);

impl History {
    /// Clones a URL, or a folder by its absolute path.
    pub(crate) async fn of(repository: &str) -> io::Result<Self> {
        let clone = tempfile::tempdir()?;
        git(clone.path(), &["clone", "--quiet", "--bare", "--no-hardlinks", "--", repository, "."]).await?;
        Ok(Self(clone))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// What a git command prints.
    pub(crate) async fn ask(&self, arguments: &[&str]) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments).await?).into_owned())
    }

    async fn run(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        git(self.path(), &[&["--git-dir=."], arguments].concat()).await
    }

    /// The main line of a revision or a range, the oldest commit first, or those of it that touch some paths.
    pub(crate) async fn commits(&self, revision: &str, paths: &[&str]) -> io::Result<Vec<String>> {
        let arguments = ["rev-list", "--first-parent", "--reverse", "--end-of-options", revision, "--"];
        Ok(self.ask(&[&arguments, paths].concat()).await?.lines().map(String::from).collect())
    }

    pub(crate) async fn tree(&self, commit: &str) -> io::Result<Tree> {
        git::commit(&self.path().to_string_lossy(), commit).await
    }

    /// What the commits of a range say of themselves, but for those of bots: each one's subject, or its whole message.
    pub(crate) async fn messages(&self, range: &str, is_whole: bool) -> io::Result<String> {
        let format = if is_whole { "--format=%an <%ae>%n%B" } else { "--format=%an <%ae>%n- %s" };
        let log = self.ask(&["log", "-z", "--reverse", "--no-merges", format, range]).await?;

        let commits = log.split('\0').filter_map(|commit| commit.split_once('\n'));
        let lines =
            commits.filter(|(author, _)| !BOT.is_match(author)).flat_map(|(_, message)| message.lines());
        Ok(lines.filter(|line| !SIGNATURE.is_match(line)).map(|line| format!("{line}\n")).collect())
    }

    /// The patch from one commit to another, within some paths. Unlike `diff`, this heeds no user's settings.
    pub(crate) async fn patch(&self, from: &str, to: &str, paths: &[&str]) -> io::Result<Vec<u8>> {
        self.run(
            &[&["diff-tree", "-r", "-p", "--binary", "--ignore-submodules", from, to, "--"], paths].concat(),
        )
        .await
    }

    /// Writes a task's `history/`: the way from the first of some commits, whose files are `start`, to just before
    /// the last. If a patch does not apply, it leaves nothing.
    pub(crate) async fn write_steps(
        &self,
        task: &Path,
        start: &Tree,
        commits: &[String],
        paths: &[&str],
    ) -> io::Result<()> {
        let scratch = tempfile::tempdir_in(task)?;
        let steps = scratch.path().join("steps");
        fs::create_dir(&steps)?;

        let (draft, mut before) = (Draft::empty().await?, &commits[0]);
        disk::write_tree(draft.path(), start)?;
        for (number, commit) in (1..).zip(waypoints(commits, STEPS)) {
            let patch = self.patch(before, commit, paths).await?;
            if !patch.is_empty() {
                let file = steps.join(format!("{number:02}-{}.patch", short(commit)));
                fs::write(&file, patch)?;
                draft.apply(&file).await?;
            }
            before = commit;
        }
        fs::rename(steps, task.join("history"))
    }
}

/// The commits that cut the way from the first to the last into at most so many even parts.
pub(crate) fn waypoints(commits: &[String], parts: usize) -> Vec<&String> {
    let length = commits.len().saturating_sub(1);
    let parts = parts.min(length);
    (1..parts).map(|part| &commits[part * length / parts]).collect()
}

/// A commit's id, as people write it.
pub(crate) fn short(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}
