//! `loopyard schema`.

use clap::{Args, ValueEnum};

use crate::{exit::Exit, terminal};

const AFTER_HELP: &str = "\
Save a schema, and refer to it in the TOML file's first line. Editors that use Taplo or Tombi then check and complete the file:
  loopyard schema sweep > sweep.schema.json
  #:schema ./sweep.schema.json";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Schema {
    /// The kind of file
    kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// A sweep file
    Sweep,
    /// A task.toml in Loopyard's own format
    Task,
}

impl Schema {
    pub(crate) fn run(self) -> anyhow::Result<Exit> {
        let schema = match self.kind {
            Kind::Sweep => loopyard_plan::sweep_schema(),
            Kind::Task => loopyard_formats::task_schema(),
        };
        terminal::print(&format!("{schema:#}\n"))?;
        Ok(Exit::Done)
    }
}
