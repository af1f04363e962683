//! What is left out of a task's trees, and how large they may be.

use std::{os::unix::ffi::OsStrExt, path::Path};

use loopyard_core::{MAX_TREE_PATHS, TreePath, text};

/// The most that a tree which is held in memory may hold, in bytes: one that is imported, or audited.
pub(crate) const MAX_MEMORY_TREE_BYTES: u64 = 1 << 30;

/// Version control's own folders, where a fix can hide in a branch, a tag, a log or a loose object.
const HISTORY: [&str; 6] = [".git", ".hg", ".svn", ".bzr", ".jj", ".pijul"];

/// Whether a path has no place in a task: history, or a cache that may hold another version's code.
pub(crate) fn is_left_out(path: &TreePath) -> bool {
    path.parts().any(is_left_out_name)
}

/// The same, for one part of a path.
pub(crate) fn is_left_out_name(name: &[u8]) -> bool {
    TreePath::is_cache_name(name) || HISTORY.iter().any(|it| it.as_bytes() == name)
}

pub(crate) fn relative(root: &Path, path: &Path) -> Option<TreePath> {
    TreePath::new(path.strip_prefix(root).ok()?.as_os_str().as_bytes()).ok()
}

/// In words, the limit that a tree of so many paths and bytes is past.
pub(crate) fn excess(paths: usize, bytes: u64, max_bytes: u64) -> Option<String> {
    if bytes > max_bytes {
        return Some(format!("more than {}", text::size(max_bytes)));
    }
    (paths > MAX_TREE_PATHS).then(|| format!("more than {MAX_TREE_PATHS} files and folders"))
}
