//! `loopyard prompts`.

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;
use loopyard_studies::RUNNERS;

use super::init::write_new;
use crate::{
    exit::Exit,
    terminal::{Form, say},
};

#[derive(Args)]
pub(crate) struct Prompts {
    /// The folder to write the prompts into
    #[arg(default_value = "prompts")]
    dir: PathBuf,
    #[command(flatten)]
    form: Form,
}

impl Prompts {
    pub(crate) fn run(self) -> anyhow::Result<Exit> {
        let prompts: BTreeMap<_, _> =
            RUNNERS.loops.iter().flat_map(|definition| definition.prompts).copied().collect();

        let files: Vec<_> =
            prompts.iter().map(|(name, text)| (self.dir.join(format!("{name}.md")), *text)).collect();
        write_new(&files, self.form)?;
        say(format!("\nEdit one, and name it in an arm: prompts.agent = {:?}", self.dir.join("agent.md")));
        Ok(Exit::Done)
    }
}
