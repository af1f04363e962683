//! Removes the blobs that nothing names, while others are being stored and used.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use loopyard_core::{Collected, Digest, SweepId};
use object_store::{ObjectMeta, ObjectStoreExt, path::Path as Key};

use super::{
    BlobError, BlobStore, ObjectBlobs,
    object::{AT_ONCE, FRESH, MARKS, location, mark, time_of, unavailable},
};

/// The folder with an empty object for each sweep whose blobs are here.
const SWEEPS: &str = "sweeps";

/// The shortest grace that leaves a blob that was just used an hour to be named in.
pub const LEAST_GRACE: Duration = FRESH.saturating_mul(2);

impl ObjectBlobs {
    /// Notes that these sweeps' blobs are here, so that a `gc` with another journal stops short.
    pub async fn note_sweeps(&self, sweeps: Vec<SweepId>) -> Result<(), BlobError> {
        let notes = stream::iter(sweeps).map(|sweep| async move {
            self.0.put(&format!("{SWEEPS}/{sweep}").into(), Bytes::new().into()).await.map(drop)
        });
        notes.buffer_unordered(AT_ONCE).try_collect().await.map_err(unavailable)
    }

    /// The sweeps that have been noted, each with when it was.
    pub async fn noted_sweeps(&self) -> Result<BTreeMap<SweepId, Timestamp>, BlobError> {
        let notes: Vec<_> = self.0.list(Some(&SWEEPS.into())).try_collect().await.map_err(unavailable)?;
        Ok(notes
            .iter()
            .filter_map(|note| Some((note.location.filename()?.parse().ok()?, time_of(note))))
            .collect())
    }

    /// Removes each blob that is not named, was stored within some times, and has not been used since. Other
    /// files are left.
    pub async fn collect(
        &self,
        named: &HashSet<Digest>,
        Range { start, end: before }: Range<Timestamp>,
        is_dry_run: bool,
    ) -> Result<Collected, BlobError> {
        let judged = self.0.list(None).map_err(unavailable).map_ok(|object| async move {
            let Some(digest) = digest_of(&object) else { return Ok(Collected::default()) };
            let none = Collected::default();
            Ok(match time_of(&object) {
                _ if named.contains(&digest) => Collected { named: 1, ..none },
                stored if stored < before.min(start) => Collected { uncertain: 1, ..none },
                stored if stored < before && self.remove(digest, before, is_dry_run).await? => {
                    Collected { removed: 1, removed_bytes: object.size, ..none }
                }
                _ => Collected { recent: 1, ..none },
            })
        });
        let sum = judged
            .try_buffer_unordered(AT_ONCE)
            .try_fold(Collected::default(), |sum, one| async move { Ok(sum + one) });
        let collected = sum.await?;

        if !is_dry_run {
            self.remove_old_marks(before).await?;
        }
        Ok(collected)
    }

    /// Removes an old blob unless it has been used lately, and tells whether it did.
    async fn remove(&self, digest: Digest, before: Timestamp, is_dry_run: bool) -> Result<bool, BlobError> {
        let is_used = || async {
            Ok::<_, BlobError>(self.written(&mark(digest)).await?.is_some_and(|at| at >= before))
        };
        if is_used().await? {
            return Ok(false);
        }
        if is_dry_run {
            return Ok(true);
        }

        let packed = self.get(digest).await?;
        self.delete(&location(digest)).await?;
        match is_used().await {
            Ok(false) => Ok(true),
            Ok(true) | Err(_) => self.put(digest, packed).await.map(|()| false),
        }
    }

    /// The mark of a blob that is still stored stays, since it may be renewed at any moment.
    async fn remove_old_marks(&self, before: Timestamp) -> Result<(), BlobError> {
        let marks = self.0.list(Some(&MARKS.into())).map_err(unavailable);
        let removal = marks.try_for_each_concurrent(AT_ONCE, |mark| async move {
            let digest = mark.location.filename().and_then(|name| name.parse().ok());
            match digest.filter(|_| time_of(&mark) < before) {
                Some(digest) if self.written(&location(digest)).await?.is_none() => {
                    self.delete(&mark.location).await
                }
                _ => Ok(()),
            }
        });
        removal.await
    }

    async fn delete(&self, key: &Key) -> Result<(), BlobError> {
        match self.0.delete(key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.map_err(unavailable),
        }
    }
}

fn digest_of(object: &ObjectMeta) -> Option<Digest> {
    let digest = object.location.filename()?.strip_suffix(".zst")?.parse().ok()?;
    (location(digest) == object.location).then_some(digest)
}
