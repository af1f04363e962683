//! `loopyard task import`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use loopyard_core::{Policy, text};
use loopyard_report::{Document, Grid};
use loopyard_tasks::import::{self, Imported, Target};

use crate::{exit::Exit, terminal::Form};

#[derive(Subcommand)]
pub(crate) enum Import {
    /// From SCBench's problems, a stage for each checkpoint
    Scbench {
        /// A problem's folder, or a folder of them
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// From LoopArena's SCBench cases, each full task with its released slice
    Looparena {
        /// A checkout of LoopArena
        #[arg(value_name = "DIR")]
        checkout: PathBuf,
        /// A checkout of SCBench's problems, which has the tests and solutions
        #[arg(long, value_name = "DIR")]
        scbench: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(Args)]
pub(crate) struct Flags {
    /// The folder to write each task's own folder into
    #[arg(long, default_value = "tasks", value_name = "DIR")]
    out: PathBuf,
    /// The tests that decide a verdict: core, non-error or all. A report can switch later
    #[arg(long, default_value = "core", value_name = "POLICY")]
    policy: Policy,
    #[command(flatten)]
    form: Form,
}

impl Import {
    pub(crate) fn run(self) -> anyhow::Result<Exit> {
        let (Self::Scbench { flags, .. } | Self::Looparena { flags, .. }) = &self;
        let target = Target { out: flags.out.clone(), policy: flags.policy };
        let imported = match &self {
            Self::Scbench { folder, .. } => import::scbench(folder, &target)?,
            Self::Looparena { checkout, scbench, .. } => import::looparena(checkout, scbench, &target)?,
        };
        flags.form.print(&imported, || document(&imported, &target))?;
        Ok(Exit::Done)
    }
}

fn document(imported: &[Imported], target: &Target) -> Document {
    let written: Vec<_> = imported.iter().filter(|it| it.stages > 0).collect();
    let mut document = Document::default();
    document.heading(format!("Wrote {} under {}", text::count(written.len(), "task"), target.out.display()));

    let mut grid = Grid::new(["Task", ">Stages", "Slice"]);
    for Imported { task, stages, slice, .. } in &written {
        grid.row([task.clone(), stages.to_string(), slice.clone().unwrap_or("none".into())]);
    }
    if !written.is_empty() {
        document.grid(grid);
    }

    let notes = imported.iter().flat_map(|it| it.notes.iter().map(|note| format!("{}: {note}.\n", it.task)));
    if let notes @ [_, ..] = notes.collect::<Vec<_>>().as_slice() {
        document.verbatim(notes.concat());
    }
    if !written.is_empty() {
        document.paragraph(format!("`loopyard task check {}` proves them sound here.", target.out.display()));
    }
    document
}
