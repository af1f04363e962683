//! Finds the required tests that can be relied on. One that flickers would pass for a model's regression.

use futures::future::try_join_all;
use loopyard_core::{Fault, Prepared, Setting, Task, TestRun, TestStatus};

use crate::{Lab, lab::flaw_of_reference};

/// How often a solution is run. A test that fails half the time gets through all of them one time in 32.
const RUNS: usize = 5;

impl Lab {
    /// Adds the target of each of these settings to what has been prepared.
    pub async fn with_targets(
        &self,
        task: &Task,
        settings: &[Setting],
        mut prepared: Prepared,
    ) -> Result<Prepared, Fault> {
        let site = self.site(task, &prepared.env).await?;
        for course in settings.iter().filter_map(|setting| Some(task.course(*setting)?.as_one_stage())) {
            let stage = &course.stages[0];
            let Some((solution, first)) = stage.solution.zip(prepared.references.get(&stage.name)) else {
                continue;
            };
            if prepared.targets.contains_key(&stage.name) {
                continue;
            }

            let solution = self.tree(solution).await?;
            let others = try_join_all((1..RUNS).map(|_| site.test(course, 0, &solution))).await?;
            if let Some(flaw) = others.iter().find_map(|(run, _)| flaw_of_reference(run)) {
                return Err(Fault::passing(format!(
                    "run again, the solution of the stage `{}` {flaw}",
                    stage.name
                )));
            }

            let target = steady(self.blobs.get_json(*first).await?, others.iter().map(|(run, _)| run));
            if let Some(flaw) = flaw_of_reference(&target) {
                return Err(Fault::lasting(format!("without the tests that flicker, the solution {flaw}")));
            }
            prepared.targets.insert(stage.name.clone(), self.blobs.put_json(&target).await?);
        }
        Ok(prepared)
    }
}

/// A run, without the tests that passed in only some of it and the others.
fn steady<'a>(mut target: TestRun, others: impl Iterator<Item = &'a TestRun> + Clone) -> TestRun {
    let passes = |run: &TestRun, id: &str| run.tests.get(id) == Some(&TestStatus::Passed);
    let flickers = |id: &&String| others.clone().any(|run| passes(run, id) != passes(&target, id));
    target.set_aside = target.tests.keys().filter(flickers).cloned().collect();

    for id in &target.set_aside {
        target.tests.remove(id);
    }
    target
}
