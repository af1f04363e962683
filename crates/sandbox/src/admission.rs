//! Lets trials and test runs start only while their machine has the cores, memory and disk for them.
//!
//! A task's limits say little of what it will use, so each claims what its tests have been seen to use.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use loopyard_core::{Digest, Environment};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use crate::{Sandbox, backend::Capacity, docker::ImageHold};

/// The cores of a test run whose task names none. Tests also sleep and wait.
const USUAL_CORES: f64 = 0.5;

/// What a trial claims until its task's tests have been run here, in bytes. A test run then claims its whole limit.
const USUAL_TRIAL_MEMORY: u64 = 256 << 20;

/// A claim is this much more than was seen, and what was seen fades by this much with each later run.
const MARGIN: f64 = 1.25;
const FADING: f64 = 0.9;

/// What is left free beside all claims, in bytes.
const SPARE_BYTES: u64 = 64 << 20;

/// Other programs free memory and disk too, and tell nobody.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Whether a test run shares its machine with others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Company {
    /// With as many as there is room for.
    Shared,
    /// With none.
    Alone,
}

impl Company {
    /// How work is tried, for as long as it meets a shortage.
    pub const TRIES: [Self; 3] = [Self::Shared, Self::Alone, Self::Alone];
}

/// Trials and test runs wait in lines of their own, since a trial holds its room while it waits for its tests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Trial,
    Tests(Company),
}

#[derive(Debug, Clone, Copy, Default)]
struct Claim {
    cores: f64,
    memory: u64,
    disk: u64,
}

#[derive(Default)]
struct Line {
    /// Held by whichever is first in line, so that a large claim is not passed for ever.
    first: tokio::sync::Mutex<()>,
    state: Mutex<LineState>,
    released: Notify,
}

#[derive(Default)]
struct LineState {
    claims: BTreeMap<u64, Claim>,
    last_id: u64,
    /// What the first in line is waiting for, unless that is only a core.
    lack: Option<&'static str>,
}

#[derive(Default)]
pub(crate) struct Admission {
    trials: Line,
    tests: Line,
    /// What test runs have used, by their environment's key.
    seen: Mutex<HashMap<Digest, Claim>>,
}

/// Room on a machine, which is given back when this is dropped.
pub struct Reservation {
    admission: Arc<Admission>,
    kind: Kind,
    id: u64,
    environment: Digest,
    pub(crate) images: Vec<ImageHold>,
}

impl Admission {
    /// Waits for room. The first of its kind always has some, so that all work is done at last, one piece at a time.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        kind: Kind,
        environment: &Environment,
        capacity: impl Fn() -> Option<Capacity>,
    ) -> Reservation {
        let (line, key) = (self.line(kind), environment.key());
        let _first = line.first.lock().await;
        loop {
            let released = line.released.notified();
            if let Some(id) = line.try_to_claim(self.claim(kind, environment, key), capacity()) {
                return Reservation {
                    admission: Arc::clone(self),
                    kind,
                    id,
                    environment: key,
                    images: Vec::new(),
                };
            }
            timeout(CHECK_INTERVAL, released).await.unwrap_or_default();
        }
    }

    /// What is being waited for, in words.
    pub(crate) fn wait_reasons(&self) -> impl Iterator<Item = String> {
        let waiting = [&self.trials, &self.tests].into_iter().filter(|line| line.first.try_lock().is_err());
        let lacks = waiting.filter_map(|line| line.state.lock().lack);
        lacks.map(|lack| format!("its machine has too little {lack} for more at once"))
    }

    fn line(&self, kind: Kind) -> &Line {
        if kind == Kind::Trial { &self.trials } else { &self.tests }
    }

    fn claim(&self, kind: Kind, environment: &Environment, key: Digest) -> Claim {
        let (cores, unseen) = match kind {
            Kind::Trial => (0.0, USUAL_TRIAL_MEMORY),
            Kind::Tests(Company::Shared) => (environment.cpus.unwrap_or(USUAL_CORES), environment.memory),
            Kind::Tests(Company::Alone) => (f64::INFINITY, environment.memory),
        };
        let seen = self.seen.lock().get(&key).copied();
        let memory = seen.map_or(unseen, |seen| scaled(seen.memory, MARGIN)).min(environment.memory);
        Claim { cores, memory, disk: seen.map_or(0, |seen| scaled(seen.disk, MARGIN)) }
    }
}

