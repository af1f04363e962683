//! Asks the coordinator for the turns of this worker's calls, all on one stream.

use std::{collections::HashMap, sync::Arc};

use futures::channel::mpsc;
use loopyard_api::{
    Transport, Wire,
    pb::{self, worker_service_client::WorkerServiceClient},
};
use loopyard_core::CallReport;
use loopyard_models::Permit;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

/// A worker's stream, which is opened again if it breaks. Its permits end with it.
pub(crate) struct Permits {
    client: WorkerServiceClient<Transport>,
    session: Mutex<Option<Session>>,
}

struct Session {
    shared: Arc<Shared>,
    last_call: u64,
    _reader: AbortOnDropHandle<()>,
}

struct Shared {
    requests: mpsc::UnboundedSender<pb::PermitRequest>,
    /// The calls that wait for a permit. It is `None` once the stream has ended.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<()>>>>,
}

/// A call that has asked for its permit. Dropping it gives up the permit, or the wait.
struct Call {
    number: u64,
    shared: Arc<Shared>,
    report: CallReport,
}

impl Permits {
    pub(crate) fn new(client: WorkerServiceClient<Transport>) -> Self {
        Self { client, session: Mutex::default() }
    }

    /// Waits for a call's turn. There is none if the stream breaks first.
    pub(crate) async fn wait(&self, model: &str, tokens: u64, priority: i32) -> Option<Permit> {
        let (granter, granted) = oneshot::channel();
        let call = self.new_call();
        call.shared.waiting.lock().as_mut()?.insert(call.number, granter);

        let request =
            pb::PermitRequest { call: call.number, model: model.into(), tokens, priority, report: None };
        call.shared.requests.unbounded_send(request).ok()?;
        granted.await.ok()?;
        Some(Box::new(move |report| call.end(report)))
    }

    fn new_call(&self) -> Call {
        let mut session = self.session.lock();
        session.take_if(|session| session.shared.waiting.lock().is_none());
        let session = session.get_or_insert_with(|| Session::open(self.client.clone()));

        session.last_call += 1;
        Call { number: session.last_call, shared: Arc::clone(&session.shared), report: CallReport::default() }
    }
}

impl Session {
    fn open(client: WorkerServiceClient<Transport>) -> Self {
        // It holds at most two messages for each call under way.
        let (requests, sent) = mpsc::unbounded();
        let shared = Arc::new(Shared { requests, waiting: Mutex::new(Some(HashMap::new())) });

        let own = Arc::clone(&shared);
        let reader = tokio::spawn(async move {
            if let Err(status) = own.pass_on_permits(client, sent).await {
                tracing::debug!("the stream of permits broke: {}", status.message());
            }
            own.waiting.lock().take();
            own.requests.close_channel();
        });
        Self { shared, last_call: 0, _reader: AbortOnDropHandle::new(reader) }
    }
}

impl Shared {
    async fn pass_on_permits(
        &self,
        mut client: WorkerServiceClient<Transport>,
        sent: mpsc::UnboundedReceiver<pb::PermitRequest>,
    ) -> Result<(), Status> {
        let mut permits = client.permit(sent).await?.into_inner();
        while let Some(permit) = permits.message().await? {
            if let Some(granter) = self.stop_waiting(permit.call) {
                // A call that has given up has already told the coordinator so.
                granter.send(()).unwrap_or_default();
            }
        }
        Ok(())
    }

    fn stop_waiting(&self, call: u64) -> Option<oneshot::Sender<()>> {
        self.waiting.lock().as_mut()?.remove(&call)
    }
}

impl Call {
    fn end(mut self, report: CallReport) {
        self.report = report;
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.shared.stop_waiting(self.number);
        let end =
            pb::PermitRequest { call: self.number, report: self.report.to_wire(), ..Default::default() };
        // If the stream has ended, so has the permit.
        self.shared.requests.unbounded_send(end).unwrap_or_default();
    }
}
