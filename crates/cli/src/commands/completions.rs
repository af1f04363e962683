//! `loopyard completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{args::Arguments, exit::Exit, terminal};

const AFTER_HELP: &str = "\
Add your shell's line to its start-up file:
  ~/.bashrc                   source <(loopyard completions bash)
  ~/.zshrc, after compinit    source <(loopyard completions zsh)
  ~/.config/fish/config.fish  loopyard completions fish | source";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self) -> anyhow::Result<Exit> {
        // The generator panics if it cannot write, as when a pipe is closed.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "loopyard", &mut script);
        terminal::print(&String::from_utf8(script)?)?;
        Ok(Exit::Done)
    }
}
