//! LoopArena's cases as tasks: each full task with its released slice, and the tests from upstream.

use std::path::{Path, PathBuf};

use loopyard_core::{InputError, Source, Tree};
use loopyard_formats::files::disk;
use serde::Deserialize;

use super::{
    Imported, Target, beyond_swe, folders_with, is_plain_name,
    problem::{self, CONFIG, Problem},
    scbench::{self, Slice},
};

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
    Harbor(beyond_swe::Case, Vec<String>),
    PassedOver(Imported),
}

/// Checkouts of the benchmarks that LoopArena's cases are from. The cases of one that is missing are passed over.
#[derive(Debug, Clone, Default)]
pub struct Upstreams {
    /// SCBench's problems.
    pub scbench: Option<PathBuf>,
    /// BeyondSWE's Harbor tasks.
    pub beyondswe: Option<PathBuf>,
}

/// Imports the cases of a checkout of LoopArena, with the problems that they name from a checkout of
/// SCBench's. Nothing is written unless all can be read.
pub fn looparena(checkout: &Path, problems: &Path, target: &Target) -> Result<Vec<Imported>, InputError> {
    looparena_with(checkout, &Upstreams { scbench: Some(problems.into()), beyondswe: None }, target)
}

/// The same, with either or both of the benchmarks that its cases are from.
pub fn looparena_with(
    checkout: &Path,
    upstreams: &Upstreams,
    target: &Target,
) -> Result<Vec<Imported>, InputError> {
    let benchmarks =
        Some(checkout.join("benchmarks")).filter(|it| it.is_dir()).unwrap_or(checkout.to_owned());
    let folders = folders_with(&benchmarks.join("type3/cases"), CASE);
    if folders.is_empty() {
        let refusal =
            InputError::of(checkout, format!("there is no benchmarks/type3/cases/NAME/{CASE} here"));
        return Err(refusal.help("Name a checkout of LoopArena."));
    }

    let index = Source::read_data(&benchmarks.join("type2/CASE_INDEX.json"))?;
    let slices = Slices { listed: index.parse_json()?, index, cases: benchmarks.join("type2/cases") };
    let found =
        folders.iter().map(|folder| find(folder, upstreams, &slices)).collect::<Result<Vec<_>, _>>()?;

    let write = |found| {
        let (mut imported, notes) = match found {
            Found::PassedOver(imported) => return Ok(imported),
            Found::Problem(problem, slice, notes) => {
                (scbench::write(&problem, slice.as_ref(), target)?, notes)
            }
            Found::Harbor(case, notes) => (case.write(&target.out)?, notes),
        };
        imported.notes.extend(notes.into_iter().filter(|_| imported.stages > 0));
        Ok(imported)
    };
    found.into_iter().map(write).collect()
}

fn find(folder: &Path, upstreams: &Upstreams, slices: &Slices) -> Result<Found, InputError> {
    let source = Source::read_data(&folder.join(CASE))?;
    let Case { case_id, official_task_id: id } = source.parse_json()?;
    let Some((family, name)) = id.split_once(':') else {
        return Err(
            refuse_at(&source, &id, "this is not FAMILY:NAME").help("Write one such as scbench:cfgpipe.")
        );
    };
    let mut notes = Vec::new();
    let problems = match (family, upstreams) {
        ("scbench", Upstreams { scbench: Some(problems), .. }) => problems,
        ("beyondswe", Upstreams { beyondswe: Some(tasks), .. }) => {
            let task = beyond_swe::find(tasks, name).filter(|_| is_plain_name(name)).ok_or_else(|| {
                let refusal = refuse_at(&source, &id, format!("{} has no task `{name}`", tasks.display()));
                refusal.help("Give --beyondswe a checkout of BeyondSWE's Harbor tasks.")
            })?;
            let slice = slices.of_harbor_task(&case_id, &mut notes)?;
            return Ok(Found::Harbor(beyond_swe::Case::read(name, &task, slice)?, notes));
        }
        ("scbench" | "beyondswe", _) => {
            return Ok(Found::PassedOver(Imported::passed_over(
                name.into(),
                format!("it is from {family}, and needs --{family}"),
            )));
        }
        _ => {
            let reason = format!("it is from {family}, whose tasks cannot be imported");
            return Ok(Found::PassedOver(Imported::passed_over(name.into(), reason)));
        }
    };

    let upstream = problems.join(name);
    if !is_plain_name(name) || !upstream.join(CONFIG).exists() {
        let refusal = refuse_at(&source, &id, format!("{} has no problem `{name}`", problems.display()));
        return Err(refusal.help("Give --scbench a checkout of SCBench's problems."));
    }
    let problem = Problem::read(&upstream)?;
    let slice = slices.of(&case_id, &problem, &mut notes)?;
    Ok(Found::Problem(Box::new(problem), slice, notes))
}

