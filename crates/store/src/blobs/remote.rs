//! Blobs that a coordinator keeps, reached over gRPC, or [directly](super::direct) if they are in a bucket.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use loopyard_api::{
    Client, MAX_MESSAGE_BYTES, Transport, Wire, chunks, is_transient,
    pb::{self, blob_service_client::BlobServiceClient},
};
use loopyard_core::Digest;
use loopyard_time::Backoff;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use tonic::{Code, Status};

use super::{BlobError, BlobStore, direct::Direct};

/// How many blobs one call looks for, so that it fits in a message and ends soon.
const LOOKED_FOR_AT_ONCE: usize = 10_000;

/// A coordinator's blobs.
pub struct RemoteBlobs {
    service: BlobServiceClient<Transport>,
    patience: Duration,
    spool: Mutex<Spool>,
    direct: Option<Direct>,
}

/// Blobs that wait in memory for the coordinator to come back.
#[derive(Default)]
struct Spool {
    held: BTreeMap<Digest, Bytes>,
    /// How many more bytes it may hold.
    room: usize,
    /// Whether the last blob that was sent did not arrive.
    is_away: bool,
}

impl Spool {
    /// Keeps a blob if there is room, and tells whether there was.
    fn hold(&mut self, digest: Digest, packed: &Bytes) -> bool {
        let Some(room) = self.room.checked_sub(packed.len()) else { return false };
        self.room = room + self.held.insert(digest, packed.clone()).map_or(0, |same| same.len());
        self.is_away = true;
        true
    }
}

impl RemoteBlobs {
    /// The blobs behind a client. While the coordinator is away, a call is repeated for `patience`.
    pub fn new(client: &Client, patience: Duration) -> Self {
        Self {
            service: BlobServiceClient::new(client.transport()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            patience,
            spool: Mutex::default(),
            direct: None,
        }
    }

    /// Has `put` hold back up to so many bytes while the coordinator is away, so that its caller can go on.
    /// That caller must then `flush` before it names a blob to the coordinator.
    #[must_use]
    pub fn with_spool(self, room: usize) -> Self {
        Self { spool: Mutex::new(Spool { room, ..Spool::default() }), ..self }
    }

    /// Has it move blobs to and from the coordinator's bucket itself, whenever it can. The client must be a worker's.
    #[must_use]
    pub fn with_direct_transfers(self, client: &Client) -> Self {
        Self { direct: Some(Direct::new(client)), ..self }
    }

    /// Tells whether the blobs went straight to the bucket.
    async fn put_directly(&self, blobs: &[(Digest, Bytes)]) -> Result<bool, Status> {
        match &self.direct {
            Some(direct) => direct.put(blobs).await,
            None => Ok(false),
        }
    }

    async fn get_directly(&self, digests: &[Digest]) -> Result<Option<Vec<Bytes>>, Status> {
        match &self.direct {
            Some(direct) => direct.get(digests).await,
            None => Ok(None),
        }
    }

    fn spool(&self) -> MutexGuard<'_, Spool> {
        self.spool.lock()
    }

    async fn send(&self, digest: Digest, packed: &Bytes, patience: Duration) -> Result<(), Status> {
        let put = self.persist(patience, |mut service| {
            let requests = chunks(packed.clone())
                .map(move |chunk| pb::PutBlobRequest { digest: digest.to_wire(), chunk });
            async move {
                if !self.put_directly(&[(digest, packed.clone())]).await? {
                    service.put_blob(futures::stream::iter(requests)).await?;
                }
                Ok(())
            }
        });
        put.await
    }

    async fn persist<T, F>(
        &self,
        patience: Duration,
        call: impl Fn(BlobServiceClient<Transport>) -> F,
    ) -> Result<T, Status>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let (deadline, mut backoff) = (Instant::now() + patience, Backoff::default());
        loop {
            match call(self.service.clone()).await {
                Err(status) if is_transient(&status) && Instant::now() < deadline => {}
                done => return done,
            }
            backoff.wait().await;
        }
    }
}

fn unavailable(status: Status) -> BlobError {
    BlobError::Unavailable(status.message().to_owned())
}

#[async_trait]
impl BlobStore for RemoteBlobs {
    async fn put(&self, digest: Digest, packed: Bytes) -> Result<(), BlobError> {
        let has_room = self.spool().room >= packed.len();
        if has_room {
            let is_away = self.spool().is_away;
            if !is_away {
                match self.send(digest, &packed, Duration::ZERO).await {
                    Err(status) if is_transient(&status) => {}
                    done => return done.map_err(unavailable),
                }
            }
            if self.spool().hold(digest, &packed) {
                return Ok(());
            }
        }
        self.send(digest, &packed, self.patience).await.map_err(unavailable)
    }

