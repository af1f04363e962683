//! One worker's permits. They all belong to its one stream, so a worker that dies gives them back with its connection.

use std::{collections::HashMap, sync::Arc};

use futures::{
    FutureExt, Stream, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture, abortable},
    stream::{self, FuturesUnordered},
};
use loopyard_api::{Wire, pb};
use loopyard_core::CallReport;

use super::{Permit, Permits};

struct Session {
    permits: Arc<Permits>,
    calls: HashMap<u64, Call>,
    waits: FuturesUnordered<Abortable<BoxFuture<'static, Grant>>>,
}

enum Call {
    Waiting(AbortHandle),
    Permitted(Vec<Permit>),
}

/// A call's number, and its permits.
type Grant = (u64, Vec<Permit>);

/// Serves a worker's requests until they end, and gives the number of each call that may be made.
pub(crate) fn serve(
    permits: Arc<Permits>,
    requests: impl Stream<Item = pb::PermitRequest> + Unpin,
) -> impl Stream<Item = u64> {
    let session = Session { permits, calls: HashMap::new(), waits: FuturesUnordered::new() };
    stream::unfold((session, requests), async |(mut session, mut requests)| {
        loop {
            tokio::select! {
                request = requests.next() => session.take(request?),
                Some(waited) = session.waits.next() => {
                    let Ok((call, permits)) = waited else { continue };
                    session.calls.insert(call, Call::Permitted(permits));
                    return Some((call, (session, requests)));
                }
            }
        }
    })
}

impl Session {
    fn take(&mut self, request: pb::PermitRequest) {
        let pb::PermitRequest { call, model, tokens, priority, report } = request;
        if report.is_some() {
            return self.end(call, CallReport::from_wire(report).unwrap_or_default());
        }

        let permits = Arc::clone(&self.permits);
        let (wait, handle) =
            abortable(async move { (call, permits.wait(&model, tokens, priority).await) }.boxed());
        self.waits.push(wait);
        self.calls.insert(call, Call::Waiting(handle));
    }

    fn end(&mut self, call: u64, report: CallReport) {
        match self.calls.remove(&call) {
            Some(Call::Waiting(handle)) => handle.abort(),
            Some(Call::Permitted(permits)) => permits.into_iter().for_each(|permit| permit.end(report)),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{channel::mpsc, poll};
    use loopyard_core::{Catalog, Listing, RateLimits};

    use super::*;

    fn ask(call: u64) -> pb::PermitRequest {
        pb::PermitRequest { call, model: "lab/slow".into(), tokens: 1, ..Default::default() }
    }

    fn end(call: u64) -> pb::PermitRequest {
        pb::PermitRequest { call, report: CallReport::default().to_wire(), ..Default::default() }
    }

    #[tokio::test]
    async fn a_permit_passes_on_when_its_call_ends_or_its_worker_goes_and_skips_a_call_that_gave_up() {
        let limits = RateLimits { concurrent_calls: Some(1), ..RateLimits::default() };
        let models = [("lab/slow".into(), Listing { limits, ..Listing::default() })].into();
        let permits = Arc::new(Permits::new(&Catalog { models, ..Catalog::default() }));
        let connect = |calls: &[u64]| {
            let (requests, received) = mpsc::unbounded();
            calls.iter().for_each(|call| requests.unbounded_send(ask(*call)).unwrap());
            (requests, serve(Arc::clone(&permits), received).boxed())
        };
        let (first, mut firsts) = connect(&[1, 2, 3]);
        let (_second, mut seconds) = connect(&[1]);

        assert_eq!(firsts.next().await, Some(1));
        assert!(poll!(firsts.next()).is_pending() && poll!(seconds.next()).is_pending());

        first.unbounded_send(end(2)).unwrap();
        assert!(poll!(firsts.next()).is_pending());
        first.unbounded_send(end(1)).unwrap();
        assert_eq!(firsts.next().await, Some(3));
        assert!(poll!(seconds.next()).is_pending());

        drop(first);
        assert_eq!(firsts.next().await, None);
        assert_eq!(seconds.next().await, Some(1));
    }
}
