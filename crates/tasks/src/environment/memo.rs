//! The latest values made, each made once however many callers want it at the same time.

use std::{hash::Hash, num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::OnceCell;

type Cells<K, V> = LruCache<K, Arc<OnceCell<Arc<V>>>>;

pub(crate) struct Memo<K, V>(Mutex<Cells<K, V>>);

impl<K: Hash + Eq + Clone, V> Memo<K, V> {
    pub(crate) fn new(capacity: NonZeroUsize) -> Self {
        Self(Mutex::new(LruCache::new(capacity)))
    }

    fn lock(&self) -> MutexGuard<'_, Cells<K, V>> {
        self.0.lock()
    }

    pub(crate) fn get<E>(
        &self,
        key: K,
        make: impl Future<Output = Result<V, E>>,
    ) -> impl Future<Output = Result<Arc<V>, E>> {
        // It is large and seldom run. Inline, it would be copied into every caller's own future.
        let make = Box::pin(make);
        async move {
            let cell = Arc::clone(self.lock().get_or_insert(key, Arc::default));
            cell.get_or_try_init(|| async { make.await.map(Arc::new) }).await.cloned()
        }
    }

    /// Forgets the oldest values, though never the latest, until the rest weigh no more than this.
    pub(crate) fn shed_to(&self, most: usize, weigh: impl Fn(&V) -> usize) {
        let mut cells = self.lock();
        let weights = cells.iter().map(|(_, cell)| cell.get().map_or(0, |value| weigh(value)));
        let totals = weights.scan(0, |total, weight| {
            *total += weight;
            Some(*total)
        });
        let kept = totals.take_while(|total| *total <= most).count().max(1);
        while cells.len() > kept {
            cells.pop_lru();
        }
    }

    pub(crate) fn keys(&self) -> Vec<K> {
        self.lock().iter().map(|(key, _)| key.clone()).collect()
    }

    pub(crate) fn clear(&self) {
        self.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_oldest_are_shed_and_the_latest_is_kept_however_heavy() -> Result<(), ()> {
        let memo = Memo::new(NonZeroUsize::MIN.saturating_add(7));
        for weight in [1, 2, 3, 4] {
            memo.get(weight, async { Ok::<_, ()>(weight) }).await?;
        }

        memo.shed_to(8, |weight| *weight);
        assert_eq!(memo.keys(), [4, 3]);
        memo.shed_to(1, |weight| *weight);
        assert_eq!(memo.keys(), [4]);
        Ok(())
    }
}
