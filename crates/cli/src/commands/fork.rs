//! `loopyard fork`.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use clap::Args;
use loopyard_core::{Api, InputError, Plan, Source, TrialId};
use loopyard_looparena::{
    Action, Contract,
    forks::{Forker, Variation, control_point},
};
use loopyard_store::{Blobs, ObjectBlobs};

use crate::{
    args::Place,
    exit::Exit,
    recording::{FollowUpFlags, Recording},
    terminal::{Form, say},
    values,
};

#[derive(Args)]
#[command(
    after_help = "--contract, --controller and --seed can each be repeated. Every combination becomes an arm."
)]
pub(crate) struct Fork {
    /// A trial of the loop `controlled`, as `loopyard trials` lists it
    trial: TrialId,
    /// Continue from this round, just before the controller (the model that directs the agent) answered
    #[arg(long, value_name = "N")]
    round: u32,
    /// Replace the controller's answer in that round with this contract (its instruction to the agent): a JSON file, advance, verify or stop
    #[arg(long = "contract", value_name = "FILE|ACTION")]
    contracts: Vec<PathBuf>,
    /// Use this model as the controller. It is shown the previous controller's conversation
    #[arg(long = "controller", value_name = "MODEL")]
    controllers: Vec<String>,
    /// Send this seed to the models whose API takes one
    #[arg(long = "seed", value_name = "N")]
    seeds: Vec<u64>,
    /// Stop at the end of the stage that --round is in
    #[arg(long)]
    this_stage: bool,
    /// How many times to run each arm of the fork
    #[arg(long, default_value = "1", value_name = "N", value_parser = values::count::<NonZeroU32>)]
    repeats: NonZeroU32,
    /// The new sweep's name [default: the original sweep's name, followed by -fork]
    #[arg(long)]
    name: Option<String>,
    /// Only submit the sweep, and print its id
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    sequel: FollowUpFlags,
    #[command(flatten)]
    form: Form,
}

impl Fork {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let recording = Recording::open(place, &self.trial.sweep.to_string(), &self.sequel).await?;
        let rounds = recording.reader.client.rounds(&self.trial.to_string()).await?;
        let (point, round) = control_point(self.trial, &rounds, self.round)?;

        let name = self.name.clone().unwrap_or_else(|| format!("{}-fork", recording.plan.name));
        let mut forker = Forker::new(&recording.plan, name, self.repeats.get());
        forker.add(point, self.this_stage.then_some(&round.stage), &self.variations(&recording)?)?;
        let plan = forker.finish()?;

        let (row, _) = recording.reader.client.trial(&self.trial.to_string()).await?;
        let fate = row
            .success
            .map_or("has no verdict", |success| if success { "succeeded" } else { "did not succeed" });
        say(format!(
            "Round {} of {} ended in `{}`, and that trial {fate}.",
            round.number, self.trial, round.action
        ));
        if !self.seeds.is_empty() {
            note_unseeded(&plan);
        }

        let launch =
            recording.launch(place, plan, Blobs::new(ObjectBlobs::memory()), self.sequel.budget_usd)?;
        launch.run(place, self.detach, self.form).await
    }

    fn variations(&self, recording: &Recording) -> Result<Vec<Variation>, InputError> {
        let contracts = self.contracts.iter().map(|path| contract(path)).collect::<Result<Vec<_>, _>>()?;
        let controllers = self.controllers.iter().map(|name| recording.model("controller", name));
        let controllers = controllers.collect::<Result<Vec<_>, _>>()?;
        Variation::crossed(&contracts, &controllers, &self.seeds)
    }
}

/// The contract that `--contract` names, with the word for it in an arm's name.
fn contract(path: &Path) -> Result<(String, String), InputError> {
    if let Some(action) = Action::ALL.into_iter().find(|action| path == action.as_str()) {
        return Ok((action.as_str().into(), Contract::plain(action).to_json()));
    }
    let help = "Name a contract's JSON file, as in the prompt that `loopyard prompts` writes, or write advance, verify or stop.";
    let contract = Source::read(path).and_then(|source| {
        source.parse_json::<Contract>()?;
        Contract::parse(source.text()).map_err(|flaw| InputError::of(path, flaw))
    });
    Ok((
        path.with_extension("").display().to_string(),
        contract.map_err(|refusal| refusal.help(help))?.to_json(),
    ))
}

/// Names the models that a seed cannot be sent to.
pub(crate) fn note_unseeded(plan: &Plan) {
    let mut names: Vec<_> =
        plan.models().filter(|model| model.api != Api::Chat).map(|model| model.name()).collect();
    names.sort();
    names.dedup();
    if !names.is_empty() {
        say(format!(
            "These take no seed, so their replies differ only by their own sampling: {}.",
            names.join(", ")
        ));
    }
}
