//! Trees that the user's own `git` makes: a commit of a repository, or a patch applied.

use std::{io, path::Path, process::Stdio, time::Duration};

use loopyard_core::{Tree, text};
use tempfile::TempDir;
use tokio::process::Command;

use crate::disk;

/// Long enough to fetch a large repository's whole history.
const TIMEOUT: Duration = Duration::from_secs(1800);

/// The files of one commit, fetched with the user's credentials, and with none of the history.
pub(crate) async fn commit(repository: &str, commit: &str) -> io::Result<Tree> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    git(folder, &["init", "--quiet"]).await?;

    // Not every server hands out a single commit, nor does any by a shortened id.
    let shallow = git(folder, &["fetch", "--quiet", "--depth=1", "--", repository, commit]).await;
    if shallow.is_err() {
        git(folder, &["fetch", "--quiet", "--", repository, "+refs/*:refs/fetched/*"]).await?;
    }
    git(folder, &["checkout", "--quiet", "--detach", commit]).await?;

    disk::read_tree(folder).map_err(io::Error::other)
}

/// The head of a branch, in a folder that lasts until this is dropped.
pub struct Checkout {
    /// The commit's id.
    pub commit: String,
    folder: TempDir,
}

impl Checkout {
    /// Fetches a branch, or else the default one. Nobody is there to be asked for a password.
    pub async fn of(repository: &str, branch: Option<&str>) -> io::Result<Self> {
        let (folder, head) =
            (tempfile::tempdir()?, branch.map_or("HEAD".into(), |it| format!("refs/heads/{it}")));
        git(folder.path(), &["init", "--quiet"]).await?;
        git(
            folder.path(),
            &["-c", "core.askPass=true", "fetch", "--quiet", "--depth=1", "--", repository, &head],
        )
        .await?;
        git(folder.path(), &["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await?;

        let commit = git(folder.path(), &["rev-parse", "HEAD"]).await?;
        Ok(Self { commit: String::from_utf8_lossy(&commit).trim().into(), folder })
    }

    /// Its top folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A tree with a patch applied.
pub(crate) async fn patched(tree: &Tree, patch: &Path) -> io::Result<Tree> {
    Draft::of(tree).await?.apply(patch).await
}

/// A tree on disk, which patches are applied to in turn.
pub(crate) struct Draft(TempDir);

impl Draft {
    pub(crate) async fn of(tree: &Tree) -> io::Result<Self> {
        let scratch = tempfile::tempdir()?;
        disk::write_tree(scratch.path(), tree)?;

        // Inside another repository, `git apply` would take the patch's paths as that one's.
        git(scratch.path(), &["init", "--quiet"]).await?;
        Ok(Self(scratch))
    }

    /// The tree once a patch is applied.
    pub(crate) async fn apply(&mut self, patch: &Path) -> io::Result<Tree> {
        let patch = std::path::absolute(patch)?;
        git(self.0.path(), &["apply", "--whitespace=nowarn", &patch.to_string_lossy()]).await?;
        disk::read_tree(self.0.path()).map_err(io::Error::other)
    }
}

/// Runs git in a folder, and returns what it printed.
pub(crate) async fn git(folder: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.args(["-c", "core.autocrlf=false", "-c", "core.hooksPath=/dev/null"]).args(arguments);
    command.current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
    // Inside a git hook, these name the user's own repository.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
        command.env_remove(variable);
    }

    let output = tokio::time::timeout(TIMEOUT, command.output()).await?;
    let output = output.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(io::Error::other(text::single_spaced(&String::from_utf8_lossy(&output.stderr))))
    }
}
