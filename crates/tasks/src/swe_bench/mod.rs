//! A SWE-bench instance as a task: it lives in its image, and its own script's log decides whether it is resolved.

mod logs;
pub(crate) mod records;
mod verdict;

use std::time::Duration;

use loopyard_core::{
    Environment, Procedure, Refusal, Script, Source, Stage, Task, Tests, Tree, TreePath, units::Time,
};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

pub(crate) use self::verdict::{END, EXIT_STATUS, START};
pub use self::{
    logs::LogFormat,
    verdict::{Expectation, Judgement},
};
use crate::{Loader, disk, file::TaskFile, load, predictions, procedure::TESTS_FOLDER};

/// The script that puts the tests in place and runs them.
pub(crate) const EVAL_SCRIPT: &str = "eval.sh";

/// The most that is read of its output, in bytes: half from the start, and half from the end, where the summary is.
pub(crate) const MAX_LOG_BYTES: usize = 64 << 20;

/// SWE-bench's own.
const USUAL_TIMEOUT: Duration = Duration::from_secs(1800);

/// Far longer than packing the largest repository's files takes.
const FORGETTING_TIMEOUT: Duration = Duration::from_secs(600);

/// SWE-bench's images activate the repository's environment in root's start-up file, which a script's shell reads only if told.
const ACTIVATION: (&str, &str) = ("BASH_ENV", "/root/.bashrc");

/// In place of `[tests]`: what the log of `eval.sh` must show, by SWE-bench's rule.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SweBenchTable {
    /// How the log is read.
    log_format: LogFormat,
    /// The tests that must pass, or fail as expected.
    fail_to_pass: Vec<String>,
    /// Those that may also be skipped.
    pass_to_pass: Vec<String>,
    /// Whether the log names only the tests that fail.
    #[serde(default)]
    fail_only: bool,
    /// How long the script may take. By default, 30 minutes.
    timeout: Option<Time>,
    /// Whether the script has the network, as it does in SWE-bench. The agent's is set in `[environment]`.
    #[serde(default)]
    network: bool,
}

pub(crate) async fn read(
    source: &Source,
    file: &TaskFile,
    table: &Spanned<SweBenchTable>,
    loader: &Loader,
) -> Result<Task, Refusal> {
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
    if environment.image.is_none() {
        return Err(source
            .refuse(span, "a SWE-bench task needs its image")
            .help("Add `image` under [environment]."));
    }

    let unstored = |error| Refusal::of(folder, error);
    let name = TreePath::new(EVAL_SCRIPT).map_err(|error| Refusal::of(folder, error))?;
    let verifier = Script {
        files: Some(loader.tree(folder, &disk::read_into(&folder.join(EVAL_SCRIPT), &name)?).await?),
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
    };
    let tests = Tests { command: verifier.command.clone(), timeout: verifier.timeout, ..Tests::NONE };
    let procedure = Procedure {
        opening: vec![Script::new(include_str!("forget_history.sh"), FORGETTING_TIMEOUT)],
        solution: solution(source, loader).await?,
        verifier_environment: Some(Environment { network: table.network, ..environment.clone() }),
        expectation: Some(loader.blobs.put_json(&expectation).await.map_err(unstored)?),
        ..Procedure::new(verifier)
    };
    environment.env.entry(ACTIVATION.0.into()).or_insert(ACTIVATION.1.into());

    let empty = loader.tree(folder, &Tree::default()).await?;
    let (name, instruction) = (load::ONLY_STAGE.into(), load::instruction(folder)?);
    Ok(Task {
        id: load::id_of(folder)?,
        source: file.source.clone(),
        environment,
        tests,
        workspace: empty,
        stages: vec![Stage { name, instruction, grading: empty, solution: None, procedure: Some(procedure) }],
        slice: None,
        architecture: None,
        hints: None,
        history: Vec::new(),
        case: None,
        ignore: file.ignore(source)?,
    })
}

async fn solution(source: &Source, loader: &Loader) -> Result<Option<Script>, Refusal> {
    let path = source.folder().join("solution.patch");
    if !path.exists() {
        return Ok(None);
    }
    let patch = disk::read_file(&path)?;
    let (script, files) = predictions::applying(patch.into());
    Ok(Some(Script { files: Some(loader.tree(&path, &files).await?), ..script }))
}
