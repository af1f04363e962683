//! The tools that list and search. They read the workspace as it is stored, so they run nothing in
//! the sandbox and need no program of its image.

use loopyard_core::{Node, StoredNode, StoredTree, TreePath, text};
use loopyard_sandbox::{Refused, SandboxError, Workspace};
use regex::bytes::Regex;

use super::{OUTPUT_BYTES, page};

/// How much of a matching line is shown, in bytes.
const LINE_BYTES: usize = 300;

type Outcome = Result<Result<String, Refused>, SandboxError>;

pub(super) async fn list(workspace: &mut Workspace, path: Option<&str>) -> Outcome {
    workspace.look().await?;
    let files = files_under(workspace, path);
    Ok(files.map(|files| first_page(files.map(|(path, _)| path.to_string()), "There are no files.")))
}

pub(super) async fn search(workspace: &mut Workspace, pattern: &str, path: Option<&str>) -> Outcome {
    let pattern = match Regex::new(pattern) {
        Ok(pattern) => pattern,
        Err(error) => return Ok(Err(Refused(error.to_string()))),
    };
    workspace.look().await?;
    let files: StoredTree = match files_under(workspace, path) {
        Ok(files) => files.map(|(path, node)| (path.clone(), node.clone())).collect(),
        Err(refused) => return Ok(Err(refused)),
    };

    let (mut lines, mut bytes) = (Vec::new(), 0);
    for batch in files.batches() {
        let loaded = workspace.blobs.load(&batch).await?;
        for line in loaded.iter().flat_map(|(path, node)| matches(&pattern, path, node)) {
            bytes += line.len();
            lines.push(line);
            if bytes > OUTPUT_BYTES {
                return Ok(Ok(first_page(lines.into_iter(), "")));
            }
        }
    }
    Ok(Ok(first_page(lines.into_iter(), "No line matches.")))
}

fn matches(pattern: &Regex, path: &TreePath, node: &Node) -> impl Iterator<Item = String> {
    let text = node.content().filter(|content| !content.contains(&0));
    let lines = (1..).zip(text.into_iter().flat_map(|content| content.split(|byte| *byte == b'\n')));
    lines.filter(|(_, line)| pattern.is_match(line)).map(move |(number, line): (usize, _)| {
        format!("{path}:{number}:{}", text::shorten(String::from_utf8_lossy(line).trim_end(), LINE_BYTES))
    })
}

fn files_under<'a>(
    workspace: &'a Workspace,
    path: Option<&str>,
) -> Result<impl Iterator<Item = (&'a TreePath, &'a StoredNode)> + use<'a>, Refused> {
    if !workspace.is_mirrored() {
        return Err(Refused("the working directory is too large for this tool. Use your others".into()));
    }
    let (tree, workdir) = (workspace.last_seen(), workspace.sandbox.workdir());
    let asked = path.unwrap_or_default();
    let parts =
        asked.strip_prefix(workdir).unwrap_or(asked).split('/').filter(|part| !matches!(*part, "" | "."));
    let root = match parts.collect::<Vec<_>>().join("/") {
        relative if relative.is_empty() => None,
        relative => {
            let found = TreePath::new(relative).ok().filter(|root| tree.get(root).is_some());
            Some(found.ok_or_else(|| Refused(format!("the repository has no `{asked}`")))?)
        }
    };

    let is_inside = move |path: &TreePath| {
        root.as_ref().is_none_or(|root| path == root || path.ancestors().any(|it| it == *root))
    };
    let is_noise = |path: &TreePath| path.is_cache() || path.parts().any(|part| part == b".git");
    Ok(tree.iter().filter(move |(path, node)| !node.is_folder() && is_inside(path) && !is_noise(path)))
}

fn first_page(mut lines: impl Iterator<Item = String>, if_none: &str) -> String {
    let mut taken = 0;
    match page(lines.by_ref().inspect(|_| taken += 1)) {
        (_, 0) => if_none.to_owned(),
        (page, shown) if shown < taken => format!("{page}[there is more: narrow the path]"),
        (page, _) => page,
    }
}
