//! `AdminService`.

use std::time::Duration;

use loopyard_api::{
    Wire,
    pb::{self, admin_service_server::AdminService},
};
use loopyard_store::LEAST_GRACE;
use tonic::{Request, Response, Status};

use super::{Answer, Services};

#[tonic::async_trait]
impl AdminService for Services {
    async fn collect_garbage(
        &self,
        request: Request<pb::CollectGarbageRequest>,
    ) -> Answer<pb::CollectGarbageResponse> {
        let pb::CollectGarbageRequest { grace, dry_run } = request.into_inner();
        let grace = Duration::from_wire(grace)
            .map_err(|error| Status::invalid_argument(format!("grace: {error}")))?;
        if grace < LEAST_GRACE {
            return Err(Status::invalid_argument(
                "with a grace of less than 2 hours, a running trial could lose its blobs. Write a longer one, such as 7d",
            ));
        }

        Ok(Response::new(self.collect_whole(grace, dry_run).await?.to_wire()))
    }
}
