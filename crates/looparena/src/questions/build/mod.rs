//! Makes questions from recorded trials: sample, add candidates, freeze, check, replay and judge.
//!
//! Drafts and replays are sweeps. Each step follows from the options and from what is recorded, so a build that is
//! repeated goes on where it stopped.

mod candidates;
mod frozen;
mod funnel;
mod leaks;
mod recorded;
mod replays;
mod server;
mod supplied;
mod sweeps;
mod winner;

use std::path::PathBuf;

use loopyard_core::{Arm, Model, Money, Plan, SweepId};

use self::{
    frozen::{Author, Frozen},
    leaks::leak_in,
    recorded::{Recorded, sample},
    supplied::read_supplied,
};
pub use self::{
    funnel::{Funnel, Reason, Rejection},
    server::{Server, Unfinished},
    winner::{Replay, WINNER_RULE, plan_seeds},
};
use super::{Entry, Manifest};

/// Where each question's three other contracts come from.
pub enum Candidates {
    /// A file, which also names the control points.
    File(PathBuf),
    /// A model.
    Drafted {
        /// That model, with the name that the user knows it by.
        drafter: Box<(String, Model)>,
        /// How many control points to sample.
        points: usize,
    },
}

/// How questions are built.
pub struct Options {
    /// Where the other contracts come from.
    pub candidates: Candidates,
    /// Decides the sample, the order of the candidates, and the seeds of the replays.
    pub seed: u64,
    /// Whether the replays' seeds are sent to the models.
    pub sends_seed: bool,
    /// The controller of every replay's later rounds, in place of each trial's own.
    pub controller: Option<(String, Model)>,
    /// Whether a control point is rejected if its draft or a replay has no verdict.
    pub skip_ungraded: bool,
    /// The most that drafts and replays may cost.
    pub budget: Option<Money>,
    /// Removes what other studies measure from the arm of a replay, which needs only a verdict.
    pub simplify_arm: fn(&mut Arm),
}

/// What a build came to.
pub struct Built {
    /// The questions that were kept.
    pub entries: Vec<Entry>,
    /// How they were made, and why others were rejected.
    pub manifest: Manifest,
    /// What the drafts and replays were billed.
    pub billed: Money,
}

/// One build.
struct Builder<'a, S> {
    server: &'a S,
    options: &'a Options,
    sweep: SweepId,
    plan: &'a Plan,
    manifest: Manifest,
    billed: Money,
    /// What is left of the budget.
    left: Option<Money>,
}

/// Builds questions from a sweep that is over.
pub async fn build(
    server: &impl Server,
    sweep: SweepId,
    plan: &Plan,
    options: &Options,
) -> anyhow::Result<Built> {
    let manifest = Manifest::new(sweep, plan_seeds(options.seed), options.sends_seed);
    let mut builder =
        Builder { server, options, sweep, plan, manifest, billed: Money::ZERO, left: options.budget };

    let frozen = builder.freeze().await?;
    let sealed = builder.without_leaks(frozen).await?;
    let entries = builder.replay(&sealed).await?;

    let Builder { mut manifest, billed, .. } = builder;
    manifest.funnel.kept = entries.len();
    manifest.funnel.rejected.sort_by_key(|rejection| (rejection.reason, rejection.trial, rejection.round));
    Ok(Built { entries, manifest, billed })
}
