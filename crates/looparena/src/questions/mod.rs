//! LoopArena's Type I questions: their files, their answers, the shortcuts that read no evidence, and the
//! steps that make new ones from recorded trials.

mod answer;
pub mod build;
mod file;
mod manifest;
mod prompt;
mod runner;
mod shortcuts;

pub use answer::{drafts_in, letter_in};
pub use file::{Entry, QuestionFile};
pub use manifest::{Manifest, drop_questions, write_questions};
pub use prompt::Prompt;
pub use runner::ChoiceRunner;
