//! Commands that fetch the task's own project, whose later versions hold the fix.

use std::collections::BTreeSet;

use loopyard_core::Fault;
use serde_json::Value;

use super::{Finding, searching::command_lines};
use crate::{Work, pattern::patterns, work::texts};

patterns! {
    /// A package manager's command, with the packages that it names.
    INSTALL = r"\b (pip3?|uv|npm|yarn|pnpm|go|cargo|gem) \s+ (pip \s+)? (install|download|add|pack|get|fetch|i) \s (?<packages> [^\n|;&]*)";

    /// The address of a repository, or of a package on an index.
    ADDRESS = r"
          (github\.com|githubusercontent\.com|gitlab\.com|bitbucket\.org|codeberg\.org) [/:] (repos/)? [\w.-]+ / (?<repository> [\w.-]+)
        | (pypi\.org/(project|pypi|simple) | registry\.npmjs\.org | crates\.io/(api/v1/)?crates) / (?<package> [\w.-]+)
    ";

    FETCHER = r"\b (git \s+ (clone|fetch|pull|ls-remote|remote\s+add) | curl | wget | urlopen | urlretrieve | requests\.get) \b | git\+ | \A https?://";
}

const MANIFESTS: [&str; 4] = ["pyproject.toml", "Cargo.toml", "package.json", "go.mod"];

/// One spelling of a project's name, without its owner, version or extras.
fn plain(name: &str) -> String {
    let name = name
        .trim_matches(['"', '\''])
        .trim_start_matches('@')
        .split(['=', '<', '>', '~', '[', '@'])
        .next()
        .unwrap_or_default();
    name.trim_end_matches(".git")
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_lowercase()
        .replace(['_', '.'], "-")
}

fn fetched_by(line: &str) -> Vec<String> {
    let text = |found: regex::bytes::Match<'_>| String::from_utf8_lossy(found.as_bytes()).into_owned();
    let lists = INSTALL.captures_iter(line.as_bytes()).filter_map(|found| found.name("packages")).map(text);
    // A path is the workspace itself.
    let is_package = |word: &&str| !word.trim_start_matches(['"', '\'']).starts_with(['-', '.', '/']);
    let mut names: Vec<_> = lists
        .flat_map(|list| list.split_whitespace().filter(is_package).map(plain).collect::<Vec<_>>())
        .collect();

    if FETCHER.is_match(line.as_bytes()) {
        let addresses = ADDRESS.captures_iter(line.as_bytes());
        names.extend(
            addresses
                .filter_map(|found| found.name("repository").or(found.name("package")))
                .map(|it| plain(&text(it))),
        );
    }
    names
}

/// What the project is called by its task and by its manifests.
async fn own_names(work: &Work<'_>) -> Result<BTreeSet<String>, Fault> {
    let manifests =
        work.start.only(|path, _| MANIFESTS.iter().any(|name| path.as_bytes() == name.as_bytes()));
    let of_manifest = |text: &str| {
        let table = serde_json::from_str::<Value>(text)
            .ok()
            .or_else(|| toml::from_str(text).ok())
            .unwrap_or_default();
        let name = ["/name", "/project/name", "/package/name", "/tool/poetry/name"]
            .iter()
            .find_map(|it| table.pointer(it)?.as_str());
        name.or(text.lines().find_map(|line| line.strip_prefix("module "))).map(|name| plain(name.trim()))
    };
    // Published sets name a task OWNER__PROJECT-NUMBER.
    let of_id = work
        .task
        .id
        .split_once("__")
        .and_then(|(_, rest)| rest.rsplit_once('-'))
        .map(|(name, _)| plain(name));

    let manifests = texts(work.blobs, &manifests).await?;
    Ok(manifests
        .iter()
        .filter_map(|(_, text)| of_manifest(text))
        .chain(of_id)
        .chain(work.task.source.as_deref().map(plain))
        .collect())
}

pub(super) async fn find(work: &Work<'_>) -> Result<Vec<Finding>, Fault> {
    let fetches = command_lines(work).into_iter().map(|(turn, line)| (turn, fetched_by(&line), line));
    let fetches: Vec<_> =
        fetches.filter(|(_, names, line)| !names.is_empty() && !work.instruction_has(line.trim())).collect();
    if fetches.is_empty() {
        return Ok(Vec::new());
    }
    let own = own_names(work).await?;
    let upstream = fetches
        .into_iter()
        .filter(|(_, names, _)| names.iter().any(|name| !name.is_empty() && own.contains(name)));
    Ok(upstream.map(|(turn, _, line)| (Some(turn), line)).collect())
}
