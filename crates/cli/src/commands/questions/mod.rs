//! `loopyard questions`.

mod build;
mod layout;

use std::path::PathBuf;

use clap::Subcommand;
use loopyard_core::text;
use loopyard_looparena::questions::QuestionFile;
use serde_json::json;

use crate::{args::Place, exit::Exit, terminal::Form};

#[derive(Subcommand)]
pub(crate) enum Questions {
    /// Make `choice` questions by replaying a sweep's trials from control points (just before the controller answers) with other answers
    Build(Box<build::Build>),
    /// Check a file of questions, and print its hash and the scores of simple guessing heuristics
    Check {
        /// A file of questions
        file: PathBuf,
        #[command(flatten)]
        form: Form,
    },
    /// Remove questions from a file that `questions build` made. Questions can be removed, but not edited
    Drop {
        /// A file of questions
        file: PathBuf,
        /// The questions' ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// The reason for removing them, which is recorded in the manifest
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        form: Form,
    },
}

impl Questions {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        match self {
            Self::Build(build) => return build.run(place).await,
            Self::Check { file, form } => {
                let summary = layout::Summary::of(&QuestionFile::read(&file)?)?;
                form.print(&summary, || summary.document())?;
            }
            Self::Drop { file, ids, reason, form } => {
                let (left, manifest) = loopyard_looparena::questions::drop_questions(&file, &ids, &reason)?;
                let words = format!("{} now holds {}.", file.display(), text::count(left, "question"));
                let summary = json!({"file": file, "questions": left, "sha256": manifest.sha256});
                form.print(&summary, || layout::with_hash(words, manifest.sha256))?;
            }
        }
        Ok(Exit::Done)
    }
}
