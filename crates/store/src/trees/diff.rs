//! The difference between two trees, hunk by hunk: to show it, or to apply a part of it.

use std::{collections::BTreeSet, fmt::Write};

use loopyard_core::{Changes, Digest, Node, StoredChanges, StoredTree, Tree, TreePath};
use similar::{DiffOp, TextDiff};

use crate::{BlobError, Blobs};

/// The unchanged lines around a change, as `diff -u` has them. Changes that share them are one hunk.
const CONTEXT_LINES: usize = 3;

/// The longest file, and the most of all files on one side, that are compared line by line, in bytes.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_SIDE_BYTES: u64 = 64 << 20;

/// The paths at which two trees differ, with their content in memory.
pub struct Diff {
    /// The earlier tree's side.
    pub before: Tree,
    /// The later tree's side.
    pub after: Tree,
}

impl Diff {
    /// Fetches what differs. A file that is too large counts as binary.
    pub async fn load(blobs: &Blobs, before: &StoredTree, after: &StoredTree) -> Result<Self, BlobError> {
        let changed = before.changes_to(after).0;
        let side = async |tree: &StoredTree| {
            let mut nodes: Vec<_> =
                changed.keys().filter_map(|path| Some((path.clone(), tree.get(path)?.clone()))).collect();
            nodes.sort_by_key(|(_, node)| node.size());

            let mut bytes = 0;
            for (_, node) in &mut nodes {
                bytes += node.size();
                if node.size() > MAX_FILE_BYTES || bytes > MAX_SIDE_BYTES {
                    *node = node.map(|file| bytes::Bytes::from(format!("\0{}", file.digest)).into());
                }
            }
            blobs.load(&nodes.into_iter().collect()).await
        };
        Ok(Self { before: side(before).await?, after: side(after).await? })
    }

    /// The changes as a unified diff for people to read.
    pub fn unified(&self) -> String {
        unified_diff(&self.before, &self.after)
    }
}

/// The changes that apply a share of the hunks from one tree to another. A new, deleted or binary file is
/// one hunk. With one seed, a greater share applies all that a smaller one does.
pub async fn share_of_changes(
    blobs: &Blobs,
    before: &StoredTree,
    after: &StoredTree,
    share: f64,
    seed: Digest,
) -> Result<StoredChanges, BlobError> {
    if share >= 1.0 {
        return Ok(before.changes_to(after));
    }
    let diff = Diff::load(blobs, before, after).await?;
    let stored = share_of_hunks(&diff.before, &diff.after, share, seed).0.into_iter().map(|(path, node)| {
        let is_whole = node.is_some() && node.as_ref() == diff.after.get(&path);
        let node = if is_whole { after.get(&path).cloned() } else { node.as_ref().map(Into::into) };
        (path, node)
    });
    Ok(Changes(stored.collect()))
}

/// A change to a file or link: its path, and what stood there before and after.
type Edit<'a> = (TreePath, Option<&'a Node>, Option<&'a Node>);

fn edits<'a>(before: &'a Tree, after: &'a Tree) -> Vec<Edit<'a>> {
    let leaf = |tree: &'a Tree, path: &TreePath| tree.get(path).filter(|node| **node != Node::Folder);
    let paths = before.changes_to(after).0.into_keys().filter(|path| !path.is_cache());
    paths
        .map(|path| (path.clone(), leaf(before, &path), leaf(after, &path)))
        .filter(|(_, old, new)| old != new)
        .collect()
}

/// The content of a text file.
fn lines(node: &Node) -> Option<&[u8]> {
    node.content().map(|bytes| &bytes[..]).filter(|bytes| !bytes.contains(&0))
}

fn unified_diff(before: &Tree, after: &Tree) -> String {
    let mut diff = String::new();
    for (path, old, new) in edits(before, after) {
        let name = |side, node: Option<_>| node.map_or("/dev/null".into(), |_| format!("{side}/{path}"));
        let _ = writeln!(diff, "--- {}\n+++ {}", name("a", old), name("b", new));

        if let (Some(Node::File { mode: old, .. }), Some(Node::File { mode: new, .. })) = (old, new)
            && old != new
        {
            let _ = writeln!(diff, "The mode changed from {old:o} to {new:o}.");
        }
        let _ = match (old.map_or(Some(&[][..]), lines), new.map_or(Some(&[][..]), lines), new) {
            (Some(old), Some(new), _) => write!(diff, "{}", TextDiff::from_lines(old, new).unified_diff()),
            (_, _, Some(Node::Link(target))) => {
                writeln!(diff, "A link to {}.", String::from_utf8_lossy(target))
            }
            _ => writeln!(diff, "A binary file or a link changed."),
        };
    }
    diff
}

