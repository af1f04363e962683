//! `loopyard init`.

use std::path::PathBuf;

use clap::Args;
use loopyard_core::InputError;
use loopyard_report::Document;

use crate::{
    exit::Exit,
    output::write_file,
    terminal::{Form, say},
};

/// Each file's path, with its content.
macro_rules! embedded {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("starter/", $path)))),*] };
}

const STARTER: [(&str, &str); 6] = embedded![
    "sweep.toml",
    "tasks/slugify/task.toml",
    "tasks/slugify/instruction.md",
    "tasks/slugify/workspace/slugs.py",
    "tasks/slugify/grading/test_slugs.py",
    "tasks/slugify/solution/slugs.py",
];

#[derive(Args)]
pub(crate) struct Init {
    /// The folder to write into
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    form: Form,
}

impl Init {
    pub(crate) fn run(self) -> anyhow::Result<Exit> {
        write_new(&STARTER.map(|(path, text)| (self.dir.join(path), text)), self.form)?;

        let dir = self.dir.strip_prefix(".").unwrap_or(&self.dir);
        let [sweep, tasks] = ["sweep.toml", "tasks"].map(|name| dir.join(name).display().to_string());
        say(format!(
            "\nRun the baselines, which need no key:\n  loopyard run {sweep}\n\
             Add a model:\n  loopyard run {sweep} --model anthropic/claude-haiku-5-5\n\
             Prove your own tasks sound before you pay to run them:\n  loopyard task check {tasks}"
        ));
        Ok(Exit::Done)
    }
}

/// Writes files and lists them, unless any of them exists.
pub(crate) fn write_new(files: &[(PathBuf, &str)], form: Form) -> anyhow::Result<()> {
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(InputError::of(path, "this file already exists, so nothing was written")
            .help("Name another folder.")
            .into());
    }
    for (path, text) in files {
        write_file(path, text)?;
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    form.print(&paths, || Document::default().verbatim(paths.join("\n")).clone())
}
