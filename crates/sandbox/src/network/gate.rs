//! Decides which hosts a sandbox and its services may reach, and notes each that they ask for.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use loopyard_core::{Network, Traffic};
use parking_lot::Mutex;

use super::outside::Outside;
use crate::{HttpAnswer, HttpRequest};

/// The hosts of the usual package managers. The worker's own mirrors are added to them.
const PUBLIC_MIRRORS: &str = include_str!("mirrors.txt");

/// Answers the calls that a task's verifier makes to a model.
#[async_trait]
pub trait Judge: Send + Sync {
    /// Answers one request. Its path is the API's own.
    async fn answer(&self, request: HttpRequest) -> HttpAnswer;

    /// Whether a call has gone unanswered, so that what the verifier gave says nothing of the work.
    fn has_failed(&self) -> bool;
}

pub(crate) struct Gate {
    pub(crate) outside: Outside,
    rules: Mutex<Rules>,
    traffic: Arc<Mutex<Traffic>>,
    pub(crate) judge: Option<Arc<dyn Judge>>,
}

struct Rules {
    /// What every program may reach.
    general: Network,
    grant: Option<Grant>,
}

/// The network of one of the task's own scripts. The agent's programs may still be running, and do not have its token.
struct Grant {
    token: String,
    network: Network,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Decision {
    Allowed,
    /// The host is among those that are allowed by name, so it may be the worker's own.
    Listed,
    /// It would be allowed with the token. Some clients send that only when they are asked.
    NeedsToken,
    Refused,
}

impl Gate {
    pub(crate) fn new(
        network: Network,
        mirrors: BTreeSet<String>,
        shares_host_network: bool,
        traffic: Arc<Mutex<Traffic>>,
        judge: Option<Arc<dyn Judge>>,
    ) -> Self {
        let rules = Mutex::new(Rules { general: network, grant: None });
        Self { outside: Outside::new(mirrors, shares_host_network), rules, traffic, judge }
    }

    /// Sets what every program may reach, and ends any grant.
    pub(crate) fn set_general(&self, network: Network) {
        *self.rules.lock() = Rules { general: network, grant: None };
    }

    /// Begins a grant, and returns its token.
    pub(crate) fn grant(&self, network: Network) -> String {
        let token = format!("loopyard-{:032x}", rand::random::<u128>());
        self.rules.lock().grant = Some(Grant { token: token.clone(), network });
        token
    }

    pub(crate) fn end_grant(&self) {
        self.rules.lock().grant = None;
    }

    pub(crate) fn is_token(&self, token: &str) -> bool {
        self.rules.lock().grant.as_ref().is_some_and(|grant| grant.token == token)
    }

    /// During a grant, a program without its token reaches only what both networks allow.
    pub(crate) fn decide(&self, host: &str, token: Option<&str>) -> Decision {
        let Rules { general, grant } = &*self.rules.lock();
        let Some(grant) = grant else { return self.under(general, host) };
        match (self.under(&grant.network, host), self.under(general, host)) {
            (granted, _) if granted == Decision::Refused || token == Some(&grant.token) => granted,
            (_, Decision::Refused) if token.is_none() => Decision::NeedsToken,
            (_, usual) => usual,
        }
    }

    fn under(&self, network: &Network, host: &str) -> Decision {
        let is_listed = match network {
            Network::Off => false,
            Network::Mirrors => {
                self.outside.is_mirror(host)
                    || PUBLIC_MIRRORS.lines().any(|entry| Network::covers(entry, host))
            }
            Network::Allowlist { hosts } => hosts.iter().any(|entry| Network::covers(entry, host)),
            Network::Public => return Decision::Allowed,
        };
        if is_listed { Decision::Listed } else { Decision::Refused }
    }

    pub(crate) fn note(&self, host: &str, is_allowed: bool) {
        self.traffic.lock().note(host, is_allowed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gate(network: Network) -> Gate {
        Gate::new(network, ["mirror.example".to_owned()].into(), false, Arc::default(), None)
    }

    #[test]
    fn the_mirrors_are_the_usual_ones_and_the_workers_own() {
        let gate = gate(Network::Mirrors);

        let decisions = ["pypi.org", "mirror.example", "github.com"].map(|host| gate.decide(host, None));

        assert_eq!(decisions, [Decision::Listed, Decision::Listed, Decision::Refused]);
    }

    #[test]
    fn a_grant_widens_the_network_only_for_its_token_and_narrows_it_for_all() {
        let gate = gate(Network::Mirrors);

        let token = gate.grant(Network::Public);
        let widened = [Some(&*token), Some("guess"), None].map(|token| gate.decide("github.com", token));
        assert_eq!(widened, [Decision::Allowed, Decision::Refused, Decision::NeedsToken]);

        gate.grant(Network::Off);
        assert_eq!(gate.decide("pypi.org", None), Decision::Refused);

        gate.end_grant();
        assert_eq!(gate.decide("github.com", Some(&token)), Decision::Refused);
    }
}
