//! How a sandbox fails, and whose fault that is.

use std::{fmt::Display, path::Path};

use loopyard_core::{Fault, Halt};
use loopyard_store::BlobError;

/// A sandbox that cannot be used any further.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SandboxError {
    /// This machine cannot run this kind of sandbox. The message says how to fix that.
    #[error("{0}")]
    Unavailable(String),
    /// The infrastructure failed.
    #[error("the sandbox failed while {phase}: {reason}")]
    Lost {
        /// What was being done.
        phase: &'static str,
        /// What went wrong.
        reason: String,
    },
    /// Its machine ran short while a command ran, so that command's result says nothing.
    #[error("{0}")]
    Short(Shortage),
    /// Its files could not be stored, or fetched.
    #[error("{0}")]
    Store(Fault),
    /// The commands that ran in it wrecked it. That is their own failure, and earns no retry.
    #[error("the sandbox was destroyed: {0}")]
    Destroyed(String),
}

/// What a machine ran short of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    /// The kernel killed a process, though its sandbox was within its own limit.
    #[error("the machine ran out of memory, and killed a command that was within its own limit")]
    Memory,
    /// The disk that the sandbox writes to was as good as full.
    #[error("the sandbox's disk is full")]
    Disk {
        /// How much less was free than when the command began, in bytes.
        growth: u64,
    },
}

impl SandboxError {
    pub(crate) fn lost(phase: &'static str, reason: impl Display) -> Self {
        Self::Lost { phase, reason: reason.to_string() }
    }

    /// Converts an error of the worker's own files.
    pub(crate) fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::lost("preparing its files", format!("{}: {error}", path.display()))
    }
}

impl From<SandboxError> for Fault {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Store(fault) => fault,
            SandboxError::Lost { .. } | SandboxError::Short(_) => Self::transient(error),
            SandboxError::Unavailable(_) | SandboxError::Destroyed(_) => Self::permanent(error),
        }
    }
}

impl From<BlobError> for SandboxError {
    fn from(error: BlobError) -> Self {
        Self::Store(error.into())
    }
}

/// Why a request was not carried out, such as a file that does not exist. The sandbox is still sound.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl From<SandboxError> for Halt {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Destroyed(_) => Self::violation(error.to_string()),
            other => Self::Fault(other.into()),
        }
    }
}
