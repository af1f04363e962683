//! The queues of calls, which all workers and sweeps share: one for each model, and one for each provider with limits.
//!
//! None of it is journalled. A new leader starts with empty queues, and learns each model's limits again.

mod delay;
mod learner;
mod pace;
mod session;
#[cfg(test)]
mod simulation;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use loopyard_core::{CallEnd, CallReport, Catalog, RateLimits};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

pub(crate) use self::session::serve;

use self::pace::{Pace, Ticket};
use crate::permits::delay::Delay;

/// By the name of a provider, or by `PROVIDER/ID`.
#[derive(Default)]
pub(crate) struct Permits(Mutex<BTreeMap<String, Arc<Mutex<Lane>>>>);

struct Lane {
    pace: Pace,
    /// Only the first looks at the pace. Each of the others is woken when it becomes the first.
    queue: BTreeMap<Turn, Arc<Notify>>,
    arrivals: u64,
}

/// By priority, and then by arrival.
type Turn = (Reverse<i32>, u64);

/// A call's place in a queue, and then its leave to be made. Dropping it gives up either.
struct Permit {
    lane: Arc<Mutex<Lane>>,
    turn: Turn,
    ticket: Option<Ticket>,
    report: CallReport,
    /// Whether its lane is a provider's, which holds only to what was set for it.
    is_shared: bool,
}

impl Permits {
    pub(crate) fn new(catalog: &Catalog) -> Self {
        let providers = catalog.providers.iter().map(|(name, provider)| (name, provider.limits));
        let models = catalog.models.iter().map(|(name, listing)| (name, listing.limits));
        let limited = providers.chain(models).filter(|(_, limits)| limits.are_set());
        Self(Mutex::new(limited.map(|(name, limits)| (name.clone(), Lane::new(limits))).collect()))
    }

    /// Waits for a call's turn at its model, and then at its provider.
    async fn wait(&self, model: &str, tokens: u64, priority: i32) -> Vec<Permit> {
        let (own, shared) = {
            let mut lanes = self.0.lock();
            let shared = model.split_once('/').and_then(|(provider, _)| lanes.get(provider)).cloned();
            (
                Arc::clone(lanes.entry(model.into()).or_insert_with(|| Lane::new(RateLimits::default()))),
                shared,
            )
        };

        let mut permits = vec![Permit::wait(&own, tokens, priority, false).await];
        if let Some(shared) = shared {
            permits.push(Permit::wait(&shared, tokens, priority, true).await);
        }
        permits
    }
}

impl Permit {
    async fn wait(lane: &Arc<Mutex<Lane>>, tokens: u64, priority: i32, is_shared: bool) -> Self {
        let woken = Arc::new(Notify::new());
        let turn = lane.lock().join(priority, &woken);
        let mut permit =
            Self { lane: Arc::clone(lane), turn, ticket: None, report: CallReport::default(), is_shared };

        loop {
            let admitted = lane.lock().admit(turn, tokens);
            match admitted {
                Ok(ticket) => {
                    permit.ticket = Some(ticket);
                    return permit;
                }
                Err(Delay::Until(due)) => timeout_at(due, woken.notified()).await.unwrap_or_default(),
                Err(Delay::UntilOneEnds) => woken.notified().await,
            }
        }
    }

    /// Gives it back, with how its call went.
    fn end(mut self, report: CallReport) {
        let load_alone = CallReport { end: CallEnd::Failed, load: report.load, ..CallReport::default() };
        self.report = if self.is_shared { load_alone } else { report };
    }
}

impl Lane {
    fn new(limits: RateLimits) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            pace: Pace::new(limits, Instant::now()),
            queue: BTreeMap::new(),
            arrivals: 0,
        }))
    }

    fn join(&mut self, priority: i32, woken: &Arc<Notify>) -> Turn {
        self.arrivals += 1;
        let turn = (Reverse(priority), self.arrivals);
        self.queue.insert(turn, Arc::clone(woken));
        turn
    }

    fn admit(&mut self, turn: Turn, tokens: u64) -> Result<Ticket, Delay> {
        if self.queue.keys().next() != Some(&turn) {
            return Err(Delay::UntilOneEnds);
        }
        let ticket = self.pace.admit(tokens, Instant::now())?;
        self.leave(turn);
        Ok(ticket)
    }

    fn leave(&mut self, turn: Turn) {
        self.queue.remove(&turn);
        self.queue.values().take(1).for_each(|first| first.notify_one());
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut lane = self.lane.lock();
        self.ticket.iter().for_each(|ticket| lane.pace.end(ticket, self.report, Instant::now()));
        lane.leave(self.turn);
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};
    use loopyard_core::{Api, Listing, Provider};

    use super::*;

    #[tokio::test]
    async fn a_higher_priority_goes_first_and_a_call_that_gives_up_holds_up_no_other() {
        let limits = RateLimits { concurrent_calls: Some(1), ..RateLimits::default() };
        let providers = [("lab".into(), Provider { limits, ..Provider::new(Api::Chat, "") })].into();
        let permits = Permits::new(&Catalog { providers, ..Catalog::default() });
        let under_way = permits.wait("lab/a", 1, 0).await;

        let [mut usual, mut urgent, mut abandoned] =
            [0, 1, 2].map(|priority| permits.wait("lab/a", 1, priority).boxed());
        for call in [&mut usual, &mut urgent, &mut abandoned] {
            assert!(poll!(call).is_pending());
        }
        drop((under_way, abandoned));

        assert!(poll!(&mut usual).is_pending());
        drop(urgent.await);
        assert!(poll!(&mut usual).is_ready());
    }

    #[tokio::test]
    async fn one_models_limit_holds_up_no_other_model() {
        let limits = RateLimits { concurrent_calls: Some(1), ..RateLimits::default() };
        let models = [("lab/slow".into(), Listing { limits, ..Listing::default() })].into();
        let permits = Permits::new(&Catalog { models, ..Catalog::default() });
        let _under_way = permits.wait("lab/slow", 1, 0).await;

        assert!(poll!(permits.wait("lab/slow", 1, 0).boxed()).is_pending());
        assert!(poll!(permits.wait("lab/quick", 1, 0).boxed()).is_ready());
    }
}
