//! `loopyard task`, with `task check` and `task mine`.

use std::{num::NonZeroU32, path::PathBuf};

use clap::{Args, Subcommand};
use futures::{StreamExt, TryStreamExt};
use loopyard_core::{Build, Category, Refusal, SandboxKind, text};
use loopyard_report::{Document, Grid};
use loopyard_store::Blobs;
use loopyard_tasks::{
    Lab, TaskCheck,
    mine::{self, Index, Mined, Range, Recipe},
};

use super::{task_build::BuildImages, task_import::Import, task_mine_git::MineGit, worker::usual_slots};
use crate::{
    args::Place,
    exit::Exit,
    home::Home,
    signals,
    terminal::{Form, say},
};

#[derive(Subcommand)]
pub(crate) enum Task {
    /// Prove that each stage's solution passes, every time, and that doing nothing fails
    Check(Check),
    /// Build the images of Harbor tasks with Docker, and perhaps push them for a cluster
    Build(BuildImages),
    /// Make a task from a project's history
    #[command(subcommand)]
    Mine(Mine),
    /// Convert another benchmark's problems into tasks
    #[command(subcommand)]
    Import(Import),
}

#[derive(Args)]
pub(crate) struct Check {
    /// Tasks' folders, or folders of them
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// How often to run each solution, to find tests that flicker
    #[arg(long, default_value = "3", value_name = "N")]
    runs: NonZeroU32,
    /// Pull Harbor tasks' images from where `task build --push` has put them
    #[arg(long, value_name = "REGISTRY", value_parser = Build::check_registry)]
    registry: Option<String>,
    #[command(flatten)]
    bench: Bench,
}

#[derive(Subcommand)]
pub(crate) enum Mine {
    /// From a git history, a task for each span of commits with unchanged dependencies
    Git(Box<MineGit>),
    /// From a Python package's releases, a stage for each that mends a test
    Pypi {
        /// The package's name
        name: String,
        /// The release to start from and the last to consider, such as 5.2.0..5.5.2
        #[arg(value_name = "FROM..TO", value_parser = releases)]
        range: (String, String),
        /// A further package that the tests need
        #[arg(long = "with", value_name = "REQUIREMENT")]
        requirements: Vec<String>,
        /// A folder or file that holds the tests [default: found by name]
        #[arg(long, value_name = "PATH")]
        tests: Vec<String>,
        #[command(flatten)]
        mining: Mining,
    },
    /// From the recipes of tasks that were mined before, which pin each release by its hash
    Recipe {
        /// Recipes
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        mining: Mining,
    },
}

#[derive(Args)]
pub(crate) struct Mining {
    /// The folder to write each task's own folder into
    #[arg(long, default_value = "tasks", value_name = "DIR")]
    out: PathBuf,
    /// The package index [default: the one that pip uses]
    #[arg(long, value_name = "URL")]
    index_url: Option<String>,
    #[command(flatten)]
    bench: Bench,
}

/// Where the tests are run, and how the findings are printed.
#[derive(Args)]
pub(super) struct Bench {
    /// auto, local, docker or kubernetes
    #[arg(long, default_value = "auto", value_name = "KIND")]
    pub(super) sandbox: SandboxKind,
    #[command(flatten)]
    pub(super) form: Form,
}

impl Task {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        match self {
            Self::Check(check) => check.run(place).await,
            Self::Build(build) => build.run(place).await,
            Self::Import(import) => import.run().await,
            Self::Mine(Mine::Git(git)) => git.run(place).await,
            Self::Mine(Mine::Pypi { name, range: (from, to), requirements, tests, mining }) => {
                let range = Range { package: name, from, to, requirements, tests };
                let index = Index::new(mining.index_url.clone()).await?;
                say(format!(
                    "Fetching {} {} to {}, and running each release's tests.",
                    range.package, range.from, range.to
                ));

                let mined = with_lab(mining.bench.sandbox, place, async |lab| {
                    Ok(vec![mine::from_range(lab, &index, &range, &mining.out).await?])
                });
                mining.print(&mined.await?)
            }
            Self::Mine(Mine::Recipe { files, mining }) => {
                let recipes = files.iter().map(|file| Recipe::read(file)).collect::<Result<Vec<_>, _>>()?;
                let index = Index::new(mining.index_url.clone()).await?;

                let mined = with_lab(mining.bench.sandbox, place, async |lab| {
                    let each = futures::stream::iter(recipes)
                        .map(|recipe| mine::from_recipe(lab, &index, recipe, &mining.out));
                    Ok(each.buffered(usual_slots(false) as usize).try_collect::<Vec<_>>().await?)
                });
                mining.print(&mined.await?)
            }
        }
    }
}

