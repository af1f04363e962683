//! A trial's work as a patch, which is how SWE-bench's predictions hold it.

use std::{fs, io};

use loopyard_core::{StoredTree, TreePath};
use loopyard_store::Blobs;

use crate::files::{disk, git::git, limits};

/// The changes from one tree to another as a patch that `git apply` takes, and the new files that it leaves out
/// because the repository ignores them.
pub async fn git_patch(
    blobs: &Blobs,
    before: &StoredTree,
    after: &StoredTree,
) -> io::Result<(String, Vec<String>)> {
    let changed = before.changes_to(after).0;
    let is_wanted = |path: &TreePath| {
        (changed.contains_key(path) || path.name() == b".gitignore") && !limits::is_left_out(path)
    };

    let scratch = tempfile::tempdir()?;
    let (folder, work) = (scratch.path(), scratch.path().join("work"));
    let run = async |arguments: &[&str]| {
        git(
            folder,
            &[&["-c", "core.excludesFile=/dev/null", "--git-dir=git", "--work-tree=work"], arguments]
                .concat(),
        )
        .await
    };
    git(folder, &["init", "--quiet", "--bare", "--template=", "git"]).await?;
    // The repository's own attributes could change bytes, or have a program run.
    let attributes = folder.join("git/info/attributes");
    fs::create_dir_all(folder.join("git/info"))?;
    fs::write(&attributes, "* -text -filter -ident !diff !working-tree-encoding\n")?;

    let (mut trees, mut untracked) = (Vec::new(), Vec::new());
    for (tree, flags) in [(before, &["--all", "--force"][..]), (after, &["--all"])] {
        let wanted = blobs.load(&tree.only(|path, _| is_wanted(path))).await.map_err(io::Error::other)?;
        disk::write_tree(&work, &wanted)?;
        run(&[&["add"], flags].concat()).await?;
        // Files of the same size, written within one tick of the clock, could pass for unchanged.
        run(&["add", "--renormalize", "--update"]).await?;
        trees.push(String::from_utf8_lossy(&run(&["write-tree"]).await?).trim().to_owned());
        untracked = run(&["ls-files", "--others", "-z"]).await?;
        fs::remove_dir_all(&work)?;
    }
    let ignored = String::from_utf8_lossy(&untracked).split_terminator('\0').map(String::from).collect();

    fs::create_dir(&work)?;
    let diff = ["diff-tree", "--patch", "--binary", "--no-renames", &trees[0], &trees[1]];
    if let Ok(text) = String::from_utf8(run(&diff).await?) {
        return Ok((text, ignored));
    }
    // JSON holds only Unicode, and git's binary form is ASCII.
    fs::write(&attributes, "* -diff\n")?;
    let patch = run(&[&["-c", "core.quotePath=true"], &diff[..]].concat()).await?;
    Ok((String::from_utf8(patch).map_err(io::Error::other)?, ignored))
}
