//! LoopArena's BeyondSWE cases: a copy of each Harbor task, with its released slice added.

use std::path::{Path, PathBuf};

use loopyard_core::{InputError, Source};
use loopyard_formats::harbor;
use serde_json::Value;

use super::{
    assets,
    harbor_case::{Case, Slice, SliceTests, put, put_tree},
};

/// The folder of a task in a checkout of BeyondSWE's Harbor tasks.
pub(super) fn find(checkout: &Path, name: &str) -> Option<PathBuf> {
    [checkout.join("beyondswe"), checkout.to_owned()]
        .into_iter()
        .map(|it| it.join(name))
        .find(|it| it.join("task.toml").is_file())
}

/// The task that LoopArena's commands have prepared for a case, with the case's instruction.
pub(super) fn prepared(case: &Path, root: &Path) -> Result<Option<(PathBuf, String)>, InputError> {
    let Some((plan, instruction)) = assets::full_task(case, root)? else { return Ok(None) };
    Ok(assets::prepared(root, &plan.adapter_config.task_dir).map(|task| (task, instruction)))
}

/// A task from upstream, a prepared one, or the second laid over the first. `root` has the prepared assets.
pub(super) fn read(
    id: &str,
    upstream: Option<&Path>,
    prepared: Option<(PathBuf, String)>,
    slice: Option<Slice>,
    root: &Path,
) -> Result<Case, InputError> {
    let mut case = Case::new(id, upstream.map(harbor::whole).transpose()?.unwrap_or_default());
    if let Some((task, instruction)) = prepared {
        case.files.apply(&harbor::whole(&task)?.to_changes());
        put(&mut case.files, "instruction.md", instruction)?;
    }
    let Some(slice) = slice else { return Ok(case) };

    if let Some((_, task)) = slice.prepared(root) {
        put_tree(&mut case.files, "slice/tests", &harbor::whole(&task.join("tests"))?)?;
    } else if let (SliceTests::Recipe(recipe), Some(upstream)) = (&slice.tests, upstream) {
        for (name, content) in narrowed_tests(&upstream.join("tests"), recipe)? {
            put(&mut case.files, &format!("slice/tests/{name}"), content)?;
        }
    }
    case.add_slice(slice)?;
    Ok(case)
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
