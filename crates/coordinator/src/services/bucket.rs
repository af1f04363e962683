//! `BucketService`.

use loopyard_api::{
    Wire,
    pb::{self, bucket_service_server::BucketService},
};
use loopyard_core::Digest;
use tonic::{Request, Response};

use super::{Answer, Services, blobs::blob_failure};

#[tonic::async_trait]
impl BucketService for Services {
    async fn sign_uploads(
        &self,
        request: Request<pb::SignUploadsRequest>,
    ) -> Answer<pb::SignUploadsResponse> {
        let signed = self.objects()?.sign_uploads(request.into_inner().uploads).await;
        Ok(Response::new(signed.map_err(blob_failure)?))
    }

    async fn confirm_uploads(
        &self,
        request: Request<pb::ConfirmUploadsRequest>,
    ) -> Answer<pb::ConfirmUploadsResponse> {
        let are_stored =
            self.objects()?.confirm_uploads(request.into_inner().uploads).await.map_err(blob_failure)?;
        Ok(Response::new(pb::ConfirmUploadsResponse { are_stored }))
    }

    async fn sign_downloads(
        &self,
        request: Request<pb::SignDownloadsRequest>,
    ) -> Answer<pb::SignDownloadsResponse> {
        let digests = Vec::<Digest>::from_wire(request.into_inner().digests)?;
        Ok(Response::new(self.objects()?.sign_downloads(&digests).await.map_err(blob_failure)?))
    }
}
