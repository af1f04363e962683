//! LoopArena's BeyondSWE cases: a copy of each Harbor task, with its released slice added.

use std::path::{Path, PathBuf};

use loopyard_core::{InputError, Node, Source, Tree, TreePath};
use loopyard_formats::{files::disk, harbor};
use serde_json::Value;

use super::Imported;

/// A Harbor task that has been read, with its slice.
pub(super) struct Case {
    id: String,
    files: Tree,
    slice: Option<String>,
}

/// A released slice.
pub(super) struct Slice {
    pub(super) case_id: String,
    pub(super) instruction: String,
    pub(super) workspace: Tree,
    /// Without its ending, the path of the list of tests that it must fix, and of any repair to their fixtures.
    pub(super) recipe: PathBuf,
}

/// The folder of a task in a checkout of BeyondSWE's Harbor tasks.
pub(super) fn find(checkout: &Path, name: &str) -> Option<PathBuf> {
    [checkout.join("beyondswe"), checkout.to_owned()]
        .into_iter()
        .map(|it| it.join(name))
        .find(|it| it.join("task.toml").is_file())
}

impl Case {
    pub(super) fn read(id: &str, folder: &Path, slice: Option<Slice>) -> Result<Self, InputError> {
        let mut files = harbor::whole(folder)?;
        let Some(slice) = slice else { return Ok(Self { id: id.into(), files, slice: None }) };
        let path = |path: &str| {
            TreePath::new(format!("slice/{path}")).map_err(|error| InputError::of(folder, error))
        };

        for (name, content) in narrowed_tests(&folder.join("tests"), &slice.recipe)? {
            files.insert(path(&format!("tests/{name}"))?, Node::file(content));
        }
        files.insert(path("instruction.md")?, Node::file(slice.instruction));
        files.insert(path("workspace")?, Node::Folder);
        files.apply(&slice.workspace.moved_into(&path("workspace")?).to_changes());
        Ok(Self { id: id.into(), files, slice: Some(slice.case_id) })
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

/// The files among a task's tests that differ for a slice which stops short of the whole task.
fn narrowed_tests(tests: &Path, recipe: &Path) -> Result<Vec<(&'static str, Vec<u8>)>, InputError> {
    let (list, repair) = (recipe.with_added_extension("txt"), recipe.with_added_extension("patch"));
    let with = |name: &'static str, key: &str, value: Value| {
        let mut object: loopyard_core::JsonMap = Source::read_data(&tests.join(name))?.parse_json()?;
        object.insert(key.into(), value);
        Ok::<_, InputError>((name, format!("{:#}\n", Value::Object(object)).into_bytes()))
    };
    if !list.exists() {
        return Ok(Vec::new());
    }

    let mut files =
        vec![with("test_config.json", "fail_to_pass", Source::read_data(&list)?.text().lines().collect())?];
    if repair.exists() {
        let bytes = |path: &Path| loopyard_formats::files::disk::read_file(path);
        let patch = [bytes(&repair)?, bytes(&tests.join("f2p_patch.diff"))?].concat();
        files.push(with("instance.json", "f2p_patch", String::from_utf8_lossy(&patch).into())?);
        files.push(("f2p_patch.diff", patch));
    }
    Ok(files)
}
