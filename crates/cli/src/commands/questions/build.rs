//! `loopyard questions build`: two sweeps, with the builder's steps around them.
//!
//! Each step follows from the flags and from what is recorded, so the same command goes on where it stopped.

mod candidates;

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf};

use clap::{ArgGroup, Args};
use loopyard_api::TrialFilter;
use loopyard_choice::{
    Entry, Manifest,
    build::{Frozen, Reason, Replay, leak_in, plan_seeds},
};
use loopyard_core::{Grid, Letter, Model, Money, Phase, Plan, Refusal, Row, SweepId, TrialId, text};
use loopyard_plan::{Forker, Variation};
use loopyard_store::{Blobs, ObjectBlobs};

use super::layout;
use crate::{
    args::Place,
    commands::fork::note_unseeded,
    drive,
    exit::Exit,
    recording::{Recording, Sequel},
    terminal::{Form, say},
};

#[derive(Args)]
#[command(group = ArgGroup::new("others").required(true))]
pub(crate) struct Build {
    /// A sweep with arms of the loop `controlled`
    sweep: String,
    /// Have this model draft three more contracts for each control point
    #[arg(long, value_name = "MODEL", group = "others")]
    drafter: Option<String>,
    /// Or take them from lines of {"trial", "round", "contracts": [three]}, which also name the control points
    #[arg(long, value_name = "FILE", group = "others")]
    candidates: Option<PathBuf>,
    /// How many control points to sample. Each costs eight replays
    #[arg(long, default_value = "20", value_name = "N", conflicts_with = "candidates")]
    points: NonZeroUsize,
    /// The file to write. Its manifest goes beside it
    #[arg(long, default_value = "questions.jsonl", value_name = "FILE")]
    out: PathBuf,
    /// The seed S of the sample and the order. The plans' are S + 1000000 and S + 2000000 [default: the sweep's]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Send the plans' seeds to no model, for a provider that refuses the field
    #[arg(long)]
    no_send_seed: bool,
    /// The controller of every replay's later rounds [default: each trial's own]
    #[arg(long, value_name = "MODEL")]
    controller: Option<String>,
    /// Reject a control point whose draft or replay has no verdict, in place of waiting for a retry
    #[arg(long)]
    skip_ungraded: bool,
    #[command(flatten)]
    sequel: Sequel,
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
}

/// A sweep of the builder's that has ended.
struct Ended {
    id: SweepId,
    grid: Grid,
    /// By their index.
    rows: BTreeMap<u64, Row>,
}

impl Build {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        if let Some(taken) =
            [self.out.clone(), Manifest::path_for(&self.out)].iter().find(|path| path.exists())
        {
            return Err(Refusal::of(taken, "this is already there").help("Give --out another name.").into());
        }
        let recording = Recording::open(place, &self.sweep, &self.sequel).await?;
        if !recording.status.phase.is_over() {
            let refusal = Refusal::new(format!("the sweep {} is not over", recording.status.id));
            return Err(refusal
                .help("Let it finish, or cancel it, so that the sample cannot change.")
                .into());
        }
        let controller =
            self.controller.as_ref().map(|name| recording.model("controller", name)).transpose()?;

        let seed = self.seed.unwrap_or(recording.plan.seed);
        let manifest = Manifest::new(recording.status.id, plan_seeds(seed));
        let mut builder = Builder { flags: &self, place, recording, seed, manifest, billed: Money::ZERO };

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
            forker.add(question.recorded.point, &self.variations(question, controller.as_ref()))?;
        }
        forker.without_grading_rounds();
        let plan = forker.finish()?;
        if !self.flags.no_send_seed {
            note_unseeded(&plan);
        }

        let forks = plan.forks.clone();
        let Some(ended) = self.run(plan, Blobs::new(ObjectBlobs::memory())).await? else { return Ok(None) };
        self.manifest.replays = Some(ended.id);

        let mut entries = Vec::new();
        for ((heat, question), fork) in (0..).zip(questions).zip(forks) {
            let replay =
                |branch: usize| ended.replay(ended.grid.index(heat, fork.branches[branch].arm as usize));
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

    /// Sees a plan to its end, unless a sweep of it has ended already: nothing is paid for, or tried, twice.
    /// If it stops short, this says how to go on, and gives nothing.
    async fn run(&mut self, plan: Plan, blobs: Blobs) -> anyhow::Result<Option<Ended>> {
        let (client, grid) = (self.recording.reader.client.clone(), Grid::new(&plan));
        let mut earlier = None;
        for sweep in client.list().await?.into_iter().filter(|it| it.name == plan.name && it.phase.is_over())
        {
            let stored = client.plan(&sweep.id.to_string()).await?;
            if earlier.is_none() && plan.differences(&stored).is_empty() {
                say(format!("{} ({}) has already been run.", sweep.name, sweep.id));
                earlier = Some(sweep);
            }
        }

        let status = match earlier {
            Some(status) => status,
            None => {
                let budget = self.flags.sequel.budget_usd.map(|budget| budget - self.billed);
                let (driver, started) =
                    self.recording.launch(self.place, plan, blobs, budget)?.start(self.place).await?;
                driver.see_through(started, async |_, status| Ok(status)).await?
            }
        };
        self.billed += status.billed;

        let (id, is_over) = (status.id, status.phase.is_over());
        if !is_over || (status.ungraded > 0 && !self.flags.skip_ungraded) {
            drive::explain_gap(&status, self.place.server.is_none());
            if is_over || status.phase == Phase::Paused {
                let or_skip = if is_over { " Or add --skip-ungraded." } else { "" };
                say(format!("After that, this same command goes on.{or_skip}"));
            }
            return Ok(None);
        }

        let rows = client.trials(&id.to_string(), TrialFilter::default()).await?;
        let indexed = |row: Row| Some((row.trial.as_ref()?.parse::<TrialId>().ok()?.index, row));
        Ok(Some(Ended { id, grid, rows: rows.into_iter().filter_map(indexed).collect() }))
    }

    fn write(mut self, entries: &[Entry]) -> anyhow::Result<Exit> {
        let (out, funnel) = (&self.flags.out, &mut self.manifest.funnel);
        funnel.kept = entries.len();
        funnel.rejected.sort_by_key(|rejection| (rejection.reason, rejection.trial, rejection.round));

        let mut conclusion = "No question was kept, so no file was written.".to_owned();
        if !entries.is_empty() {
            loopyard_choice::write_questions(out, entries, &mut self.manifest)?;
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

impl Ended {
    fn replay(&self, index: u64) -> Replay {
        let row = self.rows.get(&index);
        Replay {
            trial: TrialId { sweep: self.id, index },
            success: row.and_then(|row| row.success),
            rounds: row.and_then(|row| row.rounds).unwrap_or_default(),
            turns: row.and_then(|row| row.models.get("agent")).map_or(0, |agent| agent.turns),
        }
    }
}
