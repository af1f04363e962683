//! Runs a SWE-bench instance's script, and judges its log.

use async_trait::async_trait;
use loopyard_core::{Digest, Fault, Grade, TestRun, text};
use loopyard_sandbox::{Output, Sandbox};
use loopyard_tasks::{
    LOG_BYTES,
    verifier::{Verifier, VerifierError, VerifierInput, exit_status},
};

use super::verdict::Expectation;

/// The most that is read of the output, in bytes: half from the start, and half from the end, where the summary is.
const MAX_LOG_BYTES: usize = 64 << 20;

pub(crate) struct LogVerifier {
    /// The blob of what the log must show.
    pub(crate) expectation: Digest,
}

#[async_trait]
impl Verifier for LogVerifier {
    async fn verify(&self, input: &VerifierInput<'_>, sandbox: &mut Sandbox) -> Result<Grade, VerifierError> {
        let &VerifierInput { blobs, script, .. } = input;
        let expectation: Expectation = blobs.get_json(self.expectation).await.map_err(Fault::from)?;
        let Output { exit, text } = script.run(sandbox, blobs, MAX_LOG_BYTES).await??;
        let log = text::abridge(&text, LOG_BYTES).into_owned();
        let exit_status = Some(exit_status(exit, &script.script, &log)?);

        let judgement = expectation.judge(&text);
        let run = TestRun { exit_status, log, ..judgement.run.clone() };
        Ok(judgement.grade(blobs.put_json(&run).await.map_err(Fault::from)?))
    }
}
