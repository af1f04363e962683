//! Runs the builder's plans. What an earlier build ran is taken as it came out, so that nothing is paid for
//! twice, and no rejected control point gets a second try.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Cell, Grid, Plan, Row, Subject, SweepStatus, TrialId};
use loopyard_store::Blobs;

use super::{Builder, Server, Unfinished};

/// What makes two trials of different sweeps the same: their key, arm and task.
type Identity = (String, String, String);

/// For each of a plan's questions or forks, the result of each of its arms or branches.
type Results = Vec<Vec<(TrialId, Row)>>;

/// The sweeps of one name that are over, and their results.
#[derive(Default)]
struct Earlier {
    sweeps: Vec<SweepStatus>,
    rows: BTreeMap<Identity, (TrialId, Row)>,
}

impl<S: Server> Builder<'_, S> {
    /// Gets a plan's results, running the part that has none. If that stops short, the error is [`Unfinished`].
    pub(super) async fn run(&mut self, mut plan: Plan, blobs: Blobs) -> anyhow::Result<Results> {
        let (wanted, name) = (identities(&plan), plan.name.clone());
        let mut earlier = self.earlier(&name).await?;
        let mut used = earlier.sweeps_behind(&wanted);
        for sweep in &used {
            self.server.note_reuse(sweep);
            self.account_for(sweep);
        }

        let is_done = |index: usize| wanted[index].iter().all(|identity| earlier.rows.contains_key(identity));
        plan.questions =
            (0..).zip(plan.questions).filter(|(index, _)| !is_done(*index)).map(|it| it.1).collect();
        plan.forks = (0..).zip(plan.forks).filter(|(index, _)| !is_done(*index)).map(|it| it.1).collect();

        if !plan.questions.is_empty() || !plan.forks.is_empty() {
            let status = self.server.run(plan, blobs, self.left).await?;
            self.account_for(&status);
            used.push(status);
            earlier = self.earlier(&name).await?;
        }

        let is_wanting =
            |it: &&SweepStatus| !it.phase.is_over() || (it.ungraded > 0 && !self.options.skip_ungraded);
        if let Some(status) = used.iter().find(is_wanting) {
            return Err(Unfinished(status.clone()).into());
        }
        let results = wanted
            .iter()
            .map(|each| each.iter().map(|identity| earlier.rows.get(identity).cloned()).collect());
        results
            .collect::<Option<_>>()
            .ok_or_else(|| anyhow::anyhow!("{name} lacks a trial that it was to run"))
    }

    async fn earlier(&self, name: &str) -> anyhow::Result<Earlier> {
        let mut earlier = Earlier::default();

        // The latest is listed first, so where a trial was run twice, its first result is what stays.
        for sweep in
            self.server.sweeps().await?.into_iter().filter(|it| it.name == name && it.phase.is_over())
        {
            for row in self.server.rows(sweep.id).await? {
                let identity = (row.trial_key.clone().unwrap_or_default(), row.arm.clone(), row.task.clone());
                earlier.rows.insert(identity, (row.trial.clone().unwrap_or_default().parse()?, row));
            }
            earlier.sweeps.push(sweep);
        }
        Ok(earlier)
    }

    /// A flag that is left off the second time must not lift a cap, so a sweep's own budget then carries over.
    fn account_for(&mut self, sweep: &SweepStatus) {
        self.billed += sweep.billed;
        self.left = self.left.or(sweep.budget).map(|left| left - sweep.charged);
    }
}

impl Earlier {
    /// The sweeps that some of the wanted results are from, the first first.
    fn sweeps_behind(&self, wanted: &[Vec<Identity>]) -> Vec<SweepStatus> {
        let found = wanted.iter().flatten().filter_map(|identity| self.rows.get(identity));
        let ids: BTreeSet<_> = found.map(|(trial, _)| trial.sweep).collect();
        self.sweeps.iter().rev().filter(|sweep| ids.contains(&sweep.id)).cloned().collect()
    }
}

/// The trials of a plan of one repeat, laid out as [`Results`] are.
fn identities(plan: &Plan) -> Vec<Vec<Identity>> {
    let grid = Grid::new(plan);
    let identity = |cell: Cell| {
        (
            plan.trial_key(cell).to_string(),
            plan.arms[cell.arm].name.clone(),
            plan.id_of(cell.subject).to_owned(),
        )
    };

    let mut all = vec![Vec::new(); plan.questions.len() + plan.forks.len()];
    for cell in (0..grid.blocks()).map(|block| grid.cell(grid.index(block, 0))) {
        match cell.subject {
            Subject::Question(index) => all[index] = vec![identity(cell)],
            Subject::Fork { fork, .. } => {
                let arms = plan.forks[fork].branches.iter().map(|branch| branch.arm as usize);
                all[fork] = arms.map(|arm| identity(Cell { arm, ..cell })).collect();
            }
            Subject::Task(_) => {}
        }
    }
    all
}
