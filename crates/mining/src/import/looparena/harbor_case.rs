//! One of LoopArena's cases as a Harbor task, with its released slice added.

use std::path::{Path, PathBuf};

use loopyard_core::{InputError, Node, Tree, TreePath};
use loopyard_formats::files::disk;

use super::assets::{self, Plan};
use crate::import::Imported;

/// A Harbor task that has been read.
pub(super) struct Case {
    id: String,
    pub(super) files: Tree,
    slice: Option<String>,
}

/// A released slice.
pub(super) struct Slice {
    pub(super) case_id: String,
    pub(super) instruction: String,
    pub(super) workspace: Tree,
    pub(super) tests: SliceTests,
}

/// Where a release keeps a slice's tests.
pub(super) enum SliceTests {
    /// Without its ending, the path of the list of tests that it must fix, and of any repair to their fixtures.
    Recipe(PathBuf),
    /// Among the prepared assets.
    Planned(Plan),
}

impl Slice {
    /// Its plan, and the prepared task that has its tests.
    pub(super) fn prepared(&self, root: &Path) -> Option<(&Plan, PathBuf)> {
        let SliceTests::Planned(plan) = &self.tests else { return None };
        Some((plan, assets::prepared(root, &plan.adapter_config.task_dir)?))
    }
}

impl Case {
    pub(super) fn new(id: &str, files: Tree) -> Self {
        Self { id: id.into(), files, slice: None }
    }

    pub(super) fn add_slice(&mut self, slice: Slice) -> Result<(), InputError> {
        put(&mut self.files, "slice/instruction.md", slice.instruction)?;
        put_tree(&mut self.files, "slice/workspace", &slice.workspace)?;
        self.slice = Some(slice.case_id);
        Ok(())
    }

    pub(super) fn write(self, out: &Path) -> Result<Imported, InputError> {
        let folder = out.join(&self.id);
        if folder.exists() {
            return Ok(Imported::kept(self.id, folder));
        }
        disk::write_whole(&folder, |draft| disk::write_tree(draft, &self.files))
            .map_err(|error| InputError::of(&folder, format!("cannot write the task: {error}")))?;
        Ok(Imported { task: self.id, folder: Some(folder), stages: 1, slice: self.slice, notes: Vec::new() })
    }
}

pub(super) fn put(files: &mut Tree, path: &str, content: impl Into<Vec<u8>>) -> Result<(), InputError> {
    files.insert(TreePath::new(path).map_err(InputError::new)?, Node::file(content.into()));
    Ok(())
}

/// Lays a tree over what a folder already holds.
pub(super) fn put_tree(files: &mut Tree, folder: &str, tree: &Tree) -> Result<(), InputError> {
    let folder = TreePath::new(folder).map_err(InputError::new)?;
    if files.get(&folder).is_none() {
        files.insert(folder.clone(), Node::Folder);
    }
    files.apply(&tree.moved_into(&folder).to_changes());
    Ok(())
}
