//! Reads results that were made elsewhere, for the commands that take a file in place of a sweep.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use clap::Args;
use loopyard_core::{InputError, RewardRule, Row, Source, text};
use loopyard_report::{HARBOR_RESULT_FILE, ITERATIONS_FILE};

use crate::terminal::say;

/// Enough of a file to tell whose it is, in bytes.
const HEAD_BYTES: u64 = 512;

/// The file that pairs LoopArena's cases, and where it is in a checkout.
const CASE_INDEX: &str = "CASE_INDEX.json";
const CASE_INDEX_FOLDER: &str = "benchmarks/type2";

#[derive(Args)]
pub(super) struct Reading {
    /// LoopArena's CASE_INDEX.json, which pairs each slice in outcomes.jsonl with its full task [default: the one in LoopArena's checkout]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// The round limit of the SWE-CI runs, which their iteration.jsonl does not record
    #[arg(long, default_value = "20", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rounds: u32,
    /// Which of a Harbor task's rewards decides its verdict [default: `reward`, or its only one]
    #[arg(long, value_name = "NAME")]
    pub(super) reward: Option<String>,
    /// The minimum Harbor reward that counts as a pass [default: 1]
    #[arg(long, value_name = "X", value_parser = finite, allow_negative_numbers = true)]
    pub(super) pass_at: Option<f64>,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number, such as 0.8")
}

/// Whether a word names results, and not a sweep.
pub(super) fn is_results(path: &Path) -> bool {
    if path.is_dir() {
        return !iterations_in(path).is_empty() || !harbor_trials_in(path).is_empty();
    }
    path.exists() || loopyard_report::has_results_ending(path)
}

impl Reading {
    /// Hands on each of a file's rows as it is read, and tells what was noticed in it.
    pub(super) fn scan(&self, path: &Path, each: &mut dyn FnMut(Row)) -> Result<(), InputError> {
        if path.extension().is_some_and(|ending| ending == "toml") {
            let help =
                "Give the sweep's name or id, which `loopyard list` shows. `loopyard run` takes its file.";
            return Err(InputError::of(path, "a sweep file holds no results").help(help));
        }
        if let trials @ [_, ..] = &harbor_trials_in(path)[..] {
            return read_harbor(
                trials,
                &RewardRule { reward: self.reward.clone(), pass_at: self.pass_at },
                each,
            );
        }
        if loopyard_report::is_swe_benchs(&head(path)) {
            let (rows, warnings) = loopyard_report::read_swe_bench_run(&Source::read_data(path)?)?;
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            rows.into_iter().for_each(each);
            return Ok(());
        }
        if path.is_dir() || path.ends_with(ITERATIONS_FILE) {
            return self.read_swe_ci(path).map(|rows| rows.into_iter().for_each(each));
        }
        let unreadable = |error| {
            InputError::of(path, format!("cannot read the file: {error}"))
                .help("Check the path and its permissions.")
        };
        let file = fs::File::open(path).map_err(unreadable)?;

        // LoopArena's outcomes are few, and their slices can be paired only once the file is known to be one.
        let (index, mut held) = (self.cases.clone().or_else(|| case_index_near(path)), Vec::new());
        let scanned = loopyard_report::scan(path, file, &mut |row| {
            if index.is_some() { held.push(row) } else { each(row) }
        })?;
        scanned.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

        match index.filter(|_| scanned.is_looparenas || self.cases.is_some()) {
            Some(index) => loopyard_report::pair_cases(&mut held, &Source::read_data(&index)?)?,
            None if scanned.is_looparenas => {
                say(format!("No slice is paired with its full task. Give --cases the {CASE_INDEX}."))
            }
            None => {}
        }
        held.into_iter().for_each(each);
        Ok(())
    }

