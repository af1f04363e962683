//! SCBench's problems as tasks, with a stage for each checkpoint.

use std::{fs, io, path::Path};

use loopyard_core::{Category, InputError, Node, Tree, TreePath, text::shell_join};
use loopyard_formats::files::disk;

use super::{
    Imported, Target, folders_with,
    problem::{CONFIG, Checkpoint, Problem},
};

/// SCBench's own Python, and the place that its problems' texts assume.
const IMAGE: &str = "python:3.12-slim";
const WORKDIR: &str = "/workspace";

/// Where SCBench puts the tests, which is not where an agent would put its own.
const TESTS: &str = ".evaluation_tests";

/// The tests have an environment of their own, as in SCBench, so that a solution's pins cannot break them.
const TEST_ENV: &str = "/env/tests";

/// What SCBench installs for every problem's tests. An older pytest loads plugins before it reads `pythonpath`.
const TEST_PACKAGES: [&str; 4] = ["pytest>=8.4", "pytest-timeout", "jsonschema", "deepdiff"];

/// SCBench limits only each test. This bounds a run in which very many of them hang.
const RUN_TIMEOUT: &str = "1h";

/// A released slice, which starts from its own workspace and instruction.
pub(super) struct Slice {
    /// The index of the checkpoint that it runs.
    pub(super) checkpoint: usize,
    pub(super) instruction: String,
    pub(super) workspace: Tree,
}

/// Imports the problem in a folder, or each of those in its folders. Nothing is written unless all can be read.
pub fn scbench(folder: &Path, target: &Target) -> Result<Vec<Imported>, InputError> {
    let folders =
        if folder.join(CONFIG).exists() { vec![folder.to_owned()] } else { folders_with(folder, CONFIG) };
    if folders.is_empty() {
        let refusal = InputError::of(folder, format!("neither this folder nor any in it has a {CONFIG}"));
        return Err(refusal.help("Name a problem's folder, or a checkout of SCBench's problems."));
    }
    let problems = folders.iter().map(|folder| Problem::read(folder)).collect::<Result<Vec<_>, _>>()?;
    problems.iter().map(|problem| write(problem, None, target)).collect()
}

/// Writes a problem's task, unless its folder is taken.
pub(super) fn write(
    problem: &Problem,
    slice: Option<&Slice>,
    target: &Target,
) -> Result<Imported, InputError> {
    let (task, folder) = (problem.id.clone(), target.out.join(&problem.id));
    if folder.exists() {
        return Ok(Imported::kept(task, folder));
    }
    disk::write_whole(&folder, |draft| fill(draft, problem, slice, target))
        .map_err(|error| InputError::of(&folder, format!("cannot write the task: {error}")))?;

    let checkpoints = &problem.checkpoints;
    let usual = checkpoints.len().checked_sub(2).filter(|before| checkpoints[*before].solution.is_some());
    let sliced = slice.map(|slice| slice.checkpoint).or(usual.map(|before| before + 1));
    let unsolved = checkpoints.iter().filter(|checkpoint| checkpoint.solution.is_none());
    Ok(Imported {
        task,
        folder: Some(folder),
        stages: checkpoints.len(),
        slice: sliced.map(|index| checkpoints[index].name.clone()),
        notes: unsolved.map(|checkpoint| format!("{} has no solution", checkpoint.name)).collect(),
    })
}

fn fill(draft: &Path, problem: &Problem, slice: Option<&Slice>, target: &Target) -> io::Result<()> {
    let stage = |folder: &Path, index: usize, instruction: &str| {
        disk::write_tree(&folder.join("grading"), &grading(problem, index).map_err(io::Error::other)?)?;
        if let Some(solution) = &problem.checkpoints[index].solution {
            disk::write_tree(&folder.join("solution"), &with_assets(solution, problem))?;
        }
        fs::write(folder.join("instruction.md"), format!("{instruction}\n"))
    };

    disk::write_tree(&draft.join("workspace"), &with_assets(&Tree::default(), problem))?;
    for (index, Checkpoint { name, instruction, .. }) in problem.checkpoints.iter().enumerate() {
        stage(&draft.join("stages").join(name), index, instruction)?;
    }
    if let Some(Slice { checkpoint, instruction, workspace }) = slice {
        disk::write_tree(&draft.join("slice/workspace"), &with_assets(workspace, problem))?;
        stage(&draft.join("slice"), *checkpoint, &format!("{}\n{instruction}", introduction(problem)))?;
    }

    fs::write(draft.join("instruction.md"), introduction(problem))?;
    fs::write(draft.join("task.toml"), task_file(problem, target))
}

fn with_assets(tree: &Tree, problem: &Problem) -> Tree {
    let mut tree = tree.clone();
    problem.assets.iter().for_each(|asset| tree.apply(&asset.files.to_changes()));
    tree
}

