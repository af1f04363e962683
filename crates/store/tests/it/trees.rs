//! Trees that are stored file by file.

use std::{collections::HashSet, path::Path};

use jiff::Timestamp;
use loopyard_core::{Digest, Node, StoredTree, Tree, TreePath};
use loopyard_store::{Blobs, Closure, ObjectBlobs};
use loopyard_testkit::Folder;

/// Bytes that do not compress.
fn noise(seed: &str, length: usize) -> Vec<u8> {
    (0..).flat_map(|block| Digest::of(format!("{seed} {block}")).bytes()).take(length).collect()
}

/// About 4 MB: small files, an empty one, a link and a file of several chunks. `version` changes one file.
fn repository(version: &str) -> Tree {
    let small = (0..500)
        .map(|number| (format!("src/{}/{number}", number % 7), Node::file(noise(&number.to_string(), 3000))));
    let others = [
        ("version".into(), Node::file(noise(version, 3000))),
        ("data".into(), Node::file(noise("data", 2_500_000))),
        ("empty".into(), Node::file("")),
        ("link".into(), Node::Link("src".into())),
    ];
    small.chain(others).map(|(path, node): (String, _)| (TreePath::new(path).unwrap(), node)).collect()
}

fn bytes_in(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| bytes_in(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

fn open(folder: &Folder) -> Blobs {
    Blobs::new(ObjectBlobs::folder(folder.path()).unwrap())
}

#[tokio::test]
async fn a_tree_comes_back_whole_and_has_the_hash_of_its_archive() {
    let (folder, tree) = (Folder::with(&[]), repository("1"));

    let id = open(&folder).identify(&StoredTree::from(&tree).to_changes()).await.unwrap();

    assert!(open(&folder).get_tree([id.blob]).await.unwrap() == tree);
    assert_eq!(id.hash, Digest::of(tree.to_changes().to_tar()));
}

#[tokio::test]
async fn files_that_trees_share_are_stored_once_and_copied_once() {
    let (here, there) = (Folder::with(&[]), Folder::with(&[]));
    let mut sizes = Vec::new();
    for version in ["1", "2"] {
        let root = open(&here).store_tree(&(&repository(version)).into()).await.unwrap();
        open(&here).copy_to(&open(&there), &[root]).await.unwrap();

        assert!(open(&there).get_tree([root]).await.unwrap() == repository(version));
        sizes.push([bytes_in(here.path()), bytes_in(there.path())]);
    }

    assert!(
        (0..2).all(|side| sizes[0][side] > 4_000_000 && sizes[1][side] - sizes[0][side] < 20_000),
        "{sizes:?}"
    );
}

#[tokio::test]
async fn collecting_keeps_every_file_of_a_named_tree_and_frees_the_others() {
    let folder = Folder::with(&[]);
    let blobs = open(&folder);
    let kept = repository("1").only(|path, _| path.as_bytes() != b"data");
    blobs.store_tree(&(&repository("2")).into()).await.unwrap();
    let root = blobs.store_tree(&(&kept).into()).await.unwrap();

    let parts = Closure::default().add(&blobs, root).await.unwrap();
    let named: HashSet<_> = parts.into_iter().map(|(digest, _)| digest).chain([root]).collect();
    blobs.store().objects().unwrap().collect(&named, Timestamp::MAX, false).await.unwrap();

    assert!(open(&folder).get_tree([root]).await.unwrap() == kept);
    assert!(bytes_in(folder.path()) < 2_000_000);
}
