//! Runs the builder's plans. What an earlier build ran is taken as it came out, so that nothing is paid for
//! twice, and no rejected control point gets a second try.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_api::TrialFilter;
use loopyard_core::{Cell, Grid, Phase, Plan, Row, Subject, SweepStatus, TrialId, text};
use loopyard_store::Blobs;

use super::Builder;
use crate::terminal::say;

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

impl Builder<'_> {
    /// Gets a plan's results, running the part that has none. If that stops short, this says how to go on,
    /// and gives nothing.
    pub(super) async fn run(&mut self, mut plan: Plan, blobs: Blobs) -> anyhow::Result<Option<Results>> {
        let (wanted, name) = (identities(&plan), plan.name.clone());
        let mut earlier = self.earlier(&name).await?;
        let mut used = earlier.sweeps_behind(&wanted);
        for sweep in &used {
            say(format!("Taking what {name} ({}) has already run.", sweep.id));
            self.account_for(sweep);
        }

        let is_done = |index: usize| wanted[index].iter().all(|identity| earlier.rows.contains_key(identity));
        plan.questions =
            (0..).zip(plan.questions).filter(|(index, _)| !is_done(*index)).map(|it| it.1).collect();
        plan.forks = (0..).zip(plan.forks).filter(|(index, _)| !is_done(*index)).map(|it| it.1).collect();

        if !plan.questions.is_empty() || !plan.forks.is_empty() {
            let (driver, started) =
                self.recording.launch(self.place, plan, blobs, self.left)?.start(self.place).await?;
            let status = driver.see_through(started, async |_, status| Ok(status)).await?;
            self.account_for(&status);
            used.push(status);
            earlier = self.earlier(&name).await?;
        }

        let is_wanting =
            |it: &&SweepStatus| !it.phase.is_over() || (it.ungraded > 0 && !self.flags.skip_ungraded);
        if let Some(status) = used.iter().find(is_wanting) {
            Self::explain(status);
            return Ok(None);
        }
        let results = wanted
            .iter()
            .map(|each| each.iter().map(|identity| earlier.rows.get(identity).cloned()).collect());
        results
            .collect::<Option<_>>()
            .map(Some)
            .ok_or_else(|| anyhow::anyhow!("{name} lacks a trial that it was to run"))
    }

    async fn earlier(&self, name: &str) -> anyhow::Result<Earlier> {
        let (client, mut earlier) = (&self.recording.reader.client, Earlier::default());

        // The latest is listed first, so where a trial was run twice, its first result is what stays.
        for sweep in client.list().await?.into_iter().filter(|it| it.name == name && it.phase.is_over()) {
            for row in client.trials(&sweep.id.to_string(), TrialFilter::default()).await? {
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

    fn explain(SweepStatus { id, phase, trials, graded, budget, .. }: &SweepStatus) {
        let next = match phase {
            Phase::Finished | Phase::Cancelled => format!(
                "`loopyard trials {id} --stop error` shows why. After `loopyard retry {id}`, this same command goes on.\n  \
                 Or add --skip-ungraded, or if a provider refuses the field `seed`, --no-send-seed."
            ),
            Phase::Paused if budget.is_some() => {
                "Run this same command with a higher --budget-usd to go on.".into()
            }
            Phase::Blocked => "Fix the provider, and run this same command to go on.".into(),
            Phase::Paused | Phase::Review | Phase::Running | Phase::Interrupted => {
                "Run this same command to go on.".into()
            }
        };
        say(format!(
            "No verdict for {} of {}, so no file was written.\n  {next}",
            trials - graded,
            text::count(*trials, "trial")
        ));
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
