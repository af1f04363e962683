//! Tasks in a git repository.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use loopyard_core::{InputError, TreePath, text};
use loopyard_formats::files::git::git;
use walkdir::WalkDir;

use crate::dataset::{self, Dataset, DatasetTask};
use crate::name::DatasetName;

/// How many folders one git command is given, to stay under the limit on a command's length.
const FOLDERS_AT_ONCE: usize = 2000;

/// A name of fewer hexadecimal digits is taken for a branch or a tag.
const SHORTEST_ID: usize = 7;

/// Puts some folders of one commit, or all of it, in a new folder. It gives the commit's id.
///
/// Git names each object by its hash, so a commit that is asked for by its id cannot be tampered with.
pub(crate) async fn checkout(
    into: &Path,
    address: &str,
    revision: Option<&str>,
    folders: &[&str],
) -> Result<String, InputError> {
    let shown = text::without_credentials(address);
    if let Some(folder) = folders.iter().find(|folder| TreePath::new(**folder).is_err()) {
        return Err(InputError::new(format!("`{folder}` is no folder inside {shown}")));
    }
    fetch(into, address, revision.unwrap_or("HEAD"), folders).await.map_err(|error| {
        let revision = revision.map(|revision| format!("`{revision}` of ")).unwrap_or_default();
        InputError::new(format!("cannot fetch {revision}{shown}: {}", text::without_credentials(&error.to_string())))
            .help("Check that `git clone` of the repository works here, and that it has this branch, tag or commit.")
    })
}

async fn fetch(into: &Path, address: &str, revision: &str, folders: &[&str]) -> io::Result<String> {
    fs::create_dir_all(into)?;
    git(into, &["init", "--quiet", "--template="]).await?;
    git(into, &["remote", "add", "--", "origin", address]).await?;
    for (index, some) in folders.chunks(FOLDERS_AT_ONCE).enumerate() {
        let command: &[&str] =
            if index == 0 { &["sparse-checkout", "set", "--cone"] } else { &["sparse-checkout", "add"] };
        git(into, &[command, &["--"], some].concat()).await?;
    }

    // One repository may hold many sets, so only the files that are checked out are downloaded.
    let shallow =
        git(into, &["fetch", "--quiet", "--filter=blob:none", "--depth=1", "--", "origin", revision]).await;
    let is_id = revision.len() >= SHORTEST_ID && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Not every server hands out a single commit, nor does any by a shortened id.
    if shallow.is_err() {
        // Git would otherwise ask such a server for each missing object, without end.
        git(into, &["remote", "remove", "origin"]).await?;
        git(into, &["remote", "add", "--", "origin", address]).await?;
        git(
            into,
            &["fetch", "--quiet", "--", "origin", if is_id { "+refs/*:refs/fetched/*" } else { revision }],
        )
        .await?;
    }
    let wanted = if is_id { revision } else { "FETCH_HEAD" };
    let commit = git(into, &["rev-parse", "--verify", "--quiet", &format!("{wanted}^{{commit}}")]).await;
    let commit = commit.map_err(|_| io::Error::other("it has no such commit"))?;
    let commit = String::from_utf8_lossy(&commit).trim().to_owned();

    // Without git-lfs, whoever reads a task finds the pointers that are left, and names one.
    git(into, &["lfs", "install", "--local", "--skip-repo"]).await.ok();
    git(into, &["checkout", "--quiet", "--detach", &commit]).await?;
    fs::remove_dir_all(into.join(".git"))?;
    Ok(commit)
}

/// Fetches every task in a repository, or in one of its folders.
pub(crate) async fn fetch_all(
    root: &Path,
    name: &DatasetName,
    address: &str,
    folder: Option<&str>,
) -> Result<Dataset, InputError> {
    // A repository that is itself a task gives that task its name.
    let top = root.join("repository").join(name.short());
    let commit = checkout(&top, address, name.version.as_deref(), folder.as_slice()).await?;

    let usual = Some(top.join("tasks")).filter(|tasks| tasks.is_dir());
    let start = folder.map(|folder| top.join(folder)).or(usual).unwrap_or(top);
    let fetched =
        |folder: PathBuf| DatasetTask::fetched(root, folder.strip_prefix(root).unwrap_or(&folder).into());
    let tasks: Vec<_> = task_folders(&start).into_iter().map(fetched).collect();
    if tasks.is_empty() {
        return Err(InputError::new(format!("{name} has no folder with a task.toml"))
            .help("Put `#FOLDER` after the address, to name the folder that has the tasks."));
    }
    Ok(Dataset { name: name.to_string(), label: dataset::label(&name.to_string(), &[commit]), tasks })
}

fn task_folders(start: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut walk = WalkDir::new(start).follow_root_links(false).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        if let Some(entry) =
            entry.ok().filter(|it| it.file_type().is_dir() && it.path().join("task.toml").exists())
        {
            found.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    found
}
