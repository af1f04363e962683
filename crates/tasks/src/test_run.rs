//! Runs a task's tests on some work, in a fresh sandbox, and grades that work.

use loopyard_core::{Course, Digest, Fault, Grade, TestRun, TestStatus, Tree};
use loopyard_sandbox::{Command, Exit, Purpose, Sandbox, SandboxError};

use crate::{Site, judge, junit, lab::LOG_BYTES, protect};

/// The variable that tells a test command where to write its report, and that place. It is outside the
/// workspace, so nothing that an agent left can be there.
pub const REPORT: (&str, &str) = ("LOOPYARD_JUNIT", "/tmp/loopyard-junit.xml");

/// The id of the one test of a command that writes no report.
const WHOLE_COMMAND: &str = "command";

/// Room for some hundred thousand tests with their tracebacks, in bytes.
const MAX_REPORT_BYTES: u64 = 256 << 20;

impl Site<'_> {
    /// Grades `work` for one stage of a course, against the stored run of its solution, if it has one.
    /// `before` is the workspace as the work began.
    #[tracing::instrument(skip_all)]
    pub async fn grade(
        &self,
        course: Course<'_>,
        index: usize,
        reference: Option<Digest>,
        before: &Tree,
        work: &Tree,
    ) -> Result<Grade, Fault> {
        let reference = match reference {
            Some(stored) => Some(self.lab.blobs.get_json(stored).await?),
            None => None,
        };
        let (run, graded) = self.test(course, index, work).await?;
        let stored = self.lab.blobs.put_json(&run).await?;
        let tampered = protect::tampered(before, work, &graded);
        Ok(judge::judge(&run, stored, reference.as_ref(), self.task.tests.policy, tampered))
    }

    /// Runs one stage's tests on `work`, and returns the tree that they really ran on too.
    pub(crate) async fn test(
        &self,
        course: Course<'_>,
        index: usize,
        work: &Tree,
    ) -> Result<(TestRun, Tree), Fault> {
        let trusted = self.lab.tree(course.trusted(index)).await?;
        let grading = self.lab.tree(course.stages[index].grading).await?;
        let graded = protect::assemble(self.task, work, &trusted, &grading).map_err(Fault::lasting)?;
        Ok((self.run_tests(&graded).await?, graded))
    }

    /// Runs the test command on a tree, in a fresh sandbox.
    pub(crate) async fn run_tests(&self, tree: &Tree) -> Result<TestRun, Fault> {
        let _turn = self.lab.graders.acquire().await.map_err(Fault::passing)?;
        let mut sandbox = self.open(&self.task.environment, Purpose::Work(self.env())).await?;
        sandbox.apply(&tree.to_changes()).await?;

        let ran = self.run_command(&mut sandbox).await;
        self.lab.require_room()?;
        match ran {
            Err(SandboxError::Destroyed(cause)) => Ok(TestRun {
                trouble: Some(format!("the tests destroyed their sandbox: {cause}")),
                ..TestRun::default()
            }),
            other => Ok(other?),
        }
    }

    async fn run_command(&self, sandbox: &mut Sandbox) -> Result<TestRun, SandboxError> {
        let tests = &self.task.tests;
        let command =
            Command { script: &tests.command, timeout: tests.timeout, keep: LOG_BYTES, env: &[REPORT] };
        let output = sandbox.run(command).await?;
        let output = output
            .map_err(|refused| SandboxError::Unavailable(format!("the tests cannot start: {refused}")))?;

        let mut run = TestRun { log: output.text, ..TestRun::default() };
        let Exit::Status(status) = output.exit else {
            return Ok(TestRun {
                trouble: Some(format!("the tests did not end within {:?}", tests.timeout)),
                ..run
            });
        };
        run.exit_status = Some(status);

        if !tests.command.contains(REPORT.0) {
            run.tests.insert(
                WHOLE_COMMAND.into(),
                if status == 0 { TestStatus::Passed } else { TestStatus::Failed },
            );
            return Ok(run);
        }
        match sandbox.read(REPORT.1, MAX_REPORT_BYTES).await?.map(|report| junit::read(&report)) {
            Ok(Ok(report)) => {
                (run.tests, run.categories, run.details) = (report.tests, report.categories, report.details)
            }
            Ok(Err(error)) => run.trouble = Some(format!("the test report cannot be read: {error}")),
            Err(refused) => run.trouble = Some(format!("the tests left no report: {refused}")),
        }
        Ok(run)
    }
}
