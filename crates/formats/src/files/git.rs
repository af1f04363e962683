//! Trees that the user's own `git` makes: a commit of a repository, or a patch applied.

use std::{collections::BTreeSet, io, path::Path, process::Stdio, time::Duration};

use loopyard_core::{InputError, Tree, TreePath, text};
use tempfile::TempDir;
use tokio::process::Command;

use crate::files::disk;

/// Long enough to fetch a large repository's whole history.
const TIMEOUT: Duration = Duration::from_secs(1800);

/// A repository to fetch from.
#[derive(Debug, Clone, Copy)]
pub struct Origin<'a> {
    /// Its address or path, which its submodules' addresses may be relative to.
    pub address: &'a str,
    /// A clone of it on this machine, to take the commit from.
    pub clone: Option<&'a Path>,
}

/// Which of the things that a commit only points to are fetched with it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extras {
    pub(crate) submodules: bool,
    pub(crate) lfs: bool,
}

impl Extras {
    /// Both kinds.
    pub const ALL: Self = Self { submodules: true, lfs: true };
}

/// A folder with the files of one commit, fetched with the user's credentials.
pub(crate) async fn checkout(
    origin: Origin<'_>,
    commit: &str,
    extras: Extras,
) -> Result<TempDir, InputError> {
    let unfetched = |error: io::Error| {
        let refusal = InputError::new(format!("cannot fetch this commit: {error}"));
        refusal.help("Check that `git clone` of the repository works here, and that it has the commit.")
    };
    let scratch = tempfile::tempdir().map_err(unfetched)?;
    let folder = scratch.path();
    fetch_commit(folder, origin, commit).await.map_err(unfetched)?;

    if extras.submodules {
        fetch_submodules(folder).await.map_err(|error| {
            let refusal = InputError::new(format!("cannot fetch a submodule of this commit: {error}"));
            refusal.help("Check that `git clone --recurse-submodules` works here. If no test needs one, add `submodules = false` to [workspace].")
        })?;
    }
    let uses_lfs =
        async || git(folder, &["ls-files", ":(attr:filter=lfs)"]).await.is_ok_and(|it| !it.is_empty());
    if extras.lfs && uses_lfs().await {
        // Whoever reads the folder finds the pointers that are left, and names one.
        for arguments in [&["lfs", "install", "--local", "--skip-repo"][..], &["lfs", "pull", "origin"]] {
            git(folder, arguments).await.inspect_err(|error| tracing::info!("git lfs: {error}")).ok();
        }
    }
    Ok(scratch)
}

async fn fetch_commit(folder: &Path, origin: Origin<'_>, commit: &str) -> io::Result<()> {
    let source = origin.clone.map_or(origin.address.into(), Path::to_string_lossy);
    git(folder, &["init", "--quiet"]).await?;
    git(folder, &["config", "--", "remote.origin.url", origin.address]).await?;

    // Not every server hands out a single commit, nor does any by a shortened id.
    let shallow = git(folder, &["fetch", "--quiet", "--depth=1", "--", &source, commit]).await;
    if shallow.is_err() {
        git(folder, &["fetch", "--quiet", "--", &source, "+refs/*:refs/fetched/*"]).await?;
    }
    let without_lfs =
        ["-c", "filter.lfs.smudge=", "-c", "filter.lfs.process=", "-c", "filter.lfs.required=false"];
    git(folder, &[&without_lfs[..], &["checkout", "--quiet", "--detach", commit]].concat()).await.map(drop)
}

async fn fetch_submodules(folder: &Path) -> io::Result<()> {
    if !folder.join(".gitmodules").exists() {
        return Ok(());
    }
    let update = ["submodule", "--quiet", "update", "--init", "--recursive", "--checkout"];
    if git(folder, &[&update[..], &["--depth=1"]].concat()).await.is_err() {
        git(folder, &["submodule", "--quiet", "foreach", "git fetch --quiet --unshallow || true"]).await?;
        git(folder, &update).await?;
    }
    Ok(())
}

/// The files of one commit in memory, without what it only points to.
pub async fn commit(repository: &str, commit: &str) -> io::Result<Tree> {
    let scratch = tempfile::tempdir()?;
    fetch_commit(scratch.path(), Origin { address: repository, clone: None }, commit).await?;
    disk::read_tree(scratch.path()).map_err(io::Error::other)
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

/// A folder that patches are applied to.
pub struct Draft(TempDir);

impl Draft {
    /// Makes an empty one.
    pub async fn empty() -> io::Result<Self> {
        // Inside another repository, `git apply` would take the patch's paths as that one's.
        let scratch = tempfile::tempdir()?;
        git(scratch.path(), &["init", "--quiet", "--template="]).await?;
        Ok(Self(scratch))
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The paths that a patch reads or writes.
    pub(crate) async fn paths_of(&self, patch: &Path) -> io::Result<BTreeSet<TreePath>> {
        let patch = std::path::absolute(patch)?;
        let mut paths = BTreeSet::new();
        // Only the new name of a renamed file is listed, so the patch is read in both directions.
        for direction in ["--no-reverse", "--reverse"] {
            let counts =
                git(self.path(), &["apply", "--numstat", "-z", direction, &patch.to_string_lossy()]).await?;
            let names =
                counts.split(|byte| *byte == 0).filter_map(|line| line.splitn(3, |it| *it == b'\t').last());
            paths.extend(names.flat_map(TreePath::new));
        }
        Ok(paths)
    }

    /// Applies a patch to its files.
    pub async fn apply(&self, patch: &Path) -> io::Result<()> {
        let patch = std::path::absolute(patch)?;
        git(self.path(), &["apply", "--whitespace=nowarn", &patch.to_string_lossy()]).await.map(drop)
    }
}

/// Runs git in a folder, and returns what it printed.
pub async fn git(folder: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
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
