//! The models that one trial can call.

use std::{collections::BTreeMap, sync::Arc};

use futures::FutureExt;
use loopyard_core::{Model, Suspension};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    Endpoint,
    meter::{Meter, Waiting},
};

/// The models that one trial can call.
#[derive(Clone)]
pub struct Models {
    /// Endpoints by their provider's name.
    pub endpoints: BTreeMap<String, Arc<Endpoint>>,
    /// Where calls are accounted for.
    pub meter: Arc<dyn Meter>,
    /// Abandons a call, and suspends the trial, once it is cancelled.
    pub interrupt: CancellationToken,
}

impl Models {
    /// The request field that caps a reply, if this provider has one of its own.
    pub fn max_tokens_field(&self, provider: &str) -> Option<String> {
        self.endpoints.get(provider)?.provider.max_tokens_field.clone()
    }

    /// The longest prompt that a model takes, if its settings or its server say.
    pub async fn context_window(&self, model: &Model) -> Option<u32> {
        match model.spec.context_window {
            Some(known) => Some(known),
            None => self.endpoints.get(&model.provider)?.context_window(&model.id).await,
        }
    }

    /// Waits for something that a provider is the cause of, and lets the meter know if that takes any time.
    pub(crate) async fn wait<T>(
        &self,
        model: &Model,
        since: Instant,
        event: impl Future<Output = T>,
    ) -> Result<T, Suspension> {
        let mut event = std::pin::pin!(event);
        if let Some(value) = event.as_mut().now_or_never() {
            return Ok(value);
        }
        let waiting = Arc::new(Waiting { model: model.name(), since });
        self.meter.note(Arc::downgrade(&waiting));
        self.interrupt.run_until_cancelled(event).await.ok_or(Suspension::Drained)
    }
}