    /// The folders above each file name its task and its arm.
    fn read_swe_ci(&self, path: &Path) -> Result<Vec<Row>, InputError> {
        let files = if path.is_dir() { iterations_in(path) } else { vec![path.to_owned()] };
        if files.is_empty() {
            let refusal = InputError::of(path, "this folder holds none of Harbor's or SWE-CI's results");
            return Err(refusal.help(
                "Name a results file, a Harbor job, one of SWE-CI's experiments, or a folder of either.",
            ));
        }
        let read = |file: &PathBuf| {
            let whole = file.canonicalize().unwrap_or_default();
            let name = |level| whole.ancestors().nth(level).and_then(Path::file_name);
            let [task, arm] =
                [1, 2].map(|level| name(level).map_or("unnamed".into(), |it| it.to_string_lossy()));
            loopyard_report::read_iterations(&Source::read_data(file)?, &arm, &task, self.rounds)
        };
        let rows = files.iter().map(read).collect::<Result<Vec<_>, _>>()?;

        let short =
            rows.iter().filter(|row| row.success == Some(false) && row.rounds < row.max_rounds).count();
        if short > 0 {
            say(format!(
                "{} ended unsolved before round {}, and the last count fills the rest. If the limit was lower, give --rounds.",
                text::count(short, "run"),
                self.rounds
            ));
        }
        Ok(rows)
    }
}

/// The start of a regular file. A pipe can be read only once.
fn head(path: &Path) -> String {
    let mut bytes = Vec::new();
    let file = path.is_file().then(|| fs::File::open(path).ok()).flatten();
    // Whoever then reads the file tells of any error.
    file.and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes).ok());
    String::from_utf8_lossy(&bytes).into()
}

fn read_harbor(trials: &[PathBuf], rule: &RewardRule, each: &mut dyn FnMut(Row)) -> Result<(), InputError> {
    let read = |file: &PathBuf| {
        let whole = file.canonicalize().unwrap_or_default();
        let job = whole.ancestors().nth(2).and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        Ok((job.into_owned(), loopyard_report::read_harbor_trial(&Source::read_data(file)?, rule)?))
    };
    let mut trials = trials.iter().map(read).collect::<Result<Vec<_>, InputError>>()?;
    for arm in loopyard_report::split_by_job(&mut trials) {
        say(format!(
            "`{arm}` met different versions of a task in different jobs, so each job is an arm of its own."
        ));
    }
    let mut rows: Vec<_> = trials.into_iter().map(|(_, trial)| trial.row).collect();
    loopyard_report::fail_missing_rewards(&mut rows);

    let mut repeats = BTreeMap::<_, u32>::new();
    for row in rows {
        let count = repeats.entry((row.arm.clone(), row.task.clone())).or_default();
        each(Row { repeat: Some(*count), ..row });
        *count += 1;
    }
    Ok(())
}

/// The results of Harbor's trials in a trial's folder, a job's or a folder of jobs. A job's own file stands for its folder.
fn harbor_trials_in(path: &Path) -> Vec<PathBuf> {
    let folder = path
        .parent()
        .filter(|_| path.ends_with(HARBOR_RESULT_FILE))
        .map_or(path.into(), |it| Path::new(".").join(it));
    files_in(&folder, HARBOR_RESULT_FILE, |file| head(file).contains(r#""task_name""#))
}

/// SWE-CI's files in a task's folder, an experiment's, or a folder of experiments.
fn iterations_in(folder: &Path) -> Vec<PathBuf> {
    files_in(folder, ITERATIONS_FILE, Path::exists)
}

/// The files of some name and kind that are the least deep in a folder, up to three folders down.
fn files_in(folder: &Path, name: &str, is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut folders = vec![folder.to_owned()];
    for _ in 0..4 {
        let mut files: Vec<_> = folders.iter().map(|it| it.join(name)).filter(|it| is_wanted(it)).collect();
        if !files.is_empty() {
            files.sort();
            return files;
        }
        folders =
            folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path()).collect();
    }
    Vec::new()
}

fn case_index_near(outcomes: &Path) -> Option<PathBuf> {
    let outcomes = outcomes.canonicalize().ok()?;
    let in_checkout = outcomes.ancestors().map(|folder| folder.join(CASE_INDEX_FOLDER).join(CASE_INDEX));
    [outcomes.with_file_name(CASE_INDEX)].into_iter().chain(in_checkout).find(|path| path.is_file())
}
