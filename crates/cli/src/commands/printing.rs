//! The flags that say how a comparison or a correlation is printed.

use clap::{Args, ValueEnum};
use loopyard_report::Document;
use serde::Serialize;

use crate::terminal::{self, Form};

/// How a comparison or a correlation is printed.
#[derive(Args)]
pub(super) struct Printing {
    /// How to print it
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    form: Form,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Table,
    Md,
    Json,
    Html,
}

impl Printing {
    pub(super) fn print(
        &self,
        value: &impl Serialize,
        document: Document,
        title: &str,
    ) -> anyhow::Result<()> {
        match self.format {
            Format::Md => Ok(terminal::print(&document.to_markdown())?),
            Format::Html => Ok(terminal::print(&document.to_page(title))?),
            Format::Table | Format::Json => {
                Form { json: self.form.json || self.format == Format::Json }.print(value, || document)
            }
        }
    }
}
