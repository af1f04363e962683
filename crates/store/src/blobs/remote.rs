//! Blobs that a coordinator keeps, reached over gRPC.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use loopyard_api::{
    Client, MAX_MESSAGE_BYTES, Wire, chunks, is_passing,
    pb::{self, blob_service_client::BlobServiceClient},
};
use loopyard_core::Digest;
use tokio::time::Instant;
use tonic::{Code, Status, transport::Channel};

use super::{BlobError, BlobStore};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// A coordinator's blobs.
pub struct RemoteBlobs {
    service: BlobServiceClient<Channel>,
    patience: Duration,
}

impl RemoteBlobs {
    /// The blobs behind a client. While the coordinator is away, a call is repeated for `patience`.
    pub fn new(client: &Client, patience: Duration) -> Self {
        Self {
            service: BlobServiceClient::new(client.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            patience,
        }
    }

    async fn persist<T, F>(&self, call: impl Fn(BlobServiceClient<Channel>) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let deadline = Instant::now() + self.patience;
        loop {
            match call(self.service.clone()).await {
                Err(status) if is_passing(&status) && Instant::now() < deadline => {}
                done => return done,
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }
}

fn unavailable(status: Status) -> BlobError {
    BlobError::Unavailable(status.message().to_owned())
}

#[async_trait]
impl BlobStore for RemoteBlobs {
    async fn put(&self, digest: Digest, packed: Bytes) -> Result<(), BlobError> {
        let put = self.persist(|mut service| {
            let requests = chunks(packed.clone())
                .map(move |chunk| pb::PutBlobRequest { digest: digest.to_wire(), chunk });
            async move { service.put_blob(futures::stream::iter(requests)).await }
        });
        put.await.map(drop).map_err(unavailable)
    }

    async fn get(&self, digest: Digest) -> Result<Bytes, BlobError> {
        let get = self.persist(|mut service| async move {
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
        let find = self.persist(|mut service| async move {
            let request = pb::FindMissingBlobsRequest { digests: digests.to_vec().to_wire() };
            Ok(Wire::from_wire(service.find_missing_blobs(request).await?.into_inner().digests)?)
        });
        find.await.map_err(unavailable)
    }
}
