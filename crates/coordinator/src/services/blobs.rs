//! `BlobService`.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use loopyard_api::{
    MAX_MESSAGE_BYTES, Wire, chunks,
    pb::{self, blob_service_server::BlobService},
};
use loopyard_core::Digest;
use loopyard_store::{BlobError, MAX_BLOB_BYTES};
use tonic::{Request, Response, Status, Streaming};

use super::{Answer, Services};

/// How many of the blobs that one call asks for are read before their size is looked at.
const READ_AT_ONCE: usize = 256;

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

    async fn put_blobs(&self, request: Request<pb::PutBlobsRequest>) -> Answer<pb::PutBlobsResponse> {
        self.leader()?;
        let named = |blob: pb::PutBlobRequest| Ok((Digest::from_wire(blob.digest)?, blob.chunk));
        let blobs = request.into_inner().blobs.into_iter().map(named).collect::<Result<_, Status>>()?;
        self.blobs.put_many_packed(blobs).await.map_err(blob_failure)?;
        Ok(Response::new(pb::PutBlobsResponse {}))
    }

    async fn get_blobs(&self, request: Request<pb::GetBlobsRequest>) -> Answer<pb::GetBlobsResponse> {
        let digests = Vec::<Digest>::from_wire(request.into_inner().digests)?;
        let mut blobs = Vec::new();
        for some in digests.chunks(READ_AT_ONCE) {
            blobs.extend(self.blobs.store().get_many(some).await.map_err(blob_failure)?);
            if blobs.iter().map(|blob| blob.len()).sum::<usize>() > MAX_MESSAGE_BYTES {
                return Err(Status::resource_exhausted("these blobs do not fit in one message"));
            }
        }
        Ok(Response::new(pb::GetBlobsResponse { blobs }))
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
