//! Runs checks in a sandbox, each on the project as it was given.

use std::{sync::Arc, time::Duration};

use loopyard_core::{Fault, Ran, StoredTree, text};
use loopyard_sandbox::{Command, Exit, SandboxError, Workspace};
use loopyard_tasks::PreparedTask;

use super::Check;
use crate::Project;

const PYTHON_HARNESS: &str = include_str!("harness.py");
const SCRIPT_HARNESS: &str = include_str!("harness.mjs");
const PYTHON_TRACER: &str = include_str!("tracer.py");
const SCRIPT_TRACER: &str = include_str!("tracer.mjs");

/// Scripts load files by relative paths, so a check stands at the top of the project.
const CHECK_NAME: &str = "loopyard_check";

/// How much of an exception's message, or of the output where there is none, is kept, in bytes.
const MESSAGE_BYTES: usize = 400;
const OUTPUT_BYTES: usize = 4000;

/// How it is told that a check left its program.
pub(crate) const EXITED: &str = "it exited with";

/// What a shell exits with when it cannot find a program.
const NOT_FOUND: i32 = 127;

/// One sandbox, which is opened for the first check and again after one that destroys it.
pub struct CheckRunner<'a> {
    prepared_task: &'a PreparedTask<'a>,
    python_roots: String,
    /// Whether some file needs more than Node to be loaded.
    needs_compiling: bool,
    timeout: Duration,
    workspace: Option<Workspace>,
    runs: u32,
}

impl<'a> CheckRunner<'a> {
    /// A runner whose checks may each take so long.
    pub fn new(prepared_task: &'a PreparedTask<'a>, project: &Project, timeout: Duration) -> Self {
        let python_roots = serde_json::json!(project.python_roots()).to_string();
        Self {
            prepared_task,
            python_roots,
            needs_compiling: project.needs_compiling(),
            timeout,
            workspace: None,
            runs: 0,
        }
    }

    /// Runs a check on these files, whatever earlier checks have done to them.
    pub async fn run(&mut self, check: Check<'_>, tree: &Arc<StoredTree>) -> Result<Ran, Fault> {
        let mut workspace = match self.workspace.take() {
            Some(workspace) => workspace,
            None => {
                Box::pin(self.prepared_task.workspace(Arc::clone(tree), StoredTree::clone(tree), None))
                    .await?
            }
        };
        self.runs += 1;
        match self.run_in(&mut workspace, check, tree).await {
            Ok(ran) => {
                self.workspace = Some(workspace);
                Ok(ran)
            }
            Err(SandboxError::Destroyed(cause)) => {
                Ok(Ran::Broken(format!("it destroyed its sandbox: {cause}")))
            }
            Err(other) => Err(other.into()),
        }
    }

    /// Gives up the sandbox, which would only sit idle while a model is asked.
    pub fn rest(&mut self) {
        self.workspace = None;
    }

    async fn run_in(
        &mut self,
        workspace: &mut Workspace,
        check: Check<'_>,
        tree: &StoredTree,
    ) -> Result<Ran, SandboxError> {
        let restoring = workspace.last_seen().changes_to(tree);
        workspace.apply(&restoring).await?;

        let folder = format!("/tmp/check-{}", self.runs);
        let (extension, harness, code) = match check.is_python() {
            true => ("py", PYTHON_HARNESS, format!("def check():\n{}", check.indented("    "))),
            false => (
                "mjs",
                SCRIPT_HARNESS,
                format!("export default async (assert, require) => {{\n{}}};\n", check.indented("")),
            ),
        };
        let tracer = match check.is_python() {
            true => (format!("{folder}/tracer/sitecustomize.py"), PYTHON_TRACER),
            false => (format!("{folder}/tracer.mjs"), SCRIPT_TRACER),
        };
        for (path, text) in [
            (format!("{folder}/harness.{extension}"), harness),
            (format!("{CHECK_NAME}.{extension}"), &code),
            tracer,
        ] {
            if let Err(refused) = workspace.sandbox.write(&path, text.into()).await? {
                return Err(SandboxError::Destroyed(format!("{path} cannot be written: {refused}")));
            }
        }

        let program = match (check.is_python(), self.needs_compiling) {
            (true, _) => "python3 -B",
            (false, true) => "$(command -v tsx || command -v node_modules/.bin/tsx || echo node)",
            (false, false) => "node",
        };
        let (outcome, mark) = (format!("{folder}/outcome.json"), format!("{folder}/reached"));
        let run = format!("{program} {folder}/harness.{extension} {CHECK_NAME}.{extension} {outcome}");
        let script = match (check.lines, check.is_python()) {
            ([], _) => run,
            (_, true) => format!("PYTHONPATH={folder}/tracer${{PYTHONPATH:+:$PYTHONPATH}} {run}"),
            (_, false) => format!(
                "NODE_V8_COVERAGE={folder}/coverage {run} && node {folder}/tracer.mjs {folder}/coverage"
            ),
        };
        let cited =
            serde_json::json!([format!("{}/{}", workspace.sandbox.workdir(), check.file), check.lines, mark])
                .to_string();
        let command = Command {
            script: &script,
            timeout: self.timeout,
            keep: OUTPUT_BYTES,
            env: &[
                ("HOME", &folder),
                ("TMPDIR", &folder),
                ("LOOPYARD_ROOTS", &self.python_roots),
                ("LOOPYARD_CITED", &cited),
            ],
        };
        let output = workspace.sandbox.run(command).await?;
        let output = output
            .map_err(|refused| SandboxError::Unavailable(format!("a check cannot start: {refused}")))?;

        let told = workspace.sandbox.read(&outcome, OUTPUT_BYTES as u64 * 8).await?.ok();
        let is_reached = check.lines.is_empty() || workspace.sandbox.read(&mark, 1).await?.is_ok();
        workspace.look().await?;
        workspace.take_layer();

        let said = text::abridge(output.text.trim(), MESSAGE_BYTES);
        Ok(match (told.and_then(|json| serde_json::from_slice(&json).ok()), output.exit) {
            (Some(Ran::Passed), _) if !is_reached => Ran::Unreached,
            (Some(ran), _) => ran,
            (None, Exit::Status(NOT_FOUND)) => Ran::Lacking(said.into()),
            (None, Exit::Status(status)) => {
                Ran::Broken(format!("{EXITED} {status} before its end. {said}").trim().into())
            }
            (None, _) => Ran::Broken(format!("it did not end within {:?}", self.timeout)),
        })
    }
}
