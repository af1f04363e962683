//! Cuts a history into spans whose dependencies do not change, and measures each.

use std::{collections::HashMap, io};

use globset::GlobSet;
use loopyard_core::TreePath;

use super::dependencies::{Dependencies, MANIFESTS};
use crate::{history::History, protect::covers};

/// The endings of the files whose lines count as source.
const SOURCE: [&str; 37] = [
    "py", "pyx", "js", "mjs", "cjs", "jsx", "ts", "tsx", "vue", "go", "rs", "c", "h", "cc", "cpp", "hpp",
    "cs", "java", "kt", "scala", "rb", "php", "swift", "sh", "lua", "pl", "ex", "erl", "hs", "ml", "clj",
    "dart", "jl", "r", "zig", "sql", "m",
];

/// Some commits in a row, the base first, and what they all depend on.
pub(super) struct Stretch<'a> {
    pub(super) commits: &'a [String],
    pub(super) dependencies: Dependencies,
}

impl Stretch<'_> {
    pub(super) fn base(&self) -> &str {
        &self.commits[0]
    }

    pub(super) fn target(&self) -> &str {
        &self.commits[self.commits.len() - 1]
    }

    /// The lines of source that are added or removed, outside the tests.
    pub(super) async fn changed_lines(&self, history: &History, tests: &GlobSet) -> io::Result<u64> {
        let counts =
            history.ask(&["diff-tree", "-r", "-z", "-M", "--numstat", self.base(), self.target()]).await?;
        let (mut fields, mut lines) = (counts.split('\0'), 0);
        while let Some([added, removed, path]) = fields.next().and_then(three_columns) {
            // A renamed file's old and new paths follow as fields of their own.
            let path = if path.is_empty() { fields.nth(1).unwrap_or_default() } else { path };
            let is_source =
                path.rsplit_once('.').is_some_and(|(_, ending)| SOURCE.contains(&&*ending.to_lowercase()));
            if is_source && TreePath::new(path).is_ok_and(|path| !covers(tests, &path)) {
                lines += added.parse().unwrap_or(0) + removed.parse().unwrap_or(0);
            }
        }
        Ok(lines)
    }
}

fn three_columns(line: &str) -> Option<[&str; 3]> {
    line.splitn(3, '\t').collect::<Vec<_>>().try_into().ok()
}

/// The stretches of these commits, the newest first, each of at most so many commits after its base.
pub(super) async fn stretches<'a>(
    history: &History,
    commits: &'a [String],
    most: usize,
) -> io::Result<Vec<Stretch<'a>>> {
    let Some(newest) = commits.last() else { return Ok(Vec::new()) };
    let places: HashMap<_, _> = commits.iter().zip(0..).collect();

    let (mut starts, mut manifests) = (vec![(0, Dependencies::default())], HashMap::new());
    for commit in history.commits(newest, &MANIFESTS).await? {
        let dependencies = dependencies_at(history, &commit, &mut manifests).await?;
        let is_changed = starts.last().is_some_and(|(_, before)| *before != dependencies);
        starts.extend(places.get(&commit).filter(|_| is_changed).map(|place| (*place, dependencies)));
    }

    let (mut all, mut end) = (Vec::new(), commits.len());
    for (start, dependencies) in starts.into_iter().rev() {
        while end > start + 1 {
            let base = start.max((end - 1).saturating_sub(most));
            all.push(Stretch { commits: &commits[base..end], dependencies: dependencies.clone() });
            end = base + 1;
        }
        end = start;
    }
    Ok(all)
}

/// `texts` keeps the manifests that have been read, by their blobs' ids.
async fn dependencies_at(
    history: &History,
    commit: &str,
    texts: &mut HashMap<String, String>,
) -> io::Result<Dependencies> {
    let is_manifest =
        |name: &str| MANIFESTS.contains(&name) || (name.contains("requirements") && name.ends_with(".txt"));
    let mut dependencies = Dependencies::default();

    for entry in history.ask(&["ls-tree", "-z", commit]).await?.split('\0') {
        let Some((facts, name)) = entry.split_once('\t').filter(|(_, name)| is_manifest(name)) else {
            continue;
        };
        let Some((_, blob)) = facts.split_once(" blob ") else { continue };
        if !texts.contains_key(blob) {
            texts.insert(blob.to_owned(), history.ask(&["cat-file", "blob", blob]).await?);
        }
        dependencies.read(name, &texts[blob]);
    }
    Ok(dependencies)
}