/// What SCBench leaves to its prompt, and what differs here: with no network, nothing can be installed.
fn introduction(problem: &Problem) -> String {
    let packages = match problem.requirements.names().join(", ") {
        names if names.is_empty() => "Only the standard library is installed".into(),
        names => format!("Beside the standard library, these packages are installed: {names}"),
    };
    format!(
        "Write the program that this specification describes, in Python. It is run as `python {}`.\n\
         {packages}. No others can be added.\n",
        problem.entry_file
    )
}

fn task_file(problem: &Problem, target: &Target) -> String {
    let install = |env: &str, packages: Vec<String>| match packages.is_empty() {
        true => format!("python3 -m venv {env}"),
        false => format!("python3 -m venv {env} && {env}/bin/pip install -- {}", shell_join(&packages)),
    };
    let test_packages = TEST_PACKAGES.map(String::from).into_iter().chain(problem.test_requirements.stated());
    let setup = format!(
        "{} &&\n{}",
        install("/env", problem.requirements.stated()),
        install(TEST_ENV, test_packages.collect())
    );

    let command = format!(r#"sh {TESTS}/run.sh "$LOOPYARD_JUNIT""#);
    let assets = problem.assets.iter().map(|asset| globset::escape(&asset.path.to_string()));
    let protected: Vec<_> = assets.chain([TESTS.to_owned()]).collect();
    let policy = target.policy.as_str();

    let file = toml::toml! {
        source = "SCBench"

        [environment]
        image = IMAGE
        local = true
        workdir = WORKDIR
        setup = setup

        [tests]
        command = command
        timeout = RUN_TIMEOUT
        protected = protected
        policy = policy
    };
    file.to_string()
}

/// A checkpoint's own tests, the earlier ones that it includes, all that they share, and how to run them.
fn grading(problem: &Problem, index: usize) -> Result<Tree, loopyard_core::Invalid> {
    let checkpoint = &problem.checkpoints[index];
    let included = &problem.checkpoints[if checkpoint.has_prior_tests { 0 } else { index }..=index];

    let mut tests = problem.tests.clone();
    tests.remove_where(|path| {
        let of = path.as_bytes().strip_prefix(b"test_").and_then(|rest| rest.strip_suffix(b".py"));
        of.is_some_and(|of| path.parts().count() == 1 && included.iter().all(|it| it.name.as_bytes() != of))
    });

    // The assets are protected where they are, so a link to each is as good as a copy.
    for asset in &problem.assets {
        let link = Node::Link(format!("../../{}", asset.path).into());
        tests.insert(TreePath::new(format!("assets/{}", asset.name))?, link);
    }
    tests
        .insert(TreePath::new("loopyard/loopyard_categories.py")?, Node::file(include_str!("categories.py")));
    tests.insert(TreePath::new("run.sh")?, Node::file(script(problem, checkpoint)));

    let mut grading = tests.moved_into(&TreePath::new(TESTS)?);
    grading.insert(TreePath::new("pytest.ini")?, Node::file("[pytest]\n"));
    Ok(grading)
}

fn script(problem: &Problem, checkpoint: &Checkpoint) -> String {
    let own = problem.markers.iter().map(|(marker, category)| (marker.as_str(), *category));
    let named = |category: Category| (category.as_str(), category);
    let markers: Vec<_> = [Category::Error, Category::Regression]
        .map(named)
        .into_iter()
        .chain(own)
        .chain([named(Category::Functionality)])
        .collect();

    let mut words = vec![format!("SCBENCH_MARKERS={}", serde_json::json!(markers))];
    words.extend(checkpoint.env.iter().map(|(name, value)| format!("{name}={value}")));
    words.extend(problem.assets.first().map(|_| format!("SCBENCH_ASSETS_DIR={TESTS}/assets")));
    for asset in &problem.assets {
        words.push(format!("SCBENCH_ASSET_{}={TESTS}/assets/{}", asset.name.to_uppercase(), asset.name));
    }

    // The `pytest` program, unlike `python -m pytest`, imports nothing from the workspace.
    words.push(format!("{TEST_ENV}/bin/pytest"));
    words.extend(
        ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "loopyard_categories"].map(String::from),
    );
    words.push(format!("--override-ini=pythonpath={TESTS}/loopyard"));
    words.extend(checkpoint.timeout.map(|seconds| format!("--timeout={seconds}")));
    // Some tests take the first absolute path here for the entry file, so Python is left to PATH.
    words.push(format!("--entrypoint=python {}", shell_join(std::slice::from_ref(&problem.entry_file))));
    words.push(format!("--checkpoint={}", checkpoint.name));

    format!("exec env -- {} --junitxml=\"$1\" {TESTS}\n", shell_join(&words))
}
