//! Reads a folder that someone is working in, and its git history, changing neither.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use loopyard_core::{InputError, Node, Tree, TreePath};

use crate::files::{
    git::{self, git},
    limits,
    listing::{Listing, with_metadata},
};

/// Installed packages, which are large and seldom work anywhere else, and a file that holds secrets.
fn is_left_out(path: &TreePath) -> bool {
    limits::is_left_out(path) || path.parts().any(|part| matches!(part, b"node_modules" | b".env"))
}

/// A folder's files, without what git would ignore, installed packages, and what is `private`.
pub fn read_folder(root: &Path, private: &[PathBuf]) -> Result<Tree, InputError> {
    let whole = root
        .canonicalize()
        .map_err(|error| InputError::of(root, format!("cannot read the folder: {error}")))?;
    let private: Vec<_> = private.iter().filter_map(|path| path.canonicalize().ok()).collect();

    let mut walk = WalkBuilder::new(&whole);
    // Outside a repository, a `.gitignore` further up is somebody else's.
    let is_in_repository = whole.ancestors().any(|folder| folder.join(".git").exists());
    walk.hidden(false).ignore(false).require_git(is_in_repository).parents(is_in_repository).filter_entry({
        let whole = whole.clone();
        move |entry| {
            let path = entry.path();
            !limits::relative(&whole, path).is_some_and(|it| is_left_out(&it))
                && !private.iter().any(|it| it == path)
                && !path.join("pyvenv.cfg").exists()
        }
    });

    let paths = walk.build().map(with_metadata);
    let remedy = "Name a smaller one, or list its data in .gitignore.";
    Listing::of_walk(root, &whole, paths, remedy)?.into_tree(root, remedy)
}

/// The same folder's files as they were at a git revision.
pub async fn read_revision(root: &Path, revision: &str, private: &[PathBuf]) -> Result<Tree, InputError> {
    let ask = async |arguments: &[&str]| {
        let printed = git(root, &[&["rev-parse"], arguments].concat()).await?;
        Ok::<_, std::io::Error>(String::from_utf8_lossy(&printed).trim_end_matches('\n').to_owned())
    };
    let top = ask(&["--show-toplevel"])
        .await
        .map_err(|error| InputError::of(root, format!("--since needs a git repository: {error}")))?;
    let commit = ask(&["--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
        .await
        .map_err(|_| {
        InputError::of(root, format!("git knows no revision `{revision}` here"))
            .help("Name a branch, a tag or a commit, such as main or HEAD~1.")
    })?;

    let read = async {
        Ok::<_, std::io::Error>((ask(&["--show-prefix"]).await?, git::commit(&top, &commit).await?))
    };
    let (prefix, whole) =
        read.await.map_err(|error| InputError::of(root, format!("cannot read `{revision}`: {error}")))?;

    let inside = |(path, node): (&TreePath, &Node)| {
        let path = TreePath::new(path.as_bytes().strip_prefix(prefix.as_bytes())?).ok()?;
        (!is_left_out(&path)).then(|| (path, node.clone()))
    };
    let mut tree: Tree = whole.iter().filter_map(inside).collect();
    for path in private
        .iter()
        .filter_map(|path| limits::relative(&root.canonicalize().ok()?, &path.canonicalize().ok()?))
    {
        tree.remove(&path);
    }
    Ok(tree)
}

/// The name that git gives the user in a folder.
pub async fn user_name(root: &Path) -> Option<String> {
    let name = git(root, &["config", "user.name"]).await.ok()?;
    Some(String::from_utf8_lossy(&name).trim().to_owned()).filter(|name| !name.is_empty())
}
