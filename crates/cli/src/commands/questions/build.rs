//! `loopyard questions build`: two sweeps, with the builder's steps around them.
//!
//! Each step follows from the flags and from what is recorded, so the same command goes on where it stopped.

mod candidates;
mod sweeps;

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{ArgGroup, Args};
use loopyard_core::{Arm, Grid, InputError, Letter, Model, Money, Row, TrialId, text};
use loopyard_looparena::questions::{
    Entry, Manifest,
    build::{Frozen, Reason, Replay, leak_in, plan_seeds},
};
use loopyard_plan::{Forker, Variation};
use loopyard_store::{Blobs, ObjectBlobs};

use super::layout;
use crate::{
    args::Place,
    commands::fork::note_unseeded,
    exit::Exit,
    recording::{FollowUpFlags, Recording},
    terminal::Form,
    values,
};

#[derive(Args)]
#[command(group = ArgGroup::new("others").required(true))]
pub(crate) struct Build {
    /// A sweep with arms of the loop `controlled`
    sweep: String,
    /// Have this model draft three more contracts for each control point
    #[arg(long, value_name = "MODEL", group = "others")]
    drafter: Option<String>,
    /// Read the control points and contracts from this file instead. Each line is {"trial", "round", "contracts": [three]}
    #[arg(long, value_name = "FILE", group = "others")]
    candidates: Option<PathBuf>,
    /// How many control points to sample. Each costs eight replays
    #[arg(long, default_value = "20", value_name = "N", conflicts_with = "candidates", value_parser = values::count::<NonZeroUsize>)]
    points: NonZeroUsize,
    /// The file to write. Its manifest goes beside it
    #[arg(long, default_value = "questions.jsonl", value_name = "FILE")]
    out: PathBuf,
    /// The seed S for sampling and ordering. The two replays of each contract use S + 1000000 and S + 2000000 [default: the sweep's]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Do not send the replays' seeds to models. Use this if a provider rejects the `seed` field
    #[arg(long)]
    no_send_seed: bool,
    /// The controller model for the later rounds of every replay [default: each trial's own]
    #[arg(long, value_name = "MODEL")]
    controller: Option<String>,
    /// Reject a control point whose draft or replay has no verdict, instead of waiting for a retry
    #[arg(long)]
    skip_ungraded: bool,
    #[command(flatten)]
    sequel: FollowUpFlags,
    #[command(flatten)]
    form: Form,
}

/// One run of the builder.
struct Builder<'a> {
    flags: &'a Build,
    place: &'a Place,
    recording: Recording,
    seed: u64,
    manifest: Manifest,
    /// What its sweeps have been billed.
    billed: Money,
    /// What is left of its budget.
    left: Option<Money>,
}

impl Build {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        if let Some(taken) =
            [self.out.clone(), Manifest::path_for(&self.out)].iter().find(|path| path.exists())
        {
            return Err(InputError::of(taken, "this is already there")
                .help("Give --out another name.")
                .into());
        }
        let recording = Recording::open(place, &self.sweep, &self.sequel).await?;
        if !recording.status.phase.is_over() {
            let refusal = InputError::new(format!("the sweep {} is not over", recording.status.id));
            return Err(refusal
                .help("Let it finish, or cancel it, so that the sample cannot change.")
                .into());
        }
        let controller =
            self.controller.as_ref().map(|name| recording.model("controller", name)).transpose()?;

        let seed = self.seed.unwrap_or(recording.plan.seed);
        let manifest = Manifest::new(recording.status.id, plan_seeds(seed), !self.no_send_seed);
        let mut builder = Builder {
            flags: &self,
            place,
            recording,
            seed,
            manifest,
            billed: Money::ZERO,
            left: self.sequel.budget_usd,
        };

        let Some(frozen) = builder.freeze().await? else { return Ok(Exit::Incomplete) };
        let sealed = builder.without_leaks(frozen).await?;
        let Some(entries) = builder.replay(&sealed, controller).await? else { return Ok(Exit::Incomplete) };
        builder.write(&entries)
    }
}

impl Builder<'_> {
    async fn without_leaks(&mut self, frozen: Vec<Frozen>) -> anyhow::Result<Vec<Frozen>> {
        let Recording { plan, reader, .. } = &self.recording;
        let (grid, mut sealed) = (Grid::new(plan), Vec::new());

        for question in frozen {
            let point = question.recorded.point;
            let task = grid.cell(point.trial.index).subject.task().map(|task| &plan.tasks[task]);
            let (_, last) = reader.client.trial(&point.trial.to_string()).await?;
            let (task, last) =
                task.zip(last).ok_or_else(|| anyhow::anyhow!("{} has no record", point.trial))?;

            match leak_in(&question, task, last, &reader.blobs).await? {
                Some(leak) => self.manifest.funnel.rejected.push(Reason::Leak.of(point, leak)),
                None => sealed.push(question),
            }
        }
        Ok(sealed)
    }

    /// Replays each candidate under both plans, and keeps the questions that have a winner.
    async fn replay(
        &mut self,
        questions: &[Frozen],
        controller: Option<(String, Model)>,
    ) -> anyhow::Result<Option<Vec<Entry>>> {
        if questions.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let source = &self.recording.plan;
        let mut forker = Forker::new(source, format!("{}-replays", source.name), 1);
        for question in questions {
            forker.add(
                question.recorded.point,
                Some(&question.recorded.stage),
                &self.variations(question, controller.as_ref()),
            )?;
        }
        forker.without_grading_rounds();
        let plan = forker.finish()?;
        if !self.flags.no_send_seed {
            note_unseeded(&plan);
        }

        let Some(results) = self.run(plan, Blobs::new(ObjectBlobs::memory())).await? else { return Ok(None) };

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
        Ok(Some(entries))
    }

    /// A question's eight branches: A under both plans, then B, and so on.
    fn variations(&self, question: &Frozen, controller: Option<&(String, Model)>) -> Vec<Variation> {
        let mut all = Vec::new();
        for (letter, (contract, _)) in Letter::ALL.iter().zip(&question.candidates) {
            all.extend(self.manifest.seeds.map(|seed| Variation {
                label: format!("{letter}+seed={seed}"),
                controller: controller.cloned(),
                seed: Some(seed).filter(|_| !self.flags.no_send_seed),
                contract: Some(contract.to_json()),
            }));
        }
        all
    }

    fn write(mut self, entries: &[Entry]) -> anyhow::Result<Exit> {
        let (out, funnel) = (&self.flags.out, &mut self.manifest.funnel);
        funnel.kept = entries.len();
        funnel.rejected.sort_by_key(|rejection| (rejection.reason, rejection.trial, rejection.round));

        let mut conclusion = "No question was kept, so no file was written.".to_owned();
        if !entries.is_empty() {
            loopyard_looparena::questions::write_questions(out, entries, &mut self.manifest)?;
            conclusion = format!(
                "Wrote {} to {}.\nWho wrote each candidate, and how it fared, is in {}.\nSHA-256: {}",
                text::count(entries.len(), "question"),
                out.display(),
                Manifest::path_for(out).display(),
                self.manifest.sha256,
            );
        }
        conclusion += &format!("\nDrafts and replays were billed {}.", self.billed);
        self.flags.form.print(&self.manifest, || layout::funnel(&self.manifest, conclusion))?;
        Ok(Exit::Done)
    }
}

fn replay(trial: TrialId, row: &Row) -> Replay {
    let turns = row.models.get(Arm::AGENT).map_or(0, |agent| agent.turns);
    Replay { trial, success: row.success, rounds: row.rounds.unwrap_or_default(), turns }
}
