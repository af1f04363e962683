//! Chooses one coordinator of several, through a Lease.
//!
//! The Lease only says who should lead. The journal's epochs keep the record sound when two believe that
//! they do. So a leader that cannot reach the API server goes on until it hears of another.

use std::{convert::Infallible, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::ClusterError;

/// A Lease that has not changed for this long is free. It is most of the time that a failover takes.
const TERM: Duration = Duration::from_secs(8);

/// How often the Lease is renewed, or looked at.
const INTERVAL: Duration = Duration::from_secs(1);

/// How long one look, with its write, may take. Two fit in a term.
const TURN_TIMEOUT: Duration = Duration::from_secs(3);

/// Who holds the Lease.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Holder {
    /// Nobody is known to.
    Unknown,
    /// This process.
    Us,
    /// The coordinator at this address.
    Other(String),
}

/// One candidate's part in an election.
pub struct Election {
    leases: Api<Lease>,
    name: String,
    address: String,
    /// The Lease's last version, and when that was first seen. Clocks differ, so only our own is trusted.
    seen: Option<(Option<String>, Instant)>,
}

impl Election {
    /// A candidate for the Lease of this name, in the client's namespace, whom others reach at `address`.
    pub fn new(client: Client, name: &str, address: &str) -> Self {
        Self {
            leases: Api::default_namespaced(client),
            name: name.into(),
            address: address.into(),
            seen: None,
        }
    }

    /// Takes the Lease whenever it is free, keeps it, and tells who holds it.
    pub async fn stand(&mut self, holder: &watch::Sender<Holder>) -> Infallible {
        let mut has_warned = false;
        loop {
            let turn = timeout(TURN_TIMEOUT, self.take_turn()).await;
            match turn.unwrap_or_else(|_| Err(ClusterError::Unreachable("it is too slow".into()))) {
                Ok(now) => {
                    has_warned = false;
                    holder.send_if_modified(|known| std::mem::replace(known, now.clone()) != now);
                }
                // Another candidate wrote first, and the next look shows which.
                Err(error) if error.code() == Some(409) => {}
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!("cannot use the Lease `{}`, and will keep trying: {error}", self.name);
                }
                Err(_) => {}
            }
            sleep(INTERVAL).await;
        }
    }

    async fn take_turn(&mut self) -> Result<Holder, ClusterError> {
        let Some(mut lease) = self.leases.get_opt(&self.name).await? else {
            let mut lease = Lease { spec: Some(self.claim(LeaseSpec::default())), ..Lease::default() };
            lease.metadata.name = Some(self.name.clone());
            self.leases.create(&PostParams::default(), &lease).await?;
            return Ok(Holder::Us);
        };

        let version = lease.metadata.resource_version.clone();
        self.seen = self.seen.take().filter(|(seen, _)| *seen == version);
        let (_, since) = self.seen.get_or_insert((version, Instant::now()));
        let is_fresh = since.elapsed() < TERM;

        let spec = lease.spec.take().unwrap_or_default();
        match &spec.holder_identity {
            Some(other) if is_fresh && !other.is_empty() && *other != self.address => {
                Ok(Holder::Other(other.clone()))
            }
            _ => {
                // The write names the version that was read, so of two candidates one is refused.
                lease.spec = Some(self.claim(spec));
                self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
                Ok(Holder::Us)
            }
        }
    }

    fn claim(&self, spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        let is_new = spec.holder_identity.as_ref() != Some(&self.address);
        LeaseSpec {
            holder_identity: Some(self.address.clone()),
            lease_duration_seconds: Some(TERM.as_secs() as i32),
            acquire_time: if is_new { now.clone() } else { spec.acquire_time },
            renew_time: now,
            lease_transitions: Some(spec.lease_transitions.unwrap_or(0).saturating_add(is_new.into())),
            ..spec
        }
    }

    /// Frees the Lease if it is ours, so that a standby need not wait out the term.
    pub async fn resign(self) {
        let release = async {
            let mut lease = self.leases.get(&self.name).await?;
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.take_if(|holder| *holder == self.address).is_some() {
                self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(TURN_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::info!("the Lease `{}` is left to run out", self.name);
        }
    }
}
