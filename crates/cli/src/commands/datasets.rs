//! `loopyard datasets`, and the sweep file that stands behind `--dataset`.

use std::path::PathBuf;

use clap::Args;
use loopyard_core::{Digest, InputError, text};
use loopyard_datasets::{Dataset, DatasetName, Datasets, Listed};
use loopyard_report::{Document, Grid};
use serde::Serialize;

use crate::{
    args::Place,
    exit::Exit,
    home::Home,
    output::write_file,
    terminal::{Form, say},
};

const AFTER_HELP: &str = "\
A set is named in one of these ways:
  terminal-bench@2.0                    from Harbor's registry, or the one in LOOPYARD_DATASET_REGISTRY
  swe-bench-verified                    SWE-bench's records, from Hugging Face
  hf:OWNER/NAME[@REVISION][#SPLIT]      other records of that kind
  GIT_ADDRESS[@REF][#FOLDER]            the tasks in any git repository";

const DESCRIPTION_BYTES: usize = 70;

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct ListDatasets {
    /// Fetch this set, and list its tasks
    #[arg(value_name = "NAME@VERSION", value_parser = name)]
    set: Option<DatasetName>,
    /// Fetch it again. Until then, a set stays at the commit that was first fetched
    #[arg(long, requires = "set")]
    update: bool,
    #[command(flatten)]
    form: Form,
}

#[derive(Serialize)]
struct TaskEntry<'a> {
    task: String,
    dataset: &'a str,
    folder: &'a PathBuf,
    /// Why the set's entry for it makes no task.
    flaw: Option<&'a str>,
}

impl ListDatasets {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let home = Home::open(place)?;
        let Some(name) = &self.set else {
            let (listed, error) = Datasets::new(&home.path).list().await;
            self.form.print(&listed, || sets_document(&listed))?;
            return error.map_or(Ok(Exit::Done), |error| Err(error.into()));
        };

        let dataset = if self.update {
            Datasets::new(&home.path).update(name).await?
        } else {
            open(name, &home).await?
        };
        let tasks: Vec<_> = (dataset.tasks.iter())
            .map(|task| TaskEntry {
                task: task.folder.file_name().unwrap_or_default().to_string_lossy().into(),
                dataset: &dataset.label,
                folder: &task.folder,
                flaw: task.flaw(),
            })
            .collect();
        self.form.print(&tasks, || tasks_document(&dataset, &tasks))?;
        Ok(Exit::Done)
    }
}

/// Reads a flag's value.
pub(crate) fn name(text: &str) -> Result<DatasetName, String> {
    DatasetName::parse_any(text).ok_or(
        "write NAME@VERSION, hf:OWNER/NAME or a git address. Folders of tasks are named in a sweep file"
            .into(),
    )
}

/// A set, with a word to the user if it must first be fetched.
pub(crate) async fn open(name: &DatasetName, home: &Home) -> Result<Dataset, InputError> {
    let datasets = Datasets::new(&home.path);
    if !datasets.has(name) {
        say(format!("Fetching {name}."));
    }
    datasets.open(name).await
}

/// Writes a sweep file of some sets into the home, where `resume` and `regrade` find it again.
pub(crate) async fn write_sweep_file(names: &[DatasetName], home: &Home) -> anyhow::Result<PathBuf> {
    for name in names {
        open(name, home).await?;
    }
    let sweep_name = names.iter().map(DatasetName::short).collect::<Vec<_>>().join("+");
    // The home now has each set, so the file needs no password.
    let tasks = toml::Value::from(names.iter().map(DatasetName::to_string).collect::<Vec<_>>());
    let text = format!("name = {}\ntasks = {tasks}\n", toml::Value::from(sweep_name));

    let path = home.path.join("sweeps").join(format!("{}.toml", &Digest::of(&text).to_string()[..12]));
    write_file(&path, &text)?;
    Ok(path)
}

fn sets_document(listed: &[Listed]) -> Document {
    let mut grid = Grid::new(["Set", ">Tasks", "Cached", "Description"]);
    for Listed { name, tasks, cached, description } in listed {
        grid.row([
            name.clone(),
            tasks.map(|tasks| tasks.to_string()).unwrap_or_default(),
            if cached.is_some() { "yes".into() } else { String::new() },
            text::shorten(&text::single_spaced(description), DESCRIPTION_BYTES),
        ]);
    }
    let mut document = Document::default();
    document.grid(grid).paragraph("To run one: loopyard run --dataset SET --model PROVIDER/ID");
    document
}

fn tasks_document(dataset: &Dataset, tasks: &[TaskEntry<'_>]) -> Document {
    let mut document = Document::default();
    document.heading(format!("{}: {}", dataset.label, text::count(tasks.len(), "task")));

    let mut grid = Grid::new(["Task", "Cannot be run, because"]);
    for TaskEntry { task, flaw, .. } in tasks {
        grid.row([task.clone(), flaw.unwrap_or_default().into()]);
    }
    document.grid(grid);
    if let Some(folder) = tasks.first().and_then(|task| task.folder.parent()) {
        document.paragraph(format!("Their files are under {}", folder.display()));
    }
    document
}
