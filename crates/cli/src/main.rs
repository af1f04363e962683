//! The `loopyard` command.

mod args;
mod commands;
mod connection;
mod drive;
mod exit;
mod home;
mod journal;
mod progress;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let args::Arguments { place, command } = args::Arguments::parse();
    terminal::start_logging(command.is_service());

    let ran = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let ran = runtime.block_on(command.run(&place));
        runtime.shutdown_background();
        ran
    });
    ran.unwrap_or_else(|error| exit::explain(&error)).into()
}
