//! Cuts a history into spans whose dependencies do not change, and measures each.

use std::{collections::HashMap, io};

use globset::GlobSet;
use loopyard_core::TreePath;
use loopyard_tasks::globs::{covers, is_source};

use super::dependencies::{Dependencies, MANIFESTS};
use crate::history::History;

/// Some commits in a row, the base first, and what they all depend on.
pub(super) struct CommitRange<'a> {
    pub(super) commits: &'a [String],
    pub(super) dependencies: Dependencies,
}

impl CommitRange<'_> {
    pub(super) fn base(&self) -> &str {
        &self.commits[0]
    }

    pub(super) fn target(&self) -> &str {
        &self.commits[self.commits.len() - 1]
    }

    /// The lines of source that are added or removed outside the tests, and whether any test changes.
    pub(super) async fn changes(&self, history: &History, tests: &GlobSet) -> io::Result<(u64, bool)> {
        let counts =
            history.ask(&["diff-tree", "-r", "-z", "-M", "--numstat", self.base(), self.target()]).await?;
        let (mut fields, mut lines, mut changes_tests) = (counts.split('\0'), 0, false);
        while let Some([added, removed, path]) = fields.next().and_then(three_columns) {
            // A renamed file's old and new paths follow as fields of their own.
            let path = if path.is_empty() { fields.nth(1).unwrap_or_default() } else { path };
            let Ok(path) = TreePath::new(path) else { continue };
            if covers(tests, &path) {
                changes_tests = true;
            } else if is_source(&path) {
                lines += added.parse().unwrap_or(0) + removed.parse().unwrap_or(0);
            }
        }
        Ok((lines, changes_tests))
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
) -> io::Result<Vec<CommitRange<'a>>> {
    let Some(newest) = commits.last() else { return Ok(Vec::new()) };
    let places: HashMap<_, _> = commits.iter().zip(0..).collect();

    let mut manifests = HashMap::new();
    let mut starts = vec![(0, dependencies_at(history, &commits[0], &mut manifests).await?)];
    for commit in history.commits(newest, &MANIFESTS).await? {
        let Some(place) = places.get(&commit) else { continue };
        let dependencies = dependencies_at(history, &commit, &mut manifests).await?;
        if starts.last().is_some_and(|(_, before)| *before != dependencies) {
            starts.push((*place, dependencies));
        }
    }

    let (mut all, mut end) = (Vec::new(), commits.len());
    for (start, dependencies) in starts.into_iter().rev() {
        while end > start + 1 {
            let base = start.max((end - 1).saturating_sub(most));
            all.push(CommitRange { commits: &commits[base..end], dependencies: dependencies.clone() });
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
