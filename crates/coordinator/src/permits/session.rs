//! One worker's permits. They all belong to its one stream, so a worker that dies gives them back with its connection.

use std::{collections::HashMap, sync::Arc};

use futures::{
    FutureExt, Stream, StreamExt,
    channel::mpsc,
    future::{AbortHandle, Abortable, BoxFuture, abortable},
    stream::{self, FuturesUnordered},
};
use loopyard_api::{Wire, pb};
use loopyard_core::CallReport;
use tokio_util::task::AbortOnDropHandle;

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
///
/// A frozen worker stops reading the answer. Its calls must still leave the queues that all workers share, so the
/// session runs in a task, which ends with the answer.
pub(crate) fn serve(
    permits: Arc<Permits>,
    requests: impl Stream<Item = pb::PermitRequest> + Unpin + Send + 'static,
) -> impl Stream<Item = u64> {
    let session = Session { permits, calls: HashMap::new(), waits: FuturesUnordered::new() };
    // It holds at most one number for each call that the session holds.
    let (sender, granted) = mpsc::unbounded();
    let task = AbortOnDropHandle::new(tokio::spawn(session.run(requests, sender)));
    stream::unfold((granted, task), async |(mut granted, task)| {
        Some((granted.next().await?, (granted, task)))
    })
}

impl Session {
    async fn run(
        mut self,
        mut requests: impl Stream<Item = pb::PermitRequest> + Unpin,
        granted: mpsc::UnboundedSender<u64>,
    ) {
        loop {
            tokio::select! {
                request = requests.next() => match request {
                    Some(request) => self.take(request),
                    None => return,
                },
                Some(waited) = self.waits.next() => {
                    let Ok((call, permits)) = waited else { continue };
                    self.calls.insert(call, Call::Permitted(permits));
                    if granted.unbounded_send(call).is_err() {
                        return;
                    }
                }
            }
        }
    }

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
    use std::time::Duration;

    use futures::stream::BoxStream;
    use loopyard_core::{Catalog, Listing, RateLimits};

    use super::*;

    fn ask(call: u64) -> pb::PermitRequest {
        pb::PermitRequest { call, model: "lab/slow".into(), tokens: 1, ..Default::default() }
    }

    fn end(call: u64) -> pb::PermitRequest {
        pb::PermitRequest { call, report: CallReport::default().to_wire(), ..Default::default() }
    }

    fn one_at_a_time() -> Arc<Permits> {
        let limits = RateLimits { concurrent_calls: Some(1), ..RateLimits::default() };
        let models = [("lab/slow".into(), Listing { limits, ..Listing::default() })].into();
        Arc::new(Permits::new(&Catalog { models, ..Catalog::default() }))
    }

    type Grants = BoxStream<'static, u64>;

    fn connect(permits: &Arc<Permits>, calls: &[u64]) -> (mpsc::UnboundedSender<pb::PermitRequest>, Grants) {
        let (requests, received) = mpsc::unbounded();
        calls.iter().for_each(|call| requests.unbounded_send(ask(*call)).unwrap());
        (requests, serve(Arc::clone(permits), received).boxed())
    }

    /// The clock is paused, so this waits only until no task has anything left to do.
    async fn granted(grants: &mut Grants) -> Option<u64> {
        tokio::time::timeout(Duration::from_secs(1), grants.next()).await.ok().flatten()
    }

    #[tokio::test(start_paused = true)]
    async fn a_permit_passes_on_when_its_call_ends_or_its_worker_goes_and_skips_a_call_that_gave_up() {
        let permits = one_at_a_time();
        let (first, mut firsts) = connect(&permits, &[1, 2, 3]);
        assert_eq!([granted(&mut firsts).await, granted(&mut firsts).await], [Some(1), None]);
        let (_second, mut seconds) = connect(&permits, &[1]);
        assert_eq!(granted(&mut seconds).await, None);

        first.unbounded_send(end(2)).unwrap();
        assert_eq!(granted(&mut firsts).await, None);
        first.unbounded_send(end(1)).unwrap();
        assert_eq!([granted(&mut firsts).await, granted(&mut seconds).await], [Some(3), None]);

        drop(first);
        assert_eq!(firsts.next().await, None);
        assert_eq!(granted(&mut seconds).await, Some(1));

        // A connection that dies drops the answer first.
        let (_third, mut thirds) = connect(&permits, &[1]);
        assert_eq!(granted(&mut thirds).await, None);
        drop(seconds);
        assert_eq!(granted(&mut thirds).await, Some(1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_worker_that_reads_no_more_answers_holds_up_no_other() {
        let permits = one_at_a_time();
        let (deaf, mut unread) = connect(&permits, &[1]);
        assert_eq!(granted(&mut unread).await, Some(1));
        let (_other, mut others) = connect(&permits, &[1]);

        deaf.unbounded_send(end(1)).unwrap();

        assert_eq!(granted(&mut others).await, Some(1));
    }
}
