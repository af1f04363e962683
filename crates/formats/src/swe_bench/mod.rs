//! A SWE-bench instance as a task: it lives in its image, and its own script's log decides whether it is resolved.

/// A regular expression that is compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("it is valid"));
        &*REGEX
    }};
}

mod assets;
mod logs;
pub(crate) mod predictions;
pub mod records;
mod rule;
pub(crate) mod table;
mod verdict;
mod verifier;

use std::time::Duration;

use async_trait::async_trait;
use loopyard_core::{
    Environment, Grading, InputError, Script, Source, Stage, StageScripts, Task, Tests, Tree,
};
use loopyard_tasks::{patch_script, verifier::TESTS_FOLDER};
use toml::Spanned;

use self::table::SweBenchTable;
use crate::{
    Loader,
    files::{disk, task_folder},
    format::{TaskFormat, Variables},
    native::file::TaskFile,
};

pub(crate) use self::verifier::LogVerifier;
pub use self::{
    assets::{BUILD_CONTEXT, PREPARE_SCRIPT, PROBLEM_ASSETS, PROBLEM_ASSETS_FOLDER, TEST_FILES},
    logs::LogFormat,
    rule::{END, EXIT_STATUS, Rule, START},
    verdict::{Expectation, Judgement},
};

/// The script that puts the tests in place and runs them.
pub const EVAL_SCRIPT: &str = "eval.sh";

/// SWE-bench's own.
const USUAL_TIMEOUT: Duration = Duration::from_secs(1800);

/// SWE-bench's images activate the repository's environment in root's start-up file, which a script's shell reads only if told.
const ACTIVATION: (&str, &str) = ("BASH_ENV", "/root/.bashrc");

/// A `task.toml` with a `[swe_bench]` table.
pub(crate) struct SweBench;

#[async_trait]
impl TaskFormat for SweBench {
    fn recognises(&self, source: &Source) -> bool {
        source.parse::<toml::Table>().is_ok_and(|keys| keys.contains_key("swe_bench"))
    }

    async fn read(&self, source: &Source, loader: &Loader, _: Variables) -> Result<Task, InputError> {
        let file: TaskFile = source.parse()?;
        let table =
            file.swe_bench.as_ref().ok_or_else(|| InputError::of(source.path(), "it has no [swe_bench]"))?;
        read(source, &file, table, loader).await
    }
}

async fn read(
    source: &Source,
    file: &TaskFile,
    table: &Spanned<SweBenchTable>,
    loader: &Loader,
) -> Result<Task, InputError> {
    let (folder, span, table) = (source.folder(), table.span(), table.get_ref());
    let mut environment = Environment { from_image: true, ..file.environment(source)? };
    let strays = [
        ("[tests]", file.tests.is_some()),
        ("workspace of its own", file.workspace.is_some() || folder.join("workspace").exists()),
        ("`setup`", environment.setup.is_some()),
        ("slice", file.slice.is_some() || folder.join("slice").exists()),
    ];
    if let Some((stray, _)) = strays.iter().find(|(_, is_there)| *is_there) {
        let refusal = source.refuse(span, format!("a SWE-bench task has no {stray}"));
        return Err(refusal.help("Its image has the repository, and eval.sh tests it. Remove the other."));
    }
    assets::image(&mut environment, folder, loader).await?;
    if environment.image.is_none() {
        return Err(source
            .refuse(span, "a SWE-bench task needs its image")
            .help("Add `image` under [environment]."));
    }

    let unstored = |error| InputError::of(folder, error);
    let verifier = Script {
        files: Some(loader.tree(folder, &assets::for_tests(folder)?).await?),
        folder: Some(TESTS_FOLDER.into()),
        user: Some("0".into()),
        ..Script::new(
            format!("bash {TESTS_FOLDER}/{EVAL_SCRIPT}"),
            table.timeout.map_or(USUAL_TIMEOUT, |time| time.0),
        )
    };
    let expectation = Expectation {
        log_format: table.log_format,
        fail_to_pass: table.fail_to_pass.clone(),
        pass_to_pass: table.pass_to_pass.clone(),
        fail_only: table.fail_only,
        rule: table.rule,
    };
    let tests = Tests { command: verifier.command.clone(), timeout: verifier.timeout, ..Tests::NONE };
    let scripts = StageScripts {
        opening: assets::opening(folder, loader).await?,
        solution: solution(source, loader).await?,
        verifier_environment: Some(Environment {
            network: table.network,
            proxy: None,
            ..environment.clone()
        }),
        grading: Grading::Log(loader.blobs.put_json(&expectation).await.map_err(unstored)?),
        ..StageScripts::new(verifier)
    };
    environment.env.entry(ACTIVATION.0.into()).or_insert(ACTIVATION.1.into());

    let empty = loader.tree(folder, &Tree::default()).await?;
    let (name, instruction) = (task_folder::ONLY_STAGE.into(), task_folder::instruction(folder)?);
    let stage = Stage { name, instruction, grading: empty, solution: None, scripts: Some(scripts) };
    let task = Task::new(task_folder::id_of(folder)?, environment, tests, empty, vec![stage]);
    Ok(Task { source: file.source.clone(), ignore: file.ignore(source)?, ..task })
}

async fn solution(source: &Source, loader: &Loader) -> Result<Option<Script>, InputError> {
    let path = source.folder().join("solution.patch");
    if !path.exists() {
        return Ok(None);
    }
    let patch = disk::read_file(&path)?;
    let (script, files) = patch_script(patch.into());
    Ok(Some(Script { files: Some(loader.tree(&path, &files).await?), ..script }))
}
