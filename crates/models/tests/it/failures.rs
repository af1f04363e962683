//! What is tried again, what pauses a provider, and what ends a trial.

use std::time::{Duration, Instant};

use loopyard_core::{Api, Halt, Message, Suspension, Usage};
use loopyard_models::{Endpoint, ModelError};
use loopyard_testkit::{Answer, Folder, Say, free_port};
use serde_json::json;

use crate::{APIS, Talk};

fn pause_reason(error: ModelError) -> String {
    match error {
        ModelError::Halt(Halt::Suspend(Suspension::Provider { reason, .. })) => {
            reason.trim_end_matches(" (calling `lab/m`)").to_owned()
        }
        other => panic!("the provider was not paused: {other:?}"),
    }
}

#[tokio::test]
async fn transient_statuses_are_tried_again_and_cost_nothing() {
    let soon = |status| Answer::Raw(status, vec![("retry-after-ms", "1".into())], "<html>busy</html>".into());
    let mut talk = Talk::new(
        Api::Chat,
        [408, 409, 429, 500, 502, 503, 529].map(soon).into_iter().chain([Say::text("a").into()]),
    );
    talk.provider.retries = 7;

    assert_eq!(talk.turn().await.unwrap().text, "a");
    assert_eq!((talk.server.calls(), talk.calls().len()), (8, 1));
}

#[tokio::test]
async fn an_error_or_an_early_end_inside_a_200_is_tried_again() {
    for api in APIS {
        let overloaded =
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
        for broken in [Answer::events(&[overloaded]), Answer::events(&[json!({"type": "ping"})])] {
            let mut talk = Talk::new(api, [broken, Say::text("whole").into()]);

            assert_eq!(talk.turn().await.unwrap().text, "whole", "{api}");
        }
    }
}

#[tokio::test]
async fn the_wait_that_a_provider_asks_for_is_kept_and_is_off_the_callers_clock() {
    let mut talk = Talk::new(
        Api::Chat,
        [Answer::Raw(429, vec![("retry-after", "2".into())], String::new()), Say::text("a").into()],
    );
    let started = Instant::now();

    let answer = talk.answer().await.unwrap();

    assert!(started.elapsed() >= answer.elapsed + Duration::from_secs(2));
}

#[tokio::test]
async fn a_silent_stream_is_given_up_and_tried_again() {
    let mut talk = Talk::new(Api::Chat, [Answer::Stall("data: {}\n\n".into()), Say::text("a").into()]);
    talk.provider.idle_timeout = Duration::from_secs(1);
    talk.provider.retries = 5;

    assert_eq!(talk.turn().await.unwrap().text, "a");
}

#[tokio::test]
async fn a_provider_that_keeps_failing_is_a_fault_and_throttling_or_overload_is_waited_out() {
    let failing = Talk::new(Api::Chat, [Answer::error(500, "down")]).turn().await.unwrap_err();
    let soon = |status| Answer::Raw(status, vec![("retry-after-ms", "1".into())], "Not now.".into());
    let refusals = [429, 529].repeat(20).into_iter().map(soon);
    let throttled = Talk::new(Api::Chat, refusals.chain([Say::text("a").into()])).turn().await;

    assert!(matches!(failing, ModelError::Halt(Halt::Fault(fault)) if !fault.is_permanent));
    assert_eq!(throttled.unwrap().text, "a");
}

#[tokio::test]
async fn an_empty_account_or_a_refused_key_pauses_the_provider_at_once() {
    for (status, body) in [
        (429, json!({"error": {"code": "insufficient_quota", "message": "No."}}).to_string()),
        (400, json!([{"error": {"message": "API key not valid."}}]).to_string()),
        (401, "no".into()),
        (403, "<html><title>Forbidden</title></html>".into()),
        (404, String::new()),
    ] {
        let mut talk = Talk::new(Api::Chat, [Answer::error(status, body)]);

        assert!(pause_reason(talk.turn().await.unwrap_err()).starts_with(&format!("HTTP {status}")));
        assert_eq!((talk.server.calls(), talk.calls().len()), (1, 0));
    }
}

