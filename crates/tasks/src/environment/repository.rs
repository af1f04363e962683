//! Makes a sandbox's workspace a git repository, with one commit and an identity.

use std::time::Duration;

use loopyard_core::{Changes, Node, StoredTree, Tree, TreePath};
use loopyard_sandbox::{Command, Exit, Sandbox, SandboxError};

/// Far longer than the largest workspace takes.
const TIMEOUT: Duration = Duration::from_secs(1800);

/// How much of git's complaint is logged, in bytes.
const LOGGED_BYTES: usize = 500;

const CONFIG: &str = "\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tlogallrefupdates = true
\tfsync = none
[user]
\tname = Agent
\temail = agent@sandbox.invalid
[gc]
\tauto = 0
[maintenance]
\tauto = false
";

/// An image without git gets no repository.
const REQUIRE_GIT: &str = "command -v git >/dev/null || { rm -rf .git; exit; }";

/// The threshold has git write one pack, and not a file an object.
const ADD: &str =
    "git -c core.bigFileThreshold=1 -c core.compression=0 -c core.safecrlf=false add --all --force";

const COMMIT: &str = "git commit --quiet --allow-empty --no-verify --message 'Initial commit'";

/// Reads lists of paths, each ended by a null, from the files `gone` and `new` in `.git`.
const UPDATE_NAMES: &str = "\
    { [ ! -s .git/gone ] || git update-index --force-remove -z --stdin <.git/gone; } && \
    { [ ! -s .git/new ] || xargs -0 git --literal-pathspecs add --force --intent-to-add -- <.git/new; }";

/// What a repository holds of its workspace's files.
#[derive(Debug, Clone, Copy)]
pub(crate) enum RepositoryContent {
    Content,
    /// Its commit is empty, and its index names them. That serves a build which asks for a version or a list of
    /// files, in a tenth of the time.
    Names,
}

impl RepositoryContent {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Content => "content",
            Self::Names => "names",
        }
    }
}

/// With these dates, the same files give the same commit. Without the threshold, glibc would give git's buffers back to
/// the kernel after every file.
const VARIABLES: [(&str, &str); 3] = [
    ("GIT_AUTHOR_DATE", "2000-01-01T00:00:00Z"),
    ("GIT_COMMITTER_DATE", "2000-01-01T00:00:00Z"),
    ("MALLOC_TRIM_THRESHOLD_", "16777216"),
];

/// A container's workspace belongs to root, whoever works in it, and git trusts no repository's own word on that.
const TRUST: [(&str, &str); 3] =
    [("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "safe.directory"), ("GIT_CONFIG_VALUE_0", "*")];

/// Makes a repository of all that is in the workspace. `git status` is told to pass over the `excluded` paths that come later.
pub(crate) async fn create(
    sandbox: &mut Sandbox,
    holding: RepositoryContent,
    excluded: &[TreePath],
) -> Result<(), SandboxError> {
    let files = [
        ("HEAD", Node::file("ref: refs/heads/main\n")),
        ("config", Node::file(CONFIG)),
        ("info/exclude", exclusions(excluded)),
        ("objects", Node::Folder),
        ("refs", Node::Folder),
    ];
    sandbox.apply(&own_files(files).to_changes()).await?;
    trust(sandbox);

    let steps = match holding {
        RepositoryContent::Content => format!("{ADD} && {COMMIT}"),
        RepositoryContent::Names => format!("{COMMIT} && {ADD} --intent-to-add"),
    };
    run(sandbox, &steps).await
}

/// Has git in a sandbox accept the workspace's repository.
pub(crate) fn trust(sandbox: &mut Sandbox) {
    TRUST.iter().for_each(|(name, value)| sandbox.offer_variable(name, value));
}

/// Has a repository that holds the [names](RepositoryContent::Names) of one tree hold those of another.
pub(crate) async fn update_names(
    sandbox: &mut Sandbox,
    old: &StoredTree,
    new: &StoredTree,
    excluded: &[TreePath],
) -> Result<(), SandboxError> {
    let changed = old.changes_to(new).0;
    let only_in = |one: &StoredTree, other: &StoredTree| -> Vec<u8> {
        let differs =
            |path: &&TreePath| index_mode(one, path).is_some_and(|it| Some(it) != index_mode(other, path));
        changed.keys().filter(differs).flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect()
    };
    let (gone, added) = (only_in(old, new), only_in(new, old));

    sandbox.apply(&own_files([("info/exclude", exclusions(excluded))]).to_changes()).await?;
    if gone.is_empty() && added.is_empty() {
        return Ok(());
    }

    let lists = own_files([("gone", Node::file(gone)), ("new", Node::file(added))]);
    sandbox.apply(&lists.to_changes()).await?;
    run(sandbox, UPDATE_NAMES).await?;
    let removals = lists.iter().filter(|(_, node)| !node.is_folder()).map(|(path, _)| (path.clone(), None));
    sandbox.apply(&Changes(removals.collect())).await
}

/// The mode that git's index has for a path of a tree, if it lists that path.
fn index_mode(tree: &StoredTree, path: &TreePath) -> Option<u32> {
    match tree.get(path)? {
        _ if path.parts().any(|part| part == b".git") => None,
        Node::Folder => None,
        Node::Link(_) => Some(0o120000),
        Node::File { mode, .. } => Some(if mode & 0o100 == 0 { 0o100644 } else { 0o100755 }),
    }
}

/// If these steps fail, the workspace is left with no repository.
async fn run(sandbox: &mut Sandbox, steps: &str) -> Result<(), SandboxError> {
    let script = format!("{REQUIRE_GIT}\n{steps} || {{ rm -rf .git; exit 1; }}");
    let command = Command { script: &script, timeout: TIMEOUT, keep: LOGGED_BYTES, env: &VARIABLES };
    match sandbox.run_own(command).await? {
        Ok(output) if output.exit == Exit::Status(0) => {}
        failed => tracing::warn!("a workspace is no git repository, since git failed: {failed:?}"),
    }
    Ok(())
}

fn own_files(files: impl IntoIterator<Item = (&'static str, Node)>) -> Tree {
    let in_git = |(name, node)| Some((TreePath::new(format!(".git/{name}")).ok()?, node));
    files.into_iter().filter_map(in_git).collect()
}

fn exclusions(excluded: &[TreePath]) -> Node {
    let patterns: String = excluded.iter().map(|path| format!("/{}\n", escaped(&path.to_string()))).collect();
    Node::file(format!("__pycache__/\n.pytest_cache/\n{patterns}"))
}

/// A path as a pattern that matches only itself.
fn escaped(path: &str) -> String {
    path.chars().flat_map(|it| "\\*?[ ".contains(it).then_some('\\').into_iter().chain([it])).collect()
}
