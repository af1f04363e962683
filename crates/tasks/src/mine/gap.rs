//! The tests that one version of a project passes and an earlier one does not.

use loopyard_core::{Fault, Task, Tree};

use crate::{Site, judge::passing, lab::flaw_of_reference, protect};

pub(super) struct Gap {
    pub(super) required: usize,
    pub(super) tests: Vec<String>,
    /// Why the later version cannot be a solution, if it cannot.
    pub(super) flaw: Option<String>,
    /// Why the earlier one cannot be tested, if it cannot.
    pub(super) trouble_before: Option<String>,
}

impl Gap {
    pub(super) async fn between(
        site: &Site<'_>,
        task: &Task,
        before: &Tree,
        after: &Tree,
    ) -> Result<Self, Fault> {
        let old_code = protect::assemble(task, before, after, &Tree::default()).map_err(Fault::lasting)?;
        let (new, old) = tokio::try_join!(site.run_tests(after), site.run_tests(&old_code))?;

        let required = passing(&new);
        let tests = required.difference(&passing(&old)).map(|id| (*id).to_owned()).collect();
        Ok(Self {
            required: required.len(),
            tests,
            flaw: flaw_of_reference(&new),
            trouble_before: old.trouble,
        })
    }
}
