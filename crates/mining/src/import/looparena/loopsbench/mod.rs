//! LoopArena's LoopsBench cases as Harbor tasks. The work is tested in a fresh container, by the task's own `run-tests.sh`.

use std::{os::unix::fs::MetadataExt, path::Path};

use loopyard_core::{InputError, Node, Source, Tree, TreePath};
use loopyard_formats::files::disk;
use serde::Deserialize;

use super::{
    assets::{self, Plan, SharedTools},
    harbor_case::{Case, Slice, put, put_tree},
};

/// What the agent is given beside the starting code. The tests are among it.
const PUBLIC: [&str; 6] =
    ["requirements", "tests", "run-tests.sh", "unit_dag.json", "module_dag.yaml", "task.yaml"];

/// What LoopArena adds to a task's own time for its tests, in seconds, where the plan sets none.
const GRACE: u32 = 300;

#[derive(Deserialize)]
struct Settings {
    max_test_timeout_sec: f64,
}

/// The case, or none if LoopArena's commands have not prepared it.
pub(super) fn read(
    name: &str,
    case: &Path,
    root: &Path,
    tools: &SharedTools,
    slice: Option<Slice>,
) -> Result<Option<Case>, InputError> {
    let Some((plan, instruction)) = assets::full_task(case, root)? else { return Ok(None) };
    let task = assets::prepared(root, &plan.adapter_config.task_dir);
    let Some((task, runtime)) = task.zip(assets::prepared(root, &plan.adapter_config.runtime_assets_dir))
    else {
        return Ok(None);
    };

    let mut files = Tree::default();
    put(&mut files, "instruction.md", instruction)?;
    put(&mut files, "task.toml", settings(&plan, test_seconds(&task)?))?;
    add_environment(&mut files, &task, &image(name, &plan, root)?)?;
    add_solution(&mut files, &task)?;

    put(&mut files, "tests/test.sh", include_str!("test.sh"))?;
    put(&mut files, "tests/judge.py", include_str!("judge.py"))?;
    put_tree(&mut files, "tests/evaluator/runtime", &tools.read(&runtime)?)?;
    add_tests(&mut files, "tests", &task, &plan)?;

    let mut found = Case::new(name, files);
    if let Some(slice) = slice {
        if let Some((own, task)) = slice.prepared(root) {
            add_tests(&mut found.files, "slice/tests", &task, own)?;
        }
        found.add_slice(slice)?;
    }
    Ok(Some(found))
}

fn test_seconds(task: &Path) -> Result<u32, InputError> {
    let path = task.join("task.yaml");
    let settings: Settings = serde_saphyr::from_str(Source::read(&path)?.text())
        .map_err(|error| InputError::of(&path, format!("cannot read `max_test_timeout_sec`: {error}")))?;
    Ok(settings.max_test_timeout_sec as u32)
}

fn settings(plan: &Plan, test_seconds: u32) -> String {
    let timeout = plan.timeout_sec.unwrap_or(test_seconds.saturating_add(GRACE));
    let mode =
        |network: &Option<String>| if network.as_deref() == Some("none") { "no-network" } else { "public" };
    format!(
        r#"artifacts = ["/workspace"]

[environment]
workdir = "/workspace"
network_mode = "{}"

[verifier]
environment_mode = "separate"
network_mode = "{}"
timeout_sec = {timeout}
env = {{ TEST_SECONDS = "{test_seconds}" }}
"#,
        mode(&plan.solve_network),
        mode(&plan.network)
    )
}

/// The image that `looparena-prepare` built, or else the one that the release was frozen with.
fn image(name: &str, plan: &Plan, root: &Path) -> Result<String, InputError> {
    let receipt = root.join("source-image-receipts").join(format!("{name}.json"));
    let image = if receipt.exists() {
        Source::read_data(&receipt)?.parse_json::<assets::Runtime>()?.image_reference
    } else {
        plan.runtime_identity.image_reference.clone()
    };
    if image.contains(char::is_whitespace) {
        return Err(InputError::new(format!("the image of {name}, `{image}`, is not the name of one")));
    }
    Ok(image)
}

/// LoopArena mounts the workspace over whatever the image has there.
fn add_environment(files: &mut Tree, task: &Path, image: &str) -> Result<(), InputError> {
    let dockerfile = format!("FROM {image}\nWORKDIR /\nRUN rm -rf /workspace\nCOPY workspace /workspace\n");
    put(files, "environment/Dockerfile", dockerfile)?;
    copy(files, &task.join("base"), "environment/workspace")?;
    PUBLIC.iter().try_for_each(|name| copy(files, &task.join(name), &format!("environment/workspace/{name}")))
}

fn add_solution(files: &mut Tree, task: &Path) -> Result<(), InputError> {
    if !task.join("solution.sh").exists() {
        return Ok(());
    }
    copy(files, &task.join("solution.sh"), "solution/solution.sh")?;
    if task.join("gold_patches").exists() {
        copy(files, &task.join("gold_patches"), "solution/gold_patches")?;
    }
    put(files, "solution/solve.sh", include_str!("solve.sh"))
}

fn add_tests(files: &mut Tree, folder: &str, task: &Path, plan: &Plan) -> Result<(), InputError> {
    put(
        files,
        &format!("{folder}/expected.json"),
        format!("{:#}\n", serde_json::json!(plan.adapter_config)),
    )?;
    copy(files, &task.join("tests"), &format!("{folder}/evaluator/tests"))?;
    copy(files, &task.join("run-tests.sh"), &format!("{folder}/evaluator/run-tests.sh"))
}

fn copy(files: &mut Tree, source: &Path, place: &str) -> Result<(), InputError> {
    if source.is_dir() {
        return put_tree(files, place, &disk::read_tree(source)?);
    }
    let mode = source.metadata().map_or(0, |it| it.mode());
    let path = TreePath::new(place).map_err(|error| InputError::of(source, error))?;
    files.insert(path, Node::portable_file(mode, disk::read_file(source)?));
    Ok(())
}
