//! What the parts of the loader share while they read one Compose file.

use std::path::Path;

use super::file::ComposeFile;
use crate::{harbor::reader::Reader, variables::Lookup};

/// What stands for each folder of logs that Harbor mounts from its host.
pub(super) const LOGS_SOURCE: &str = "/harbor-logs";

pub(super) struct ComposeReader<'a> {
    pub(super) reader: &'a Reader<'a>,
    pub(super) file: &'a ComposeFile,
    pub(super) path: &'a Path,
    /// The folder that its paths are relative to.
    pub(super) folder: &'a Path,
    pub(super) lookup: &'a Lookup,
}
