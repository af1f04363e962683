//! Bounds how many large requests are held in memory at once. The rest wait, held back by HTTP/2's flow control.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tonic::{Status, service::Routes, transport::Server};

/// Past each of these sizes in bytes, a request goes on only as one of so many.
const TIERS: [(usize, usize); 3] = [(256 << 10, 32), (2 << 20, 8), (8 << 20, 2)];

/// A large request that sends nothing for this long gives up its place.
const SILENCE: Duration = Duration::from_secs(60);

/// What a waiting request may have sent ahead, in bytes.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;

/// The most that HTTP/2 allows, so that waiting requests never hold up the others on their connection.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

/// It stays open, and its messages are small.
const PERMIT_PATH: &str = "/loopyard.v1.WorkerService/Permit";

type Places = Arc<[Arc<Semaphore>; TIERS.len()]>;

/// A server whose flow control suits a coordinator's routes.
pub fn grpc_server() -> Server {
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
}

pub(crate) fn bounded(routes: Routes) -> Routes {
    let places: Places = Arc::new(TIERS.map(|(_, count)| Arc::new(Semaphore::new(count))));
    routes.into_axum_router().layer(middleware::from_fn_with_state(places, admit)).into()
}

async fn admit(State(places): State<Places>, request: Request, next: Next) -> Response {
    if request.uri().path() == PERMIT_PATH {
        return next.run(request).await;
    }
    // A request is in memory until it has been answered, and not only while it arrives.
    let held = Arc::<Mutex<Vec<OwnedSemaphorePermit>>>::default();
    next.run(request.map(|body| metered(body, places, Arc::clone(&held)))).await
}

fn metered(body: Body, places: Places, held: Arc<Mutex<Vec<OwnedSemaphorePermit>>>) -> Body {
    let chunks =
        stream::try_unfold((body.into_data_stream(), 0, 0), move |(mut chunks, mut bytes, mut tier)| {
            let (places, held) = (Arc::clone(&places), Arc::clone(&held));
            async move {
                let patience = if tier == 0 { Duration::MAX } else { SILENCE };
                let silent = |_| Status::unavailable("the request stopped arriving");
                let Some(chunk) = timeout(patience, chunks.next()).await.map_err(silent)? else {
                    return Ok(None);
                };
                let chunk = chunk.map_err(|error| Status::from_error(error.into_inner()))?;

                bytes += chunk.len();
                while TIERS.get(tier).is_some_and(|(least, _)| bytes > *least) {
                    let place = Arc::clone(&places[tier]).acquire_owned().await;
                    held.lock().extend(place);
                    tier += 1;
                }
                Ok::<_, Status>(Some((chunk, (chunks, bytes, tier))))
            }
        });
    Body::from_stream(chunks.fuse())
}
