//! The tools: which there are, how a call is read, and what a model is told of a mistake.

mod browse;
mod files;
mod shell;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use loopyard_core::{JsonMap, Tests, ToolCall, ToolSpec, TreePath, text};
use loopyard_sandbox::{Refused, SandboxError};
use serde::Deserialize;
use serde_json::json;

use crate::StepContext;

/// About the most that one call returns, in bytes. It is shortened once, as it is added, because some
/// providers sign a conversation's past and refuse one that has changed.
const OUTPUT_BYTES: usize = 20_000;

static SPECS: LazyLock<Vec<ToolSpec>> =
    LazyLock::new(|| serde_json::from_str(include_str!("specs.json")).expect("the embedded file is valid"));

/// The tools that an agent has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Toolset {
    /// A shell, and tools to read and change files.
    Full,
    /// Tools to read and change files, which run nothing.
    Files,
    /// Those, and one that runs the task's tests.
    FilesAndTests,
    /// Tools that run nothing and change nothing.
    ReadOnly,
}

/// What binds an agent that can see the tests.
#[derive(Clone)]
pub struct Fence<'a> {
    /// Whether it may not write to a path of the workspace.
    pub is_locked: Arc<dyn Fn(&TreePath) -> bool + Send + Sync + 'a>,
    /// The tests that `run_tests` runs.
    pub tests: &'a Tests,
    /// A variable that their command needs.
    pub report: (&'a str, &'a str),
}

/// A call that can be run.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Call {
    Bash { command: String, timeout: Option<f64> },
    ReadFile { path: String, offset: Option<f64>, limit: Option<f64> },
    WriteFile { path: String, content: String },
    EditFile { path: String, old_text: String, new_text: String },
    ListFiles { path: Option<String> },
    Search { pattern: String, path: Option<String> },
    RunTests {},
}

/// A call, or a reply, that cannot be acted on.
#[derive(Debug)]
pub(crate) enum Mistake {
    Cut,
    Empty,
    UnknownTool(String),
    BadArguments(String),
}

impl Toolset {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Full => &["bash", "read_file", "write_file", "edit_file", "list_files", "search"],
            Self::Files => &["read_file", "write_file", "edit_file", "list_files", "search"],
            Self::FilesAndTests => {
                &["read_file", "write_file", "edit_file", "list_files", "search", "run_tests"]
            }
            Self::ReadOnly => &["read_file", "list_files", "search"],
        }
    }

    pub(crate) fn specs(self) -> Vec<ToolSpec> {
        SPECS.iter().filter(|spec| self.names().contains(&spec.name.as_str())).cloned().collect()
    }

    pub(crate) fn read(self, call: &ToolCall) -> Result<Call, Mistake> {
        if !self.names().contains(&call.name.as_str()) {
            return Err(Mistake::UnknownTool(call.name.clone()));
        }
        let arguments = serde_json::from_str::<JsonMap>(&call.arguments);
        let call = arguments.and_then(|arguments| serde_json::from_value(json!({ &call.name: arguments })));
        call.map_err(|error| Mistake::BadArguments(error.to_string()))
    }
}

impl Call {
    /// Runs it within `time`, of which a shell command may take `command`, and returns what the model is told.
    pub(crate) async fn run(
        self,
        StepContext { workspace, agent_errors, .. }: &mut StepContext<'_>,
        fence: Option<&Fence<'_>>,
        command: Duration,
        time: Duration,
    ) -> Result<String, SandboxError> {
        let sandbox = &mut workspace.sandbox;
        let output = match self {
            Self::WriteFile { path, .. } | Self::EditFile { path, .. }
                if fence.is_some_and(|fence| !files::is_open(&path, sandbox.workdir(), fence)) =>
            {
                Err(Refused(format!(
                    "`{path}` is not yours to change: it is a test, a handout, or outside the repository"
                )))
            }
            // An installed release of the project may lie outside.
            Self::ReadFile { path, .. }
                if fence.is_some() && files::inside(&path, sandbox.workdir()).is_none() =>
            {
                Err(Refused(format!("`{path}` is not a file in the repository")))
            }
            Self::Bash { command: script, timeout } => {
                shell::run(sandbox, agent_errors, &script, &[], timeout, command.min(time)).await?
            }
            Self::RunTests {} => match fence {
                Some(Fence { tests, report, .. }) => {
                    // Tests that hang must leave the model time to fix them.
                    shell::run(
                        sandbox,
                        agent_errors,
                        &tests.command,
                        &[*report],
                        None,
                        tests.timeout.min(time / 4),
                    )
                    .await?
                }
                None => Err(Refused("there are no tests to run".into())),
            },
            Self::ReadFile { path, offset, limit } => files::read(sandbox, &path, offset, limit).await?,
            Self::WriteFile { path, content } => files::write(sandbox, &path, content).await?,
            Self::EditFile { path, old_text, new_text } => {
                files::edit(sandbox, &path, &old_text, &new_text).await?
            }
            Self::ListFiles { path } => browse::list(workspace, path.as_deref()).await?,
            Self::Search { pattern, path } => browse::search(workspace, &pattern, path.as_deref()).await?,
        };
        Ok(output.unwrap_or_else(|refused| format!("Error: {}", text::shorten(&refused.0, OUTPUT_BYTES))))
    }
}

impl Mistake {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Cut => "its end cut off at the token cap",
            Self::Empty => "no text and no tool call",
            Self::UnknownTool(_) => "an unknown tool",
            Self::BadArguments(_) => "malformed arguments",
        }
    }

    pub(crate) fn correction(&self, tools: Toolset) -> String {
        let correction = match self {
            Self::Cut => {
                "Your reply reached the limit on its length and was cut off, so its last part was not \
                          acted on. Go on in smaller steps."
                    .into()
            }
            Self::Empty => {
                "Your reply had no text and no tool call. Call a tool to go on, or say that you have finished.".into()
            }
            Self::UnknownTool(name) => {
                format!("There is no tool `{name}`. Your tools are: {}.", tools.names().join(", "))
            }
            Self::BadArguments(error) => {
                format!(
                    "The arguments are not valid JSON for this tool ({error}), so it was not run. Call it again."
                )
            }
        };
        text::abridge(&correction, OUTPUT_BYTES).into_owned()
    }
}

/// Joins lines while they fit in one output, and tells how many did.
fn page(lines: impl Iterator<Item = String>) -> (String, usize) {
    let (mut page, mut count) = (String::new(), 0);
    for line in lines {
        if count > 0 && page.len() + line.len() > OUTPUT_BYTES {
            break;
        }
        page.extend([&text::shorten(&line, OUTPUT_BYTES), "\n"]);
        count += 1;
    }
    (page, count)
}
