//! Makes a sandbox's workspace a git repository, with one commit and an identity.

use std::time::Duration;

use loopyard_core::{Node, Tree, TreePath};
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

/// What a repository holds of its workspace's files.
#[derive(Debug, Clone, Copy)]
pub(crate) enum RepositoryContent {
    Content,
    /// Its commit is empty, and its index names them. That serves a build which asks for a version or a list of
    /// files, in a tenth of the time.
    Names,
}

/// With these, the same files give the same commit.
const DATES: [(&str, &str); 2] =
    [("GIT_AUTHOR_DATE", "2000-01-01T00:00:00Z"), ("GIT_COMMITTER_DATE", "2000-01-01T00:00:00Z")];

/// A container's workspace belongs to root, whoever works in it, and git trusts no repository's own word on that.
const TRUST: [(&str, &str); 3] =
    [("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "safe.directory"), ("GIT_CONFIG_VALUE_0", "*")];

/// Makes a repository of all that is in the workspace. `git status` is told to pass over the `excluded` paths that come later.
pub(crate) async fn create(
    sandbox: &mut Sandbox,
    holding: RepositoryContent,
    excluded: &[TreePath],
) -> Result<(), SandboxError> {
    let patterns: String = excluded.iter().map(|path| format!("/{}\n", escaped(&path.to_string()))).collect();
    let files = [
        ("HEAD", Node::file("ref: refs/heads/main\n")),
        ("config", Node::file(CONFIG)),
        ("info/exclude", Node::file(format!("__pycache__/\n.pytest_cache/\n{patterns}"))),
        ("objects", Node::Folder),
        ("refs", Node::Folder),
    ];
    let files = files
        .into_iter()
        .filter_map(|(name, node)| Some((TreePath::new(format!(".git/{name}")).ok()?, node)));
    sandbox.apply(&files.collect::<Tree>().to_changes()).await?;

    TRUST.iter().for_each(|(name, value)| sandbox.offer_variable(name, value));
    let steps = match holding {
        RepositoryContent::Content => format!("{ADD} && {COMMIT}"),
        RepositoryContent::Names => format!("{COMMIT} && {ADD} --intent-to-add"),
    };
    let script = format!("{REQUIRE_GIT}\n{steps} || {{ rm -rf .git; exit 1; }}");
    let command = Command { script: &script, timeout: TIMEOUT, keep: LOGGED_BYTES, env: &DATES };
    match sandbox.run_own(command).await? {
        Ok(output) if output.exit == Exit::Status(0) => {}
        failed => tracing::warn!("a workspace is no git repository, since its commit failed: {failed:?}"),
    }
    Ok(())
}

/// A path as a pattern that matches only itself.
fn escaped(path: &str) -> String {
    path.chars().flat_map(|it| "\\*?[ ".contains(it).then_some('\\').into_iter().chain([it])).collect()
}
