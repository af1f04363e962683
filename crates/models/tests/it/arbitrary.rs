//! Any ending, usage or error, in each API: only a model's own doing is held against it, and no bill passes the budget.

use std::sync::{Arc, Mutex};

use loopyard_core::{Api, Halt, Message, Usage};
use loopyard_models::ModelError;
use loopyard_testkit::{Answer, Asked, ModelServer, Say};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{APIS, Talk};

/// A provider that is hung up on makes fewer tokens than this before it notices.
const TOKENS_AFTER_A_DROP: u64 = 2000;

const LONGEST_REPLY: u64 = 64_000;

#[derive(Debug, Clone, PartialEq)]
enum Ending {
    Good,
    Filtered(&'static str),
    Unknown(String),
    /// The stream breaks off before its stop reason.
    Dropped,
    ErrorInStream {
        after_output: bool,
        message: String,
    },
    Status(u16, String),
}

#[derive(Debug, Clone)]
struct Step {
    ending: Ending,
    calls_a_tool: bool,
    /// The tokens that the model would make if nothing capped it.
    tokens: u64,
    /// What stands for each count of tokens, if not the truth.
    false_count: Option<Value>,
}

fn steps() -> impl Strategy<Value = Step> {
    let words = || "[bcdfg ]{0,30}";
    let statuses =
        prop::sample::select(&[400, 401, 402, 403, 404, 408, 413, 422, 429, 500, 502, 503, 529][..]);
    let ending = prop_oneof![
        3 => Just(Ending::Good),
        1 => prop::sample::select(&["content_filter", "refusal", "SAFETY", "sensitive"][..]).prop_map(Ending::Filtered),
        1 => "abort|error|pause_turn|[bcdfg_]{1,12}".prop_map(Ending::Unknown),
        1 => Just(Ending::Dropped),
        1 => (any::<bool>(), words()).prop_map(|(after_output, message)| Ending::ErrorInStream { after_output, message }),
        1 => (statuses, words()).prop_map(|(status, message)| Ending::Status(status, message)),
    ];
    let counts =
        prop::sample::select(vec![json!(0), json!(-1), json!(null), json!("many"), json!(1e18), json!(0.5)]);
    (ending, any::<bool>(), prop_oneof![20..3000_u64, 20..100_000_u64], prop::option::weighted(0.3, counts))
        .prop_map(|(ending, calls_a_tool, tokens, false_count)| Step {
            ending,
            calls_a_tool,
            tokens,
            false_count,
        })
}

fn falsify(value: &mut Value, count: &Value) {
    for (name, inner) in value.as_object_mut().into_iter().flatten() {
        if name.ends_with("_tokens") { *inner = count.clone() } else { falsify(inner, count) }
    }
}

/// The answer to a request, and the tokens that the provider charges for.
fn answer(step: &Step, asked: &Asked) -> (Answer, Usage) {
    let cap = ["max_tokens", "max_output_tokens"].iter().find_map(|field| asked.body[field].as_u64());
    let cap = cap.unwrap_or(LONGEST_REPLY).min(LONGEST_REPLY);
    let mut usage = Usage {
        input: asked.body.to_string().len() as u64 / 3,
        output: step.tokens.min(cap),
        ..Usage::default()
    };

    let say = if step.calls_a_tool {
        Say::text("Some words.").and_call("bash", "{}")
    } else {
        Say::text("Some words.")
    };
    let say = match &step.ending {
        Ending::Filtered(reason) => say.ending(reason),
        Ending::Unknown(reason) => say.ending(reason),
        _ if step.tokens > cap => say.cut(),
        _ => say,
    };
    let mut events = say.using(usage).events(asked);
    step.false_count.iter().for_each(|count| events.iter_mut().for_each(|event| falsify(event, count)));

    let begun = match asked.api {
        Api::Responses => vec![json!({"type": "response.output_text.delta", "delta": "Some"})],
        Api::Chat => events[..1].to_vec(),
        Api::Messages => events[..3].to_vec(),
    };
    let error = |message| json!({"type": "error", "error": {"type": "server_error", "message": message}});
    let is_broken_off = matches!(step.ending, Ending::Dropped | Ending::ErrorInStream { .. });
    usage.output = usage.output.min(if is_broken_off { TOKENS_AFTER_A_DROP } else { u64::MAX });

    match &step.ending {
        Ending::Dropped => (Answer::events(&begun), usage),
        Ending::ErrorInStream { after_output: true, message } => {
            (Answer::events(&[begun, vec![error(message)]].concat()), usage)
        }
        Ending::ErrorInStream { message, .. } => (Answer::events(&[error(message)]), Usage::default()),
        Ending::Status(status, message) => (
            Answer::Raw(*status, vec![("retry-after-ms", "1".into())], error(message).to_string()),
            Usage::default(),
        ),
        _ => (Answer::events(&events), usage),
    }
}

async fn check(api: Api, mut script: Vec<Step>, budget: f64) -> Result<(), TestCaseError> {
    script.push(Step { ending: Ending::Good, calls_a_tool: false, tokens: 20, false_count: None });
    let (bill, turns) = (Arc::new(Mutex::new(0.0)), script.len());
    let step_of = move |number: usize| script[number.min(script.len() - 1)].clone();

    let (owed, steps) = (Arc::clone(&bill), step_of.clone());
    let server = ModelServer::start(move |asked| {
        let (answer, usage) = answer(&steps(asked.number), asked);
        *owed.lock().unwrap() += (3 * usage.input + 15 * usage.output) as f64 / 1e6;
        answer
    });
    let mut talk = Talk::with(api, server).within(budget);
    (talk.provider.retries, talk.model().spec.output_limit) = (0, Some(LONGEST_REPLY as u32));

    while talk.server.calls() < turns {
        let before = talk.server.calls();
        let result = talk.turn().await;
        prop_assert!(*bill.lock().unwrap() <= budget, "{:?} is owed", bill.lock());
        if talk.server.calls() == before {
            break;
        }

        let last = step_of(talk.server.calls() - 1);
        match result {
            Ok(reply) => {
                prop_assert_eq!((&last.ending, reply.cut), (&Ending::Good, last.tokens > LONGEST_REPLY));
                talk.conversation.messages.push(Message::User("Go on.".into()));
            }
            Err(ModelError::Filtered(_)) => {
                prop_assert!(matches!(last.ending, Ending::Filtered(_)), "{last:?}")
            }
            Err(ModelError::Halt(Halt::Fault(_))) => {
                prop_assert!(!matches!(last.ending, Ending::Good | Ending::Filtered(_)), "{last:?}")
            }
            Err(ModelError::Halt(Halt::Suspend(_))) => {}
            Err(
                scored @ (ModelError::Overflow(_) | ModelError::OutOfTime | ModelError::Halt(Halt::Stop(_))),
            ) => {
                prop_assert!(false, "{scored:?} after {last:?}")
            }
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(300))]

    #[test]
    fn only_a_models_own_doing_is_scored_and_the_providers_bill_never_passes_the_budget(
        api in prop::sample::select(&APIS[..]),
        script in prop::collection::vec(steps(), 1..10),
        budget in prop_oneof![0.02..0.5, 0.5..5.0],
    ) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(check(api, script, budget))?;
    }
}
