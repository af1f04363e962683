//! `loopyard questions build`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{ArgGroup, Args};
use loopyard_api::TrialFilter;
use loopyard_core::{
    Digest, InputError, Money, Phase, Plan, Round, Row, SweepId, SweepStatus, TrialId, text,
};
use loopyard_looparena::questions::{
    Manifest,
    build::{Built, Candidates, Options, Server, Unfinished, build},
    write_questions,
};
use loopyard_store::Blobs;

use super::layout;
use crate::{
    args::Place,
    commands::fork::note_unseeded,
    exit::Exit,
    recording::{FollowUpFlags, Recording},
    terminal::{Form, say},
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

        let server = Coordinator { place, recording: &recording, sends_seed: !self.no_send_seed };
        match build(&server, recording.status.id, &recording.plan, &self.options(&recording)?).await {
            Ok(built) => self.write(built),
            Err(error) => {
                explain(&error.downcast::<Unfinished>()?.0);
                Ok(Exit::Incomplete)
            }
        }
    }

    fn options(&self, recording: &Recording) -> Result<Options, InputError> {
        let controller =
            self.controller.as_ref().map(|name| recording.model("controller", name)).transpose()?;
        let candidates = match &self.candidates {
            Some(file) => Candidates::File(file.clone()),
            None => Candidates::Drafted {
                drafter: recording.model("drafter", self.drafter.as_deref().unwrap_or_default())?.into(),
                points: self.points.get(),
            },
        };
        Ok(Options {
            candidates,
            seed: self.seed.unwrap_or(recording.plan.seed),
            sends_seed: !self.no_send_seed,
            controller,
            skip_ungraded: self.skip_ungraded,
            budget: self.sequel.budget_usd,
            simplify_arm: loopyard_plan::remove_audit,
        })
    }

    fn write(&self, Built { entries, mut manifest, billed }: Built) -> anyhow::Result<Exit> {
        let mut conclusion = "No question was kept, so no file was written.".to_owned();
        if !entries.is_empty() {
            write_questions(&self.out, &entries, &mut manifest)?;
            conclusion = format!(
                "Wrote {} to {}.\nWho wrote each candidate, and how it fared, is in {}.\nSHA-256: {}",
                text::count(entries.len(), "question"),
                self.out.display(),
                Manifest::path_for(&self.out).display(),
                manifest.sha256,
            );
        }
        conclusion += &format!("\nDrafts and replays were billed {billed}.");
        self.form.print(&manifest, || layout::funnel(&manifest, conclusion))?;
        Ok(Exit::Done)
    }
}

/// The server, or the coordinator in this process.
struct Coordinator<'a> {
    place: &'a Place,
    recording: &'a Recording,
    sends_seed: bool,
}

impl Server for Coordinator<'_> {
    fn blobs(&self) -> &Blobs {
        &self.recording.reader.blobs
    }

    async fn sweeps(&self) -> anyhow::Result<Vec<SweepStatus>> {
        Ok(self.recording.reader.client.list().await?)
    }

    async fn rows(&self, sweep: SweepId) -> anyhow::Result<Vec<Row>> {
        Ok(self.recording.reader.client.trials(&sweep.to_string(), TrialFilter::default()).await?)
    }

    async fn rounds(&self, trial: TrialId) -> anyhow::Result<Vec<Round>> {
        Ok(self.recording.reader.client.rounds(&trial.to_string()).await?)
    }

    async fn record(&self, trial: TrialId) -> anyhow::Result<Option<Digest>> {
        Ok(self.recording.reader.client.trial(&trial.to_string()).await?.1)
    }

    async fn run(&self, plan: Plan, blobs: Blobs, budget: Option<Money>) -> anyhow::Result<SweepStatus> {
        if self.sends_seed && !plan.forks.is_empty() {
            note_unseeded(&plan);
        }
        let (driver, started) =
            self.recording.launch(self.place, plan, blobs, budget)?.start(self.place).await?;
        driver.see_through(started, async |_, status| Ok(status)).await
    }

    fn note_reuse(&self, sweep: &SweepStatus) {
        say(format!("Taking what {} ({}) has already run.", sweep.name, sweep.id));
    }
}

/// Says why no file was written, and how to go on.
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
