//! Reads the folders of a Harbor task as Harbor and Docker would: history and all, less what their ignore files name.

use std::{fs, path::Path};

use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;
use loopyard_core::{InputError, Source, Tree, TreePath};

use crate::files::listing::{Listing, with_metadata};

pub(super) const DOCKERFILE: &str = "Dockerfile";
const DOCKER_IGNORE: &str = ".dockerignore";
const HARBOR_IGNORE: &str = ".harborignore";

const TOO_LARGE: &str = "Build its image with Docker, and name that as `docker_image`.";

fn walk(root: &Path, ignore_file: Option<&str>) -> Result<Listing, InputError> {
    if !root.exists() {
        return Ok(Listing::default());
    }
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(false);
    if let Some(name) = ignore_file {
        walk.add_custom_ignore_filename(name);
    }
    Listing::of_walk(root, root, walk.build().map(with_metadata), TOO_LARGE)
}

/// All that is in a folder, if there is one.
pub(super) fn all(folder: &Path) -> Result<Listing, InputError> {
    walk(folder, None)
}

/// A file, or a folder with all that is in it, under another name.
pub(super) fn named(path: &Path, name: &TreePath) -> Result<Listing, InputError> {
    let mut walk = WalkBuilder::new(path);
    let found = walk.standard_filters(false).build().map(with_metadata);
    let listing = Listing::of_walk(path, path.parent().unwrap_or(path), found, TOO_LARGE)?;
    let rename = |old: &TreePath| {
        TreePath::new(Vec::from_iter([name.as_bytes()].into_iter().chain(old.parts().skip(1))).join(&b'/'))
    };
    Ok(Listing(
        listing.0.into_iter().filter_map(|(old, listed)| Some((rename(&old).ok()?, listed))).collect(),
    ))
}

/// All that is in a folder, in memory.
pub fn whole(folder: &Path) -> Result<Tree, InputError> {
    all(folder)?.into_tree(folder, TOO_LARGE)
}

/// A folder of tests or of a solution.
pub(super) fn scripts(folder: &Path) -> Result<Listing, InputError> {
    let mut listing = walk(folder, Some(HARBOR_IGNORE))?;
    // Running the tests on the host leaves caches, which would change the task's hash.
    listing.0.retain(|path, _| path.name() != HARBOR_IGNORE.as_bytes() && !path.is_cache());
    Ok(listing)
}

/// What a Dockerfile's build is given.
pub(super) fn context(folder: &Path, dockerfile: &str) -> Result<Listing, InputError> {
    let (mut listing, path) = (all(folder)?, folder.join(DOCKER_IGNORE));
    if !path.exists() {
        return Ok(listing);
    }
    let rules = rules(&Source::read(&path)?)?;
    let is_kept = |path: &TreePath| {
        let lineage: Vec<_> = path.lineage().map(|it| it.to_string()).collect();
        let last = rules.iter().rfind(|(glob, _)| lineage.iter().any(|it| glob.is_match(it)));
        // The engine needs these two, and itself keeps them out of the image if they are named.
        last.is_none_or(|(_, keeps)| *keeps)
            || [dockerfile, DOCKER_IGNORE].contains(&path.to_string().as_str())
    };
    listing.0.retain(|path, _| is_kept(path));
    Ok(listing)
}

/// Each pattern, and whether it keeps what it matches. Unlike git's, they all start at the top.
fn rules(source: &Source) -> Result<Vec<(GlobMatcher, bool)>, InputError> {
    let lines = (1..).zip(source.text().lines().map(str::trim));
    let rule = |(number, line): (usize, &str)| {
        let pattern = line.trim_start_matches('!').trim().trim_start_matches("./").trim_matches('/');
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        Ok((
            glob.map_err(|error| source.refuse_line(number, error))?.compile_matcher(),
            line.starts_with('!'),
        ))
    };
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(rule).collect()
}

/// The instructions of a Dockerfile's last stage, each as its word in upper case and the rest.
fn last_stage(dockerfile: &Path) -> Vec<(String, String)> {
    let text = String::from_utf8_lossy(&fs::read(dockerfile).unwrap_or_default()).replace("\r\n", "\n");
    let mut instructions = Vec::new();
    for line in text.replace("\\\n", "").lines() {
        let (word, rest) = line.trim().split_once(char::is_whitespace).unwrap_or_default();
        if word.eq_ignore_ascii_case("FROM") {
            instructions.clear();
        }
        instructions.push((word.to_uppercase(), rest.to_owned()));
    }
    instructions
}

/// A Dockerfile's `ENTRYPOINT`.
pub(super) fn entry_point(dockerfile: &Path) -> Vec<String> {
    let read = |rest: &str| {
        serde_json::from_str(rest).unwrap_or_else(|_| ["/bin/sh", "-c", rest].map(String::from).into())
    };
    last_stage(dockerfile)
        .iter()
        .rfind(|(word, _)| word == "ENTRYPOINT")
        .map(|(_, rest)| read(rest))
        .unwrap_or_default()
}

/// Where a Dockerfile copies a folder of skills to. Tasks put one wherever some agent would look for it.
pub(super) fn skill_folders(folder: &Path) -> Vec<String> {
    let holds_skills = |source: &str| {
        let entries = fs::read_dir(folder.join(source)).into_iter().flatten().flatten();
        entries.map(|entry| entry.path().join("SKILL.md")).any(|path| path.is_file())
    };
    let place = |(_, rest): &(String, String)| match rest
        .split_whitespace()
        .filter(|it| !it.starts_with("--"))
        .collect::<Vec<_>>()[..]
    {
        [source, place] if place.starts_with('/') && holds_skills(source) => {
            Some(place.trim_end_matches('/').to_owned())
        }
        _ => None,
    };
    let instructions = last_stage(&folder.join(DOCKERFILE));
    instructions
        .iter()
        .filter(|(word, _)| word == "COPY")
        .filter_map(place)
        .filter(|place| !place.is_empty())
        .collect()
}
