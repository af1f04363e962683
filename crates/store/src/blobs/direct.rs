//! A worker's transfers to and from the bucket, at addresses that the coordinator [signs](super::signing).
//!
//! An address is a secret, and the bucket's errors quote it. So only an error's status or cause is kept.

use std::{ops::Range, sync::OnceLock, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use loopyard_api::{
    Client, MAX_MESSAGE_BYTES, Transport, Wire, is_transient,
    pb::{self, bucket_service_client::BucketServiceClient},
};
use loopyard_core::{Digest, text};
use object_store::{OBJECT_STORE_COALESCE_DEFAULT, coalesce_ranges};
use parking_lot::Mutex;
use reqwest::{RequestBuilder, StatusCode, header::RANGE, redirect::Policy};
use tokio::time::Instant;
use tonic::Status;
use zstd::zstd_safe::find_frame_compressed_size;

use super::{
    compute,
    object::{AT_ONCE, LEAST_PACK_BLOBS},
    packs::pack,
};

/// A network policy drops packets in silence, and the trials that find that out wait so long.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A transfer may take so long, and a second more for each of so many bytes that it sends or is known to fetch.
const LEAST_TIMEOUT: Duration = Duration::from_secs(60);
const SLOWEST_BYTES_A_SECOND: u64 = 1 << 20;

/// For how long blobs go through the coordinator once the bucket has proved to be out of reach.
const PAUSE: Duration = Duration::from_secs(300);

/// How often one upload is made anew, because others have stored some of its blobs meanwhile.
const ATTEMPTS: usize = 4;

pub(super) struct Direct {
    service: BucketServiceClient<Transport>,
    http: OnceLock<Result<reqwest::Client, String>>,
    paused_until: Mutex<Instant>,
}

/// Why blobs were not moved directly.
enum DirectError {
    /// The coordinator is away.
    Away(Status),
    /// This transfer needs the coordinator, as when a blob has moved or is damaged, or the bucket has a hiccup.
    Once,
    /// The coordinator has no bucket to sign for.
    NotOffered,
    /// The bucket does not answer this worker, or refuses it.
    OutOfReach(String),
}

impl From<Status> for DirectError {
    fn from(status: Status) -> Self {
        if is_transient(&status) { Self::Away(status) } else { Self::OutOfReach(status.message().into()) }
    }
}

impl From<reqwest::Error> for DirectError {
    fn from(error: reqwest::Error) -> Self {
        let is_lasting = error.is_connect() || error.is_timeout();
        if is_lasting { Self::OutOfReach(text::causes(&error.without_url())) } else { Self::Once }
    }
}

impl Direct {
    pub(super) fn new(client: &Client) -> Self {
        Self {
            service: BucketServiceClient::new(client.transport())
                .max_decoding_message_size(MAX_MESSAGE_BYTES),
            http: OnceLock::new(),
            paused_until: Mutex::new(Instant::now()),
        }
    }

    /// It is made on first use, since it loads the machine's certificates, and most workers have no bucket.
    fn http(&self) -> Result<&reqwest::Client, DirectError> {
        let http = self.http.get_or_init(|| {
            let http = reqwest::Client::builder().http1_only().redirect(Policy::none());
            http.connect_timeout(CONNECT_TIMEOUT).build().map_err(|error| text::causes(&error))
        });
        http.as_ref().map_err(|reason| DirectError::OutOfReach(reason.clone()))
    }

    /// Stores blobs, and tells whether it did. If not, they must go through the coordinator.
    pub(super) async fn put(&self, blobs: &[(Digest, Bytes)]) -> Result<bool, Status> {
        Ok(self.attempt(self.upload(blobs.to_vec())).await?.is_some())
    }

    /// Fetches blobs, unless they must come through the coordinator.
    pub(super) async fn get(&self, digests: &[Digest]) -> Result<Option<Vec<Bytes>>, Status> {
        self.attempt(self.download(digests)).await
    }

    async fn attempt<T>(
        &self,
        transfer: impl Future<Output = Result<T, DirectError>>,
    ) -> Result<Option<T>, Status> {
        if Instant::now() < *self.paused_until.lock() {
            return Ok(None);
        }
        let reason = match transfer.await {
            Ok(done) => return Ok(Some(done)),
            Err(DirectError::Away(status)) => return Err(status),
            Err(DirectError::Once) => return Ok(None),
            Err(DirectError::NotOffered) => None,
            Err(DirectError::OutOfReach(reason)) => Some(reason),
        };

        let now = Instant::now();
        let is_news = std::mem::replace(&mut *self.paused_until.lock(), now + PAUSE) <= now;
        if let Some(reason) = reason.filter(|_| is_news) {
            tracing::warn!(
                "cannot use the bucket directly, so blobs go through the coordinator for {} minutes: {reason}. \
                 If this worker is not meant to reach it, give --no-direct-blobs",
                PAUSE.as_secs() / 60
            );
        }
        Ok(None)
    }

    async fn upload(&self, mut blobs: Vec<(Digest, Bytes)>) -> Result<(), DirectError> {
        let is_few = blobs.len() < LEAST_PACK_BLOBS;
        for _ in 0..ATTEMPTS {
            if blobs.is_empty() {
                return Ok(());
            }
            let (own, size) = (blobs.clone(), blobs.iter().map(|(_, packed)| packed.len()).sum());
            let (uploads, bodies) =
                compute(size, move || Ok(objects_of(&own))).await.map_err(|_| DirectError::Once)?;

            let request = pb::SignUploadsRequest { uploads: uploads.clone() };
            let signed = self.service.clone().sign_uploads(request).await?.into_inner();
            if !signed.can_sign {
                return Err(DirectError::NotOffered);
            }
            if signed.stored.is_empty() {
                return self.send(uploads, signed.requests.into_iter().zip(bodies).collect()).await;
            }

            let mut stored = Vec::<Digest>::from_wire(signed.stored).map_err(Status::from)?;
            stored.sort_unstable();
            let (digests, ours): (Vec<_>, Vec<_>) =
                blobs.extract_if(.., |(digest, _)| stored.binary_search(digest).is_ok()).unzip();
            // Only the coordinator, which checks content, may replace a blob that is damaged.
            if is_few && self.download(&digests).await? != ours {
                return Err(DirectError::Once);
            }
        }
        Err(DirectError::Once)
    }

    async fn send(
        &self,
        uploads: Vec<pb::Upload>,
        puts: Vec<(pb::SignedRequest, Bytes)>,
    ) -> Result<(), DirectError> {
        let http = self.http()?;
        let puts = stream::iter(puts).map(|(signed, body)| {
            let put = http.put(signed.url).timeout(timeout_for(body.len() as u64)).body(body);
            answer_to(signed.headers.into_iter().fold(put, |put, (name, value)| put.header(name, value)))
        });
        puts.buffer_unordered(AT_ONCE).map_ok(drop).try_collect::<()>().await?;

        let confirmed = self.service.clone().confirm_uploads(pb::ConfirmUploadsRequest { uploads }).await?;
        if !confirmed.into_inner().are_stored {
            return Err(DirectError::OutOfReach("the coordinator does not find what was put there".into()));
        }
        Ok(())
    }

    async fn download(&self, digests: &[Digest]) -> Result<Vec<Bytes>, DirectError> {
        let request = pb::SignDownloadsRequest { digests: digests.to_vec().to_wire() };
        let signed = self.service.clone().sign_downloads(request).await?.into_inner();
        if !signed.can_sign {
            return Err(DirectError::NotOffered);
        }

        let fetches = stream::iter(signed.downloads).map(|download| self.fetch(download));
        let mut found: Vec<_> = fetches.buffer_unordered(AT_ONCE).try_concat().await?;
        found.sort_unstable_by_key(|(index, _)| *index);

        // A proxy, or another service at the bucket's address, may have answered with a page of its own.
        let is_blob = |packed: &Bytes| find_frame_compressed_size(packed) == Ok(packed.len());
        if found.len() != digests.len() || !found.iter().all(|(_, packed)| is_blob(packed)) {
            return Err(DirectError::Once);
        }
        Ok(found.into_iter().map(|(_, packed)| packed).collect())
    }

    /// Some blobs of one object, each after its index.
    async fn fetch(
        &self,
        pb::Download { url, indices, ranges }: pb::Download,
    ) -> Result<Vec<(u32, Bytes)>, DirectError> {
        let ranges: Vec<_> = ranges.into_iter().map(|range| range.start..range.end).collect();
        let blobs = if ranges.is_empty() {
            vec![self.fetch_whole(&url).await?]
        } else {
            coalesce_ranges(&ranges, |range| self.fetch_range(&url, range), OBJECT_STORE_COALESCE_DEFAULT)
                .await?
        };
        Ok(indices.into_iter().zip(blobs).collect())
    }

    /// Its size is known only once it has begun to come.
    async fn fetch_whole(&self, url: &str) -> Result<Bytes, DirectError> {
        let too_slow = |_| DirectError::OutOfReach("it answers too slowly".into());
        let answer = tokio::time::timeout(LEAST_TIMEOUT, answer_to(self.http()?.get(url)))
            .await
            .map_err(too_slow)??;
        let timeout = timeout_for(answer.content_length().unwrap_or_default());
        Ok(tokio::time::timeout(timeout, answer.bytes()).await.map_err(too_slow)??)
    }

    async fn fetch_range(&self, url: &str, Range { start, end }: Range<u64>) -> Result<Bytes, DirectError> {
        let length = end.saturating_sub(start);
        let get = self.http()?.get(url).header(RANGE, format!("bytes={start}-{}", end.saturating_sub(1)));
        let bytes = answer_to(get.timeout(timeout_for(length))).await?.bytes().await?;
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(DirectError::Once) }
    }
}

