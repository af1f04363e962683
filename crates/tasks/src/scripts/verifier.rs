//! What a task format provides to grade a stage that brings its own tests.

use async_trait::async_trait;
use loopyard_core::{Fault, Grade, Script, Task};
use loopyard_sandbox::{Exit, Refused, Sandbox, SandboxError, Shortage};
use loopyard_store::Blobs;

use crate::LoadedScript;

/// Where a verifier's files go.
pub const TESTS_FOLDER: &str = "/tests";

/// Where it leaves its reward and its output.
pub const VERIFIER_FOLDER: &str = "/logs/verifier";

/// A task's scripts may write to these as any user.
pub const MAKE_LOG_FOLDERS: &str = "mkdir -p /logs/verifier /logs/agent /logs/artifacts && chmod 777 /logs/verifier /logs/agent /logs/artifacts";

/// Runs a stage's own tests, and turns what they leave into a grade.
#[async_trait]
pub trait Verifier: Send + Sync {
    /// The sandbox holds the work that is to be graded.
    async fn verify(&self, input: &VerifierInput<'_>, sandbox: &mut Sandbox) -> Result<Grade, VerifierError>;
}

/// What a verifier is given.
pub struct VerifierInput<'a> {
    /// The worker's blobs.
    pub blobs: &'a Blobs,
    /// The task.
    pub task: &'a Task,
    /// The script that runs the tests.
    pub script: &'a LoadedScript,
    /// Whether the image has a [`TESTS_FOLDER`] of its own.
    pub image_has_tests: bool,
    /// Whether the script has graded the solution. If so, the work is to blame for a missing result.
    pub is_proven: bool,
}

/// Why a verifier gave no grade.
pub enum VerifierError {
    /// The work is to blame, and has failed. It holds the reason and the log.
    Failed(String, String),
    /// The sandbox would not run it. Who is to blame depends on whose sandbox that is.
    Refused(Refused),
    /// The machine ran short.
    Short(Shortage),
    /// The infrastructure failed.
    Fault(Fault),
}

impl From<SandboxError> for VerifierError {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Destroyed(_) => Self::Failed(error.to_string(), String::new()),
            SandboxError::Short(shortage) => Self::Short(shortage),
            other => Self::Fault(other.into()),
        }
    }
}

impl From<Fault> for VerifierError {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Refused> for VerifierError {
    fn from(refused: Refused) -> Self {
        Self::Refused(refused)
    }
}

/// The message for a sandbox that would not run a verifier.
pub fn unrunnable(refused: &Refused) -> String {
    format!("the verifier cannot be run: {refused}")
}

/// The exit status of a verifier that ended by itself.
pub fn exit_status(exit: Exit, verifier: &Script, log: &str) -> Result<i32, VerifierError> {
    match exit {
        Exit::Status(status) => Ok(status),
        Exit::TimedOut => Err(VerifierError::Failed(
            format!("the tests did not end within {:?}", verifier.timeout),
            log.into(),
        )),
        Exit::Interrupted => Err(Fault::transient("the tests were interrupted").into()),
    }
}
