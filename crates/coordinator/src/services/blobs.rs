//! `BlobService`.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use loopyard_api::{
    Wire, chunks,
    pb::{self, blob_service_server::BlobService},
};
use loopyard_core::Digest;
use loopyard_store::{BlobError, MAX_BLOB_BYTES};
use tonic::{Request, Response, Status, Streaming};

use super::{Answer, Services};

pub(super) fn blob_failure(error: BlobError) -> Status {
    match error {
        BlobError::Missing(_) => Status::not_found(error.to_string()),
        BlobError::Damaged(..) | BlobError::Unfit(_) => Status::invalid_argument(error.to_string()),
        BlobError::Unavailable(reason) => Status::unavailable(reason),
    }
}

#[tonic::async_trait]
impl BlobService for Services {
    async fn find_missing_blobs(
        &self,
        request: Request<pb::FindMissingBlobsRequest>,
    ) -> Answer<pb::FindMissingBlobsResponse> {
        let digests = Vec::<Digest>::from_wire(request.into_inner().digests)?;
        let missing = self.blobs.store().missing(&digests).await.map_err(blob_failure)?;
        Ok(Response::new(pb::FindMissingBlobsResponse { digests: missing.to_wire() }))
    }

    async fn put_blob(&self, request: Request<Streaming<pb::PutBlobRequest>>) -> Answer<pb::PutBlobResponse> {
        self.leader()?;
        let mut messages = request.into_inner();
        let first = messages.message().await?.ok_or_else(|| Status::invalid_argument("no chunk was sent"))?;

        let mut packed = Vec::from(first.chunk);
        while let Some(message) = messages.message().await? {
            packed.extend_from_slice(&message.chunk);
            if packed.len() as u64 > MAX_BLOB_BYTES {
                return Err(Status::resource_exhausted("the blob is larger than 4 GiB"));
            }
        }

        self.blobs.put_packed(Digest::from_wire(first.digest)?, packed.into()).await.map_err(blob_failure)?;
        Ok(Response::new(pb::PutBlobResponse {}))
    }

    type GetBlobStream = BoxStream<'static, Result<pb::GetBlobResponse, Status>>;

    async fn get_blob(&self, request: Request<pb::GetBlobRequest>) -> Answer<Self::GetBlobStream> {
        let packed = self
            .blobs
            .store()
            .get(Digest::from_wire(request.into_inner().digest)?)
            .await
            .map_err(blob_failure)?;
        Ok(Response::new(stream::iter(chunks(packed)).map(|chunk| Ok(pb::GetBlobResponse { chunk })).boxed()))
    }
}
