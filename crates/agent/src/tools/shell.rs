//! The tools `bash` and `run_tests`.

use std::time::Duration;

use loopyard_core::AgentErrorCounts;
use loopyard_sandbox::{Command, Exit, Output, Refused, Sandbox, SandboxError};

use super::OUTPUT_BYTES;

/// The least time that a model can ask for, since a shell must at least start.
const SHORTEST: Duration = Duration::from_millis(100);

pub(super) async fn run(
    sandbox: &mut Sandbox,
    agent_errors: &mut AgentErrorCounts,
    script: &str,
    env: &[(&str, &str)],
    asked: Option<f64>,
    limit: Duration,
) -> Result<Result<String, Refused>, SandboxError> {
    let timeout = clamp(asked, limit);
    let output = sandbox.run(Command { script, timeout, keep: OUTPUT_BYTES, env }).await?;

    Ok(output.map(|Output { exit, text }| {
        agent_errors.timeouts += u32::from(matches!(exit, Exit::TimedOut));
        let ending = match exit {
            Exit::Status(status) => format!("[exit status {status}]"),
            Exit::TimedOut => format!("[timed out after {timeout:.1?}, and was killed]"),
            Exit::Interrupted => {
                "[interrupted by the harness, through no fault of the command: run it again]".into()
            }
        };
        let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        format!("{text}{separator}{ending}")
    }))
}

/// Models write 0 or -1 for "no limit", which is the same as asking for too much.
fn clamp(asked: Option<f64>, limit: Duration) -> Duration {
    let asked =
        asked.filter(|seconds| *seconds > 0.0).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    asked.map_or(limit, |asked| asked.max(SHORTEST).min(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_that_a_model_asks_for_is_clamped() {
        let seconds = |asked| clamp(Some(asked), Duration::from_secs(120)).as_secs_f64();

        assert_eq!([-1.0, 0.0, 1e-9, 5.0, 1e18, 1e300].map(seconds), [120.0, 120.0, 0.1, 5.0, 120.0, 120.0]);
    }
}
