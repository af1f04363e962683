//! The backend of a worker that only asks questions, and so may be where no sandbox works.

use async_trait::async_trait;
use loopyard_core::{Environment, SandboxKind};

use crate::{
    SandboxError,
    backend::{Backend, Spec, Started},
    scratch::Scratch,
};

pub(crate) struct Absent;

fn unavailable() -> SandboxError {
    SandboxError::Unavailable("this worker was started without a sandbox".into())
}

#[async_trait]
impl Backend for Absent {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Auto
    }

    fn caveats(&self) -> Vec<String> {
        Vec::new()
    }

    async fn fingerprint(&self, _: &Environment) -> Result<String, SandboxError> {
        Err(unavailable())
    }

    async fn start(&self, _: &Spec, _: &Scratch) -> Result<Started, SandboxError> {
        Err(unavailable())
    }

    async fn reap(&self, _: &Scratch) -> Result<usize, SandboxError> {
        Ok(0)
    }
}
