//! `loopyard task import`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use loopyard_core::{Policy, text};
use loopyard_mining::import::{self, Imported, SweCi, Target, Upstreams};
use loopyard_report::{Document, Grid};

use crate::{
    exit::Exit,
    terminal::{Form, say},
};

const LISTED_TASKS: usize = 30;

#[derive(Subcommand)]
pub(crate) enum Import {
    /// Import SCBench's problems, with one stage per checkpoint
    Scbench {
        /// A problem's folder, or a folder of them
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// Import LoopArena's cases: each full task, with the slice (one stage) that LoopArena published for it
    Looparena {
        /// A checkout of LoopArena
        #[arg(value_name = "DIR")]
        checkout: PathBuf,
        /// A checkout of SCBench's problems, which has the tests and solutions
        #[arg(long, value_name = "DIR")]
        scbench: Option<PathBuf>,
        /// A checkout of BeyondSWE's Harbor tasks, which has their tests and solutions
        #[arg(long, value_name = "DIR")]
        beyondswe: Option<PathBuf>,
        /// What LoopArena's own commands prepared, with LoopsBench's tasks and the slices [default: assets/ in the checkout]
        #[arg(long, value_name = "DIR")]
        assets: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Import the records of SWE-bench, Multilingual, Multimodal, Pro, SWE-smith or SWE-rebench, each with its own rule
    SweBench {
        /// The records, as JSON Lines, a JSON list or Parquet, or a folder of SWE-bench's task folders
        file: PathBuf,
        /// A checkout of the set's harness: SWE-bench_Pro-os for Pro, or SWE-smith for languages other than Python, Go and Rust
        #[arg(long, value_name = "DIR")]
        scripts: Option<PathBuf>,
        /// The folder to write each task's own folder into
        #[arg(long, default_value = "tasks", value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        form: Form,
    },
    /// Import SWE-CI's data set, and load each task's image into Docker
    SweCi {
        /// The data set's folder, which has metadata/ and data/
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The name of the task list in metadata/ to import
        #[arg(long, default_value = "default", value_name = "NAME")]
        split: String,
        /// Refer to the images in this registry instead of loading them into Docker
        #[arg(long, value_name = "HOST/PATH")]
        registry: Option<String>,
        /// The folder to write each task's own folder into
        #[arg(long, default_value = "tasks", value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        form: Form,
    },
}

#[derive(Args)]
pub(crate) struct Flags {
    /// The folder to write each task's own folder into
    #[arg(long, default_value = "tasks", value_name = "DIR")]
    out: PathBuf,
    /// The tests that decide a verdict: core, non-error or all. `report --policy` can rescore with another policy
    #[arg(long, default_value = "core", value_name = "POLICY")]
    policy: Policy,
    #[command(flatten)]
    form: Form,
}

impl Import {
    pub(crate) async fn run(self) -> anyhow::Result<Exit> {
        let (imported, out, form) = match self {
            Self::Scbench { folder, flags } => {
                (import::scbench(&folder, &flags.target())?, flags.out, flags.form)
            }
            Self::Looparena { checkout, scbench, beyondswe, assets, flags } => {
                let upstreams = Upstreams { scbench, beyondswe, assets };
                (import::looparena_with(&checkout, &upstreams, &flags.target())?, flags.out, flags.form)
            }
            Self::SweBench { file, scripts, out, form } => {
                (import::swe_bench_with(&file, scripts.as_deref(), &out)?, out, form)
            }
            Self::SweCi { folder, split, registry, out, form } => {
                let data = SweCi { folder, split, registry };
                (data.import(&out, |task| say(format!("Importing {task}."))).await?, out, form)
            }
        };
        import::ensure_any(&imported)?;
        form.print(&imported, || document(&imported, &out))?;
        Ok(Exit::Done)
    }
}

impl Flags {
    fn target(&self) -> Target {
        Target { out: self.out.clone(), policy: self.policy }
    }
}

fn document(imported: &[Imported], out: &Path) -> Document {
    let written: Vec<_> = imported.iter().filter(|it| it.stages > 0).collect();
    let mut document = Document::default();
    document.heading(format!("Wrote {} under {}", text::count(written.len(), "task"), out.display()));

    let mut grid = Grid::new(["Task", ">Stages", "Slice"]);
    for Imported { task, stages, slice, .. } in &written {
        grid.row([task.clone(), stages.to_string(), slice.clone().unwrap_or("none".into())]);
    }
    // Five hundred tasks of one stage each make a table that says nothing.
    if written.iter().any(|it| it.stages > 1 || it.slice.is_some())
        || (1..=LISTED_TASKS).contains(&written.len())
    {
        document.grid(grid);
    }

    let notes = import::tally(imported);
    if !notes.is_empty() {
        document.verbatim(notes);
    }
    if !written.is_empty() {
        document.paragraph(format!("`loopyard task check {}` proves them sound here.", out.display()));
    }
    document
}
