//! The code that depends on a change, found by name. It needs no parser, so it suits any language, and it
//! finds some lines that only share a name.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use loopyard_core::{Node, StoredTree, TreePath};
use loopyard_store::{BlobError, Blobs, Diff};
use regex::Regex;
use similar::{ChangeTag, TextDiff};

/// Enough to show what is at stake, and little beside a context window.
const LISTED_FILES: usize = 60;

/// A shorter name is too often something else's.
const SHORTEST_NAME_BYTES: usize = 3;

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:\w+(?:\(\w+\))? )*?(?:def|class|function|fn|func|struct|enum|trait|interface) +(?:\([^)]*\) *)?(\w+)")
        .expect("it is valid")
});

static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(?:import|require|include|use)\b").expect("it is valid"));

fn text(node: Option<&Node>) -> &str {
    node.and_then(Node::content).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
}

/// A line for each other file that imports a changed one, or names a definition that changed.
pub(crate) async fn dependents(
    blobs: &Blobs,
    before: &StoredTree,
    after: &StoredTree,
) -> Result<String, BlobError> {
    let changed: BTreeSet<_> =
        before.changes_to(after).0.into_keys().filter(|path| !path.is_cache()).collect();
    let modules: BTreeSet<_> =
        changed.iter().filter(|path| after.get(path) != Some(&Node::Folder)).filter_map(module).collect();
    let Diff { before: old, after: new } = Diff::load(blobs, before, after).await?;
    let names: BTreeSet<_> =
        changed.iter().flat_map(|path| definitions(text(old.get(path)), text(new.get(path)))).collect();

    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for batch in after.only(|path, _| !changed.contains(path)).batches() {
        for (path, node) in blobs.load(&batch).await?.iter() {
            for line in text(Some(node)).lines() {
                let words = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
                let is_use =
                    |word: &&str| names.contains(word) || (modules.contains(*word) && IMPORT.is_match(line));
                for word in words.filter(is_use) {
                    found.entry(path.clone()).or_default().insert(word.to_owned());
                }
            }
        }
    }

    let line = |(path, words): (&TreePath, &BTreeSet<String>)| {
        format!("- {path}: {}\n", Vec::from_iter(words.iter().map(String::as_str)).join(", "))
    };
    let more = found
        .len()
        .checked_sub(LISTED_FILES)
        .filter(|more| *more > 0)
        .map(|more| format!("- and {more} more files\n"));
    Ok(found.iter().take(LISTED_FILES).map(line).chain(more).collect())
}

/// The name that a file is imported by.
fn module(path: &TreePath) -> Option<String> {
    let mut stems =
        path.parts().rev().map(|part| part.split(|byte| *byte == b'.').next().unwrap_or_default());
    let stem = stems.find(|stem| ![&b"__init__"[..], b"index", b"mod"].contains(stem))?;
    String::from_utf8(stem.to_vec()).ok().filter(|stem| !stem.is_empty())
}

/// The nearest definition above each changed line.
fn definitions<'a>(old: &'a str, new: &'a str) -> BTreeSet<&'a str> {
    let (mut names, mut nearest) = (BTreeSet::new(), None);
    let (old_lines, new_lines): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    for change in TextDiff::from_slices(&old_lines, &new_lines).iter_all_changes() {
        let line = change
            .new_index()
            .map_or_else(|| old_lines[change.old_index().unwrap_or_default()], |it| new_lines[it]);
        nearest =
            DEFINITION.captures(line).and_then(|found| found.get(1)).map(|name| name.as_str()).or(nearest);
        names.extend(nearest.filter(|_| change.tag() != ChangeTag::Equal && !line.trim().is_empty()));
    }
    names.retain(|name| name.len() >= SHORTEST_NAME_BYTES && !name.starts_with("__"));
    names
}

#[cfg(test)]
mod tests {
    use loopyard_testkit::tree;

    use super::*;

    #[tokio::test]
    async fn importers_and_callers_of_what_changed_are_listed_and_no_others() {
        let with = |rate: &str| {
            StoredTree::from(&tree(&[
                ("shop/tax.py", &format!("def rate():\n    return {rate}\n\ndef other():\n    pass\n")),
                ("shop/cart.py", "from shop import tax\n"),
                ("shop/bill.py", "total = rate() * 2\n"),
                ("shop/notes.py", "other()  # no tax here\n"),
            ]))
        };

        let blobs = Blobs::new(loopyard_store::ObjectBlobs::memory());

        assert_eq!(
            dependents(&blobs, &with("1"), &with("2")).await.unwrap(),
            "- shop/bill.py: rate\n- shop/cart.py: tax\n"
        );
    }
}