/// A refusal of the line of a JSON file that holds a string.
fn refuse_at(source: &Source, string: &str, message: impl std::fmt::Display) -> InputError {
    let start = source.text().find(&serde_json::json!(string).to_string()).unwrap_or_default();
    source.refuse(start..start, message)
}

struct Slices {
    index: Source,
    listed: Index,
    cases: PathBuf,
}

impl Slices {
    /// The case of the slice that is paired with a Type III case.
    fn paired(&self, full: &str, notes: &mut Vec<String>) -> Option<&SliceCase> {
        let mut paired = self.listed.cases.iter().filter(|case| case.source_type3_case_id == full);
        let first = paired.next();
        notes.extend(first.is_none().then(|| "no released slice is paired with it".into()));
        notes.extend(paired.map(|other| format!("a task has one slice, so {} is left out", other.case_id)));
        first
    }

    fn of_harbor_task(
        &self,
        full: &str,
        notes: &mut Vec<String>,
    ) -> Result<Option<beyond_swe::Slice>, InputError> {
        let Some(SliceCase { case_id, .. }) = self.paired(full, notes) else { return Ok(None) };
        let folder = self.cases.join(case_id);
        if !is_plain_name(case_id) || !folder.join(ARCHIVE).exists() {
            notes.push(format!("{case_id} has no {ARCHIVE}, so the task has no slice"));
            return Ok(None);
        }
        Ok(Some(beyond_swe::Slice {
            case_id: case_id.clone(),
            instruction: Source::read_data(&folder.join("task.txt"))?.text().into(),
            workspace: unpack(&folder.join(ARCHIVE))?,
            recipe: self.cases.with_file_name("evaluator_recipes").join(case_id),
        }))
    }

    fn of(
        &self,
        full: &str,
        problem: &Problem,
        notes: &mut Vec<String>,
    ) -> Result<Option<Slice>, InputError> {
        let Some(SliceCase { case_id, source_checkpoint_target, .. }) = self.paired(full, notes) else {
            return Ok(None);
        };

        let numbers = 1..=problem.checkpoints.len();
        let Some(number) =
            source_checkpoint_target.filter(|it| numbers.contains(it) && is_plain_name(case_id))
        else {
            let message =
                format!("this case names none of the {} checkpoints of {}", numbers.end(), problem.id);
            return Err(refuse_at(&self.index, case_id, message).help("Correct `source_checkpoint_target`."));
        };

        let folder = self.cases.join(case_id);
        let instruction =
            problem::instruction(&Source::read_data(&folder.join("task.txt"))?, &problem.entry_file)?;
        let archive = folder.join(ARCHIVE);
        let workspace = if archive.exists() {
            let mut tree = unpack(&archive)?;
            // Its links lead to another machine's Python, and `setup` makes the environment here.
            tree.remove_where(|path| path.as_bytes() == b".venv");
            tree
        } else {
            notes
                .push(format!("{case_id} has no {ARCHIVE}, so its slice starts from the solution before it"));
            let before = problem.checkpoints[..number - 1].last().map(|before| before.solution.clone());
            let lacking = || {
                InputError::of(&archive, "the slice has no workspace, and upstream no solution to start from")
            };
            before.map_or(Ok(Default::default()), |solution| solution.ok_or_else(lacking))?
        };
        Ok(Some(Slice { checkpoint: number - 1, instruction, workspace }))
    }
}

fn unpack(archive: &Path) -> Result<Tree, InputError> {
    disk::read_archive(&disk::read_file(archive)?, 0).map_err(|error| {
        let refusal = InputError::of(archive, format!("cannot unpack this as a gzipped tar: {error}"));
        refusal.help("If it is a pointer of Git LFS, run `git lfs pull`.")
    })
}
