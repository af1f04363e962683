//! Drops the questions that leak their answer, and replays the candidates of the others.

use loopyard_core::{Arm, Grid, Letter, Row, TrialId};
use loopyard_store::{Blobs, ObjectBlobs};

use super::{Builder, Frozen, Reason, Replay, Server, leak_in};
use crate::{
    forks::{Forker, Variation},
    questions::Entry,
};

impl<S: Server> Builder<'_, S> {
    pub(super) async fn without_leaks(&mut self, frozen: Vec<Frozen>) -> anyhow::Result<Vec<Frozen>> {
        let plan = self.plan;
        let (grid, mut sealed) = (Grid::new(plan), Vec::new());

        for question in frozen {
            let point = question.recorded.point;
            let task = grid.cell(point.trial.index).subject.task().map(|task| &plan.tasks[task]);
            let last = self.server.record(point.trial).await?;
            let (task, last) =
                task.zip(last).ok_or_else(|| anyhow::anyhow!("{} has no record", point.trial))?;

            match leak_in(&question, task, last, self.server.blobs()).await? {
                Some(leak) => self.manifest.funnel.rejected.push(Reason::Leak.of(point, leak)),
                None => sealed.push(question),
            }
        }
        Ok(sealed)
    }

    /// Replays each candidate under both plans, and keeps the questions that have a winner.
    pub(super) async fn replay(&mut self, questions: &[Frozen]) -> anyhow::Result<Vec<Entry>> {
        if questions.is_empty() {
            return Ok(Vec::new());
        }
        let source = self.plan;
        let mut forker = Forker::new(source, format!("{}-replays", source.name), 1);
        for question in questions {
            forker.add(
                question.recorded.point,
                Some(&question.recorded.stage),
                &self.variations(question),
            )?;
        }
        forker.without_measurements(self.options.simplify_arm);
        let plan = forker.finish()?;

        let results = self.run(plan, Blobs::new(ObjectBlobs::memory())).await?;

        let mut entries = Vec::new();
        for (question, branches) in questions.iter().zip(results) {
            let replay = |branch: usize| replay(branches[branch].0, &branches[branch].1);
            match question.judge(std::array::from_fn(|letter| [replay(2 * letter), replay(2 * letter + 1)])) {
                Ok((entry, provenance)) => {
                    self.manifest.questions.insert(entry.id.clone(), provenance);
                    entries.push(entry);
                }
                Err(rejection) => self.manifest.funnel.rejected.push(rejection),
            }
        }
        Ok(entries)
    }

    /// A question's eight branches: A under both plans, then B, and so on.
    fn variations(&self, question: &Frozen) -> Vec<Variation> {
        let mut all = Vec::new();
        for (letter, (contract, _)) in Letter::ALL.iter().zip(&question.candidates) {
            all.extend(self.manifest.seeds.map(|seed| Variation {
                label: format!("{letter}+seed={seed}"),
                controller: self.options.controller.clone(),
                seed: Some(seed).filter(|_| self.options.sends_seed),
                contract: Some(contract.to_json()),
            }));
        }
        all
    }
}

fn replay(trial: TrialId, row: &Row) -> Replay {
    let turns = row.models.get(Arm::AGENT).map_or(0, |agent| agent.turns);
    Replay { trial, success: row.success, rounds: row.rounds.unwrap_or_default(), turns }
}
