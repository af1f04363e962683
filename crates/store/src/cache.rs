//! Notes in the home of work that need not be done again. Deleting them loses only time.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use loopyard_core::Digest;
use serde::{Serialize, de::DeserializeOwned};

/// A folder of notes, each a JSON file that is named by its key. Without a folder, nothing is kept.
#[derive(Debug, Clone)]
pub struct Cache(pub Option<PathBuf>);

impl Cache {
    /// The notes in a folder inside this one.
    pub fn section(&self, name: impl AsRef<Path>) -> Self {
        Self(self.0.as_ref().map(|folder| folder.join(name)))
    }

    fn path(&self, key: Digest) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(format!("{key}.json")))
    }

    /// A note that cannot be read counts as missing.
    pub fn get<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        read(&self.path(key)?)
    }

    /// Every note that can be read.
    pub fn all<T: DeserializeOwned>(&self) -> Vec<T> {
        let entries = self.0.iter().flat_map(fs::read_dir).flatten().flatten();
        entries.filter_map(|entry| read(&entry.path())).collect()
    }

    /// Writes a note. A failure is only logged.
    pub fn put(&self, key: Digest, note: &impl Serialize) {
        let Some((folder, path)) = self.0.as_ref().zip(self.path(key)) else { return };
        let write = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(note)?)?;
            file.persist(&path)?;
            Ok(())
        };
        if let Err(error) = write() {
            tracing::warn!("cannot write {}, so some work will be done again: {error}", path.display());
        }
    }

    /// Deletes a note, if there is one.
    pub fn remove(&self, key: Digest) {
        self.path(key).iter().for_each(|path| fs::remove_file(path).unwrap_or_default());
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
