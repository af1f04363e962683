//! Finds content that a folder only points to: a submodule that was never fetched, or a file of Git LFS.

use std::fs;

use loopyard_core::TreePath;

use crate::files::listing::{Kind, Listing};

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:";

/// The sizes that such a pointer can have, in bytes.
const LFS_POINTER_BYTES: std::ops::RangeInclusive<u64> = 126..=145;

impl Listing {
    fn texts_named(&self, name: &str) -> impl Iterator<Item = (&TreePath, String)> {
        let named = self
            .0
            .iter()
            .filter(move |(path, listed)| path.name() == name.as_bytes() && listed.kind != Kind::Link);
        named.filter_map(|(path, listed)| Some((path, fs::read_to_string(&listed.source).ok()?)))
    }

    /// A submodule whose folder is there and empty. An archive of a release may leave one out on purpose.
    pub(crate) fn empty_submodule(&self) -> Option<TreePath> {
        self.texts_named(".gitmodules").find_map(|(file, text)| {
            let settings = text.lines().filter_map(|line| line.split_once('='));
            let paths = settings
                .filter(|(key, _)| key.trim() == "path")
                .map(|(_, path)| path.trim().trim_matches('"'));
            paths.filter_map(|path| TreePath::within(file.parent().as_ref(), path).ok()).find(|folder| {
                self.0.get(folder).is_some_and(|listed| listed.kind == Kind::Folder)
                    && self.0.range(folder.descendants()).next().is_none()
            })
        })
    }

    /// A file that holds a pointer of Git LFS in place of its content.
    pub(crate) fn lfs_pointer(&self) -> Option<&TreePath> {
        let mut small =
            self.0.iter().filter(|(_, it)| it.kind != Kind::Link && LFS_POINTER_BYTES.contains(&it.size));
        let (path, listed) = small
            .find(|(_, it)| fs::read(&it.source).is_ok_and(|it| it.starts_with(LFS_POINTER.as_bytes())))?;

        // Without the attribute it is only an example of one. The task's own repository may be what sets it.
        let mut attributes =
            listed.source.ancestors().filter_map(|it| fs::read_to_string(it.join(".gitattributes")).ok());
        attributes.any(|text| text.contains("filter=lfs")).then_some(path)
    }
}
