//! The records of the SWE-bench family as tasks. Each record's fields tell which set's rule it follows.

mod draft;
mod eval_script;
mod input;
mod literal;
mod original;
mod patch;
mod pro;
mod rebench;
mod record;
mod smith;

use std::{collections::HashSet, path::Path};

use loopyard_core::InputError;

use self::{
    draft::Draft,
    record::{Record, Variant},
    smith::Profiles,
};
use super::Imported;

/// Imports a file of records, or a folder of SWE-bench's task folders. Nothing is written unless all can be read.
pub fn swe_bench(file: &Path, out: &Path) -> Result<Vec<Imported>, InputError> {
    swe_bench_with(file, None, out)
}

/// The same, with a checkout of the set's own harness: SWE-bench_Pro-os for Pro, or SWE-smith for its other languages.
pub fn swe_bench_with(file: &Path, scripts: Option<&Path>, out: &Path) -> Result<Vec<Imported>, InputError> {
    let profiles = scripts.map(Profiles::read).transpose()?.unwrap_or_default();
    if let Some(scripts) = scripts.filter(|it| profiles.is_empty() && !it.join(pro::RUN_SCRIPTS).is_dir()) {
        return Err(InputError::of(scripts, "this has neither run_scripts/ nor swesmith/profiles/")
            .help("Name a checkout of SWE-bench_Pro-os, or of SWE-smith."));
    }

    // A set may be larger than memory, so it is read twice: once to check it, and once to write it.
    input::for_each(file, &mut |_| Ok(()))?;

    let mut imported = Vec::new();
    let mut seen = HashSet::new();
    input::for_each(file, &mut |record| {
        let id = record.instance_id.clone();
        let draft = if seen.insert(id.clone()) {
            convert(&record, scripts, &profiles)
        } else {
            Err("an earlier record has the same `instance_id`".into())
        };
        imported.push(match draft {
            Ok(draft) => draft.write(&record, out)?,
            Err(reason) => Imported::passed_over(id, reason),
        });
        Ok(())
    })?;
    Ok(imported)
}

/// A record's task, or why it can have none.
fn convert(record: &Record, scripts: Option<&Path>, profiles: &Profiles) -> Result<Draft, String> {
    if record.problem_statement.trim().is_empty() {
        return Err("it has no problem statement".into());
    }
    if record.tests().next().is_none() {
        return Err("it lists no test".into());
    }
    match record.variant() {
        Variant::Original => original::convert(record),
        Variant::Pro => pro::convert(record, scripts),
        Variant::Smith => smith::convert(record, profiles),
        Variant::Rebench(config) => rebench::convert(record, config),
        Variant::RebenchV2(config) => rebench::convert_v2(record, config),
    }
}
