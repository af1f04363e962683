//! Where the pages get what they show, and whom they show it to.

use std::{ops::Deref, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use loopyard_api::{Client, Fleet};
use loopyard_core::{Activity, Row, TrialId, TrialPhase};
use loopyard_store::Blobs;
use tokio::time::timeout;
use tonic::Status;

use crate::{steering::Steer, visitor::Visitor};

/// A leader that is suspended must not hold up a page which the journal alone can make.
const LEADER_PATIENCE: Duration = Duration::from_secs(2);

/// What the dashboard reads, and how it makes changes.
#[derive(Clone)]
pub struct Backend {
    /// The coordinator that answers its queries.
    pub client: Client,
    /// That coordinator's blobs.
    pub blobs: Blobs,
    /// If that coordinator only reads: the way to the one that leads its journal, whenever one does.
    pub leader: Option<Client>,
    /// If it only reads: the way to make a change.
    pub steer: Option<Steer>,
}

/// The backend, for one request.
pub(crate) struct Source {
    backend: Backend,
    pub(crate) visitor: Visitor,
}

impl FromRequestParts<Backend> for Source {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, backend: &Backend) -> Result<Self, StatusCode> {
        let visitor = parts.extensions.remove().ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self { backend: backend.clone(), visitor })
    }
}

impl Deref for Source {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.backend
    }
}

impl Source {
    /// A trial and what it is doing. Only a leader hears a running trial's latest turns.
    pub(crate) async fn activity(&self, trial: TrialId) -> Result<(Row, Option<Activity>), Status> {
        let id = trial.to_string();
        let (row, activity) = self.client.activity(&id).await?;
        if activity.as_ref().is_some_and(|activity| activity.phase == TrialPhase::Running)
            && let Some(leader) = &self.leader
            && let Ok(Ok(heard)) = timeout(LEADER_PATIENCE, leader.activity(&id)).await
        {
            return Ok(heard);
        }
        Ok((row, activity))
    }

    /// The workers. Only a leader knows when each was last heard from.
    pub(crate) async fn fleet(&self) -> Result<Fleet, Status> {
        if let Some(leader) = &self.leader
            && let Ok(Ok(fleet)) = timeout(LEADER_PATIENCE, leader.fleet()).await
        {
            return Ok(fleet);
        }
        self.client.fleet().await
    }
}
