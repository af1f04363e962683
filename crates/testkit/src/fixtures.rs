//! Files, in memory and on disk.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use loopyard_core::{Node, Tree, TreePath};
use tempfile::TempDir;

use crate::output_of;

/// A tree of text files.
pub fn tree(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(path, text)| (TreePath::new(path).unwrap(), Node::file(text.to_string()))).collect()
}

/// A temporary folder.
pub struct Folder(TempDir);

impl Folder {
    /// A new folder with these files in it.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::Builder::new().prefix("loopyard-test-").tempdir().unwrap());
        for (path, text) in files {
            folder.write(path, text);
        }
        folder
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The path of something in it.
    pub fn join(&self, path: &str) -> PathBuf {
        self.path().join(path)
    }

    /// Writes a file, making its folders.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Commits all that is in it to the branch `main`, making the repository if need be, and returns the commit's id.
    pub fn commit(&self) -> String {
        let git = |line: &str| {
            let mut command = Command::new("git");
            command
                .args(["-c", "user.name=test", "-c", "user.email=test@example.test"])
                .args(line.split(' '));
            output_of(command.current_dir(self.path()).env("GIT_CONFIG_GLOBAL", "/dev/null"))
        };
        for line in
            ["init --quiet --initial-branch=main", "add --all", "commit --quiet --allow-empty --message=next"]
        {
            git(line);
        }
        git("rev-parse HEAD").trim().into()
    }

    /// Reads a text file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.join(path)).unwrap()
    }
}