fn scaled(bytes: u64, factor: f64) -> u64 {
    (bytes as f64 * factor) as u64
}

impl Line {
    fn try_to_claim(&self, claim: Claim, capacity: Option<Capacity>) -> Option<u64> {
        let mut state = self.state.lock();
        state.lack = None;
        if let Some(capacity) = capacity
            && !state.claims.is_empty()
        {
            // Those that are running may have taken their part already, so this errs on the safe side.
            let all = || state.claims.values().chain([&claim]);
            if all().map(|it| it.cores).sum::<f64>() > capacity.cores {
                return None;
            }
            let has_memory =
                all().map(|it| it.memory).fold(SPARE_BYTES, u64::saturating_add) <= capacity.memory;
            let has_disk = all().map(|it| it.disk).fold(SPARE_BYTES, u64::saturating_add) <= capacity.disk;
            if !has_memory || !has_disk {
                state.lack = Some(if has_memory { "free disk" } else { "free memory" });
                return None;
            }
        }
        state.last_id += 1;
        let id = state.last_id;
        state.claims.insert(id, claim);
        Some(id)
    }
}

impl Reservation {
    /// Notes what tests have used in a sandbox, for the later claims of their task.
    pub fn learn_from(&self, sandbox: &Sandbox) {
        let mut seen = self.admission.seen.lock();
        let seen = seen.entry(self.environment).or_default();
        seen.memory = sandbox.usage.peak_memory.max(scaled(seen.memory, FADING));
        seen.disk = sandbox.usage.disk_growth.max(scaled(seen.disk, FADING));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let line = self.admission.line(self.kind);
        line.state.lock().claims.remove(&self.id);
        line.released.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const GIB: u64 = 1 << 30;

    /// Admits as many as fit at once.
    fn fill(
        admission: &Arc<Admission>,
        kind: Kind,
        environment: &Environment,
        memory: u64,
    ) -> Vec<Reservation> {
        let capacity = || Some(Capacity { cores: 4.0, memory, disk: 10 * GIB });
        std::iter::from_fn(|| admission.admit(kind, environment, capacity).now_or_never()).collect()
    }

    #[tokio::test]
    async fn as_many_start_as_cores_memory_and_disk_allow_and_always_one() {
        let (admission, usual) = (Arc::default(), Environment::default());
        let shared = Kind::Tests(Company::Shared);
        let count = |kind, environment, memory| fill(&admission, kind, environment, memory).len();
        let greedy = Environment { cpus: Some(2.0), ..usual.clone() };

        assert_eq!([count(shared, &usual, 100 * GIB), count(shared, &greedy, 100 * GIB)], [8, 2]);
        assert_eq!([count(shared, &usual, 7 * GIB), count(shared, &usual, GIB)], [3, 1]);
        assert_eq!(count(Kind::Tests(Company::Alone), &usual, 100 * GIB), 1);
        assert_eq!(count(Kind::Trial, &usual, 2 * GIB), 7);

        admission.seen.lock().insert(usual.key(), Claim { cores: 0.0, memory: GIB, disk: 2 * GIB });
        assert_eq!([count(Kind::Trial, &usual, 3 * GIB), count(Kind::Trial, &usual, 100 * GIB)], [2, 3]);
    }

    #[tokio::test]
    async fn trials_that_fill_the_machine_do_not_keep_their_tests_waiting() {
        let (admission, usual) = (Arc::default(), Environment::default());

        let _trials = fill(&admission, Kind::Trial, &usual, GIB);

        assert_eq!(fill(&admission, Kind::Tests(Company::Shared), &usual, GIB).len(), 1);
    }
}
