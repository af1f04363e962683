//! What LoopArena's own commands prepare for its 80-task release: each case's tests, and each slice's workspace.

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
};

use loopyard_core::{InputError, Source, Tree, TreePath};
use loopyard_formats::files::disk;
use serde::{Deserialize, Serialize};

/// Where a plan says the assets are.
const PLANNED_ROOT: &str = "/opt/looparena/evaluator_assets/";

/// How a case is graded.
#[derive(Deserialize)]
pub(super) struct Plan {
    pub(super) adapter_config: Adapter,
    pub(super) runtime_identity: Runtime,
    pub(super) network: Option<String>,
    pub(super) solve_network: Option<String>,
    pub(super) timeout_sec: Option<u32>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Adapter {
    #[serde(skip_serializing)]
    pub(super) task_dir: String,
    #[serde(default, skip_serializing)]
    pub(super) runtime_assets_dir: String,
    result_protocol: Option<String>,
    expected_test_count: Option<u32>,
    expected_unit_ids: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Runtime {
    pub(super) image_reference: String,
}

/// The tools that cases share, each read once. They are too large to hold for every case.
#[derive(Default)]
pub(super) struct SharedTools(RefCell<HashMap<PathBuf, Tree>>);

impl SharedTools {
    pub(super) fn read(&self, folder: &Path) -> Result<Tree, InputError> {
        Ok(match self.0.borrow_mut().entry(folder.into()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(disk::read_tree(folder)?).clone(),
        })
    }
}

/// A Type III case's plan and instruction, if it has a plan and any assets have been prepared.
pub(super) fn full_task(case: &Path, assets: &Path) -> Result<Option<(Plan, String)>, InputError> {
    if !assets.is_dir() {
        return Ok(None);
    }
    let Some(plan) = plan(&case.join("evaluator_plans/task.json"))? else { return Ok(None) };
    Ok(Some((plan, Source::read_data(&case.join("tasks/task.md"))?.text().into())))
}

pub(super) fn plan(path: &Path) -> Result<Option<Plan>, InputError> {
    path.exists().then(|| Source::read_data(path)?.parse_json()).transpose()
}

/// The folder that a plan names, if it has been prepared.
pub(super) fn prepared(assets: &Path, planned: &str) -> Option<PathBuf> {
    let relative = planned.strip_prefix(PLANNED_ROOT).filter(|path| TreePath::new(path).is_ok())?;
    Some(assets.join(relative)).filter(|folder| folder.is_dir())
}
