//! Which pack holds which blob.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use loopyard_core::Digest;

/// For how long the list of packs is trusted to say that a blob is in none. A stale list only stores a blob twice.
pub(super) const LIST_LIFETIME: Duration = Duration::from_secs(10);

/// For how long a pack that was kept from `gc` is not looked at again. It is far below the least grace.
pub(super) const HOLD_LIFETIME: Duration = Duration::from_secs(60);

/// A pack's blobs, each with its place.
pub(super) type Contents = Vec<(Digest, Range<u32>)>;

/// What this process knows of the packs.
#[derive(Default)]
pub(super) struct PackIndex {
    pub(super) places: HashMap<Digest, (Arc<Digest>, Range<u32>)>,
    /// Each pack's name, with when it was last kept from `gc`.
    pub(super) packs: HashMap<Digest, Option<Instant>>,
    /// When the latest listing began.
    pub(super) listed_at: Option<Instant>,
}

impl PackIndex {
    pub(super) fn add(&mut self, name: Digest, contents: Contents) {
        let shared = Arc::new(name);
        self.places
            .extend(contents.into_iter().map(|(digest, range)| (digest, (Arc::clone(&shared), range))));
        self.packs.insert(name, None);
    }

    pub(super) fn forget(&mut self, names: &[Digest]) {
        for name in names {
            self.packs.remove(name);
        }
        self.places.retain(|_, (pack, _)| self.packs.contains_key(&**pack));
        self.listed_at = None;
    }

    /// The indices and places of those of these blobs that are in packs, by pack.
    pub(super) fn locate(&self, digests: &[Digest]) -> BTreeMap<Digest, (Vec<usize>, Vec<Range<u64>>)> {
        let mut found = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (index, digest) in digests.iter().enumerate() {
            if let Some((pack, range)) = self.places.get(digest) {
                let (indices, ranges) = found.entry(**pack).or_default();
                indices.push(index);
                ranges.push(range.start.into()..range.end.into());
            }
        }
        found
    }
}
