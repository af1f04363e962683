//! A layer as a tar archive, which is how it is stored.
//!
//! Times and owners are left out, so equal layers give equal bytes. A deletion is a character device,
//! as in an overlay file system: a workspace never holds a real one.

use std::io;

use bytes::Bytes;
use tar::{EntryType, Header};

use crate::{Changes, Invalid, Node, TreePath};

/// The room for a name in a header. A longer one, and any link's target, has an entry of its own before it.
const NAME_BYTES: usize = 100;

/// The name that GNU tar gives to such an entry.
const EXTENSION: &[u8] = b"././@LongLink";

/// A layer that cannot be written or read.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    /// The tar format was broken.
    #[error("not a valid archive: {0}")]
    Format(#[from] io::Error),
    /// An entry is not one that a layer may hold.
    #[error("not a valid archive: {0}")]
    Entry(#[from] Invalid),
}

impl Changes {
    /// Writes the layer.
    pub fn to_tar(&self) -> Result<Vec<u8>, ArchiveError> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, node) in &self.0 {
            let (kind, mode, content) = match node {
                Some(Node::File { mode, bytes }) => (EntryType::Regular, *mode, &bytes[..]),
                Some(Node::Folder) => (EntryType::Directory, 0o755, &[][..]),
                Some(Node::Link(_)) => (EntryType::Symlink, 0o777, &[][..]),
                None => (EntryType::Char, 0, &[][..]),
            };
            if let Some(Node::Link(target)) = node {
                append(&mut archive, EntryType::GNULongLink, EXTENSION, 0, target)?;
            }
            if path.as_bytes().len() > NAME_BYTES {
                append(&mut archive, EntryType::GNULongName, EXTENSION, 0, path.as_bytes())?;
            }
            append(&mut archive, kind, path.as_bytes(), mode, content)?;
        }
        Ok(archive.into_inner()?)
    }

    /// Reads a layer. Its files share the archive's memory.
    pub fn from_tar(bytes: &Bytes) -> Result<Self, ArchiveError> {
        let mut changes = Self::default();
        for entry in tar::Archive::new(&bytes[..]).entries()? {
            let entry = entry?;
            let path = TreePath::new(entry.path_bytes())?;

            let node = match entry.header().entry_type() {
                EntryType::Regular => {
                    let start = entry.raw_file_position() as usize;
                    let content = bytes.get(start..start.saturating_add(entry.size() as usize));
                    let content = content.ok_or_else(|| Invalid(format!("`{path}` is cut short")))?;
                    Some(Node::File { mode: entry.header().mode()? & 0o777, bytes: bytes.slice_ref(content) })
                }
                EntryType::Symlink => {
                    Some(Node::Link(entry.link_name_bytes().unwrap_or_default().to_vec().into()))
                }
                EntryType::Directory => Some(Node::Folder),
                EntryType::Char => None,
                other => return Err(Invalid(format!("`{path}` is of the kind {other:?}")).into()),
            };
            changes.0.insert(path, node);
        }
        Ok(changes)
    }
}

/// Fills the name in by hand, since the crate's own setters tidy a path and refuse some that are not UTF-8.
fn append(
    archive: &mut tar::Builder<Vec<u8>>,
    kind: EntryType,
    name: &[u8],
    mode: u32,
    content: &[u8],
) -> io::Result<()> {
    let (mut header, length) = (Header::new_gnu(), name.len().min(NAME_BYTES));
    header.as_old_mut().name[..length].copy_from_slice(&name[..length]);
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(content.len() as u64);
    header.set_cksum();
    archive.append(&header, content)
}