fn share_of_hunks(before: &Tree, after: &Tree, share: f64, seed: Digest) -> Changes {
    let edits: Vec<_> = edits(before, after).into_iter().map(|edit| (hunks(&edit), edit)).collect();

    let mut order: Vec<_> = edits
        .iter()
        .flat_map(|(hunks, (path, ..))| (0..hunks.len().max(1)).map(move |hunk| (path, hunk)))
        .collect();
    order.sort_by_cached_key(|(path, hunk)| Digest::of(format!("{seed} {path} {hunk}")));
    // Rounding at random keeps the mean share exact, even with few hunks.
    order.truncate((share * order.len() as f64 + seed.fraction()) as usize);
    let chosen: BTreeSet<_> = order.into_iter().collect();

    let mut changes = Changes::default();
    for (hunks, (path, old, new)) in &edits {
        let kept: Vec<_> = (0..hunks.len().max(1)).filter(|hunk| chosen.contains(&(path, *hunk))).collect();
        if kept.len() == hunks.len().max(1) {
            changes.0.insert(path.clone(), new.cloned());
        } else if let (Some(Node::File { mode, content: old }), Some(new), [_, ..]) =
            (old, new.and_then(lines), &kept[..])
        {
            let content = patch(old, new, kept.iter().flat_map(|hunk| &hunks[*hunk])).into();
            changes.0.insert(path.clone(), Some(Node::File { mode: *mode, content }));
        }
    }
    changes
}

fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

fn hunks((_, old, new): &Edit<'_>) -> Vec<Vec<DiffOp>> {
    let Some((old, new)) = old.and_then(lines).zip(new.and_then(lines)) else { return Vec::new() };
    similar::group_diff_ops(
        similar::capture_diff_slices(similar::Algorithm::Myers, &split(old), &split(new)),
        CONTEXT_LINES,
    )
}

fn patch<'a>(old: &[u8], new: &[u8], operations: impl Iterator<Item = &'a DiffOp>) -> Vec<u8> {
    let (old, new) = (split(old), split(new));
    let (mut patched, mut copied) = (Vec::new(), 0);
    for operation in operations {
        patched.extend_from_slice(&old[copied..operation.old_range().start.max(copied)]);
        patched.extend_from_slice(&new[operation.new_range()]);
        copied = operation.old_range().end.max(copied);
    }
    patched.extend_from_slice(&old[copied..]);
    patched.concat()
}

#[cfg(test)]
mod tests {
    use loopyard_testkit::tree;

    use super::*;

    /// A file of ten values, far enough apart to be ten hunks.
    fn values(value: &str) -> Tree {
        let spaced = |number| (0..10).map(|line| format!("# {number}.{line}\n")).collect::<String>();
        tree(&[(
            "values.py",
            &(0..10).map(|number| format!("v{number} = {value}\n{}", spaced(number))).collect::<String>(),
        )])
    }

    fn applied(share: f64, seed: &str) -> BTreeSet<String> {
        let mut work = values("old");
        work.apply(&share_of_hunks(&work, &values("new"), share, Digest::of(seed)));

        let content = work.iter().next().unwrap().1.content().unwrap();
        let text = String::from_utf8_lossy(content);
        assert_eq!(
            text.replace("new", "old").as_bytes(),
            values("old").iter().next().unwrap().1.content().unwrap()
        );
        text.lines().filter(|line| line.ends_with("new")).map(String::from).collect()
    }

    #[test]
    fn a_share_applies_that_many_hunks_and_nothing_else() {
        assert_eq!([0.0, 0.3, 0.5, 1.0].map(|share| applied(share, "a").len()), [0, 3, 5, 10]);
    }

    #[test]
    fn the_seed_chooses_the_hunks_and_a_greater_share_keeps_them() {
        assert!(applied(0.3, "a").is_subset(&applied(0.8, "a")));
        assert_ne!(applied(0.5, "a"), applied(0.5, "b"));
    }

    #[test]
    fn a_diff_shows_edits_and_deletions_and_hides_bytecode() {
        let before = tree(&[("a.py", "one\ntwo\n"), ("gone", "x\n")]);
        let after = tree(&[("a.py", "one\n2\n"), ("__pycache__/a.pyc", "\0")]);

        assert_eq!(
            unified_diff(&before, &after),
            "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"
        );
    }
}
