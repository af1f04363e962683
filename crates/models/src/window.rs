//! How many calls one process has under way at a provider. It shrinks when the provider refuses some, and grows back.
//!
//! Like TCP's window, each worker's finds its share of an unknown limit with no word between them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

/// What is left of the window after a refusal.
const SHRINKAGE: f64 = 0.7;

/// How much it grows in the time that all its calls take. Each growth past the limit costs a refusal.
const GROWTH: f64 = 0.25;

#[derive(Default)]
pub(crate) struct Window {
    state: Mutex<State>,
    freed: Notify,
}

#[derive(Default)]
struct State {
    /// There is no bound until a call has been refused.
    size: Option<f64>,
    under_way: u32,
    /// How often it has shrunk. Calls that were sent together are refused together, and that counts once.
    era: u64,
}

/// One call's place in a window, until it is dropped.
pub(crate) struct Slot<'a> {
    window: &'a Window,
    era: u64,
}

impl Window {
    pub(crate) async fn enter(&self) -> Slot<'_> {
        loop {
            let freed = self.freed.notified();
            if let Some(era) = self.lock().enter() {
                return Slot { window: self, era };
            }
            freed.await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn has_room(&self) -> bool {
        self.size.is_none_or(|size| f64::from(self.under_way + 1) <= size)
    }

    fn enter(&mut self) -> Option<u64> {
        self.has_room().then(|| {
            self.under_way += 1;
            self.era
        })
    }
}

impl Slot<'_> {
    pub(crate) fn was_refused(self) {
        let mut state = self.window.lock();
        // The calls that were let in are the best guess at the limit.
        let others = f64::from(state.under_way - 1);
        let shrunk = match state.size {
            Some(size) if state.era != self.era => size.min(others),
            size => size.unwrap_or(f64::INFINITY).min(others + 1.0) * SHRINKAGE,
        };
        state.era += u64::from(state.era == self.era);
        state.size = Some(shrunk.max(1.0));
    }

    pub(crate) fn was_answered(self) {
        let mut state = self.window.lock();
        // A window that is not in use has not been shown to be too small.
        let in_use = f64::from(state.under_way);
        state.size = state.size.map(|size| if size < in_use + 2.0 { size + GROWTH / size } else { size });
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.window.lock().under_way -= 1;
        self.window.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// Calls from 40 trials, in waves, of which the provider answers so many at once. Returns how each wave fared.
    fn waves(window: &Window, limit: usize, count: usize) -> Vec<[usize; 2]> {
        let wave = |_| {
            let mut slots: Vec<_> = (0..40).filter_map(|_| window.enter().now_or_never()).collect();
            let refused = slots.split_off(limit.min(slots.len()));
            let counts = [slots.len(), refused.len()];
            refused.into_iter().for_each(Slot::was_refused);
            // Each trial that is answered calls again at once.
            for _ in 0..slots.len() {
                slots.remove(0).was_answered();
                slots.extend(window.enter().now_or_never());
            }
            counts
        };
        (0..count).map(wave).collect()
    }

    #[test]
    fn it_settles_just_under_a_limit_that_nobody_told_it_and_follows_that_upward() {
        let window = Window::default();
        assert_eq!(waves(&window, 10, 1), [[10, 30]]);

        let [answered, refused] =
            waves(&window, 10, 200).iter().fold([0, 0], |[a, b], it| [a + it[0], b + it[1]]);
        assert!(answered > 1600 && refused < 20, "{answered} answered, {refused} refused");

        assert_eq!(waves(&window, 100, 200).last(), Some(&[40, 0]));
    }
}
