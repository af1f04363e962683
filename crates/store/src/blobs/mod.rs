//! Blobs: large things, compressed, and named by the digest of their content.

mod buckets;
mod cached;
mod direct;
mod garbage;
mod object;
mod pack_index;
mod packs;
mod remote;
mod signing;

use std::{
    io::{self, Read},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use loopyard_core::{
    Conversation, Digest, FORMAT_VERSION, Fault, Findings, Hasher, Message, Record, Transcript, text,
};
use serde::{Serialize, de::DeserializeOwned};
use zstd::bulk::{Compressor, Decompressor};

pub use self::{garbage::LEAST_GRACE, object::ObjectBlobs, remote::RemoteBlobs};

/// The largest blob, in bytes before compression. One is held in memory whole.
pub const MAX_BLOB_BYTES: u64 = 4 << 30;

/// The largest blob that is moved among others, in bytes before compression: a chunk of a file, or a page of an index.
const MAX_SMALL_BLOB_BYTES: usize = 2 << 20;

/// Zstandard's own default, which compresses source code about fourfold at hundreds of megabytes a second.
const COMPRESSION_LEVEL: i32 = 3;

/// Below this size, in bytes, handing work to another thread costs more than doing it.
const INLINE_BYTES: usize = 64 << 10;

/// A blob that cannot be stored or read.
#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    /// It is not in the store.
    #[error("the blob {0} is not stored")]
    Missing(Digest),
    /// Its content is not what its name or its reader expects.
    #[error("the blob {0} is damaged: {1}")]
    Damaged(Digest, String),
    /// It cannot be made into a blob.
    #[error("cannot store a blob: {0}")]
    Unfit(String),
    /// The store did not answer, or failed.
    #[error("cannot use the blob store: {0}")]
    Unavailable(String),
}

impl From<BlobError> for Fault {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Unavailable(_) => Self::transient(error),
            BlobError::Damaged(..) => Self::permanent(format!(
                "{error}. Restore that file, or if it is a task's, delete it and `run` again"
            )),
            BlobError::Missing(_) | BlobError::Unfit(_) => Self::permanent(error),
        }
    }
}

/// A place that keeps compressed blobs.
#[async_trait]
pub trait BlobStore: Send + Sync + 'static {
    /// Stores one, durably.
    async fn put(&self, digest: Digest, packed: Bytes) -> Result<(), BlobError>;

    /// Fetches one.
    async fn get(&self, digest: Digest) -> Result<Bytes, BlobError>;

    /// Stores many small ones, durably.
    async fn put_many(&self, blobs: Vec<(Digest, Bytes)>) -> Result<(), BlobError>;

    /// Fetches many small ones, in the order that they are given.
    async fn get_many(&self, digests: &[Digest]) -> Result<Vec<Bytes>, BlobError>;

    /// Those of these that are not stored.
    async fn missing(&self, digests: &[Digest]) -> Result<Vec<Digest>, BlobError>;

    /// Makes durable the blobs that `put` has held back, in a store that does so.
    async fn flush(&self) -> Result<(), BlobError> {
        Ok(())
    }

    /// The objects themselves, if this store has them at hand.
    fn objects(&self) -> Option<&ObjectBlobs> {
        None
    }
}

/// Stores and reads Loopyard's blobs, checking each against its name. It is cheap to clone.
#[derive(Clone)]
pub struct Blobs(Arc<dyn BlobStore>);

impl Blobs {
    /// Blobs kept in a store.
    pub fn new(store: impl BlobStore) -> Self {
        Self(Arc::new(store))
    }

    /// The store beneath, for moving blobs that are already compressed.
    pub fn store(&self) -> &dyn BlobStore {
        &*self.0
    }

    /// Stores some bytes.
    pub async fn put(&self, content: Vec<u8>) -> Result<Digest, BlobError> {
        if content.len() as u64 > MAX_BLOB_BYTES {
            return Err(BlobError::Unfit(format!("{} bytes is more than the limit of 4 GiB", content.len())));
        }
        let (digest, packed) = compute(content.len(), move || {
            let packed = zstd::bulk::compress(&content, COMPRESSION_LEVEL);
            Ok((Digest::of(&content), packed.map_err(|error| BlobError::Unfit(error.to_string()))?))
        })
        .await?;
        self.0.put(digest, packed.into()).await?;
        Ok(digest)
    }

    /// Stores a blob that another process compressed, once its content is seen to match its name.
    pub async fn put_packed(&self, digest: Digest, packed: Bytes) -> Result<(), BlobError> {
        let unchecked = packed.clone();
        compute(stated_size(&packed).max(packed.len()), move || {
            let mut hasher = Hasher::default();
            decoder(&unchecked)
                .and_then(|mut content| io::copy(&mut content, &mut hasher))
                .map_err(unreadable(digest))?;
            require_name(digest, hasher.finish())
        })
        .await?;
        self.0.put(digest, packed).await
    }

    /// Reads some bytes.
    pub async fn get(&self, digest: Digest) -> Result<Bytes, BlobError> {
        unpack(digest, self.0.get(digest).await?).await
    }

    /// Stores small blobs that another process compressed, once each one's content is seen to match its name.
    pub async fn put_many_packed(&self, blobs: Vec<(Digest, Bytes)>) -> Result<(), BlobError> {
        let unchecked = blobs.clone();
        compute(usize::MAX, move || unpack_small(unchecked, drop)).await?;
        self.0.put_many(blobs).await
    }