#[tokio::test]
async fn an_overflow_is_told_from_other_refusals() {
    let error = |message| Answer::error(400, json!({"error": {"message": message}}));
    let inside = json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": "context_length_exceeded"}}});

    let overflow = Talk::new(Api::Messages, [error("prompt is too long: 9 tokens > 8 maximum")]).turn().await;
    let streamed = Talk::new(Api::Responses, [Answer::events(&[inside])]).turn().await;
    let other = Talk::new(Api::Chat, [error("Unknown parameter")]).turn().await;

    assert!(matches!((overflow, streamed), (Err(ModelError::Overflow(_)), Err(ModelError::Overflow(_)))));
    assert!(matches!(other, Err(ModelError::Halt(Halt::Fault(fault))) if fault.is_permanent));
}

#[tokio::test]
async fn a_key_that_the_provider_quotes_is_taken_out() {
    let folder = Folder::with(&[("key", "sk-planted-secret\n")]);
    let mut talk = Talk::new(Api::Chat, [Answer::error(401, "Incorrect key: sk-planted-secret")]);
    talk.provider.api_key_file = Some(folder.join("key").display().to_string());

    assert_eq!(
        pause_reason(talk.turn().await.unwrap_err()),
        "HTTP 401 (check the key): Incorrect key: [secret]"
    );
}

#[tokio::test]
async fn a_missing_key_and_a_wrong_address_are_found_without_calling_a_model() {
    let mut talk = Talk::new(Api::Chat, [Say::text("a")]);
    let check =
        async |talk: &Talk| Endpoint::new(&talk.provider).unwrap().check().await.map_err(|error| error.0);
    assert_eq!(check(&talk).await, Ok(()));

    talk.provider.base_url = format!("http://127.0.0.1:{}/v1", free_port());
    assert!(check(&talk).await.unwrap_err().starts_with("cannot reach http://127.0.0.1"));
    assert!(pause_reason(talk.turn().await.unwrap_err()).starts_with("cannot reach"));

    talk.provider.api_key_env = Some("LOOPYARD_TEST_UNSET".into());
    assert!(check(&talk).await.unwrap_err().contains("Set the environment variable LOOPYARD_TEST_UNSET"));
    assert!(talk.server.asked().is_empty() && talk.calls().is_empty());
}

#[tokio::test]
async fn a_missing_model_is_paused_by_its_own_name_and_a_refused_key_by_the_providers() {
    for (status, expected) in [(404, "lab/m"), (403, "lab/m"), (401, "lab")] {
        let error = Talk::new(Api::Chat, [Answer::error(status, "No.")]).turn().await.unwrap_err();

        assert!(
            matches!(error, ModelError::Halt(Halt::Suspend(Suspension::Provider { name, .. })) if name == expected)
        );
    }
}

#[tokio::test]
async fn keep_alives_are_no_progress_and_none_of_the_models_time() {
    for keep_alive in [": PROCESSING\n\n", "data: {\"type\": \"ping\"}\n\n", "data: {\"choices\": []}\n\n"] {
        let mut talk = Talk::new(Api::Chat, [Answer::Repeat(keep_alive.into()), Say::text("a").into()]);
        (talk.provider.idle_timeout, talk.provider.retries) = (Duration::from_secs(1), 5);

        assert_eq!(talk.turn().await.unwrap().text, "a");
    }
}

#[tokio::test]
async fn a_refusal_in_any_words_is_an_overflow_if_the_prompt_fills_the_window() {
    for (window, is_overflow) in [(2000, true), (200_000, false)] {
        let mut talk = Talk::new(Api::Chat, [Answer::error(400, "Requête invalide")]);
        talk.conversation.messages = vec![Message::User("word ".repeat(2000))];
        talk.model().spec.context_window = Some(window);

        assert_eq!(matches!(talk.turn().await, Err(ModelError::Overflow(_))), is_overflow);
    }
}

#[tokio::test]
async fn a_server_that_drops_messages_in_silence_is_noticed() {
    let stuck = Say::bash("ls").using(Usage { input: 4096, output: 10, ..Usage::default() });
    let mut talk = Talk::new(Api::Chat, [stuck]);
    talk.turn().await.unwrap();
    *talk.conversation.messages.last_mut().unwrap() =
        Message::Tool { call: "call-0-0".into(), output: "word ".repeat(4000) };

    let error = talk.turn().await.unwrap_err();

    assert!(
        matches!(&error, ModelError::Halt(Halt::Fault(fault)) if fault.reason.contains("OLLAMA_CONTEXT_LENGTH")),
        "{error}"
    );
}