/// Does some work in a lab, and leaves no sandbox behind even on Ctrl-C.
pub(super) async fn with_lab<T>(
    sandbox: SandboxKind,
    place: &Place,
    work: impl AsyncFnOnce(&Lab) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let home = Home::open(place)?;
    let lab = home.lab(&home.sandbox_options(sandbox, &[])?, home.blobs()?).await?;
    let done = signals::stop_token()?.run_until_cancelled(work(&lab)).await;
    lab.close().await;
    done.unwrap_or_else(|| Err(anyhow::anyhow!("interrupted")))
}

/// Reads tasks from their own folders, or from folders of them.
pub(super) async fn load_all(
    folders: &[PathBuf],
    blobs: &Blobs,
) -> Result<Vec<loopyard_core::Task>, Refusal> {
    let mut tasks = Vec::new();
    for folder in folders.iter().flat_map(tasks_in) {
        tasks.push(loopyard_tasks::load(&folder, blobs).await?);
    }
    Ok(tasks)
}

impl Check {
    async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let mut tasks = load_all(&self.folders, &Home::open(place)?.blobs()?).await?;
        if let Some(registry) = &self.registry {
            tasks.iter_mut().for_each(|task| task.pull_from(registry));
        }

        let checks = with_lab(self.bench.sandbox.for_tasks(&tasks), place, async |lab| {
            say(format!(
                "Checking {}, with {} of each solution.",
                text::count(tasks.len(), "task"),
                text::count(self.runs.get(), "run")
            ));

            let each =
                futures::stream::iter(&tasks).map(|task| loopyard_tasks::check(lab, task, self.runs.get()));
            Ok(each.buffered(usual_slots(false) as usize).collect::<Vec<_>>().await)
        });
        let checks = checks.await?;

        self.bench.form.print(&checks, || findings(&checks))?;
        match checks.iter().filter(|check| !check.sound).count() {
            0 => Ok(Exit::Done),
            unsound => Err(Refusal::new(format!("found {}", text::count(unsound, "unsound task"))).into()),
        }
    }
}

/// A task's own folder, or else the tasks that a folder holds.
fn tasks_in(folder: &PathBuf) -> Vec<PathBuf> {
    let is_task = |folder: &PathBuf| folder.join("task.toml").exists();
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut inside: Vec<_> = entries.map(|entry| entry.path()).filter(is_task).collect();
    inside.sort();
    if is_task(folder) || inside.is_empty() { vec![folder.clone()] } else { inside }
}

fn findings(checks: &[TaskCheck]) -> Document {
    let mut grid = Grid::new([
        "Task",
        "Stage",
        ">Required tests",
        ">Pass at the start",
        ">Core",
        ">Core at the start",
        "Finding",
    ]);
    let mut remarks = Vec::new();

    for TaskCheck { task, stages, error, .. } in checks {
        if let Some(error) = error {
            grid.row([task.as_str(), "", "", "", "", "", "UNSOUND"].map(String::from));
            remarks.push(format!("{task}: {error}"));
        }
        for stage in stages {
            let core = stage.categories.get(&Category::Core);
            let finding = match (stage.problems.is_empty(), stage.unproven) {
                (false, _) => "UNSOUND",
                (true, true) => "unproven",
                (true, false) => "sound",
            };
            grid.row([
                task.clone(),
                stage.stage.clone(),
                stage.required.to_string(),
                stage.passed_at_start.to_string(),
                core.map(|core| core.required.to_string()).unwrap_or_default(),
                core.map(|core| core.passed.to_string()).unwrap_or_default(),
                finding.into(),
            ]);
            remarks.extend(
                stage
                    .problems
                    .iter()
                    .chain(&stage.warnings)
                    .map(|remark| format!("{task}, stage {}: {remark}", stage.stage)),
            );
        }
    }

    let mut document = Document::default();
    document.grid(grid);
    for remark in remarks {
        document.verbatim(remark);
    }
    document
}

impl Mining {
    fn print(&self, mined: &[Mined]) -> anyhow::Result<Exit> {
        let mut document = Document::default();
        for Mined { folder, releases } in mined {
            let mut grid = Grid::new(["Release", ">Tests that pass", ">Newly", "Stage"]);
            for release in releases {
                let fate = if release.newly_passing > 0 { "yes" } else { "no: it mends no test" };
                grid.row([
                    release.version.clone(),
                    release.required.to_string(),
                    release.newly_passing.to_string(),
                    fate.into(),
                ]);
            }
            if releases.is_empty() {
                document.heading(format!("{} is already there.", folder.display()));
            } else {
                document.heading(format!("Wrote {}", folder.display())).grid(grid);
            }
        }
        self.bench.form.print(&mined, || document)?;
        Ok(Exit::Done)
    }
}

fn releases(text: &str) -> Result<(String, String), &'static str> {
    let (from, to) = text
        .split_once("..")
        .filter(|(from, to)| !from.is_empty() && !to.is_empty())
        .ok_or("write FROM..TO, such as 5.2.0..5.5.2")?;
    Ok((from.to_owned(), to.to_owned()))
}
