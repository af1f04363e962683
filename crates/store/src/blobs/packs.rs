//! Packs: many small blobs in one object, so that a repository's files do not each cost a request and a disk block.
//!
//! A pack is its blobs as they would be stored alone, then each one's digest and length, and then their count.
//! Numbers are four big-endian bytes. A pack never changes, and is named by the digest of that list.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use bytes::{BufMut, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use loopyard_core::Digest;
use object_store::{ObjectMeta, ObjectStoreExt, path::Path as Key};

use super::{BlobError, ObjectBlobs, unavailable};
use crate::blobs::pack_index::{Contents, HOLD_LIFETIME};

pub(super) const PACKS: &str = "packs";
const NUMBER_BYTES: usize = 4;
const ENTRY_BYTES: usize = 32 + NUMBER_BYTES;

pub(super) fn pack_location(name: Digest) -> Key {
    format!("{PACKS}/{name}.pack").into()
}

pub(super) fn pack_name(object: &ObjectMeta) -> Option<Digest> {
    let name = object.location.filename()?.strip_suffix(".pack")?.parse().ok()?;
    (pack_location(name) == object.location).then_some(name)
}

fn read_list(list: &[u8]) -> Contents {
    let mut end = 0_u32;
    let entry = |entry: &[u8]| {
        let (digest, length) = entry.split_first_chunk::<32>()?;
        let start = end;
        end = start.checked_add(u32::from_be_bytes(*length.first_chunk()?))?;
        Some((Digest::from(*digest), start..end))
    };
    list.chunks(ENTRY_BYTES).map_while(entry).collect()
}

/// The list of a pack of blobs with these lengths.
pub(super) fn list_of(blobs: impl IntoIterator<Item = (Digest, u32)>) -> Vec<u8> {
    let mut list = Vec::new();
    for (digest, length) in blobs {
        list.extend_from_slice(&digest.bytes());
        list.put_u32(length);
    }
    list
}

/// The size of a pack with a list.
pub(super) fn pack_size(list: &[u8]) -> u64 {
    let blobs = read_list(list).last().map_or(0, |(_, range)| range.end);
    u64::from(blobs) + (list.len() + NUMBER_BYTES) as u64
}

/// A pack of some blobs, and its list.
pub(super) fn pack(blobs: &[(Digest, Bytes)]) -> (Vec<u8>, Vec<u8>) {
    let list = list_of(blobs.iter().map(|(digest, packed)| (*digest, packed.len() as u32)));
    let mut pack = Vec::new();
    blobs.iter().for_each(|(_, packed)| pack.extend_from_slice(packed));
    pack.extend_from_slice(&list);
    pack.put_u32(blobs.len() as u32);
    (pack, list)
}

impl ObjectBlobs {
    pub(super) async fn put_pack(&self, blobs: &[(Digest, Bytes)]) -> Result<(), BlobError> {
        let (pack, list) = pack(blobs);
        let name = Digest::of(&list);
        self.objects.put(&pack_location(name), pack.into()).await.map_err(unavailable)?;
        self.packs.lock().await.add(name, read_list(&list));
        Ok(())
    }

    /// What is in a pack. One that is gone or whose list is damaged holds nothing, so its blobs get stored again.
    pub(super) async fn contents_of(&self, name: Digest, size: u64) -> Result<Contents, BlobError> {
        let key = pack_location(name);
        let read = async {
            let Some(end) = size.checked_sub(NUMBER_BYTES as u64) else { return Ok(Bytes::new()) };
            let count = self.objects.get_range(&key, end..size).await?;
            let count = count.first_chunk().copied().map_or(0, u32::from_be_bytes);
            match end.checked_sub(u64::from(count) * ENTRY_BYTES as u64) {
                Some(start) if start < end => self.objects.get_range(&key, start..end).await,
                _ => Ok(Bytes::new()),
            }
        };
        match read.await {
            Ok(list) if Digest::of(&list) == name => return Ok(read_list(&list)),
            Ok(_) => tracing::warn!("{key} among the blobs is damaged. Restore that file, or delete it"),
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(unavailable(error)),
        }
        Ok(Vec::new())
    }

