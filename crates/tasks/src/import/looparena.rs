//! LoopArena's cases as tasks: each full task with its released slice, and the tests from upstream.

use std::{
    fs,
    path::{Path, PathBuf},
};

use loopyard_core::{Refusal, Source};
use serde::Deserialize;

use super::{
    Imported, Target, folders_with, is_plain_name,
    problem::{self, CONFIG, Problem},
    read,
    scbench::{self, Slice},
};
use crate::disk;

const CASE: &str = "case.json";
const ARCHIVE: &str = "workspace.tar.gz";

/// A Type III case.
#[derive(Deserialize)]
struct Case {
    case_id: String,
    /// `FAMILY:NAME`.
    official_task_id: String,
}

/// `CASE_INDEX.json`, which lists the Type II cases.
#[derive(Deserialize)]
struct Index {
    cases: Vec<SliceCase>,
}

#[derive(Deserialize)]
struct SliceCase {
    case_id: String,
    source_type3_case_id: String,
    /// The number of the checkpoint that it runs, from 1.
    source_checkpoint_target: Option<usize>,
}

/// A case that has been read, and either can be written or is passed over.
enum Found {
    Problem(Box<Problem>, Option<Slice>, Vec<String>),
    PassedOver(Imported),
}

/// Imports the cases of a checkout of LoopArena, with the problems that they name from a checkout of
/// SCBench's. Nothing is written unless all can be read.
pub fn looparena(checkout: &Path, problems: &Path, target: &Target) -> Result<Vec<Imported>, Refusal> {
    let benchmarks =
        Some(checkout.join("benchmarks")).filter(|it| it.is_dir()).unwrap_or(checkout.to_owned());
    let folders = folders_with(&benchmarks.join("type3/cases"), CASE);
    if folders.is_empty() {
        let refusal = Refusal::of(checkout, format!("there is no benchmarks/type3/cases/NAME/{CASE} here"));
        return Err(refusal.help("Name a checkout of LoopArena."));
    }

    let index = read(&benchmarks.join("type2/CASE_INDEX.json"))?;
    let slices = Slices { listed: index.parse_json()?, index, cases: benchmarks.join("type2/cases") };
    let found =
        folders.iter().map(|folder| find(folder, problems, &slices)).collect::<Result<Vec<_>, _>>()?;

    let write = |found| match found {
        Found::PassedOver(imported) => Ok(imported),
        Found::Problem(problem, slice, notes) => {
            let mut imported = scbench::write(&problem, slice.as_ref(), target)?;
            imported.notes.extend(notes.into_iter().filter(|_| imported.stages > 0));
            Ok(imported)
        }
    };
    found.into_iter().map(write).collect()
}

fn find(folder: &Path, problems: &Path, slices: &Slices) -> Result<Found, Refusal> {
    let source = read(&folder.join(CASE))?;
    let Case { case_id, official_task_id: id } = source.parse_json()?;
    let Some((family, name)) = id.split_once(':') else {
        return Err(
            refuse_at(&source, &id, "this is not FAMILY:NAME").help("Write one such as scbench:cfgpipe.")
        );
    };
    if family != "scbench" {
        let notes = vec![format!("it is from {family}, whose tasks cannot be imported")];
        return Ok(Found::PassedOver(Imported {
            task: name.into(),
            folder: None,
            stages: 0,
            slice: None,
            notes,
        }));
    }

    let upstream = problems.join(name);
    if !is_plain_name(name) || !upstream.join(CONFIG).exists() {
        let refusal = refuse_at(&source, &id, format!("{} has no problem `{name}`", problems.display()));
        return Err(refusal.help("Give --scbench a checkout of SCBench's problems."));
    }
    let problem = Problem::read(&upstream)?;
    let mut notes = Vec::new();
    let slice = slices.of(&case_id, &problem, &mut notes)?;
    Ok(Found::Problem(Box::new(problem), slice, notes))
}

/// A refusal of the line of a JSON file that holds a string.
fn refuse_at(source: &Source, string: &str, message: impl std::fmt::Display) -> Refusal {
    let start = source.text().find(&serde_json::json!(string).to_string()).unwrap_or_default();
    source.refuse(start..start, message)
}

struct Slices {
    index: Source,
    listed: Index,
    cases: PathBuf,
}

impl Slices {
    /// The slice that is paired with a Type III case.
    fn of(&self, full: &str, problem: &Problem, notes: &mut Vec<String>) -> Result<Option<Slice>, Refusal> {
        let mut paired = self.listed.cases.iter().filter(|case| case.source_type3_case_id == full);
        let Some(SliceCase { case_id, source_checkpoint_target, .. }) = paired.next() else {
            notes.push("no released slice is paired with it".into());
            return Ok(None);
        };
        notes.extend(paired.map(|other| format!("a task has one slice, so {} is left out", other.case_id)));

        let numbers = 1..=problem.checkpoints.len();
        let Some(number) =
            source_checkpoint_target.filter(|it| numbers.contains(it) && is_plain_name(case_id))
        else {
            let message =
                format!("this case names none of the {} checkpoints of {}", numbers.end(), problem.id);
            return Err(refuse_at(&self.index, case_id, message).help("Correct `source_checkpoint_target`."));
        };

        let folder = self.cases.join(case_id);
        let instruction = problem::instruction(&read(&folder.join("task.txt"))?, &problem.entry_file)?;
        let archive = folder.join(ARCHIVE);
        let workspace = if archive.exists() {
            let unpacked = fs::read(&archive).and_then(|bytes| disk::read_archive(&bytes, 0));
            let mut tree = unpacked.map_err(|error| {
                let refusal =
                    Refusal::of(&archive, format!("this is no gzipped tar of at most 1 GiB: {error}"));
                refusal.help("If it is a pointer of Git LFS, run `git lfs pull`.")
            })?;
            // Its links lead to another machine's Python, and `setup` makes the environment here.
            tree.remove_where(|path| path.as_bytes() == b".venv");
            tree
        } else {
            notes
                .push(format!("{case_id} has no {ARCHIVE}, so its slice starts from the solution before it"));
            let before = problem.checkpoints[..number - 1].last().map(|before| before.solution.clone());
            let lacking = || {
                Refusal::of(&archive, "the slice has no workspace, and upstream no solution to start from")
            };
            before.map_or(Ok(Default::default()), |solution| solution.ok_or_else(lacking))?
        };
        Ok(Some(Slice { checkpoint: number - 1, instruction, workspace }))
    }
}
