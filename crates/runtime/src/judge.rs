//! The gateway through which a task's verifier calls the sweep's judge, with no real key.

use std::time::Duration;

use async_trait::async_trait;
use loopyard_core::{Arm, ConversationConfig, Fault, Halt, Model, Tally};
use loopyard_models::{Answer, GatewayError, ModelError, Models, Relay};
use loopyard_sandbox::{HttpAnswer, HttpRequest, Judge};
use parking_lot::Mutex;

/// The longest that one reply may take. The verifier's own timeout is most often shorter.
const CALL_TIME: Duration = Duration::from_secs(1800);

/// The judge of one job.
pub(crate) struct JudgeGateway {
    model: Model,
    models: Models,
    tally: Mutex<Tally>,
    /// Why the first call that got no answer got none.
    halt: Mutex<Option<Halt>>,
}

impl JudgeGateway {
    pub(crate) fn new(model: &Model, models: &Models) -> Self {
        Self { model: model.clone(), models: models.clone(), tally: Mutex::default(), halt: Mutex::default() }
    }

    /// The calls since this was last asked.
    pub(crate) fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.tally.lock())
    }

    /// Why the job cannot be graded now, if a call went unanswered.
    pub(crate) fn halt(&self) -> Option<Halt> {
        self.halt.lock().clone()
    }

    async fn relay(&self, request: &HttpRequest) -> Result<HttpAnswer, Halt> {
        let config = ConversationConfig {
            role: Arm::JUDGE.into(),
            model: self.model.clone(),
            max_tokens_field: self.models.max_tokens_field(&self.model.provider),
            system: String::new(),
            tools: Vec::new(),
            program: None,
            one_tool_call: false,
        };
        let unanswered =
            |reason: &str| Fault::permanent(format!("the verifier's call to its judge failed: {reason}"));
        let relay = match Relay::admit(config, &request.path, &request.headers, &request.body) {
            Ok(relay) => relay,
            Err(GatewayError::NoSuchPath) if request.method == "GET" => {
                return Ok(HttpAnswer::error(404, "that is not served"));
            }
            Err(GatewayError::NoSuchPath) => {
                return Err(unanswered(&format!("{} is not served", request.path)).into());
            }
            Err(GatewayError::Forbidden(reason)) => return Err(unanswered(&reason).into()),
        };

        // On a task of its own, a call is accounted for even if its sandbox goes.
        let models = self.models.clone();
        let call = tokio::spawn(async move {
            let mut tally = Tally::default();
            (models.relay(&relay, CALL_TIME, &mut tally).await, tally)
        });
        let (answer, tally) = call.await.map_err(Fault::transient)?;
        self.tally.lock().add(tally);

        match answer {
            Ok(Answer { verbatim, .. }) => {
                Ok(HttpAnswer { status: 200, is_stream: verbatim.is_stream, body: verbatim.body })
            }
            // The work itself may be what is too long or is refused, so the verifier decides what that means.
            Err(ModelError::Overflow(reason)) => Ok(HttpAnswer::error(400, reason)),
            Err(ModelError::Filtered(filtered)) => Ok(HttpAnswer::error(400, filtered.reason)),
            Err(ModelError::OutOfTime) => Err(Fault::transient("the judge did not answer in time").into()),
            Err(ModelError::Halt(halt)) => Err(halt),
        }
    }
}

#[async_trait]
impl Judge for JudgeGateway {
    async fn answer(&self, request: HttpRequest) -> HttpAnswer {
        let answered = match self.halt() {
            Some(halt) => Err(halt),
            None => self.relay(&request).await,
        };
        answered.unwrap_or_else(|halt| HttpAnswer::error(400, self.halt.lock().get_or_insert(halt)))
    }

    fn has_failed(&self) -> bool {
        self.halt.lock().is_some()
    }
}