    /// Learns of the packs that other processes have written or removed.
    pub(super) async fn list_packs(&self) -> Result<(), BlobError> {
        self.list_packs_if_older(Duration::ZERO).await
    }

    /// The same, unless a listing began so little before this call.
    pub(super) async fn list_packs_if_older(&self, age: Duration) -> Result<(), BlobError> {
        let asked_at = Instant::now();
        let is_recent = async || {
            let listed_at = self.packs.lock().await.listed_at;
            listed_at.is_some_and(|at| at > asked_at || asked_at - at < age)
        };
        if is_recent().await {
            return Ok(());
        }
        let _listing = self.listing.lock().await;
        if is_recent().await { Ok(()) } else { self.renew_index().await }
    }

    async fn renew_index(&self) -> Result<(), BlobError> {
        let started = Instant::now();
        let known: Vec<_> = self.packs.lock().await.packs.keys().copied().collect();
        let listed: Vec<_> =
            self.objects.list(Some(&PACKS.into())).try_collect().await.map_err(unavailable)?;
        let mut listed: HashMap<_, _> =
            listed.iter().filter_map(|it| Some((pack_name(it)?, it.size))).collect();

        // A blob of a pack that is gone may be in an older one too.
        let mut index = self.packs.lock().await;
        if known.iter().any(|name| !listed.contains_key(name)) {
            index.forget(&known);
        }
        listed.retain(|name, _| !index.packs.contains_key(name));

        let read =
            |(name, size)| async move { Ok::<_, BlobError>((name, self.contents_of(name, size).await?)) };
        let mut packs = stream::iter(listed).map(read).buffer_unordered(self.at_once());
        while let Some((name, contents)) = packs.try_next().await? {
            index.add(name, contents);
        }
        index.listed_at = Some(started);
        Ok(())
    }

    /// Each of these blobs that is in a pack which this process knows of.
    pub(super) async fn get_from_packs(&self, digests: &[Digest]) -> Result<Vec<Option<Bytes>>, BlobError> {
        let places = self.packs.lock().await.locate(digests);
        let read = |(pack, (indices, ranges)): (_, (_, Vec<_>))| async move {
            (indices, self.objects.get_ranges(&pack_location(pack), &ranges).await)
        };
        let mut reads = stream::iter(places).map(read).buffer_unordered(self.at_once());

        let mut found = vec![None; digests.len()];
        while let Some((indices, blobs)) = reads.next().await {
            let blobs = match blobs {
                Err(object_store::Error::NotFound { .. }) => continue,
                other => other.map_err(unavailable)?,
            };
            for (index, blob) in Iterator::zip(Vec::<usize>::into_iter(indices), blobs) {
                found[index] = Some(blob);
            }
        }
        Ok(found)
    }

    /// Keeps from `gc` the known packs that hold any of these blobs, and returns the blobs that are in none.
    pub(super) async fn hold_packs(&self, digests: &[Digest]) -> Result<Vec<Digest>, BlobError> {
        let mut held = HashSet::new();
        if !self.hold_known_packs(digests, &mut held).await? {
            self.list_packs().await?;
            self.hold_known_packs(digests, &mut held).await?;
        }
        Ok(digests.iter().filter(|digest| !held.contains(*digest)).copied().collect())
    }

    /// Adds to `held`, and tells whether each pack that it looked for was still there.
    async fn hold_known_packs(
        &self,
        digests: &[Digest],
        held: &mut HashSet<Digest>,
    ) -> Result<bool, BlobError> {
        let mut index = self.packs.lock().await;
        let mut is_current = true;
        for (pack, (indices, _)) in index.locate(digests) {
            let held_at = index.packs.entry(pack).or_default();
            if held_at.is_none_or(|at| at.elapsed() > HOLD_LIFETIME) {
                *held_at = self.hold(pack, &pack_location(pack)).await?.then(Instant::now);
            }
            is_current &= held_at.is_some();
            if held_at.is_some() {
                held.extend(indices.into_iter().map(|index| digests[index]));
            }
        }
        Ok(is_current)
    }

    /// The pack that holds a blob, for a message.
    pub(super) async fn pack_of(&self, digest: Digest) -> Option<Key> {
        self.packs.lock().await.places.get(&digest).map(|(pack, _)| pack_location(**pack))
    }
}
