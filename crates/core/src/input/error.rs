//! Bad input, told so that the user can find and fix it.

use std::{fmt, path::Path};

use crate::text;

/// The longest excerpt of a user's line that is shown, in bytes.
const EXCERPT_BYTES: usize = 200;

/// Input that Loopyard will not act on. Nothing has been run when one is returned.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InputError {
    /// What is wrong.
    pub message: String,
    /// `FILE` or `FILE:LINE`.
    pub place: Option<String>,
    /// The line itself.
    pub excerpt: Option<String>,
    /// How to fix it.
    pub help: Option<String>,
}

impl InputError {
    /// A refusal that names no place.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), place: None, excerpt: None, help: None }
    }

    /// A refusal of a file or folder as a whole.
    pub fn of(path: &Path, message: impl fmt::Display) -> Self {
        Self { place: Some(path.display().to_string()), ..Self::new(message) }
    }

    /// A refusal of one line of a file, counted from 1.
    pub fn at(path: &Path, line: usize, excerpt: &str, message: impl fmt::Display) -> Self {
        Self {
            place: Some(format!("{}:{line}", path.display())),
            excerpt: Some(text::shorten(excerpt.trim(), EXCERPT_BYTES)).filter(|line| !line.is_empty()),
            ..Self::new(message)
        }
    }

    /// Adds the remedy.
    #[must_use]
    pub fn help(self, remedy: impl fmt::Display) -> Self {
        Self { help: Some(remedy.to_string()), ..self }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(formatter, "{place}: ")?;
        }
        formatter.write_str(&self.message)?;
        if let Some(excerpt) = &self.excerpt {
            write!(formatter, "\n    | {excerpt}")?;
        }
        if let Some(help) = &self.help {
            write!(formatter, "\n  help: {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for InputError {}
