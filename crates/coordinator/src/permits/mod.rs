//! The queue of calls at each provider that has limits, which all workers and sweeps share.
//!
//! None of it is journalled. A new leader starts with empty queues, and its even pace keeps that from being a burst.

mod pace;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use loopyard_core::Catalog;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use self::pace::{Delay, Pace, Ticket};

#[derive(Default)]
pub(crate) struct Permits(BTreeMap<String, Arc<Mutex<Lane>>>);

struct Lane {
    pace: Pace,
    /// Only the first looks at the pace. Each of the others is woken when it becomes the first.
    queue: BTreeMap<Turn, Arc<Notify>>,
    arrivals: u64,
}

/// By priority, and then by arrival.
type Turn = (Reverse<i32>, u64);

/// A call's place in a queue, and then its leave to be made. Dropping it gives up either.
pub(crate) struct Permit {
    lane: Arc<Mutex<Lane>>,
    turn: Turn,
    ticket: Option<Ticket>,
    /// The tokens that the call took, once they are known.
    pub(crate) taken: Option<u64>,
}

impl Permits {
    pub(crate) fn new(catalog: &Catalog) -> Self {
        let limited = catalog.providers.iter().filter(|(_, provider)| provider.limits.are_set());
        let lane =
            |limits| Lane { pace: Pace::new(limits, Instant::now()), queue: BTreeMap::new(), arrivals: 0 };
        Self(limited.map(|(name, provider)| (name.clone(), Arc::new(lane(provider.limits).into()))).collect())
    }

    /// Waits for a call's turn. A provider with no limits needs no permit.
    pub(crate) async fn wait(&self, provider: &str, tokens: u64, priority: i32) -> Option<Permit> {
        let (lane, woken) = (self.0.get(provider)?, Arc::new(Notify::new()));
        let turn = lock(lane).join(priority, &woken);
        let mut permit = Permit { lane: Arc::clone(lane), turn, ticket: None, taken: None };

        loop {
            let admitted = lock(lane).admit(turn, tokens);
            match admitted {
                Ok(ticket) => {
                    permit.ticket = Some(ticket);
                    return Some(permit);
                }
                Err(Delay::Until(due)) => timeout_at(due, woken.notified()).await.unwrap_or_default(),
                Err(Delay::UntilOneEnds) => woken.notified().await,
            }
        }
    }
}

impl Lane {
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
        let mut lane = lock(&self.lane);
        self.ticket.iter().for_each(|ticket| lane.pace.end(ticket, self.taken));
        lane.leave(self.turn);
    }
}

fn lock(lane: &Mutex<Lane>) -> MutexGuard<'_, Lane> {
    lane.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};
    use loopyard_core::{Api, Provider, RateLimits};

    use super::*;

    #[tokio::test]
    async fn a_higher_priority_goes_first_and_a_call_that_gives_up_holds_up_no_other() {
        let limits = RateLimits { concurrent_calls: Some(1), ..RateLimits::default() };
        let providers = [("lab".into(), Provider { limits, ..Provider::new(Api::Chat, "") })].into();
        let permits = Permits::new(&Catalog { providers, ..Catalog::default() });
        let under_way = permits.wait("lab", 1, 0).await;

        let [mut usual, mut urgent, mut abandoned] =
            [0, 1, 2].map(|priority| permits.wait("lab", 1, priority).boxed());
        for call in [&mut usual, &mut urgent, &mut abandoned] {
            assert!(poll!(call).is_pending());
        }
        drop((under_way, abandoned));

        assert!(poll!(&mut usual).is_pending());
        drop(urgent.await.unwrap());
        assert!(usual.await.is_some());
    }
}
