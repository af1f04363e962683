//! Reads the Python file that an arm names as its `loop`.

use std::{ops::Range, sync::LazyLock};

use loopyard_core::{InputError, LoopFile, Source};
use loopyard_python::PYTHON;
use loopyard_runtime::LoopDefinition;
use loopyard_studies::RUNNERS;
use regex::Regex;
use serde::Deserialize;

use crate::bounds;

/// The key of an arm that names the image in which its loop runs.
pub(crate) const IMAGE: &str = "loop_image";

const USUAL_IMAGE: &str = "python:3.12-slim";

/// The block of comments in which a script declares its dependencies, by PEP 723.
static METADATA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^# /// script[ \t]*\n((?:#.*\n)*?)# ///[ \t]*$").expect("it is valid"));

/// Any way to give a module a `run` has this word.
static FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(^|[^.\w])run\b|import \*").expect("it is valid"));

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    dependencies: Vec<String>,
}

/// The loops that a sweep file can give by name.
pub(crate) fn built_in_loops() -> impl Iterator<Item = &'static LoopDefinition> {
    RUNNERS.loops.iter().copied().filter(|definition| definition.name != PYTHON.name)
}

/// Whether a value of `loop` names a file.
pub(crate) fn is_file(name: &str) -> bool {
    name.ends_with(".py")
}

/// Reads the loop that a sweep file names at this place.
pub(crate) fn read(name: &str, span: Range<usize>, sweep: &Source) -> Result<LoopFile, InputError> {
    let path = sweep.folder().join(name);
    bounds::admit(sweep, span.clone(), &path)?;
    let file = Source::read(&path).map_err(|refusal| {
        let refusal = sweep.refuse(span, format!("{}: {}", path.display(), refusal.message));
        refusal.help("Name a Python file with a function `run(trial)`, relative to the sweep file.")
    })?;

    if !FUNCTION.is_match(file.text()) {
        return Err(InputError::of(&path, "this loop has no function `run`").help("Add `def run(trial):`."));
    }
    let dependencies = dependencies(&file)?;
    Ok(LoopFile { name: name.into(), source: file.text().into(), dependencies, image: USUAL_IMAGE.into() })
}

/// One of a loop's options as JSON, if JSON has such a value.
pub(crate) fn option(value: &toml::Value) -> Option<serde_json::Value> {
    match value {
        toml::Value::Datetime(_) => None,
        toml::Value::Float(number) => serde_json::Number::from_f64(*number).map(Into::into),
        toml::Value::Array(list) => list.iter().map(option).collect(),
        toml::Value::Table(table) => {
            table.iter().map(|(key, value)| Some((key.clone(), option(value)?))).collect()
        }
        other => serde_json::to_value(other).ok(),
    }
}

fn dependencies(file: &Source) -> Result<Vec<String>, InputError> {
    let Some(block) = METADATA.captures(file.text()) else { return Ok(Vec::new()) };
    let lines: Vec<_> = block[1].lines().map(|line| &line[1..]).collect();
    let metadata: Metadata = toml::from_str(&lines.join("\n")).map_err(|error| {
        let message = format!("this block of metadata cannot be read: {}", error.message());
        file.refuse(block.get_match().range(), message)
            .help("Write a line such as `# dependencies = [\"numpy==2.2.6\"]`.")
    })?;
    Ok(metadata.dependencies)
}
