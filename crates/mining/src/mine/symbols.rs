//! The names that a solution brings in and its tests use. An agent that is not told them can only guess.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use loopyard_core::{Fault, StoredTree, Tree, TreePath};
use loopyard_store::Blobs;
use loopyard_tasks::{globs::is_source, grading::protection::Protection};
use regex::Regex;

/// A longer file is generated, in bytes.
const MAX_SOURCE_BYTES: u64 = 2 << 20;

/// Comments and documentation, in which a new word is no name.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s:""".*?"""|/\*.*?\*/)|(?m:(?:^|\s)(?://|#[ \n]).*)"#).expect("the pattern is valid")
});

static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\p{L}_]\w{2,}").expect("the pattern is valid"));

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:def|class|function|fn|func|struct|enum|trait|interface) +(?:\([^)]*\) *)?(\w+)")
        .expect("the pattern is valid")
});

/// What some code mentions, and what it defines, each with the first file that does.
#[derive(Default)]
struct Names {
    mentioned: BTreeMap<String, TreePath>,
    defined: BTreeSet<String>,
}

impl Names {
    async fn of(
        blobs: &Blobs,
        tree: &StoredTree,
        is_wanted: impl Fn(&TreePath) -> bool,
    ) -> Result<Self, Fault> {
        let mut names = Self::default();
        for batch in tree
            .only(|path, node| node.size() <= MAX_SOURCE_BYTES && is_source(path) && is_wanted(path))
            .batches()
        {
            names.add(&blobs.load(&batch).await?);
        }
        Ok(names)
    }

    fn add(&mut self, files: &Tree) {
        for (path, content) in files.iter().filter_map(|(path, node)| Some((path, node.content()?))) {
            let text = String::from_utf8_lossy(content);
            let code = COMMENT.replace_all(&text, " ");
            let module = path.as_path().file_stem().unwrap_or_default().to_string_lossy();

            for name in NAME.find_iter(&code).chain(NAME.find_iter(&module)) {
                self.mentioned.entry(name.as_str().into()).or_insert_with(|| path.clone());
            }
            self.defined.extend(DEFINITION.captures_iter(&code).map(|found| found[1].to_owned()));
        }
    }
}

/// Each such name of a stage, with a file of the solution that has it.
pub(super) async fn new_in_tests(
    blobs: &Blobs,
    protection: &Protection<'_>,
) -> Result<Vec<(String, String)>, Fault> {
    let (before, after) = (&*protection.trees.start, &*protection.trees.trusted);
    let is_changed = |path: &TreePath| before.get(path) != after.get(path);

    let tests = Names::of(blobs, after, |path| is_changed(path) && protection.is_test(path)).await?;
    let old = Names::of(blobs, before, |path| protection.is_work(path)).await?;
    let new = Names::of(blobs, after, |path| is_changed(path) && protection.is_work(path)).await?;

    let is_new = |name: &String| {
        !old.mentioned.contains_key(name) || (new.defined.contains(name) && !old.defined.contains(name))
    };
    let used = new.mentioned.iter().filter(|(name, _)| tests.mentioned.contains_key(*name) && is_new(name));
    let mut found: Vec<_> = used.map(|(name, file)| (name.clone(), file.to_string())).collect();
    // An instruction lists only so many.
    found.sort_by_key(|(name, _)| !new.defined.contains(name));
    Ok(found)
}

/// The names that a stage's tests have before it.
pub(super) async fn in_old_tests(
    blobs: &Blobs,
    protection: &Protection<'_>,
) -> Result<BTreeSet<String>, Fault> {
    let names = Names::of(blobs, &protection.trees.start, |path| protection.is_test(path)).await?;
    Ok(names.mentioned.into_keys().collect())
}
