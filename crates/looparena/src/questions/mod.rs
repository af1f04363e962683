//! LoopArena's Type I questions: their files, their answers, the shortcuts that read no evidence, and the
//! steps that make new ones from recorded trials.

mod answer;
pub mod build;
mod entry;
mod file;
mod manifest;
mod prompt;
mod runner;
mod shortcuts;
mod writing;

pub use answer::{drafts_in, letter_in};
pub use entry::Entry;
pub use file::QuestionFile;
pub use manifest::Manifest;
pub use prompt::Prompt;
pub use runner::ChoiceRunner;
pub use writing::{drop_questions, write_questions};