/// The objects that some blobs are stored as, and their bytes.
fn objects_of(blobs: &[(Digest, Bytes)]) -> (Vec<pb::Upload>, Vec<Bytes>) {
    let object = |blobs: &[(Digest, Bytes)], body: Bytes| {
        let blob = |(digest, packed): &(Digest, Bytes)| pb::UploadedBlob {
            digest: digest.to_wire(),
            length: packed.len() as u64,
        };
        let checksum = Digest::of(&body).bytes().to_vec().into();
        (pb::Upload { blobs: blobs.iter().map(blob).collect(), checksum }, body)
    };
    if blobs.len() >= LEAST_PACK_BLOBS {
        let (upload, body) = object(blobs, pack(blobs).0.into());
        return (vec![upload], vec![body]);
    }
    blobs.chunks(1).map(|blob| object(blob, blob[0].1.clone())).unzip()
}

fn timeout_for(bytes: u64) -> Duration {
    LEAST_TIMEOUT + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND)
}

async fn answer_to(request: RequestBuilder) -> Result<reqwest::Response, DirectError> {
    let answer = request.send().await?;
    match answer.status() {
        status if status.is_success() => Ok(answer),
        // The blob is in a pack that the coordinator has yet to list, or another worker has just put it.
        StatusCode::NOT_FOUND | StatusCode::CONFLICT | StatusCode::PRECONDITION_FAILED => {
            Err(DirectError::Once)
        }
        StatusCode::TOO_MANY_REQUESTS
        | StatusCode::INTERNAL_SERVER_ERROR
        | StatusCode::SERVICE_UNAVAILABLE => Err(DirectError::Once),
        status => Err(DirectError::OutOfReach(format!("it answers {status}"))),
    }
}
