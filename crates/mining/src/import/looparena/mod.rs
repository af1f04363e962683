//! LoopArena's cases as tasks: each full task with its released slice, and the tests from upstream.

mod assets;
mod beyond_swe;
mod harbor_case;
mod loopsbench;

use std::path::{Path, PathBuf};

use loopyard_core::{InputError, Source, Tree};
use loopyard_formats::files::disk;
use serde::Deserialize;

use self::{assets::SharedTools, harbor_case::SliceTests};
use super::{
    Imported, Target, folders_with, is_plain_name,
    problem::{self, CONFIG, Problem},
    scbench::{self, Slice},
};

const CASE: &str = "case.json";
const ARCHIVE: &str = "workspace.tar.gz";
/// A slice that has this is of a release whose workspaces and tests are generated.
const RECIPE: &str = "workspace_recipe.json";

const UNPREPARED: &str =
    "it is from loopsbench, and needs --assets with what `looparena-prepare --loopsbench-runtime all` writes";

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
    Harbor(harbor_case::Case, Vec<String>),
    PassedOver(Imported),
}

/// Checkouts of the benchmarks that LoopArena's cases are from. The cases of one that is missing are passed over.
#[derive(Debug, Clone, Default)]
pub struct Upstreams {
    /// SCBench's problems.
    pub scbench: Option<PathBuf>,
    /// BeyondSWE's Harbor tasks.
    pub beyondswe: Option<PathBuf>,
    /// What `looparena-prepare` and `looparena-workspaces` wrote. By default, `assets/` in the checkout.
    pub assets: Option<PathBuf>,
}

/// Imports the cases of a checkout of LoopArena, with the problems that they name from a checkout of
/// SCBench's. Nothing is written unless all can be read.
pub fn looparena(checkout: &Path, problems: &Path, target: &Target) -> Result<Vec<Imported>, InputError> {
    looparena_with(checkout, &Upstreams { scbench: Some(problems.into()), ..Upstreams::default() }, target)
}

/// The same, with any of the benchmarks that its cases are from.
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
    let assets = upstreams.assets.clone().unwrap_or(checkout.join("assets"));
    if upstreams.assets.is_some() && !assets.is_dir() {
        return Err(
            InputError::of(&assets, "there is no such folder").help("Name LoopArena's --assets-root.")
        );
    }
    let slices = Slices {
        listed: index.parse_json()?,
        index,
        cases: benchmarks.join("type2/cases"),
        assets,
        tools: SharedTools::default(),
    };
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
        ("scbench", _) => return Ok(unavailable(name, "it is from scbench, and needs --scbench")),
        ("beyondswe" | "loopsbench", _) if !is_plain_name(name) => {
            return Err(refuse_at(&source, &id, format!("`{name}` cannot be a folder's name")));
        }
        ("beyondswe", Upstreams { beyondswe, .. }) => {
            let lacking = |tasks: &Path| {
                let refusal = refuse_at(&source, &id, format!("{} has no task `{name}`", tasks.display()));
                refusal.help("Give --beyondswe a checkout of BeyondSWE's Harbor tasks.")
            };
            let upstream =
                beyondswe.as_deref().map(|it| beyond_swe::find(it, name).ok_or_else(|| lacking(it)));
            let (upstream, prepared) = (upstream.transpose()?, beyond_swe::prepared(folder, &slices.assets)?);
            if upstream.is_none() && prepared.is_none() {
                return Ok(unavailable(name, "it is from beyondswe, and needs --beyondswe or --assets"));
            }
            let slice = slices.of_harbor_task(&case_id, &mut notes)?;
            let case = beyond_swe::read(name, upstream.as_deref(), prepared, slice, &slices.assets)?;
            return Ok(Found::Harbor(case, notes));
        }
        ("loopsbench", _) => {
            let slice = slices.of_harbor_task(&case_id, &mut notes)?;
            return Ok(match loopsbench::read(name, folder, &slices.assets, &slices.tools, slice)? {
                Some(case) => Found::Harbor(case, notes),
                None => unavailable(name, UNPREPARED),
            });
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

fn unavailable(name: &str, reason: &str) -> Found {
    Found::PassedOver(Imported::passed_over(name.into(), reason.into()))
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
    assets: PathBuf,
    tools: SharedTools,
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

    /// A slice's workspace: beside the case, or where `looparena-workspaces` writes it.
    fn archive(&self, case_id: &str) -> PathBuf {
        let generated = self.assets.join("type2/workspaces").join(case_id).join(ARCHIVE);
        let own = self.cases.join(case_id).join(ARCHIVE);
        if !own.exists() && generated.exists() { generated } else { own }
    }

    fn of_harbor_task(
        &self,
        full: &str,
        notes: &mut Vec<String>,
    ) -> Result<Option<harbor_case::Slice>, InputError> {
        let Some(SliceCase { case_id, .. }) = self.paired(full, notes) else { return Ok(None) };
        let folder = self.cases.join(case_id);
        let is_generated = folder.join(RECIPE).exists();
        if !is_plain_name(case_id) || !self.archive(case_id).exists() {
            notes.push(if is_generated {
                "it has no slice, because `looparena-workspaces` has not written the slice's workspace".into()
            } else {
                format!("{case_id} has no {ARCHIVE}, so the task has no slice")
            });
            return Ok(None);
        }

        let plan = if is_generated { assets::plan(&folder.join("evaluator_plan.json"))? } else { None };
        let recipe = self.cases.with_file_name("evaluator_recipes").join(case_id);
        let slice = harbor_case::Slice {
            case_id: case_id.clone(),
            instruction: Source::read_data(&folder.join("task.txt"))?.text().into(),
            workspace: unpack(&self.archive(case_id))?,
            tests: plan.map_or(SliceTests::Recipe(recipe), SliceTests::Planned),
        };
        if is_generated && slice.prepared(&self.assets).is_none() {
            notes.push(
                "it has no slice, because `looparena-prepare` has not written the slice's tests".into(),
            );
            return Ok(None);
        }
        Ok(Some(slice))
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
        let archive = self.archive(case_id);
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
