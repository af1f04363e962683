//! A layer as a tar archive, which is how a small one is stored, and what the hash of any is taken of.
//!
//! Times and owners are left out, so equal layers give equal bytes. A deletion is a character device,
//! as in an overlay file system: a workspace never holds a real one.

use std::io;

use bytes::Bytes;
use tar::{EntryType, Header};

use crate::{Changes, FileContent, Invalid, Node, TreePath};

/// The room for a name in a header. A longer one, and any link's target, has an entry of its own before it.
const NAME_BYTES: usize = 100;

/// An entry's header and its content each fill whole blocks.
const BLOCK_BYTES: usize = 512;

/// The name that GNU tar gives to such an entry.
const EXTENSION: &[u8] = b"././@LongLink";

/// A layer that cannot be read.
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
    pub fn to_tar(&self) -> Vec<u8> {
        let mut archive = ArchiveWriter::default();
        for (path, node) in &self.0 {
            archive.begin(path, node.as_ref());
            archive.write(node.as_ref().and_then(Node::content).map_or(&[], |content| content));
        }
        archive.finish()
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
                    Some(Node::File {
                        mode: entry.header().mode()? & 0o777,
                        content: bytes.slice_ref(content),
                    })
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

/// Writes a layer piece by piece.
#[derive(Default)]
pub struct ArchiveWriter {
    written: Vec<u8>,
    /// The zeros that are due after the content of the latest entry.
    padding: usize,
}

impl ArchiveWriter {
    /// Starts the entry of a path. A file's content must then be written.
    pub fn begin<C: FileContent>(&mut self, path: &TreePath, node: Option<&Node<C>>) {
        let (kind, mode, size) = match node {
            Some(Node::File { mode, content }) => (EntryType::Regular, *mode, content.size()),
            Some(Node::Folder) => (EntryType::Directory, 0o755, 0),
            Some(Node::Link(_)) => (EntryType::Symlink, 0o777, 0),
            None => (EntryType::Char, 0, 0),
        };
        if let Some(Node::Link(target)) = node {
            self.extension(EntryType::GNULongLink, target);
        }
        if path.as_bytes().len() > NAME_BYTES {
            self.extension(EntryType::GNULongName, path.as_bytes());
        }
        self.header(kind, path.as_bytes(), mode, size);
    }

    /// Adds to the content of the latest entry.
    pub fn write(&mut self, content: &[u8]) {
        self.written.extend_from_slice(content);
    }

    /// Takes the bytes of the archive so far.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.written)
    }

    /// Takes the rest of the archive.
    pub fn finish(mut self) -> Vec<u8> {
        self.written.resize(self.written.len() + self.padding + 2 * BLOCK_BYTES, 0);
        self.written
    }

    fn extension(&mut self, kind: EntryType, content: &[u8]) {
        self.header(kind, EXTENSION, 0, content.len() as u64);
        self.write(content);
    }

    /// Fills the name in by hand, since the crate's own setters tidy a path and refuse some that are not UTF-8.
    fn header(&mut self, kind: EntryType, name: &[u8], mode: u32, size: u64) {
        let mut header = Header::new_gnu();
        let length = name.len().min(NAME_BYTES);
        header.as_old_mut().name[..length].copy_from_slice(&name[..length]);
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_cksum();

        self.written.resize(self.written.len() + self.padding, 0);
        self.write(header.as_bytes());
        self.padding = (size.next_multiple_of(BLOCK_BYTES as u64) - size) as usize;
    }
}