    /// Reads many small blobs.
    pub(crate) async fn get_many(&self, digests: &[Digest]) -> Result<Vec<Bytes>, BlobError> {
        if digests.is_empty() {
            return Ok(Vec::new());
        }
        let blobs: Vec<_> = digests.iter().copied().zip(self.0.get_many(digests).await?).collect();
        // A batch takes a few milliseconds. On the pool's many threads, each would keep a batch's memory.
        match (unpack_small(blobs, Bytes::from), self.0.objects()) {
            (Err(BlobError::Damaged(digest, flaw)), Some(objects)) => {
                let pack = objects.pack_of(digest).await.map(|pack| format!(", in {pack}"));
                Err(BlobError::Damaged(digest, flaw + &pack.unwrap_or_default()))
            }
            (read, _) => read,
        }
    }

    /// Stores a value as JSON.
    pub async fn put_json(&self, value: &(impl Serialize + ?Sized)) -> Result<Digest, BlobError> {
        self.put(serde_json::to_vec(value).map_err(|error| BlobError::Unfit(error.to_string()))?).await
    }

    /// Reads a value that was stored as JSON.
    pub async fn get_json<T: DeserializeOwned>(&self, digest: Digest) -> Result<T, BlobError> {
        serde_json::from_slice(&self.get(digest).await?)
            .map_err(|error| BlobError::Damaged(digest, error.to_string()))
    }

    /// Reads a trial's record.
    pub async fn get_record(&self, digest: Digest) -> Result<Record, BlobError> {
        let record: Record = self.get_json(digest).await?;
        if record.format > FORMAT_VERSION {
            return Err(BlobError::Damaged(digest, "a newer Loopyard wrote it".into()));
        }
        Ok(record)
    }

    /// The findings of a record's audit, if it has one that is over.
    pub async fn get_findings(&self, record: &Record) -> Result<Option<Findings>, BlobError> {
        match record.audit.as_ref().and_then(|audit| audit.findings) {
            Some(stored) => Ok(Some(self.get_json(stored).await?)),
            None => Ok(None),
        }
    }

    /// Reads the conversations that a record names.
    pub async fn get_transcript(&self, record: &Record) -> Result<Transcript, BlobError> {
        let mut transcript = Transcript::default();
        for stored in &record.conversations {
            let mut messages = Vec::new();
            for chunk in &stored.chunks {
                messages.append(&mut self.get_json::<Vec<Message>>(*chunk).await?);
            }
            transcript.0.push(Conversation { config: self.get_json(stored.config).await?, messages });
        }
        Ok(transcript)
    }
}

fn unavailable(error: object_store::Error) -> BlobError {
    BlobError::Unavailable(text::causes(&error))
}

async fn unpack(digest: Digest, packed: Bytes) -> Result<Bytes, BlobError> {
    compute(stated_size(&packed).max(packed.len()), move || {
        let mut content = Vec::new();
        decoder(&packed).and_then(|mut it| it.read_to_end(&mut content)).map_err(unreadable(digest))?;
        verified(digest, content).map(Bytes::from)
    })
    .await
}

fn decoder(packed: &[u8]) -> io::Result<impl Read> {
    Ok(zstd::Decoder::with_buffer(packed)?.take(MAX_BLOB_BYTES))
}

/// A want of memory says nothing of the blob.
fn unreadable(digest: Digest) -> impl FnOnce(io::Error) -> BlobError {
    move |error| match error.kind() {
        io::ErrorKind::OutOfMemory => BlobError::Unavailable(format!("no memory is left to read {digest}")),
        _ => BlobError::Damaged(digest, error.to_string()),
    }
}

/// Unpacks and checks small blobs, and returns what `keep` makes of each.
fn unpack_small<T>(blobs: Vec<(Digest, Bytes)>, keep: fn(Vec<u8>) -> T) -> Result<Vec<T>, BlobError> {
    let mut decompressor = Decompressor::new().map_err(|error| BlobError::Unavailable(error.to_string()))?;
    let unpack = |(digest, packed): (Digest, Bytes)| {
        let content = decompressor.decompress(&packed, stated_size(&packed).min(MAX_SMALL_BLOB_BYTES));
        verified(digest, content.map_err(|error| BlobError::Damaged(digest, error.to_string()))?).map(keep)
    };
    blobs.into_iter().map(unpack).collect()
}

/// The length that a compressed blob claims for its content. A few kilobytes can unpack to gigabytes.
fn stated_size(packed: &[u8]) -> usize {
    zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().map_or(usize::MAX, |bytes| bytes as usize)
}

fn verified(digest: Digest, content: Vec<u8>) -> Result<Vec<u8>, BlobError> {
    require_name(digest, Digest::of(&content)).map(|()| content)
}

fn require_name(name: Digest, found: Digest) -> Result<(), BlobError> {
    if found != name {
        return Err(BlobError::Damaged(name, "its content does not match its name".into()));
    }
    Ok(())
}

/// Compresses each of many small blobs.
pub(crate) async fn compress(blobs: Vec<Bytes>) -> Result<Vec<Bytes>, BlobError> {
    if blobs.is_empty() {
        return Ok(blobs);
    }
    compute(blobs.iter().map(Bytes::len).sum(), move || {
        let compress = || {
            let mut compressor = Compressor::new(COMPRESSION_LEVEL)?;
            blobs
                .iter()
                .map(|blob| Ok(Bytes::copy_from_slice(&compressor.compress(blob)?)))
                .collect::<Result<_, _>>()
        };
        compress().map_err(|error: io::Error| BlobError::Unfit(error.to_string()))
    })
    .await
}

/// Does work on so many bytes, off the runtime's own threads if they are many.
async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, BlobError> + Send + 'static,
) -> Result<T, BlobError> {
    if bytes < INLINE_BYTES {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(|error| BlobError::Unavailable(error.to_string()))?
}
