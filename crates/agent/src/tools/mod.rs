//! The tools: which there are, how a call is read, and what a model is told of a mistake.

mod browse;
mod files;
mod images;
mod shell;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use loopyard_core::{JsonMap, Tests, ToolCall, ToolSpec, TreePath, text};
use loopyard_sandbox::{Refused, SandboxError};
use serde::Deserialize;
use serde_json::json;

use crate::{StepContext, Toolbox, tool_output::ToolOutput};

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
    Bash {
        command: String,
        timeout: Option<f64>,
    },
    ReadFile {
        path: String,
        offset: Option<f64>,
        limit: Option<f64>,
    },
    WriteFile {
        path: String,
        content: String,
    },
    EditFile {
        path: String,
        old_text: String,
        new_text: String,
    },
    ListFiles {
        path: Option<String>,
    },
    Search {
        pattern: String,
        path: Option<String>,
    },
    RunTests {},
    ViewImage {
        path: String,
    },
    /// A tool of an MCP server.
    #[serde(skip)]
    Served {
        name: String,
        arguments: JsonMap,
    },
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

    /// Only an agent with a shell is given more than its own tools.
    fn all(self, toolbox: &Toolbox) -> impl Iterator<Item = &ToolSpec> {
        let has = move |spec: &&ToolSpec| {
            self.names().contains(&spec.name.as_str())
                || (self == Self::Full && toolbox.sees_images && spec.name == "view_image")
        };
        SPECS.iter().filter(has).chain(toolbox.specs().filter(move |_| self == Self::Full))
    }

    pub(crate) fn specs(self, toolbox: &Toolbox) -> Vec<ToolSpec> {
        self.all(toolbox).cloned().collect()
    }

    pub(crate) fn read(self, call: &ToolCall, toolbox: &Toolbox) -> Result<Call, Mistake> {
        if self.all(toolbox).all(|spec| spec.name != call.name) {
            return Err(Mistake::UnknownTool(call.name.clone()));
        }
        let read = |arguments| match toolbox.specs().any(|spec| spec.name == call.name) {
            true => Ok(Call::Served { name: call.name.clone(), arguments }),
            false => serde_json::from_value(json!({ &call.name: arguments })),
        };
        let call = serde_json::from_str::<JsonMap>(&call.arguments).and_then(read);
        call.map_err(|error| Mistake::BadArguments(error.to_string()))
    }
}

impl Call {
    /// Runs it within `time`, of which a shell command may take `command`, and returns what the model is told.
    pub(crate) async fn run(
        self,
        StepContext { workspace, agent_errors, toolbox, .. }: &mut StepContext<'_>,
        fence: Option<&Fence<'_>>,
        command: Duration,
        time: Duration,
    ) -> Result<ToolOutput, SandboxError> {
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
            Self::ViewImage { path } => {
                return Ok(images::view(sandbox, &path).await?.unwrap_or_else(refusal));
            }
            Self::Served { name, arguments } => {
                return Ok(fit_to_show(
                    toolbox.call(&name, arguments, command.min(time)).await,
                    toolbox.sees_images,
                ));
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
        Ok(output.map_or_else(refusal, ToolOutput::from))
    }
}

fn refusal(refused: Refused) -> ToolOutput {
    format!("Error: {}", text::shorten(&refused.0, OUTPUT_BYTES)).into()
}

/// A server's output, shortened, and with only the images that the model can be shown.
fn fit_to_show(output: ToolOutput, sees_images: bool) -> ToolOutput {
    let mut shown = ToolOutput::from(text::abridge(&output.text, OUTPUT_BYTES).into_owned());
    for image in &output.images {
        match images::checked(image) {
            Ok(image) if sees_images => shown.images.push(image),
            Ok(_) => shown.text += "\n[an image, which you cannot be shown]",
            Err(refused) => shown.text += &format!("\n[an image is left out: {refused}]"),
        }
    }
    if shown.text.is_empty() {
        shown.text = if shown.images.is_empty() { "[no output]" } else { "The image follows." }.into();
    }
    shown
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

    pub(crate) fn correction(&self, tools: Toolset, toolbox: &Toolbox) -> String {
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
                let names: Vec<_> = tools.all(toolbox).map(|spec| spec.name.as_str()).collect();
                format!("There is no tool `{name}`. Your tools are: {}.", names.join(", "))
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
