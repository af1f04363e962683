//! Results go to standard output, and all else to standard error, above any progress bar.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::LazyLock,
};

use clap::Args;
use indicatif::MultiProgress;
use loopyard_core::text;
use loopyard_report::Document;
use serde::Serialize;

pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Whether results are for a person or a program.
#[derive(Args, Clone, Copy)]
pub(crate) struct Form {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Form {
    pub(crate) fn print(
        self,
        value: &impl Serialize,
        document: impl FnOnce() -> Document,
    ) -> anyhow::Result<()> {
        let width = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        let text =
            if self.json { serde_json::to_string_pretty(value)? + "\n" } else { document().to_text(width) };
        Ok(print(&text)?)
    }
}

/// Prints results.
pub(crate) fn print(text: &str) -> io::Result<()> {
    BARS.suspend(|| io::stdout().write_all(text.as_bytes()))
}

/// Tells the user something that is not a result.
pub(crate) fn say(message: impl Display) {
    // With standard error gone, there is nobody left to tell.
    AboveBars.write_all(format!("{message}\n").as_bytes()).unwrap_or_default();
}

/// Asks the user, and returns the answer trimmed and in lower case, unless their input has ended.
pub(crate) fn ask(question: &str) -> io::Result<Option<String>> {
    AboveBars.write_all(question.as_bytes())?;
    let mut answer = String::new();
    Ok((io::stdin().read_line(&mut answer)? > 0).then(|| answer.trim().to_lowercase()))
}

/// Standard error, as printable text.
pub(crate) struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = text::printable(&String::from_utf8_lossy(bytes));
        BARS.suspend(|| io::stderr().write_all(text.as_bytes())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
