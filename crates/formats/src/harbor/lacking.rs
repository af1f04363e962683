//! Refuses, by name, what a Harbor task asks for and Loopyard lacks.

use std::{ops::Range, path::Path};

use loopyard_core::{InputError, Source};
use toml::Spanned;

use super::file::{EnvironmentTable, TaskFile};

pub(super) const HELP: &str =
    "Leave the task out: `run` and `plan` take --skip-unsupported, or --task '!NAME'.";

fn message(feature: &str) -> String {
    format!("this Harbor task needs {feature}, which Loopyard lacks")
}

pub(super) fn feature(source: &Source, span: Range<usize>, feature: &str) -> InputError {
    source.refuse(span, message(feature)).help(HELP)
}

pub(super) fn in_other_file(path: &Path, feature: &str) -> InputError {
    InputError::of(path, message(feature)).help(HELP)
}

pub(super) fn in_file(source: &Source, file: &TaskFile) -> Result<(), InputError> {
    if let Some(version) = &file.schema_version
        && !version.get_ref().to_string().trim_matches('"').starts_with(['0', '1'])
    {
        return Err(feature(source, version.span(), &format!("the schema {}", version.get_ref())));
    }

    let first =
        file.steps.first().map(|step| Path::new("steps").join(step.name.get_ref())).unwrap_or_default();
    let trajectory = source.folder().join(first).join("trajectory.json");
    if trajectory.exists() {
        return Err(in_other_file(&trajectory, "an agent that starts from a recorded trajectory"));
    }
    Ok(())
}

pub(super) fn in_environment(source: &Source, table: &EnvironmentTable) -> Result<(), InputError> {
    let lacking = [
        (table.tpu.as_ref().map(Spanned::span), "a TPU"),
        (
            table.os.as_ref().filter(|os| !os.get_ref().eq_ignore_ascii_case("linux")).map(Spanned::span),
            "a system other than Linux",
        ),
    ];
    lacking.into_iter().find_map(|(span, name)| Some(feature(source, span?, name))).map_or(Ok(()), Err)
}
