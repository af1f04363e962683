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

const LOOP: [(&str, &str); 2] = embedded!["my_loop.py", "my_loop.toml"];

#[derive(Args)]
pub(crate) struct Init {
    /// The folder to write into
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Write a loop in Python, and a sweep that sets it beside `solo`. The rest is written if the folder has no tasks
    #[arg(long = "loop")]
    with_loop: bool,
    #[command(flatten)]
    form: Form,
}

impl Init {
    pub(crate) fn run(self) -> anyhow::Result<Exit> {
        let needs_starter = !self.with_loop || !self.dir.join("tasks").exists();
        let starter: &[_] = if needs_starter { &STARTER } else { &[] };
        let own_loop: &[_] = if self.with_loop { &LOOP } else { &[] };
        let files: Vec<_> =
            starter.iter().chain(own_loop).map(|(path, text)| (self.dir.join(path), *text)).collect();
        write_new(&files, self.form)?;

        let dir = self.dir.strip_prefix(".").unwrap_or(&self.dir);
        if self.with_loop {
            let [code, sweep] = LOOP.map(|(name, _)| dir.join(name).display().to_string());
            say(format!(
                "\nThe loop is in {code}. See what it would cost:\n  loopyard plan {sweep}\n\
                 Run it beside `solo`:\n  loopyard run {sweep}"
            ));
            return Ok(Exit::Done);
        }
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
