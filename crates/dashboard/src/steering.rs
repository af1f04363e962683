//! The changes that a visitor can ask for, and the calls that make them.

use std::sync::Arc;

use futures::future::BoxFuture;
use loopyard_api::Client;
use loopyard_core::{Money, Review, SweepId, TrialId};
use tonic::Status;

/// Finds a coordinator that can make a change, and has the change [performed](Action::perform) there.
pub type Steer = Arc<dyn Fn(Action) -> BoxFuture<'static, Result<(), Status>> + Send + Sync>;

/// A change that a visitor has asked for, and may make.
#[derive(Debug)]
pub enum Action {
    /// Pause a sweep.
    Pause(SweepId),
    /// Resume one, perhaps with a new budget.
    Resume(SweepId, Option<Money>),
    /// Queue its ungraded trials again.
    Retry(SweepId),
    /// Answer a trial that waits for a review.
    Review {
        /// The trial.
        trial: TrialId,
        /// The answer.
        review: Review,
        /// The name of the record whose edit the reviewer was shown.
        seen: String,
    },
    /// Rule on whether a trial cheated.
    Rule {
        /// The trial.
        trial: TrialId,
        /// Whether it did.
        is_cheat: bool,
        /// The reason.
        why: String,
        /// Who rules.
        user: String,
    },
}

impl Action {
    /// Makes the change.
    pub async fn perform(self, client: &Client) -> Result<(), Status> {
        match self {
            Self::Pause(sweep) => client.pause(&sweep.to_string()).await.map(drop),
            Self::Resume(sweep, budget) => client.resume(&sweep.to_string(), budget, None).await.map(drop),
            Self::Retry(sweep) => client.retry(&sweep.to_string()).await.map(drop),
            Self::Review { trial, review, seen } => {
                client.review(&trial.to_string(), review, &seen).await.map(drop)
            }
            Self::Rule { trial, is_cheat, why, user } => {
                client.rule(&trial.to_string(), is_cheat, &why, &user).await.map(drop)
            }
        }
    }

    /// The page that shows what came of it.
    pub(crate) fn page(&self) -> String {
        match self {
            Self::Pause(sweep) | Self::Resume(sweep, _) | Self::Retry(sweep) => format!("/sweeps/{sweep}"),
            Self::Review { trial, .. } | Self::Rule { trial, .. } => format!("/trials/{trial}"),
        }
    }
}
