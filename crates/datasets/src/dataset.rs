//! A set that has been fetched, and the check that its tasks are still as they came.

use std::{
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use loopyard_core::{Digest, Hasher, InputError};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// How much of a commit's id a label has.
const COMMIT_DIGITS: usize = 12;

/// A set in the home.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dataset {
    /// The name that it was fetched by.
    pub name: String,
    /// Its name with its version and its commit, as results record it.
    pub label: String,
    /// Its tasks.
    pub tasks: Vec<DatasetTask>,
}

/// One task of a set.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DatasetTask {
    /// Its folder, whose name is its id.
    pub folder: PathBuf,
    /// A hash of its files as they were fetched, or why the set's entry for it makes no task.
    pub(crate) files: Result<Digest, String>,
}

/// A set's label. One whose tasks come from several commits has a hash of those.
pub(crate) fn label(name: &str, commits: &[String]) -> String {
    let (kind, id) = match commits {
        [commit] => ("commit", commit.clone()),
        several => ("commits", Digest::of(several.join(" ")).to_string()),
    };
    format!("{name} ({kind} {})", id.get(..COMMIT_DIGITS).unwrap_or(&id))
}

impl DatasetTask {
    /// A task that has just been put in a set's folder. `root` has no link in its path.
    pub(crate) fn fetched(root: &Path, folder: PathBuf) -> Self {
        let whole = root.join(&folder);
        let files = if !whole.join("task.toml").exists() {
            Err("the set lists this task, and its repository has no task.toml there".into())
        } else if leads_out(root, &whole) {
            Err("a link in this task leads out of its repository".into())
        } else {
            digest(&whole).map_err(|error| format!("its files cannot be read: {error}"))
        };
        Self { folder, files }
    }

    /// Why the set's entry for it makes no task, if it makes none.
    pub fn flaw(&self) -> Option<&str> {
        self.files.as_ref().err().map(String::as_str)
    }

    /// Refuses a task that is not the published one, so that no result bears a set's name wrongly.
    pub fn check(&self, set: &str) -> Result<(), InputError> {
        match &self.files {
            Err(flaw) => {
                Err(InputError::of(&self.folder, flaw).help("Add --skip-unsupported, to go on without it."))
            }
            Ok(fetched) if digest(&self.folder).is_ok_and(|now| now == *fetched) => Ok(()),
            Ok(_) => Err(InputError::of(
                &self.folder,
                "this task's files have changed since they were fetched",
            )
            .help(format!(
                "`loopyard datasets {set} --update` fetches them again. To edit a task, copy it elsewhere."
            ))),
        }
    }
}

/// A link to one of this machine's files would put that file in a prompt or a sandbox.
fn leads_out(root: &Path, folder: &Path) -> bool {
    let mut entries = WalkDir::new(folder).follow_links(true).into_iter().flatten();
    entries.any(|entry| entry.path().canonicalize().is_ok_and(|target| !target.starts_with(root)))
}

fn digest(folder: &Path) -> io::Result<Digest> {
    let mut whole = Hasher::default();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let mut content = Hasher::default();
        if entry.file_type().is_symlink() {
            content.update(fs::read_link(entry.path())?.as_os_str().as_bytes());
        } else if entry.file_type().is_file() {
            content.update([u8::from(fs::metadata(entry.path())?.permissions().mode() & 0o100 != 0)]);
            io::copy(&mut File::open(entry.path())?, &mut content)?;
        }
        whole.update(entry.path().strip_prefix(folder).unwrap_or(folder).as_os_str().as_bytes());
        whole.update(content.finish().bytes());
    }
    Ok(whole.finish())
}
