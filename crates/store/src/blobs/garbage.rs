//! Removes the blobs that nothing names, while others are being stored and used.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use jiff::Timestamp;
use loopyard_core::{Collected, Digest, SweepId};
use object_store::{ObjectMeta, ObjectStoreExt, path::Path as Key};

use super::{
    BlobError, ObjectBlobs,
    object::{AT_ONCE, FRESH, MARKS, location, mark, time_of},
    packs::{PACKS, pack_location, pack_name},
    unavailable,
};

/// The folder with an empty object for each sweep whose blobs are here.
const SWEEPS: &str = "sweeps";

/// The shortest grace that leaves a blob that was just used an hour to be named in.
pub const LEAST_GRACE: Duration = FRESH.saturating_mul(2);

impl ObjectBlobs {
    /// Notes that these sweeps' blobs are here, so that a `gc` with another journal stops short.
    pub async fn note_sweeps(&self, sweeps: Vec<SweepId>) -> Result<(), BlobError> {
        let notes = stream::iter(sweeps).map(|sweep| async move {
            let key = format!("{SWEEPS}/{sweep}").into();
            if self.written(&key).await?.is_none() {
                self.objects.put(&key, Bytes::new().into()).await.map_err(unavailable)?;
            }
            Ok(())
        });
        notes.buffer_unordered(AT_ONCE).try_collect().await
    }

    /// The sweeps that have been noted.
    pub async fn noted_sweeps(&self) -> Result<BTreeSet<SweepId>, BlobError> {
        let notes: Vec<_> =
            self.objects.list(Some(&SWEEPS.into())).try_collect().await.map_err(unavailable)?;
        Ok(notes.iter().filter_map(|note| note.location.filename()?.parse().ok()).collect())
    }

    /// Removes each blob that is not named, and was neither stored nor used since `before`. Other files are left.
    pub async fn collect(
        &self,
        named: &HashSet<Digest>,
        before: Timestamp,
        is_dry_run: bool,
    ) -> Result<Collected, BlobError> {
        // Packs are listed first, so that one which replaces another is not counted too.
        let packs: Vec<_> =
            self.objects.list(Some(&PACKS.into())).try_collect().await.map_err(unavailable)?;
        let others = self.objects.list(None).try_filter(|object| future::ready(pack_name(object).is_none()));
        let objects = stream::iter(packs.into_iter().map(Ok)).chain(others);

        let judged = objects.map_err(unavailable).map_ok(|object| async move {
            if let Some(name) = pack_name(&object) {
                return self.collect_pack(name, &object, named, before, is_dry_run).await;
            }
            let Some(digest) = digest_of(&object) else { return Ok(Collected::default()) };
            let none = Collected::default();
            Ok(match time_of(&object) {
                _ if named.contains(&digest) => Collected { named: 1, ..none },
                stored
                    if stored < before
                        && self.remove(digest, &object.location, before, is_dry_run).await? =>
                {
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

    /// Replaces an old pack with one of only its named blobs, unless it has been used lately.
    async fn collect_pack(
        &self,
        name: Digest,
        pack: &ObjectMeta,
        named: &HashSet<Digest>,
        before: Timestamp,
        is_dry_run: bool,
    ) -> Result<Collected, BlobError> {
        let contents = self.contents_of(name, pack.size).await?;
        let (kept, unnamed): (Vec<_>, Vec<_>) = contents.into_iter().partition(|(it, _)| named.contains(it));
        let (counted, others) =
            (Collected { named: kept.len() as u64, ..Collected::default() }, unnamed.len() as u64);

        if others == 0 || time_of(pack) >= before || self.is_used(name, before).await? {
            return Ok(Collected { recent: others, ..counted });
        }
        if !is_dry_run && !kept.is_empty() {
            let ranges: Vec<_> = kept.iter().map(|(_, range)| range.start.into()..range.end.into()).collect();
            let blobs = self.objects.get_ranges(&pack.location, &ranges).await.map_err(unavailable)?;
            self.put_pack(&Vec::from_iter(kept.into_iter().map(|(digest, _)| digest).zip(blobs))).await?;
        }
        if !self.remove(name, &pack.location, before, is_dry_run).await? {
            return Ok(Collected { recent: others, ..counted });
        }
        let removed_bytes = unnamed.iter().map(|(_, range)| range.len() as u64).sum();
        Ok(Collected { removed: others, removed_bytes, ..counted })
    }

    async fn is_used(&self, digest: Digest, since: Timestamp) -> Result<bool, BlobError> {
        Ok(self.written(&mark(digest)).await?.is_some_and(|at| at >= since))
    }

    /// Removes an old blob or pack unless it has been used lately, and tells whether it did.
    async fn remove(
        &self,
        digest: Digest,
        key: &Key,
        before: Timestamp,
        is_dry_run: bool,
    ) -> Result<bool, BlobError> {
        if self.is_used(digest, before).await? {
            return Ok(false);
        }
        if is_dry_run {
            return Ok(true);
        }

        let Some(object) = self.get_object(key).await? else { return Ok(true) };
        self.delete(key).await?;
        match self.is_used(digest, before).await {
            Ok(false) => Ok(true),
            Ok(true) | Err(_) => {
                self.objects.put(key, object.into()).await.map(|_| false).map_err(unavailable)
            }
        }
    }

    /// Removes everything, from a store that is only a copy.
    pub(super) async fn clear(&self) -> Result<(), BlobError> {
        let objects = self.objects.list(None).map_err(unavailable);
        objects.try_for_each_concurrent(AT_ONCE, |it| async move { self.delete(&it.location).await }).await?;
        self.list_packs().await
    }

    /// The mark of a blob that is still stored stays, since it may be renewed at any moment.
    async fn remove_old_marks(&self, before: Timestamp) -> Result<(), BlobError> {
        let marks = self.objects.list(Some(&MARKS.into())).map_err(unavailable);
        let removal = marks.try_for_each_concurrent(AT_ONCE, |mark| async move {
            let digest = mark.location.filename().and_then(|name| name.parse().ok());
            let Some(digest) = digest.filter(|_| time_of(&mark) < before) else { return Ok(()) };
            for key in [location(digest), pack_location(digest)] {
                if self.written(&key).await?.is_some() {
                    return Ok(());
                }
            }
            self.delete(&mark.location).await
        });
        removal.await
    }

    async fn delete(&self, key: &Key) -> Result<(), BlobError> {
        match self.objects.delete(key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.map_err(unavailable),
        }
    }
}

fn digest_of(object: &ObjectMeta) -> Option<Digest> {
    let digest = object.location.filename()?.strip_suffix(".zst")?.parse().ok()?;
    (location(digest) == object.location).then_some(digest)
}
