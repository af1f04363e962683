//! The tests that one version of a project passes and an earlier one does not.

use std::sync::Arc;

use loopyard_core::{Fault, StoredTree};
use loopyard_tasks::{
    PreparedTask,
    grading::{Control, source_tests::own_name},
};

use super::symbols;

#[derive(Default)]
pub(super) struct Gap {
    pub(super) required: usize,
    pub(super) tests: Vec<String>,
    /// Those of them that an instruction lists.
    pub(super) listed: Vec<String>,
    /// The names that those tests use, and that the earlier version lacks, each with the file that has it.
    pub(super) symbols: Vec<(String, String)>,
    /// Why the later version cannot be a solution, if it cannot.
    pub(super) flaw: Option<String>,
    /// Why the earlier one cannot be tested, if it cannot.
    pub(super) trouble_before: Option<String>,
}

impl Gap {
    /// These runs count as the controls of a stage that is then made of the two versions.
    pub(super) async fn between(
        prepared_task: &PreparedTask<'_>,
        before: &Arc<StoredTree>,
        after: &Arc<StoredTree>,
    ) -> Result<Self, Fault> {
        let mut grader = prepared_task.grader_between(Arc::clone(before), Arc::clone(after)).await?;
        let runs = async {
            tokio::try_join!(grader.control_runs(Control::Solution, 1), grader.idle_run(Control::TrialStart))
        };
        let (solved, idle) = Box::pin(runs).await?;

        let flaw = grader.require(&solved, Some(&idle)).await?.err();
        let Some(required) = &grader.required else { return Ok(Self { flaw, ..Self::default() }) };
        let idle = grader.interpret(idle);
        let tests = Vec::from_iter(required.failing_in(&idle));

        // A new test that does not compile takes the old ones beside it down too, and those say nothing of the work.
        let old_names = symbols::in_old_tests(&prepared_task.runtime.blobs, &grader.protection).await?;
        let is_telling = |id: &&String| idle.tests.contains_key(*id) || !old_names.contains(own_name(id));
        let telling = Vec::from_iter(tests.iter().filter(is_telling).cloned());

        Ok(Self {
            required: required.run.passed_ids().len(),
            listed: if telling.is_empty() { tests.clone() } else { telling },
            tests,
            symbols: symbols::new_in_tests(&prepared_task.runtime.blobs, &grader.protection).await?,
            flaw,
            // New tests may keep the old code from compiling, and then it has no report.
            trouble_before: idle.trouble.filter(|_| idle.exit_status.is_none()),
        })
    }
}
