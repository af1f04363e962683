//! Remembers work that keeps failing, so that each of a thousand trials does not try it again.

use std::{collections::BTreeMap, time::Duration};

use loopyard_core::{Digest, Fault};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

/// So many failures in a row are no accident.
const TRIES: u32 = 3;

/// After this, someone may have fixed the cause.
const MEMORY: Duration = Duration::from_secs(300);

/// For each key: how often it has failed, and when and why it last did.
#[derive(Default)]
pub(crate) struct Failures(Mutex<BTreeMap<Digest, (u32, Instant, String)>>);

impl Failures {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Digest, (u32, Instant, String)>> {
        self.0.lock()
    }

    /// Does some work, unless it has lately failed too often.
    pub(crate) async fn attempt<T>(
        &self,
        key: Digest,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let earlier = self.lock().get(&key).filter(|(_, at, _)| at.elapsed() < MEMORY).cloned();
        let failures = match earlier {
            Some((TRIES.., _, reason)) => return Err(Fault::permanent(reason)),
            earlier => earlier.map_or(0, |(failures, ..)| failures),
        };

        let done = work.await;
        match &done {
            Ok(_) => self.lock().remove(&key),
            Err(fault) => self.lock().insert(key, (failures + 1, Instant::now(), fault.reason.clone())),
        };
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_has_failed_three_times_is_not_done_again() {
        let (failures, mut runs, mut faults) = (Failures::default(), 0, Vec::new());
        for _ in 0..5 {
            let work = async {
                runs += 1;
                Err::<(), _>(Fault::transient("no such package"))
            };
            faults.push(failures.attempt(Digest::of("agent"), work).await.unwrap_err());
        }

        assert_eq!((runs, faults.pop()), (3, Some(Fault::permanent("no such package"))));
        assert!(failures.attempt(Digest::of("another"), async { Ok(()) }).await.is_ok());
    }
}
