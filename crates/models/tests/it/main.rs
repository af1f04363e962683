//! The model clients, against a scripted server over real HTTP.

#![allow(clippy::unwrap_used)]

mod accounting;
mod arbitrary;
mod endings;
mod failures;
mod gateway;
mod requests;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use loopyard_core::{
    Api, Call, Conversation, ConversationConfig, Message, Model, Money, Need, Price, Provider, Rates, Reply,
    Suspension, Tally, ToolSpec,
};
use loopyard_models::{Endpoint, Meter, ModelError, Models};
use loopyard_testkit::{Answer, ModelServer};
use serde_json::json;

const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Messages];

#[derive(Default)]
struct Aggregator {
    calls: Mutex<Vec<Call>>,
    budget: Option<Money>,
}

#[async_trait]
impl Meter for Aggregator {
    async fn reserve(&self, need: Need) -> Result<Money, Suspension> {
        let charged: Money = self.calls.lock().unwrap().iter().map(|call| call.max_cost).sum();
        let room = self.budget.map_or(need.full, |budget| need.full.min(budget - charged));
        if room >= need.least { Ok(room) } else { Err(Suspension::Budget(need.least)) }
    }

    fn release(&self, _: Money) {}

    async fn record(&self, call: Call) {
        self.calls.lock().unwrap().push(call);
    }
}

/// One conversation with a server that gives these answers in turn, and then the last again.
struct Talk {
    server: ModelServer,
    provider: Provider,
    conversation: Conversation,
    time: Duration,
    ledger: Arc<Aggregator>,
    tally: Tally,
}

impl Talk {
    fn new<A: Into<Answer>>(api: Api, answers: impl IntoIterator<Item = A>) -> Self {
        let answers: Vec<Answer> = answers.into_iter().map(Into::into).collect();
        Self::with(api, ModelServer::start(move |asked| answers[asked.number.min(answers.len() - 1)].clone()))
    }

    fn with(api: Api, server: ModelServer) -> Self {
        // $3, $0.30, $3.75 and $15 a million tokens.
        let rates = Rates {
            input: Money(3_000_000),
            cache_read: Money(300_000),
            cache_write: Money(3_750_000),
            output: Money(15_000_000),
        };
        let model = Model {
            provider: "lab".into(),
            id: "m".into(),
            api,
            params: Default::default(),
            max_output_tokens: None,
            price: Some(Price::flat(rates)),
            spec: Default::default(),
        };
        let tools = vec![ToolSpec {
            name: "bash".into(),
            description: "Runs.".into(),
            parameters: json!({"type": "object"}),
        }];
        let config = ConversationConfig {
            program: None,
            one_tool_call: false,
            role: "agent".into(),
            model,
            max_tokens_field: None,
            system: "Be brief.".into(),
            tools,
        };

        Self {
            provider: Provider { retries: 1, ..Provider::new(api, server.url()) },
            server,
            conversation: Conversation { config, messages: vec![Message::User("Go.".into())] },
            time: Duration::from_secs(600),
            ledger: Arc::default(),
            tally: Tally::default(),
        }
    }

    fn within(self, dollars: f64) -> Self {
        Self {
            ledger: Arc::new(Aggregator { budget: Money::from_usd(dollars).ok(), ..Aggregator::default() }),
            ..self
        }
    }

    fn model(&mut self) -> &mut Model {
        &mut self.conversation.config.model
    }

    fn models(&self) -> Models {
        let endpoints = BTreeMap::from([("lab".into(), Arc::new(Endpoint::new(&self.provider).unwrap()))]);
        Models { endpoints, meter: self.ledger.clone(), interrupt: Default::default() }
    }

    async fn answer(&mut self) -> Result<loopyard_models::Answer, ModelError> {
        self.models().call(&self.conversation, self.time, &mut self.tally).await
    }

    /// Gets a reply, and adds it with an answer to each of its calls.
    async fn turn(&mut self) -> Result<Reply, ModelError> {
        let reply = self.answer().await?.reply;
        let results =
            reply.calls.iter().map(|call| Message::Tool { call: call.id.clone(), output: "ok".into() });
        self.conversation.messages.extend([Message::Assistant(reply.clone())].into_iter().chain(results));
        Ok(reply)
    }

    fn calls(&self) -> Vec<Call> {
        self.ledger.calls.lock().unwrap().clone()
    }
}

/// A Chat Completions stream of these deltas, which ends as told.
fn chat(deltas: &[serde_json::Value], finish: &str, usage: serde_json::Value) -> Answer {
    let chunks = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    let end = [json!({"choices": [{"delta": {}, "finish_reason": finish}], "usage": usage}), json!("[DONE]")];
    Answer::events(&chunks.chain(end).collect::<Vec<_>>())
}
