//! `loopyard task mine`, and its two ways from a package index.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use futures::{StreamExt, TryStreamExt};
use loopyard_mining::mine::{self, Index, Mined, Range, Recipe};
use loopyard_report::{Document, Grid};

use super::mine_git::MineGit;
use crate::{
    args::Place,
    commands::{
        task::sandbox::{SandboxFlags, with_runtime},
        worker::usual_slots,
    },
    exit::Exit,
    terminal::say,
};

#[derive(Subcommand)]
pub(crate) enum Mine {
    /// Make tasks from a git history: one per span of commits with unchanged dependencies, or one per fix
    Git(Box<MineGit>),
    /// Make a task from a Python package's releases, with one stage per release that fixes a test
    Pypi {
        /// The package's name
        name: String,
        /// The release to start from and the last to consider, such as 5.2.0..5.5.2
        #[arg(value_name = "FROM..TO", value_parser = releases)]
        range: (String, String),
        /// An extra package that the tests need
        #[arg(long = "with", value_name = "REQUIREMENT")]
        requirements: Vec<String>,
        /// A folder or file that holds the tests [default: found by name]
        #[arg(long, value_name = "PATH")]
        tests: Vec<String>,
        #[command(flatten)]
        mining: Mining,
    },
    /// Rebuild previously mined tasks from their recipe files, which pin each release by its hash
    Recipe {
        /// Recipe files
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
    bench: SandboxFlags,
}

impl Mine {
    pub(super) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        match self {
            Self::Git(git) => git.run(place).await,
            Self::Pypi { name, range: (from, to), requirements, tests, mining } => {
                let range = Range { package: name, from, to, requirements, tests };
                let index = Index::new(mining.index_url.clone()).await?;
                say(format!(
                    "Fetching {} {} to {}, and running each release's tests.",
                    range.package, range.from, range.to
                ));

                let mined = with_runtime(mining.bench.sandbox, place, async |runtime| {
                    Ok(vec![mine::from_range(runtime, &index, &range, &mining.out).await?])
                });
                mining.print(&mined.await?)
            }
            Self::Recipe { files, mining } => {
                let recipes = files.iter().map(|file| Recipe::read(file)).collect::<Result<Vec<_>, _>>()?;
                let index = Index::new(mining.index_url.clone()).await?;

                let mined = with_runtime(mining.bench.sandbox, place, async |runtime| {
                    let each = futures::stream::iter(recipes)
                        .map(|recipe| mine::from_recipe(runtime, &index, recipe, &mining.out));
                    Ok(each.buffered(usual_slots(false) as usize).try_collect::<Vec<_>>().await?)
                });
                mining.print(&mined.await?)
            }
        }
    }
}

impl Mining {
    fn print(&self, mined: &[Mined]) -> anyhow::Result<Exit> {
        let mut document = Document::default();
        for Mined { folder, releases } in mined {
            let mut grid = Grid::new(["Release", ">Tests that pass", ">Newly", "Stage"]);
            for release in releases {
                let fate = if release.newly_passing > 0 { "yes" } else { "no: it fixes no test" };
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