    async fn put_many(&self, blobs: Vec<(Digest, Bytes)>) -> Result<(), BlobError> {
        let blobs = &blobs;
        let send = |patience| {
            self.persist(patience, |mut service| {
                let one = |(digest, packed): &(Digest, Bytes)| pb::PutBlobRequest {
                    digest: digest.to_wire(),
                    chunk: packed.clone(),
                };
                async move {
                    if !self.put_directly(blobs).await? {
                        service
                            .put_blobs(pb::PutBlobsRequest { blobs: blobs.iter().map(one).collect() })
                            .await?;
                    }
                    Ok(())
                }
            })
        };
        let has_room = self.spool().room >= blobs.iter().map(|(_, packed)| packed.len()).sum();
        if has_room {
            match send(Duration::ZERO).await {
                Err(status) if is_transient(&status) => {}
                done => return done.map_err(unavailable),
            }
            if blobs.iter().all(|(digest, packed)| self.spool().hold(*digest, packed)) {
                return Ok(());
            }
        }
        send(self.patience).await.map_err(unavailable)
    }

    async fn get_many(&self, digests: &[Digest]) -> Result<Vec<Bytes>, BlobError> {
        let held: Vec<_> = digests.iter().map(|digest| self.spool().held.get(digest).cloned()).collect();
        let wanted = digests.iter().zip(&held).filter(|(_, held)| held.is_none());
        let wanted = &Vec::from_iter(wanted.map(|(digest, _)| *digest));

        let get = self.persist(self.patience, |mut service| async move {
            if let Some(blobs) = self.get_directly(wanted).await? {
                return Ok(blobs);
            }
            let request = pb::GetBlobsRequest { digests: wanted.clone().to_wire() };
            Ok(service.get_blobs(request).await?.into_inner().blobs)
        });
        let fetched = match get.await {
            Err(status) if status.code() == Code::NotFound => {
                let lost = self.missing(wanted).await?;
                return Err(lost.first().map_or(unavailable(status), |lost| BlobError::Missing(*lost)));
            }
            other => other.map_err(unavailable)?,
        };
        let mut fetched = fetched.into_iter();
        let pick = |(digest, held): (&Digest, Option<_>)| {
            held.or_else(|| fetched.next()).ok_or(BlobError::Missing(*digest))
        };
        digests.iter().zip(held).map(pick).collect()
    }

    async fn flush(&self) -> Result<(), BlobError> {
        let held = self.spool().held.clone();
        for (digest, packed) in held {
            self.send(digest, &packed, Duration::ZERO).await.map_err(unavailable)?;

            let mut spool = self.spool();
            spool.room += spool.held.remove(&digest).map_or(0, |sent| sent.len());
            spool.is_away = false;
        }
        Ok(())
    }

    async fn get(&self, digest: Digest) -> Result<Bytes, BlobError> {
        if let Some(packed) = self.spool().held.get(&digest) {
            return Ok(packed.clone());
        }
        let get = self.persist(self.patience, |mut service| async move {
            if let Some(packed) = self.get_directly(&[digest]).await?.and_then(|mut blobs| blobs.pop()) {
                return Ok(packed);
            }
            let mut stream =
                service.get_blob(pb::GetBlobRequest { digest: digest.to_wire() }).await?.into_inner();
            let mut packed = Vec::new();
            while let Some(message) = stream.message().await? {
                packed.extend_from_slice(&message.chunk);
            }
            Ok(packed.into())
        });
        get.await.map_err(|status| {
            if status.code() == Code::NotFound { BlobError::Missing(digest) } else { unavailable(status) }
        })
    }

    async fn missing(&self, digests: &[Digest]) -> Result<Vec<Digest>, BlobError> {
        let mut missing = Vec::new();
        for some in digests.chunks(LOOKED_FOR_AT_ONCE) {
            let find = self.persist(self.patience, |mut service| async move {
                let request = pb::FindMissingBlobsRequest { digests: some.to_vec().to_wire() };
                Ok(Vec::<Digest>::from_wire(service.find_missing_blobs(request).await?.into_inner().digests)?)
            });
            missing.extend(find.await.map_err(unavailable)?);
        }
        Ok(missing)
    }
}
