//! Runs a task's test command in a sandbox that has been filled, and reads its results.

use loopyard_core::{TestRun, TestStatus, Tests, text};
use loopyard_sandbox::{Command, Exit, Sandbox, SandboxError};

use crate::{
    environment::task_runtime::LOG_BYTES,
    reports::{self, Report, junit},
};

/// The variable that tells a test command where to write its report, and that place. It is outside the
/// workspace, so nothing that an agent left can be there.
pub const REPORT: (&str, &str) = ("LOOPYARD_JUNIT", "/tmp/loopyard-junit.xml");

/// The id of the one test of a command that reports none.
const WHOLE_COMMAND: &str = "command";

/// Room for some hundred thousand tests with their tracebacks, in bytes.
const MAX_REPORT_BYTES: u64 = 256 << 20;

/// The most that is read of a command's output where that is the report, in bytes.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

pub(super) async fn run_command(sandbox: &mut Sandbox, tests: &Tests) -> Result<TestRun, SandboxError> {
    let keep = if tests.format.is_some() { MAX_OUTPUT_BYTES } else { LOG_BYTES };
    let output =
        sandbox.run(Command { script: &tests.command, timeout: tests.timeout, keep, env: &[REPORT] }).await?;
    let output =
        output.map_err(|refused| SandboxError::Unavailable(format!("the tests cannot start: {refused}")))?;

    let mut run = TestRun::default();
    let report = match (output.exit, tests.format) {
        (Exit::TimedOut | Exit::Interrupted, _) => {
            Err(format!("the tests did not end within {:?}", tests.timeout))
        }
        (Exit::Status(_), Some(format)) => reports::read(format, &output.text),
        (Exit::Status(_), None) if tests.command.contains(REPORT.0) => read_junit(sandbox).await?,
        (Exit::Status(status), None) => {
            let mut report = Report::default();
            report
                .add(WHOLE_COMMAND.into(), if status == 0 { TestStatus::Passed } else { TestStatus::Failed });
            Ok(report)
        }
    };
    match report {
        Ok(report) => report.fill(&mut run),
        Err(trouble) => run.trouble = Some(trouble),
    }
    if let Exit::Status(status) = output.exit {
        run.exit_status = Some(status);
    }
    run.log = match tests.format {
        Some(format) => text::abridge(&reports::readable(format, &output.text), LOG_BYTES).into_owned(),
        None => output.text,
    };
    Ok(run)
}

async fn read_junit(sandbox: &mut Sandbox) -> Result<Result<Report, String>, SandboxError> {
    Ok(match sandbox.read(REPORT.1, MAX_REPORT_BYTES).await? {
        Ok(report) => {
            junit::read(&report).map_err(|error| format!("the test report cannot be read: {error}"))
        }
        Err(refused) => Err(format!("the tests left no report: {refused}")),
    })
}
