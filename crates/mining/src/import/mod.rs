//! Converts other benchmarks' problems into tasks' folders.

mod archives;
mod looparena;
mod problem;
mod requirements;
mod scbench;
mod swe_bench;
mod swe_ci;
mod tally;

use std::path::{Path, PathBuf};

use loopyard_core::Policy;
use serde::Serialize;

pub use self::{
    looparena::{Upstreams, looparena, looparena_with},
    scbench::scbench,
    swe_bench::{swe_bench, swe_bench_with},
    swe_ci::SweCi,
    tally::{ensure_any, tally},
};

/// Where tasks are written, and how they are graded.
#[derive(Debug, Clone)]
pub struct Target {
    /// The folder to write each task's own folder into.
    pub out: PathBuf,
    /// The pass policy that decides a verdict.
    pub policy: Policy,
}

/// What came of one problem or case.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Imported {
    /// The task's id.
    pub task: String,
    /// Its folder, unless it was passed over.
    pub folder: Option<PathBuf>,
    /// How many stages were written.
    pub stages: usize,
    /// The stage that the `slice` setting runs.
    pub slice: Option<String>,
    /// What its user should know, such as why it was passed over.
    pub notes: Vec<String>,
}

impl Imported {
    fn passed_over(task: String, reason: String) -> Self {
        Self { task, folder: None, stages: 0, slice: None, notes: vec![reason] }
    }

    fn kept(task: String, folder: PathBuf) -> Self {
        let note = "its folder is already there, and may differ. Remove it to import it anew".into();
        Self { folder: Some(folder), ..Self::passed_over(task, note) }
    }
}

/// Whether a name from another's file can be a folder's, and part of a file's name, as it is.
fn is_plain_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    !name.is_empty() && !name.starts_with(['.', '-']) && name.bytes().all(is_plain)
}

/// The folders in a folder that hold a file of this name, in order.
fn folders_with(folder: &Path, file: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> =
        entries.map(|entry| entry.path()).filter(|path| path.join(file).exists()).collect();
    found.sort();
    found
}
