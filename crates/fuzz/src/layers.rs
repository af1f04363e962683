//! A layer of files, which a submitter or a worker has stored.

use loopyard_core::{Changes, Node, Tree};

pub(crate) fn read(input: &[u8]) {
    let Ok(changes) = Changes::from_tar(&input.to_vec().into()) else { return };
    let mut tree = Tree::default();
    tree.apply(&changes);

    // So writing the tree out follows no link, and stays below its root.
    for (path, _) in tree.iter() {
        assert!(path.parts().all(|part| !part.is_empty() && part != b".."));
        assert!(path.ancestors().all(|folder| tree.get(&folder) == Some(&Node::Folder)));
    }
}
