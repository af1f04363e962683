//! Carries a stage's artifacts from the agent's sandbox to a separate verifier's.

use globset::{Glob, GlobSet};
use loopyard_core::{Artifact, Changes, Fault, Node, StoredTree, TreePath, text::shell_join};
use loopyard_sandbox::Sandbox;
use loopyard_store::Blobs;

use crate::scripts::{
    script::{lay, remove, service_of, succeeds},
    verifier::VerifierError,
};

/// The most that one artifact may hold, in bytes: as much as one of a task's own folders.
const MAX_BYTES: u64 = 16 << 30;

fn place_of(index: usize) -> TreePath {
    TreePath::new(index.to_string()).expect("a number is a plain path")
}

/// Each artifact that exists, under its index.
pub(crate) async fn collect(
    sandbox: &mut Sandbox,
    blobs: &Blobs,
    artifacts: &[Artifact],
) -> Result<StoredTree, VerifierError> {
    let mut stored = StoredTree::default();
    for (index, Artifact { path, exclude, service }) in artifacts.iter().enumerate() {
        let mut service = service_of(sandbox, service.as_deref()).await?;
        let sandbox = service.as_deref_mut().unwrap_or(sandbox);
        if !succeeds(sandbox, &format!("test -e {}", shell_join(&[path]))).await? {
            continue;
        }
        let found = sandbox.survey(path, |_| false, MAX_BYTES, blobs).await?;
        let (top, mut inside) =
            found.map_err(|refused| Fault::permanent(format!("cannot collect {path}: {refused}")))?;

        // As with tar, a pattern may match from any folder down.
        let globs = exclude
            .iter()
            .map(|it| Glob::new(&format!("**/{}", it.trim_start_matches("./").trim_matches('/'))));
        let globs = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).map_err(Fault::permanent)?;
        inside.remove_where(|path| globs.is_match(path.to_string()));

        // In the verifier's sandbox, a link that leads outside could stand for one of the tests' own files.
        if matches!(top, Node::Link(_)) {
            continue;
        }
        let escaping = inside
            .only(|place, node| matches!(node, Node::Link(target) if !stays_inside(path, place, target)));
        inside.remove_where(|place| escaping.get(place).is_some_and(|node| !node.is_folder()));

        stored.insert(place_of(index), top);
        stored.apply(&inside.moved_into(&place_of(index)).to_changes());
    }
    Ok(stored)
}

/// Whether a link at a place in an artifact leads to another. A `..` after a name may follow a second link, and so anywhere.
fn stays_inside(artifact: &str, place: &TreePath, target: &[u8]) -> bool {
    let (target, depth) = match target.strip_prefix(artifact.as_bytes()) {
        Some(rest) if rest.is_empty() || rest.starts_with(b"/") => (rest, 0),
        _ if target.starts_with(b"/") => return false,
        _ => (target, place.ancestors().count()),
    };
    let parts: Vec<_> =
        target.split(|byte| *byte == b'/').filter(|part| !matches!(*part, b"" | b".")).collect();
    let climbs = parts.iter().take_while(|part| **part == b"..").count();
    climbs <= depth && !parts[climbs..].contains(&&b".."[..])
}

/// Puts each of those at its own path, in place of what is there.
pub(crate) async fn deliver(
    sandbox: &mut Sandbox,
    artifacts: &[Artifact],
    blobs: &Blobs,
    stored: &StoredTree,
) -> Result<(), VerifierError> {
    for (index, Artifact { path, .. }) in artifacts.iter().enumerate() {
        let place = place_of(index);
        let Some(top) = stored.get(&place) else { continue };
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        succeeds(sandbox, &format!("mkdir -p {}/", shell_join(&[parent]))).await?;

        let renamed = |name: &TreePath| {
            let inside = stored.iter().filter_map(|(path, node)| {
                let rest =
                    path.as_bytes().strip_prefix(place.as_bytes()).filter(|rest| rest.starts_with(b"/"))?;
                Some((TreePath::new([name.as_bytes(), rest].concat()).ok()?, Some(node.clone())))
            });
            Changes(inside.chain([(name.clone(), Some(top.clone()))]).collect())
        };
        remove(sandbox, blobs, path).await??;
        lay(sandbox, blobs, path, renamed).await??;
        if *top == Node::Folder {
            succeeds(sandbox, &format!("chmod 777 {}", shell_join(&[path]))).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_kept_only_if_it_cannot_lead_outside() {
        let cases = [
            ("file", true),
            ("../file", true),
            ("/app/out/file", true),
            ("../../file", false),
            ("/tests/expected", false),
            ("/app/output", false),
            ("/app/out/../secret", false),
            ("other/../../file", false),
        ];

        for (target, expected) in cases {
            let place = TreePath::new("folder/link").unwrap();
            assert_eq!(stays_inside("/app/out", &place, target.as_bytes()), expected, "{target}");
        }
    }
}
